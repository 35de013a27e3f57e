/* Who is the victim and who the hog on a whole node, on frames made by hand. */
#include "tests/unit/scene.h"

#include <stdio.h>

#include "cli/print/triage_text.h"

static void test_triage_puts_the_hog_behind_its_victims(_unused_ void **state)
{
	_cleanup_(triage_done) struct triage triage = {};
	_cleanup_(buf_done) struct buf text = {};
	struct frame *frame = scene_server_frame(0, 3, 1.5);
	uint32_t hog = scene_container(frame, "hog", 1),
		 killed = scene_container(frame, "killed", 0);

	scene_wait_for_cpu(frame, hog, hog, 20, 3e-3);
	scene_event(frame, killed, EVENT_OOM_KILL, 2);
	assert_int_equal(
		triage_make(LIVE(frame), scene_diagnose(LIVE(frame), NULL)->units, &triage), 0);
	write_triage(&triage, 80, &text);
	assert_starts_with(text.data, "3 of 4 units are in trouble.\n\n"
				      "killed had an OOM kill at 03:00:02.\n\n"
				      "db waits for a CPU because of neighbour hog.\n"
				      "    For 1.50 s, at most 3.00 ms at a time.\n\n"
				      "hog waits for a CPU because of its own threads.\n");
}

static void test_a_sampled_wait_is_called_an_estimate(_unused_ void **state)
{
	_cleanup_(triage_done) struct triage triage = {};
	_cleanup_(buf_done) struct buf text = {};
	struct frame *frame = scene_server_frame(0, 3, 1.5);

	array_for_each(row, &frame->waits)
		row->is_estimate = true;
	assert_int_equal(
		triage_make(LIVE(frame), scene_diagnose(LIVE(frame), NULL)->units, &triage), 0);
	write_triage(&triage, 80, &text);
	assert_contains(text.data, "because of neighbour hog.\n    For an estimated 1.50 s");
}

/* A cache with one busy thread. A build with that many threads takes half of its CPU. */
static struct frame *build_frame(double from, double seconds, int threads)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t cache = scene_container(frame, "cache", threads ? 0.5 : 1), build;

	if (threads == 0)
		return frame;
	build = scene_container(frame, "build", 0.5);
	scene_wait_for_cpu(frame, cache, build, 0.45 * seconds, 3e-3);
	scene_wait_for_cpu(frame, build, cache, 0.5 * threads * seconds, 3e-3);
	if (threads > 1)
		scene_wait_for_cpu(frame, build, build, 0.5 * (threads - 1) * seconds, 3e-3);
	return frame;
}

static void assert_first_victim(const struct evidence *evidence, const char *name)
{
	_cleanup_(triage_done) struct triage triage = {};

	assert_int_equal(triage_make(evidence, scene_diagnose(evidence, NULL)->units, &triage), 0);
	assert_string_equal(triage.victims.items[0].name, name);
	assert_lacks(scene_why(evidence, name), "real victim");
}

static void test_many_threads_do_not_make_a_hog_the_victim(_unused_ void **state)
{
	struct evidence evidence = { .sum = build_frame(0, 3, 4) };

	assert_first_victim(&evidence, "cache");
	assert_contains(scene_why(&evidence, "build"),
			"But cache waited 1.35 s for it in turn, and may be the real victim. "
			"This unit has more busy threads.");
}

static void test_who_came_with_the_trouble_is_the_hog(_unused_ void **state)
{
	struct evidence live = { build_frame(0, 3, 1), .usual = build_frame(-60, 60, 0) };
	struct evidence *range = NULL;

	assert_first_victim(&live, "cache");
	assert_contains(scene_why(&live, "build"), "This unit is the one that got busy.");
	for (int at = 0; at < 600; at += 10)
		range = scene_add_slice(build_frame(at, 10, at >= 200 && at < 230 ? 4 : 0));
	assert_first_victim(range, "cache");
	assert_contains(scene_why(range, "build"), "This unit is the one that got busy.");
}

static void test_a_server_with_many_threads_can_be_the_victim(_unused_ void **state)
{
	struct frame *usual = scene_frame(-60, 60);

	scene_container(usual, "build", 1);
	assert_first_victim(&(struct evidence){ build_frame(0, 3, 4), .usual = usual }, "build");
}

static void test_a_light_newcomer_is_no_hog(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3), *usual = scene_frame(-60, 60);
	uint32_t web = scene_container(frame, "web", 0.1), hog = scene_container(frame, "hog", 0.9);

	scene_container(usual, "hog", 1);
	scene_wait_for_cpu(frame, web, hog, 0.4, 3e-3);
	scene_wait_for_cpu(frame, hog, web, 0.3, 1e-3);
	assert_lacks(scene_why(&(struct evidence){ frame, .usual = usual }, "web"), "real victim");
}

static void test_a_hog_that_waits_for_the_host_comes_after_its_victim(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	uint32_t web = scene_container(frame, "web", 0.1), hog = scene_container(frame, "hog", 0.5);

	scene_wait_for_cpu(frame, web, hog, 0.6, 3e-3);
	scene_waits(
		frame,
		(struct wait_row){ { hog }, WAIT_KIND_sched, CAUSE_SYSTEM, .culprit = FRAME_NONE },
		6, 2000);
	assert_first_victim(LIVE(frame), "web");
}

static struct frame *two_hogs_frame(double from, double seconds)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t web = scene_container(frame, "web", 0.2);

	scene_wait_for_cpu(frame, web, scene_container(frame, "one", 0.4), 0.4 * seconds, 3e-3);
	scene_wait_for_cpu(frame, web, scene_container(frame, "two", 0.4), 0.4 * seconds, 3e-3);
	return frame;
}

static void test_the_usual_is_that_of_all_who_are_named(_unused_ void **state)
{
	struct evidence evidence = { two_hogs_frame(0, 3), .usual = two_hogs_frame(-60, 60) };
	_cleanup_(triage_done) struct triage triage = {};
	_cleanup_(buf_done) struct buf text = {};

	assert_int_equal(triage_make(&evidence, scene_diagnose(&evidence, NULL)->units, &triage),
			 0);
	write_triage(&triage, 80, &text);
	assert_contains(text.data, "For 2.40 s (usually 2.40 s)");
}

static void test_a_crowded_node(_unused_ void **state)
{
	_cleanup_(triage_done) struct triage triage = {};
	struct frame *frame = scene_frame(0, 3);
	char name[16];

	for (uint32_t unit = 0; unit < 3000; unit++) {
		snprintf(name, sizeof(name), "u%u", unit);
		scene_container(frame, name, 0.01);
		if (unit % 100 == 1)
			scene_wait_for_cpu(frame, unit, 0, unit / 1000.0 + 0.1, 3e-3);
	}
	assert_int_equal(
		triage_make(LIVE(frame), scene_diagnose(LIVE(frame), NULL)->units, &triage), 0);
	assert_int_equal(triage.victims.count, 30);
	assert_string_equal(triage.victims.items[0].name, "u2901");
	assert_string_equal(scene_culprit(&triage.victims.items[29]), "u0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_triage_puts_the_hog_behind_its_victims),
		SCENE_TEST(test_a_sampled_wait_is_called_an_estimate),
		SCENE_TEST(test_many_threads_do_not_make_a_hog_the_victim),
		SCENE_TEST(test_who_came_with_the_trouble_is_the_hog),
		SCENE_TEST(test_a_server_with_many_threads_can_be_the_victim),
		SCENE_TEST(test_a_light_newcomer_is_no_hog),
		SCENE_TEST(test_a_hog_that_waits_for_the_host_comes_after_its_victim),
		SCENE_TEST(test_the_usual_is_that_of_all_who_are_named),
		SCENE_TEST(test_a_crowded_node),
	};

	return cmocka_run_group_tests_name("triage", tests, NULL, NULL);
}

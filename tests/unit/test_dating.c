/* When the trouble began and ended, on frames made by hand. */
#include "tests/unit/scene.h"

#include <math.h>

static void test_a_short_incident_in_a_range_is_found_and_dated(_unused_ void **state)
{
	struct evidence *range = NULL;
	const char *text;

	/* From 03:04:05 to 03:04:45. Over the whole range, the client weighs ten times as much. */
	for (int at = 0; at < 600; at += 10)
		range = scene_add_slice(
			scene_server_frame(at, 10, (fmin(at + 10, 285) - fmax(at, 245)) / 2));
	text = scene_why(range, "db");
	assert_starts_with(text,
			   "db waited for a CPU because of neighbour hog. "
			   "The trouble began at about 03:04:05 and ended at about 03:04:45.");
	assert_contains(text, "----=###+----");
}

static void test_a_long_slice_does_not_dilute_an_incident(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 60; at++)
		range = scene_add_slice(scene_server_frame(at * 1440, 1440, at == 30 ? 30 : 0.5));
	assert_starts_with(scene_why(range, "db"),
			   "db waited for a CPU because of neighbour hog. "
			   "The trouble began at about 15:00:00 and ended at about 15:24:00.");
}

static void test_a_blip_is_no_incident_and_a_gap_is_no_calm(_unused_ void **state)
{
	struct evidence *range = NULL;
	const char *text;

	for (int at = 0; at < 60; at++)
		if (at < 10 || at >= 15)
			range = scene_add_slice(scene_server_frame(at, 1, at == 30 ? 0.15 : 0));
	text = scene_why(range, "db");
	assert_starts_with(text,
			   "Cannot tell for sure: nothing was recorded for 5.00 s of 60.0 s.");
	assert_contains(text, "++?????++");
}

static void test_trouble_that_comes_again_is_counted(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 60; at++)
		range = scene_add_slice(
			scene_server_frame(at, 1, at % 20 < 3 || at == 23 ? 0.5 : 0));
	assert_contains(scene_why(range, "db"),
			"came 3 times between 03:00:00 and 03:00:43; the worst began at "
			"about 03:00:20 and ended at about 03:00:24.");
}

static void test_live_trouble_is_followed_back(_unused_ void **state)
{
	struct frame *earlier[] = { scene_server_frame(-180, 60, 0),
				    scene_server_frame(-120, 60, 10),
				    scene_server_frame(-60, 60, 30) };
	struct evidence evidence = { scene_server_frame(0, 3, 1.5) };

	scene_look_back(&evidence, earlier, 3);
	assert_contains(scene_why(&evidence, "db"), "The trouble began at about 02:58:40.");
	scene_look_back(&evidence, &earlier[1], 2);
	assert_contains(scene_why(&evidence, "db"), "The trouble was there by 02:58:00.");
}

static void test_a_calm_instant_does_not_date_the_trouble(_unused_ void **state)
{
	struct frame *earlier[] = { scene_server_frame(-120, 60, 0),
				    scene_server_frame(-60, 59.875, 30),
				    scene_server_frame(-0.125, 0.125, 0) };
	struct evidence evidence = { scene_server_frame(0, 3, 1.5) };

	scene_look_back(&evidence, earlier, 3);
	assert_contains(scene_why(&evidence, "db"), "The trouble began at about 02:59:00.");
}

static void test_time_that_was_not_seen_does_not_date_the_trouble(_unused_ void **state)
{
	struct frame *before_gap = scene_server_frame(-60, 55, 0),
		     *paused = scene_server_frame(-60, 60, 0);
	struct evidence evidence = { scene_server_frame(0, 3, 1.5) };

	scene_look_back(&evidence, &before_gap, 1);
	assert_contains(scene_why(&evidence, "db"), "The trouble was there by 03:00:00.");
	paused->kinds[wait_kind_find("cpu")] =
		(struct coverage){ .paused_ns = paused->duration_ns };
	scene_look_back(&evidence, &paused, 1);
	assert_contains(scene_why(&evidence, "db"), "The trouble was there by 03:00:00.");
}

static void test_a_limit_is_named_as_it_was_in_the_trouble(_unused_ void **state)
{
	struct evidence *range = NULL;

	/* Both limits are raised at 03:00:45. */
	for (int at = 0; at < 90; at += 10) {
		struct frame *slice = scene_frame(at, 10);
		uint32_t web = scene_container(slice, "web", 0.2),
			 db = scene_container(slice, "db", 0.2);
		double seconds = fmin(at + 10, 45) - fmax(at, 20);

		slice->kinds[WAIT_KIND_memory].measured_ns = 0;
		scene_usage(slice, db, USAGE_MEMORY_BYTES, 99 << 20);
		scene_usage(slice, db, USAGE_MEMORY_LIMIT_BYTES, (at < 40 ? 100 : 500) << 20);
		if (seconds > 0) {
			scene_usage(slice, db, USAGE_MEMORY_PRESSURE_NS, seconds * 0.5e9);
			scene_usage(slice, web, USAGE_CPU_LIMIT_MILLI, at < 40 ? 200 : 2000);
			scene_waits(slice,
				    (struct wait_row){ { web },
						       WAIT_KIND_sched,
						       CAUSE_QUOTA,
						       .culprit = FRAME_NONE },
				    0.8 * seconds, 100);
		}
		range = scene_add_slice(slice);
	}
	assert_contains(scene_why(range, "web"), "because of its CPU limit of 0.2 CPUs.");
	assert_contains(scene_why(range, "db"), "because of its memory limit of 100 MiB.");
}

static void test_trouble_neither_begins_nor_ends_at_a_gap(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 60; at++) {
		struct frame *slice = scene_server_frame(at, 1, at >= 20 && at < 30 ? 0.5 : 0);

		if (at >= 30 && at < 40)
			slice->kinds[WAIT_KIND_sched] = (struct coverage){ .paused_ns = 1e9 };
		if (at < 10 || at >= 20)
			range = scene_add_slice(slice);
	}
	assert_contains(scene_why(range, "db"),
			"was there by 03:00:20 and still went on at 03:00:30.");
}

static void test_rounding_draws_no_gap(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 10; at++)
		range = scene_add_slice(scene_server_frame(at - 0.01, 1, 0));
	range->since_ms -= 400;
	assert_lacks(scene_why(range, "db"), "?");
	assert_contains(scene_why(range, "db"), "% 03:00:00 03:00:10 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_a_short_incident_in_a_range_is_found_and_dated),
		SCENE_TEST(test_a_long_slice_does_not_dilute_an_incident),
		SCENE_TEST(test_a_blip_is_no_incident_and_a_gap_is_no_calm),
		SCENE_TEST(test_trouble_that_comes_again_is_counted),
		SCENE_TEST(test_live_trouble_is_followed_back),
		SCENE_TEST(test_a_calm_instant_does_not_date_the_trouble),
		SCENE_TEST(test_time_that_was_not_seen_does_not_date_the_trouble),
		SCENE_TEST(test_a_limit_is_named_as_it_was_in_the_trouble),
		SCENE_TEST(test_trouble_neither_begins_nor_ends_at_a_gap),
		SCENE_TEST(test_rounding_draws_no_gap),
	};

	return cmocka_run_group_tests_name("dating", tests, NULL, NULL);
}

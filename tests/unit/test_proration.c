/* The usage of a range whose ends lie between two readings. */
#include "tests/unit/scene.h"

#include "cli/proration.h"

#define SECONDS_KEPT 40

static struct frame *frames[SECONDS_KEPT];

/* Frames of a second, with a reading in each tenth. */
static void make_frames(void)
{
	for (int at = 0; at < SECONDS_KEPT; at++) {
		frames[at] = scene_frame(at, 1);
		frames[at]->lists_all_units = at % 10 == 9;
		frames[at]->usage.measured_ns = at % 10 == 9 ? 10e9 : 0;
	}
}

static uint32_t listed(int at, const char *name)
{
	uint32_t unit = scene_container(frames[at], name, 0);

	frames[at]->units.items[unit].usage.has = 0;
	return unit;
}

static int read_frames(_unused_ void *source, struct time_range range, frame_fn *each,
		       void *context, _unused_ struct error *error)
{
	for (int at = 0; at < SECONDS_KEPT; at++)
		if (frames[at]->start_ms >= range.since_ms && frames[at]->end_ms <= range.until_ms)
			assert_int_equal(each(frames[at], context), 0);
	return 0;
}

static const struct evidence *range_of(int from, int to)
{
	static struct evidence evidence;
	struct frame *sum = scene_keep(frame_new());

	for (int at = from; at < to; at++)
		assert_int_equal(frame_add(sum, frames[at]), 0);
	assert_int_equal(prorate_readings(sum, read_frames, NULL, &(struct error){}), 0);
	evidence = (struct evidence){ .sum = sum };
	return &evidence;
}

static void test_a_range_gets_its_part_of_each_reading(_unused_ void **state)
{
	make_frames();
	scene_container(frames[19], "web", 10);
	scene_container(frames[29], "web", 2);
	scene_container(frames[39], "web", 0);

	assert_string_equal(scene_json(range_of(19, 29), "web", "cpu_seconds"), "2.8");
	assert_string_equal(scene_json(range_of(19, 29), "web", "usage_seconds"), "10.0");
	assert_string_equal(scene_json(range_of(12, 15), "web", "cpu_seconds"), "3.0");
	assert_contains(scene_why(range_of(12, 15), "web"), "it ran for about 3.00 s");
	assert_contains(scene_why(range_of(10, 30), "web"), "it ran for 12.0 s");
}

static void test_a_unit_has_usage_only_while_it_lives(_unused_ void **state)
{
	make_frames();
	scene_event(frames[11], listed(11, "job"), EVENT_STARTED, 12);
	scene_event(frames[15], scene_container(frames[15], "job", 4), EVENT_ENDED, 16);

	assert_string_equal(scene_json(range_of(5, 13), "job", "cpu_seconds"), "1.0");
	assert_string_equal(scene_json(range_of(13, 25), "job", "cpu_seconds"), "3.0");
}

static void test_throttling_stays_with_its_waits(_unused_ void **state)
{
	make_frames();
	for (int at = 21; at < 28; at++)
		scene_waits(frames[at],
			    (struct wait_row){ { listed(at, "web") },
					       WAIT_KIND_sched,
					       CAUSE_QUOTA,
					       .culprit = FRAME_NONE },
			    0.8, 10);
	scene_usage(frames[29], scene_container(frames[29], "web", 1.4), USAGE_THROTTLED_NS, 5.6e9);
	scene_usage(frames[29], 0, USAGE_CPU_PRESSURE_NS, 5.6e9);

	assert_starts_with(scene_why(range_of(28, 30), "web"), "Nothing is wrong");
	assert_starts_with(scene_why(range_of(19, 29), "web"),
			   "web waits for a CPU because of its CPU limit");
}

static void test_a_freeze_lasts_between_two_readings(_unused_ void **state)
{
	make_frames();
	for (int at = 9; at < 30; at += 10)
		scene_usage(frames[at], scene_container(frames[at], "web", 0), USAGE_IS_FROZEN,
			    at == 19);
	scene_usage(frames[12], listed(12, "web"), USAGE_IS_FROZEN, 1);
	scene_usage(frames[25], listed(25, "web"), USAGE_IS_FROZEN, 0);

	assert_starts_with(scene_why(range_of(10, 12), "web"), "Nothing is wrong");
	assert_starts_with(scene_why(range_of(14, 18), "web"), "web is frozen");
	assert_starts_with(scene_why(range_of(21, 24), "web"), "web is frozen");
	assert_starts_with(scene_why(range_of(26, 28), "web"), "Nothing is wrong");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_a_range_gets_its_part_of_each_reading),
		SCENE_TEST(test_a_unit_has_usage_only_while_it_lives),
		SCENE_TEST(test_throttling_stays_with_its_waits),
		SCENE_TEST(test_a_freeze_lasts_between_two_readings),
	};

	return cmocka_run_group_tests_name("proration", tests, NULL, NULL);
}

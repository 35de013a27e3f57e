/* The rules of the diagnosis, on frames made by hand. test_incidents.c has recorded ones. */
#include "tests/unit/scene.h"

#include <stdio.h>

static void test_many_neighbours_outweigh_its_own_threads(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	uint32_t web = scene_container(frame, "web", 0.3);
	const char *text;

	scene_wait_for_cpu(frame, web, web, 1, 3e-3);
	scene_wait_for_cpu(frame, web, scene_container(frame, "a", 1), 0.7, 3e-3);
	scene_wait_for_cpu(frame, web, scene_container(frame, "b", 1), 0.8, 3e-3);
	scene_wait_for_cpu(frame, web, scene_container(frame, "c", 1), 0.6, 3e-3);
	text = scene_why(LIVE(frame), "web");
	assert_starts_with(text, "web waits for a CPU because of neighbour b and 2 more.");
	assert_contains(text, "together caused 2.10 s. CPU neighbour b #");
}

static void test_a_culprit_that_restarts_is_one(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 60);
	uint32_t web = scene_container(frame, "web", 0.3);
	const struct diagnosis *diagnosis;

	scene_wait_for_cpu(frame, web, scene_container(frame, "steady", 1), 5, 3e-3);
	for (int run = 0; run < 20; run++) {
		char id[32];

		snprintf(id, sizeof(id), "/kubepods/a/%d", run);
		scene_wait_for_cpu(frame, web,
				   scene_unit(frame,
					      LABELS("id", id, "namespace", "ci", "pod", "job",
						     "container", "c"),
					      0),
				   run == 7 ? 2 : 1, 3e-3);
	}
	diagnosis = scene_diagnose(LIVE(frame), "web");
	assert_string_equal(scene_culprit(diagnosis), "ci/job/c");
	assert_float_equal(diagnosis->shares.items[0].seconds, 21, 1e-6);
	assert_string_equal(labels_get(diagnosis->shares.items[0].culprit->labels, "id"),
			    "/kubepods/a/7");
}

static void test_a_pods_other_container_is_itself(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	uint32_t app = scene_unit(
		frame, LABELS("id", "/p/1", "namespace", "n", "pod", "p", "container", "app"), 0.5);
	uint32_t log = scene_unit(
		frame, LABELS("id", "/p/2", "namespace", "n", "pod", "p", "container", "log"), 0.5);

	scene_wait_for_cpu(frame, app, log, 1.5, 3e-3);
	assert_starts_with(scene_why(LIVE(frame), "n/p"),
			   "n/p waits for a CPU because of its own threads.");
	assert_contains(scene_why(LIVE(frame), "app"), "CPU request (resources.requests.cpu)");
}

static void test_the_limit_is_named_as_its_platform_writes_it(_unused_ void **state)
{
	const struct {
		struct labels *labels, *info;
		const char *limit, *setting;
	} cases[] = {
		{ LABELS("id", "/a", "namespace", "n", "pod", "p"), NULL, "limit of 250m.",
		  "resources.limits.cpu" },
		{ LABELS("id", "/b"), LABELS("runtime", "docker"), "limit of 0.25 CPUs.",
		  "docker update --cpus" },
		{ LABELS("id", "/c.service"), NULL, "limit of 25%.", "CPUQuota=" },
		{ LABELS("id", "/d"), NULL, "limit of 0.25 CPUs.", "cpu.max" },
	};
	struct frame *frame = scene_frame(0, 3);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint32_t unit = scene_unit(frame, cases[i].labels, 0.25);
		const char *text;

		frame->units.items[unit].info = labels_ref(cases[i].info);
		scene_usage(frame, unit, USAGE_CPU_LIMIT_MILLI, 250);
		/* Among so many short waits, the limit's would pass for normal work. */
		scene_wait_for_cpu(frame, unit, unit, 0.5, 10e-6);
		scene_waits(frame,
			    (struct wait_row){
				    { unit }, WAIT_KIND_sched, CAUSE_QUOTA, .culprit = FRAME_NONE },
			    2, 4000);
		text = scene_why(LIVE(frame), labels_get(cases[i].labels, "id"));
		assert_contains(text, cases[i].limit);
		assert_contains(text, cases[i].setting);
	}
}

static void test_whatever_was_not_seen_forbids_an_all_clear(_unused_ void **state)
{
	static const char *const expected[] = {
		"Nothing is wrong with web: it hardly waits.",
		"Cannot tell for sure: CPU waits were not measured for 1.00 s of 3.00 s (paused by",
		"Cannot tell for sure: lock waits were not measured (locks.enabled is off).",
		"Cannot tell for sure: the node lost 7 of its lock waits.",
		"Cannot tell for sure: CPU waits were not measured for some cgroups.",
		"Cannot tell for sure: the agent cannot read some cgroups",
		"Cannot tell for sure: nothing was recorded for 2.00 s of 5.00 s.",
		"Cannot tell for sure: I/O, memory and mutex waits were not measured (`cgmeter",
	};
	struct frame *frames[ARRAY_SIZE(expected)];

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		frames[i] = scene_frame(0, 3);
		scene_container(frames[i], "web", 0.5);
	}
	frames[1]->kinds[WAIT_KIND_sched] = (struct coverage){ 2e9, 1e9 };
	frames[2]->kinds[WAIT_KIND_locks] = (struct coverage){ .state = COMPONENT_DISABLED };
	frames[3]->kinds[WAIT_KIND_locks].lost = 7;
	frames[4]->units.items[0].unmeasured = 1U << WAIT_KIND_sched;
	frames[5]->problems = labels_ref(LABELS("usage/files", "cgroup_unreadable"));
	frames[6]->end_ms += 2000;
	frames[7]->kinds[WAIT_KIND_io] = (struct coverage){ .state = COMPONENT_UNAVAILABLE };
	frames[7]->kinds[WAIT_KIND_memory] = (struct coverage){ .state = COMPONENT_UNAVAILABLE };
	frames[7]->kinds[WAIT_KIND_mutex] = (struct coverage){ .state = COMPONENT_UNAVAILABLE };
	frames[7]->kinds[WAIT_KIND_file_lock] = (struct coverage){ .state = COMPONENT_DISABLED };
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_starts_with(scene_why(LIVE(frames[i]), "web"), expected[i]);
	assert_contains(scene_why(LIVE(frames[7]), "web"),
			"says why); flock waits were not measured (file_lock.enabled is off).");
}

static void test_a_range_beyond_the_frames_is_a_gap(_unused_ void **state)
{
	struct evidence *range = scene_add_slice(scene_server_frame(0, 600, 0));

	range->since_ms -= 20 * 1000;
	assert_starts_with(scene_why(range, "db"),
			   "Cannot tell for sure: nothing was recorded for 20.0 s");
	/* Frames of that age last a minute, and the nearest boundary is taken. */
	range->now_ms += 3 * 86400 * 1000LL;
	assert_starts_with(scene_why(range, "db"), "Nothing is wrong with db in this range");
}

static void test_a_wait_that_has_not_ended_shows_by_its_pressure(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	const char *text;

	scene_usage(frame, scene_container(frame, "web", 0), USAGE_CPU_PRESSURE_NS, 3e9);
	text = scene_why(LIVE(frame), "web");
	assert_starts_with(text, "web waits for a CPU, and the cause is unknown.");
	assert_contains(text, "a wait that has not ended");
}

/* db always wants a CPU, and waits for its limit when it neither runs nor waits for batch. */
static struct frame *limited_frame(double from, double seconds, double limit, double cpus,
				   double for_batch)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t db = scene_container(frame, "db", cpus);

	scene_usage(frame, db, USAGE_CPU_LIMIT_MILLI, 1000 * limit);
	scene_waits(
		frame,
		(struct wait_row){ { db }, WAIT_KIND_sched, CAUSE_QUOTA, .culprit = FRAME_NONE },
		(1 - cpus - for_batch) * seconds, 10 * (uint64_t)seconds);
	if (for_batch > 0)
		scene_wait_for_cpu(frame, db, scene_container(frame, "batch", 0.8),
				   for_batch * seconds, 3e-3);
	return frame;
}

static void test_a_neighbour_costs_a_unit_at_its_limit_nothing(_unused_ void **state)
{
	struct evidence evidence = { limited_frame(0, 3, 0.2, 0.2, 0.6),
				     .usual = limited_frame(-600, 600, 0.2, 0.2, 0) };

	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of its CPU limit");
	assert_contains(scene_why(&evidence, "db"), "without the others it would only wait longer");
	/* It needs its limit only part of the time. */
	evidence.sum = limited_frame(0, 3, 0.4, 0.2, 0.2);
	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of its CPU limit");
	/* It has starved for a quarter of the time. */
	evidence.sum = limited_frame(0, 40, 0.2, 0.15, 0.25);
	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of neighbour batch.");
}

static struct frame *parked_frame(double from, double seconds, double for_hog)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t cache = scene_container(frame, "cache", 0.3);

	frame_add_wait(frame, &(struct wait_row){ { cache },
						  WAIT_KIND_mutex,
						  CAUSE_SELF,
						  .culprit = FRAME_NONE,
						  .ns = 8 * frame->duration_ns,
						  .max_ns = 900e9 });
	if (for_hog > 0)
		scene_wait_for_cpu(frame, cache, scene_container(frame, "hog", 0.7),
				   for_hog * seconds, 3e-3);
	return frame;
}

static void test_threads_that_are_parked_on_a_mutex_hide_no_hog(_unused_ void **state)
{
	struct evidence evidence = { parked_frame(0, 3, 0.2) };

	assert_string_equal(scene_culprit(scene_diagnose(&evidence, "cache")), "hog");
	evidence.usual = parked_frame(-600, 600, 0);
	assert_string_equal(scene_culprit(scene_diagnose(&evidence, "cache")), "hog");
	assert_contains(scene_why(LIVE(evidence.usual), "cache"),
			"a deadlock, or else the program parks");
}

static struct frame *reader_frame(double from, double seconds, double for_build)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t db = scene_container(frame, "db", 0.1);

	scene_blame(frame, db, WAIT_KIND_io, scene_container(frame, "bulk", 0.1), NULL,
		    0.6 * seconds);
	if (for_build > 0)
		scene_wait_for_cpu(frame, db, scene_container(frame, "build", 0.5), for_build,
				   3e-3);
	return frame;
}

static void test_a_blip_does_not_pass_a_wait_that_fills_a_short_range(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 5; at++)
		range = scene_add_slice(reader_frame(at, 1, at == 4 ? 0.35 : 0));
	range->usual = reader_frame(-7, 7, 0);
	assert_string_equal(scene_culprit(scene_diagnose(range, "db")), "bulk");
	range->usual = reader_frame(-600, 600, 0);
	assert_string_equal(scene_culprit(scene_diagnose(range, "db")), "build");
	assert_contains(scene_why(range, "bulk"), "hurt db (3.00 s waiting for disk I/O)");
}

static void test_memory_high_is_told_from_the_limit_that_kills(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	uint32_t db = scene_container(frame, "db", 0.1);

	scene_waits(
		frame,
		(struct wait_row){ { db }, WAIT_KIND_memory, CAUSE_QUOTA, .culprit = FRAME_NONE },
		2, 100);
	scene_usage(frame, db, USAGE_MEMORY_LIMIT_BYTES, 30 << 20);
	scene_usage(frame, db, USAGE_WORKING_SET_BYTES, 30 << 20);
	scene_usage(frame, db, USAGE_MEMORY_MAX_BYTES, 30 << 20);
	assert_contains(scene_why(LIVE(frame), "db"), "Raise its memory limit (memory.max)");
	scene_usage(frame, db, USAGE_MEMORY_MAX_BYTES, 500 << 20);
	assert_contains(scene_why(LIVE(frame), "db"), "Raise its memory.high,");
}

static void test_a_small_rise_does_not_pass_a_large_wait_without_a_baseline(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 20; at++) {
		struct frame *slice = scene_frame(at, 1);
		uint32_t db = scene_container(slice, "db", 0.02);

		scene_blame(slice, db, WAIT_KIND_io, scene_container(slice, "backup", 0.1), NULL,
			    0.3);
		if (at < 10)
			scene_wait_for_cpu(slice, db, scene_container(slice, "cron", 1), 0.07,
					   3e-3);
		range = scene_add_slice(slice);
	}
	assert_contains(scene_why(range, "db"), "for disk I/O because of neighbour backup.");
}

static void test_what_rose_comes_first(_unused_ void **state)
{
	struct frame *frames[] = { scene_frame(-600, 600), scene_frame(0, 3) };
	struct evidence evidence = { .sum = frames[1] };
	const char *text;

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		scene_wait_for_cpu(frames[i], scene_container(frames[i], "db", 0.5),
				   scene_container(frames[i], "batch", 0.5),
				   0.5 * frame_seconds(frames[i]), 3e-3);
	scene_usage(frames[1], scene_container(frames[1], "db", 0.5), USAGE_IO_PRESSURE_NS, 0.9e9);
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i]->kinds[WAIT_KIND_io] =
			(struct coverage){ .state = COMPONENT_UNAVAILABLE };
	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of neighbour batch.");
	evidence.usual = frames[0];
	text = scene_why(&evidence, "db");
	assert_starts_with(text, "db waits for disk I/O");
	assert_contains(text, "for a CPU (usually 1.50 s)");
	assert_contains(text, "the one that rose. I/O pressure (stand-in) #");
}

static void test_a_small_newcomer_does_not_hide_an_old_hog(_unused_ void **state)
{
	struct evidence evidence = { scene_server_frame(0, 3, 2),
				     .usual = scene_server_frame(-60, 60, 40) };
	struct frame *frame = (struct frame *)evidence.sum;

	scene_wait_for_cpu(frame, 0, scene_container(frame, "new", 0.1), 0.2, 3e-3);
	scene_usage(frame, 0, USAGE_IO_PRESSURE_NS, 0.19e9);
	frame->kinds[WAIT_KIND_io].measured_ns = 0;
	assert_string_equal(scene_culprit(scene_diagnose(&evidence, "db")), "hog");
}

static void test_the_usual_of_a_young_unit_is_that_of_its_life(_unused_ void **state)
{
	struct frame *usual = scene_frame(-3600, 3600);
	struct evidence evidence = { scene_server_frame(0, 3, 1.5), .usual = usual };
	uint32_t db = scene_container(usual, "db", 0.01);

	scene_event(usual, db, EVENT_STARTED, -60);
	scene_wait_for_cpu(usual, db, scene_container(usual, "hog", 1), 30, 3e-3);
	assert_contains(scene_why(&evidence, "db"), "(usually 1.50 s)");
}

static void test_pressure_goes_on_after_its_last_reading(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 35; at++) {
		struct frame *slice = scene_frame(at, 1);
		uint32_t db = scene_container(slice, "db", 0);

		slice->kinds[WAIT_KIND_io].measured_ns = 0;
		slice->usage.measured_ns = at % 10 == 9 ? 10e9 : 0;
		scene_usage(slice, db, USAGE_IO_PRESSURE_NS, at == 29 ? 5e9 : 0);
		range = scene_add_slice(slice);
	}
	assert_contains(scene_why(range, "db"),
			"began at about 03:00:20 and still went on at 03:00:35.");
}

static void test_a_hog_is_named_and_not_the_busier_client(_unused_ void **state)
{
	struct frame *idle = scene_frame(-60, 60);
	struct evidence evidence = { .sum = scene_server_frame(0, 3, 0.6) };

	scene_container(idle, "db", 0);
	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of neighbour hog. ");
	assert_contains(scene_why(&evidence, "db"), "The longest bar is mostly the short waits");
	evidence.usual = idle;
	assert_starts_with(scene_why(&evidence, "db"),
			   "db waits for a CPU because of neighbour hog. ");
}

static void test_short_waits_are_trouble_only_if_they_slow_it(_unused_ void **state)
{
	struct frame *idle = scene_frame(-60, 60), *alone = scene_frame(-60, 60);
	struct evidence evidence = { .sum = scene_server_frame(0, 3, 0) };

	scene_container(idle, "db", 0.01);
	scene_container(alone, "db", 1);
	assert_lacks(scene_why(&evidence, "db"), "neighbour");
	evidence.usual = idle;
	assert_starts_with(scene_why(&evidence, "db"), "Nothing is wrong");
	evidence.usual = alone;
	assert_string_equal(scene_culprit(scene_diagnose(&evidence, "db")), "client");
	assert_contains(scene_why(&evidence, "db"), "If they are a server and its client");
}

static void test_an_oom_kill_just_before_is_said_first(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3), *usual = scene_frame(-600, 600);
	struct evidence evidence = { frame, .usual = usual };

	scene_event(
		usual,
		scene_unit(usual,
			   LABELS("id", "/p/1", "namespace", "n", "pod", "p", "container", "app"),
			   0),
		EVENT_OOM_KILL, -20);
	scene_unit(frame, LABELS("id", "/p/2", "namespace", "n", "pod", "p", "container", "app"),
		   0.5);
	scene_container(frame, "web", 0.5);
	assert_starts_with(scene_why(&evidence, "app"),
			   "n/p/app had an OOM kill at 02:59:40, before "
			   "this measurement. Now it hardly waits.");
	assert_starts_with(scene_why(&evidence, "web"), "Nothing is wrong");
}

static void test_a_little_throttling_is_not_normal_work(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);
	uint32_t web = scene_container(frame, "web", 0.9);

	scene_waits(
		frame,
		(struct wait_row){ { web }, WAIT_KIND_sched, CAUSE_QUOTA, .culprit = FRAME_NONE },
		0.2, 4);
	assert_lacks(scene_why(LIVE(frame), "web"), "normal work");
	assert_contains(scene_why(LIVE(frame), "web"), "CPU mostly its limit #");
}

static void test_names_stay_text(_unused_ void **state)
{
	struct frame *frame = scene_frame(0, 3);

	scene_wait_for_cpu(frame, scene_container(frame, "web", 0.5),
			   scene_container(frame, "%s\x1b[2J", 1), 1, 3e-3);
	assert_contains(scene_why(LIVE(frame), "web"), "neighbour %s\\x1b[2J.");
	assert_lacks(scene_why(LIVE(frame), "web"), "\x1b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_many_neighbours_outweigh_its_own_threads),
		SCENE_TEST(test_a_culprit_that_restarts_is_one),
		SCENE_TEST(test_a_pods_other_container_is_itself),
		SCENE_TEST(test_the_limit_is_named_as_its_platform_writes_it),
		SCENE_TEST(test_whatever_was_not_seen_forbids_an_all_clear),
		SCENE_TEST(test_a_range_beyond_the_frames_is_a_gap),
		SCENE_TEST(test_a_wait_that_has_not_ended_shows_by_its_pressure),
		SCENE_TEST(test_what_rose_comes_first),
		SCENE_TEST(test_a_blip_does_not_pass_a_wait_that_fills_a_short_range),
		SCENE_TEST(test_memory_high_is_told_from_the_limit_that_kills),
		SCENE_TEST(test_threads_that_are_parked_on_a_mutex_hide_no_hog),
		SCENE_TEST(test_a_neighbour_costs_a_unit_at_its_limit_nothing),
		SCENE_TEST(test_a_small_rise_does_not_pass_a_large_wait_without_a_baseline),
		SCENE_TEST(test_a_small_newcomer_does_not_hide_an_old_hog),
		SCENE_TEST(test_the_usual_of_a_young_unit_is_that_of_its_life),
		SCENE_TEST(test_pressure_goes_on_after_its_last_reading),
		SCENE_TEST(test_a_hog_is_named_and_not_the_busier_client),
		SCENE_TEST(test_short_waits_are_trouble_only_if_they_slow_it),
		SCENE_TEST(test_an_oom_kill_just_before_is_said_first),
		SCENE_TEST(test_a_little_throttling_is_not_normal_work),
		SCENE_TEST(test_names_stay_text),
	};

	return cmocka_run_group_tests_name("diagnosis", tests, NULL, NULL);
}

/* What `why` says of real programs. fixtures/incidents/record.py stages and records them. */
#include "tests/unit/scene.h"

#include <math.h>
#include <stdio.h>

#include "cli/print/triage_text.h"
#include "history/history.h"
#include "query/lock_rows.h"

static int add_slice(struct frame *frame, void *context)
{
	*(struct evidence **)context = scene_add_slice(scene_keep(frame_ref(frame)));
	return 0;
}

static int add_to_sum(struct frame *frame, void *sum)
{
	return frame_add(sum, frame);
}

/* Between two times, in seconds from the recording's start. */
static void read_part(const char *name, double from, double to, frame_fn *each, void *context)
{
	_cleanup_(history_reader_freep) struct history_reader *reader = NULL;
	struct time_range range = {};
	struct error error;
	char path[128];

	snprintf(path, sizeof(path), "tests/unit/fixtures/incidents/%s.rec", name);
	if (history_reader_open(path, &reader, &error) < 0 ||
	    history_extent(reader, &range, &error) < 0)
		fail_msg("%s", error.text);
	range = (struct time_range){ range.since_ms + llround(from * 1000),
				     range.since_ms + llround(to * 1000) };
	assert_int_equal(history_read(reader, range, 0, each, context, &error), 0);
}

static const struct evidence *replay(const char *name)
{
	struct evidence *evidence = NULL;

	read_part(name, 0, 3600, add_slice, &evidence);
	return evidence;
}

static const struct frame *sum_of(const char *name, double from, double to)
{
	struct frame *sum = scene_keep(frame_new());

	read_part(name, from, to, add_to_sum, sum);
	return sum;
}

static const char *why(const char *incident, const char *unit)
{
	return scene_explain(scene_diagnose(replay(incident), unit));
}

static void test_paused(_unused_ void **state)
{
	const char *text = why("paused", "victim");

	assert_starts_with(text, "victim waited for a CPU, and the cause is unknown. "
				 "But CPU waits were not measured");
	assert_contains(text, "(paused by sched.cpu_budget)");
	assert_contains(text, "CPU pressure (stand-in) ####");
}

static void test_crowd(_unused_ void **state)
{
	const struct diagnosis *diagnosis = scene_diagnose(replay("crowd"), "victim");
	char first_bar[64];

	assert_starts_with(scene_culprit(diagnosis), "batch-");
	assert_contains(scene_explain(diagnosis), " and 3 more.");
	snprintf(first_bar, sizeof(first_bar), " s. CPU neighbour %s #", scene_culprit(diagnosis));
	assert_contains(scene_explain(diagnosis), first_bar);
}

static void test_disk(_unused_ void **state)
{
	const char *text = why("disk", "writer");

	assert_starts_with(text, "writer waited for disk I/O");
	assert_contains(
		text,
		"only a stand-in for the time that threads waited. I/O pressure (stand-in) #");
	assert_lacks(text, "bystander");
}

static void test_postgres_healthy(_unused_ void **state)
{
	const struct evidence *evidence = replay("postgres_healthy");
	const struct diagnosis *diagnosis = scene_diagnose(evidence, "db");

	/* It waits for a CPU longer than it runs. */
	assert_true(sums_wait_seconds(&diagnosis->sums, WAIT_KIND_sched) > 2);
	assert_contains(scene_explain(diagnosis), "What was measured of db shows no trouble.");
	assert_lacks(scene_explain(diagnosis), "pgbench");
	assert_false(scene_diagnose(evidence, "pgbench")->in_trouble);
}

static void test_postgres_saturated(_unused_ void **state)
{
	assert_starts_with(why("postgres_saturated", "db"),
			   "db waited for a CPU because of its own threads.");
}

static void test_postgres_writing(_unused_ void **state)
{
	assert_string_equal(scene_culprit(scene_diagnose(replay("postgres_writing"), "db")), "");
}

static void test_postgres_hog_is_dated(_unused_ void **state)
{
	const struct evidence *evidence = replay("postgres_hog");
	const struct event_row *events = scene_diagnose(evidence, "hog")->sums.events;
	int64_t came_ms = events[EVENT_STARTED].first_ms, left_ms = events[EVENT_ENDED].last_ms;
	const struct diagnosis *diagnosis = scene_diagnose(evidence, "db");

	assert_starts_with(scene_explain(diagnosis),
			   "db waited for a CPU because of neighbour hog. ");
	assert_int_equal(diagnosis->timeline.episode_count, 1);
	assert_in_range(diagnosis->timeline.worst.began_ms, came_ms - 1000, came_ms + 1000);
	assert_in_range(diagnosis->timeline.worst.ended_ms, left_ms - 1000, left_ms + 1000);
}

static void test_postgres_hog_is_named_live(_unused_ void **state)
{
	struct evidence evidence = { .sum = sum_of("postgres_hog", 7, 10) };

	assert_starts_with(scene_explain(scene_diagnose(&evidence, "db")),
			   "db waits for a CPU because of neighbour hog. ");
	evidence.usual = sum_of("postgres_hog", 0, 6);
	assert_starts_with(scene_explain(scene_diagnose(&evidence, "db")),
			   "db waits for a CPU because of neighbour hog. ");
	evidence.sum = sum_of("postgres_hog", 12, 17);
	assert_false(scene_diagnose(&evidence, "db")->in_trouble);
}

static void test_postgres_hog_in_triage(_unused_ void **state)
{
	const struct evidence *evidence = replay("postgres_hog");
	_cleanup_(triage_done) struct triage triage = {};

	assert_contains(scene_explain(scene_diagnose(evidence, "hog")), "may be the real victim");
	assert_int_equal(triage_make(evidence, scene_diagnose(evidence, "/staged")->units, &triage),
			 0);
	assert_int_equal(triage.victims.count, 3);
	assert_string_equal(triage.victims.items[0].name, "db");
	assert_string_equal(scene_culprit(&triage.victims.items[1]), "hog");
	assert_string_equal(triage.victims.items[2].name, "hog");
}

static void test_stall(_unused_ void **state)
{
	const struct diagnosis *diagnosis = scene_diagnose(replay("stall"), "victim");
	const struct wait_row *waits = &diagnosis->sums.waits[WAIT_KIND_sched];

	assert_true(waits->max_ns > 9e8 && waits->ns / wait_row_count(waits) < 50000000);
	assert_contains(scene_explain(diagnosis), "The longest wait took ");
	assert_contains(scene_explain(diagnosis), "; 99% took ");
	assert_int_equal(diagnosis->timeline.episode_count, 1);
}

static void test_limit(_unused_ void **state)
{
	const char *text = why("limit", "limited");

	assert_starts_with(text, "limited waited for a CPU because of its CPU limit of 0.25 CPUs.");
	assert_contains(text, "The trouble was there by ");
}

static void test_realtime(_unused_ void **state)
{
	const char *text = why("realtime", "victim");

	assert_starts_with(text, "victim waited for a CPU because of neighbour hog (real-time).");
	assert_contains(text, "chrt");
	assert_lacks(text, "CPU limit");
}

static void test_states(_unused_ void **state)
{
	const struct evidence *evidence = replay("states");

	assert_starts_with(scene_explain(scene_diagnose(evidence, "frozen")), "frozen was frozen");
	assert_starts_with(scene_explain(scene_diagnose(evidence, "empty")),
			   "empty had no processes");
	assert_starts_with(scene_explain(scene_diagnose(evidence, "killed")),
			   "killed had an OOM kill at ");
	assert_contains(scene_explain(scene_diagnose(evidence, "killed")),
			"memory limit is 64.0 MiB");
}

/* The agent had `labels: {site: fra1}`. */
static void test_lock(_unused_ void **state)
{
	const struct diagnosis *diagnosis = scene_diagnose(replay("lock"), "web");
	_cleanup_(lock_rows_done) struct lock_rows rows = {};

	assert_starts_with(scene_explain(diagnosis),
			   "web waited for a kernel lock because of neighbour backup.");
	assert_contains(scene_explain(diagnosis), "most of all in shmem_file_write_iter (rwsem:W)");
	assert_int_equal(lock_rows_make(diagnosis->units, BY_CALLER, ORDER_TOTAL, &rows), 0);
	assert_string_equal(rows.items[0].caller, "shmem_file_write_iter");
	assert_true(rows.items[0].contended > 50 && rows.items[0].seconds > 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_paused),
		SCENE_TEST(test_crowd),
		SCENE_TEST(test_disk),
		SCENE_TEST(test_postgres_healthy),
		SCENE_TEST(test_postgres_saturated),
		SCENE_TEST(test_postgres_writing),
		SCENE_TEST(test_postgres_hog_is_dated),
		SCENE_TEST(test_postgres_hog_is_named_live),
		SCENE_TEST(test_postgres_hog_in_triage),
		SCENE_TEST(test_stall),
		SCENE_TEST(test_limit),
		SCENE_TEST(test_realtime),
		SCENE_TEST(test_states),
		SCENE_TEST(test_lock),
	};

	return cmocka_run_group_tests_name("incidents", tests, NULL, NULL);
}

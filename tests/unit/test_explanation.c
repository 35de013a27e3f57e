/* What `why` says of places, the host, disks, OOM kills, counters and waits in progress. */
#include "tests/unit/scene.h"

#include <math.h>

#include "cli/print/sentences.h"

static struct frame *db_frame(double from, double seconds)
{
	struct frame *frame = scene_frame(from, seconds);

	scene_container(frame, "db", 0.5);
	return frame;
}

static void wait_for(struct frame *frame, int kind, enum cause cause, struct labels *site,
		     double seconds)
{
	scene_waits(frame, (struct wait_row){ { 0 }, kind, cause, .culprit = FRAME_NONE, site },
		    seconds, 100);
}

static void test_the_headline_names_the_place_of_the_largest_row(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);
	uint32_t fio = scene_container(frame, "fio", 0.1);

	scene_blame(frame, 0, WAIT_KIND_io, fio, LABELS("device", "vda"), 2);
	scene_blame(frame, 0, WAIT_KIND_io, fio, LABELS("device", "vdb"), 0.5);
	scene_requests(frame, 0, "vdb", 1000, 0.1);
	assert_starts_with(scene_why(LIVE(frame), "db"),
			   "db waits for disk I/O on vda because of neighbour fio. ");
	assert_contains(scene_json(LIVE(frame), "db", "verdict"), "'site':{'device':'vda'}");
	assert_string_equal(scene_json(LIVE(frame), "db", "top_io_device"),
			    "{'device':'vda','seconds':2.0}");
}

static void test_places_and_processes_stay_text(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);

	wait_for(frame, WAIT_KIND_file_lock, CAUSE_SYSTEM,
		 LABELS("file", "a\x1b[2J", SITE_HOST, "%s\n", SITE_HOST_KIND, "process"), 2);
	assert_starts_with(
		scene_why(LIVE(frame), "db"),
		"db waits for a file lock on a\\x1b[2J because of the host's process %s\\x0a.");
	assert_lacks(scene_why(LIVE(frame), "db"), "\x1b");
}

static void test_the_hypervisor(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);

	wait_for(frame, WAIT_KIND_interrupt, CAUSE_HYPERVISOR, NULL, 1);
	assert_starts_with(scene_why(LIVE(frame), "db"),
			   "db waits for an interrupted CPU because of the hypervisor.");
}

static void test_the_host_has_names(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);
	char name[UNIT_NAME_SIZE];

	wait_for(frame, WAIT_KIND_sched, CAUSE_SYSTEM,
		 LABELS(SITE_HOST, "gzip", SITE_HOST_KIND, "process"), 2);
	wait_for(frame, WAIT_KIND_sched, CAUSE_SYSTEM,
		 LABELS(SITE_HOST, "kswapd0", SITE_HOST_KIND, "kernel thread"), 0.3);
	wait_for(frame, WAIT_KIND_sched, CAUSE_SYSTEM, NULL, 0.1);
	assert_starts_with(scene_why(LIVE(frame), "db"),
			   "db waits for a CPU because of the host's process gzip. ");
	assert_contains(scene_why(LIVE(frame), "db"), "CPU the host's kernel thread kswapd0 #");
	assert_contains(scene_why(LIVE(frame), "db"), "CPU the host #");
	assert_contains(scene_json(LIVE(frame), "db", "verdict"),
			"'seconds':2.0,'culprit':'gzip','culprit_id':null");
	assert_string_equal(culprit_in_brief(scene_diagnose(LIVE(frame), "db"), name), "gzip");
}

static void test_pressure_does_not_count_beside_timed_waits(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);

	scene_usage(frame, 0, USAGE_IO_PRESSURE_NS, 2.9e9);
	assert_starts_with(scene_why(LIVE(frame), "db"), "Nothing is wrong");
	assert_string_equal(scene_json(LIVE(frame), "db", "io_stall_seconds"), "2.9");
	frame->kinds[WAIT_KIND_io].measured_ns = 0;
	assert_contains(scene_why(LIVE(frame), "db"), "I/O pressure (stand-in) #");
}

static void test_waits_in_progress_are_drawn_where_they_are(_unused_ void **state)
{
	struct evidence *range = NULL;

	/* Eight threads get stuck at 03:00:10. */
	for (int at = 0; at < 20; at++) {
		struct frame *slice = db_frame(at, 1);

		if (at >= 10)
			frame_add_wait(slice,
				       &(struct wait_row){ { 0 },
							   WAIT_KIND_blocked,
							   CAUSE_UNKNOWN,
							   .culprit = FRAME_NONE,
							   LABELS("function", "fuse_wait"),
							   8e9,
							   .max_ns = llround((at - 9) * 1e9) });
		range = scene_add_slice(slice);
	}
	assert_starts_with(scene_why(range, "db"),
			   "db waited for the kernel in fuse_wait, and the cause is unknown. The "
			   "trouble began at about 03:00:10 and still went on at 03:00:20.");
	assert_contains(scene_why(range, "db"), "The longest wait had not ended after 10.0 s.");
	assert_contains(scene_why(range, "db"), "############################ peak 800%");
	assert_string_equal(scene_json(range, "db", "blocked_wait_p99_seconds"), "null");
}

static void test_bytes_and_latency_beside_the_usual(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3), *usual = db_frame(-60, 60);
	struct evidence evidence = { frame, .usual = usual };

	assert_lacks(scene_why(&evidence, "db"), "wrote");
	frame->usage.measured_ns = 0;
	scene_usage(frame, 0, USAGE_WRITTEN_BYTES, 3 << 20);
	scene_requests(frame, 0, "vda", 50, 0.02);
	scene_requests(usual, 0, "vda", 5000, 0.001);
	assert_contains(scene_why(&evidence, "db"),
			"It read 0 B and wrote 3.00 MiB. Its 50 requests to vda took 20.0 ms on "
			"average (usually 1.00 ms) and 40.0 ms at most.");
	assert_string_equal(scene_json(&evidence, "db", "devices"),
			    "[{'device':'vda','requests':50.0,'mean_seconds':0.02,'max_seconds':0."
			    "04,'usual_mean_seconds':0.001}]");
	frame->kinds[WAIT_KIND_io].measured_ns = 0;
	assert_string_equal(scene_json(&evidence, "db", "read_bytes"), "null");
}

static void kill_process(struct frame *frame, struct labels *detail, int64_t at_seconds)
{
	int64_t ms = SCENE_START_MS + 1000 * at_seconds;

	frame_add_event(frame, &(struct event_row){ { 0 }, EVENT_OOM_VICTIM, 1, ms, ms, detail });
}

static void test_an_oom_kill_is_told_once_from_either_report(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);

	scene_usage(frame, 0, USAGE_MEMORY_LIMIT_BYTES, 64 << 20);
	kill_process(frame,
		     LABELS(OOM_PROCESS, "postgres", OOM_TRIGGER, "psql", OOM_SCOPE, "limit"), 1);
	for (int reports = 1; reports <= 2; reports++) {
		assert_starts_with(
			scene_why(LIVE(frame), "db"),
			"db had an OOM kill at 03:00:01; its memory limit is 64.0 MiB. The kernel "
			"killed postgres when psql asked for more memory than the limit allows.");
		assert_starts_with(scene_json(LIVE(frame), "db", "events"), "[{'type':'oom_kill'");
		assert_contains(scene_json(LIVE(frame), "db", "events"),
				"'process':'postgres','trigger':'psql','scope':'limit'}]");
		scene_event(frame, 0, EVENT_OOM_KILL, 2);
	}
	assert_starts_with(scene_why(LIVE(frame), "db"),
			   "db had 2 OOM kills, the last at 03:00:02");
}

static void test_a_full_node_is_not_the_units_limit(_unused_ void **state)
{
	struct frame *frame = db_frame(-60, 60);

	scene_usage(frame, 0, USAGE_MEMORY_LIMIT_BYTES, 64 << 20);
	kill_process(frame,
		     LABELS(OOM_PROCESS, "postgres", OOM_TRIGGER, "java", OOM_TRIGGER_UNIT, "batch",
			    OOM_SCOPE, "node"),
		     -20);
	scene_event(frame, 0, EVENT_OOM_KILL, -15);
	assert_contains(scene_why(LIVE(frame), "db"),
			"when java in batch asked for more memory than the node had.");
	assert_lacks(scene_why(LIVE(frame), "db"), "its memory limit");
	assert_starts_with(
		scene_why(&(struct evidence){ db_frame(0, 3), .usual = frame }, "db"),
		"db had an OOM kill at 02:59:40, before this measurement. The kernel killed");
}

static void count(struct frame *frame, double cycles, double misses)
{
	frame_add_count(frame, &(struct count_row){ { 0 }, LABELS("event", "instructions"), 1e9 });
	frame_add_count(frame, &(struct count_row){ { 0 }, LABELS("event", "cycles"), cycles });
	frame_add_count(frame,
			&(struct count_row){ { 0 }, LABELS("event", "cache-misses"), misses });
}

static void test_ipc_and_misses_beside_the_usual(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3), *usual = db_frame(-60, 60);
	struct evidence evidence = { frame, .usual = usual };

	assert_lacks(scene_why(&evidence, "db"), "IPC");
	count(frame, 2e9, 8e6);
	count(usual, 0.5e9, 1e6);
	assert_contains(scene_why(&evidence, "db"), "(IPC): 0.50 (usually 2.00). Cache misses in "
						    "1000 instructions: 8.00 (usually 1.00).");
	assert_string_equal(scene_json(&evidence, "db", "usual_ipc"), "2.0");
}

static void test_reclaim_is_not_running(_unused_ void **state)
{
	struct frame *frame = db_frame(0, 3);

	wait_for(frame, WAIT_KIND_memory, CAUSE_QUOTA, LABELS("stage", "reclaim", SITE_ON_CPU, "1"),
		 1);
	wait_for(frame, WAIT_KIND_memory, CAUSE_QUOTA, LABELS("stage", "refaults"), 0.4);
	assert_contains(scene_why(LIVE(frame), "db"), "it ran for 500 ms. It waited 1.40 s");
	assert_string_equal(scene_json(LIVE(frame), "db", "running_seconds"), "0.5");
	assert_string_equal(scene_json(LIVE(frame), "db", "cpu_seconds"), "1.5");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_the_headline_names_the_place_of_the_largest_row),
		SCENE_TEST(test_places_and_processes_stay_text),
		SCENE_TEST(test_the_hypervisor),
		SCENE_TEST(test_the_host_has_names),
		SCENE_TEST(test_pressure_does_not_count_beside_timed_waits),
		SCENE_TEST(test_waits_in_progress_are_drawn_where_they_are),
		SCENE_TEST(test_bytes_and_latency_beside_the_usual),
		SCENE_TEST(test_an_oom_kill_is_told_once_from_either_report),
		SCENE_TEST(test_a_full_node_is_not_the_units_limit),
		SCENE_TEST(test_ipc_and_misses_beside_the_usual),
		SCENE_TEST(test_reclaim_is_not_running),
	};

	return cmocka_run_group_tests_name("explanation", tests, NULL, NULL);
}

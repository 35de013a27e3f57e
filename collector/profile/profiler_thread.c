/*
 * On a node with 192 CPUs the rings hold many times as much as the queue. So a backlog stays in
 * the rings, and is taken from there in slices of time that fit the queue.
 */
#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "base/clock.h"
#include "profile/profiler_private.h"
#include "profile/waiting_tasks.h"

#define ROUND_MS 50
/* How long the rings go unread while the thread is busy with something else. */
#define READ_EVERY_NS (10 * NS_PER_MS)
#define CPU_READ_EVERY_NS (500 * NS_PER_MS)
#define SWEEP_EVERY_NS (5 * NS_PER_SECOND)
#define RESCAN_EVERY_NS (600 * NS_PER_SECOND)

/* On an overloaded node the parser falls behind. A sample's time and leaf are worth keeping. */
static bool add_without_stack(struct profiler *profiler, const struct record *record)
{
	struct record light = *record;

	light.sample.stack_size = 0;
	return record->type == PERF_RECORD_SAMPLE &&
	       ordered_queue_add(&profiler->queue, &light) == 0;
}

static void on_record(struct record *record, void *context)
{
	struct profiler *profiler = context;
	uint64_t *figures = profiler->report.figures;

	if (record->type == PERF_RECORD_THROTTLE) {
		figures[PROFILER_THROTTLED]++;
		return;
	}
	if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES) {
		figures[PROFILER_LOST] += record->lost;
		return;
	}
	if (record->type == PERF_RECORD_SAMPLE && !profiler_admit_sample(profiler, record))
		return;
	if (record->type == PERF_RECORD_MMAP2 && record->pid != 0)
		record->mmap.stamp =
			files_catch(&profiler->machine.files, record, profiler->read_ns);
	if (ordered_queue_add(&profiler->queue, record) == 0)
		return;
	figures[add_without_stack(profiler, record) ? PROFILER_CUT_SHORT : PROFILER_QUEUE_FULL]++;
	if (record->type != PERF_RECORD_SAMPLE)
		profiler->rescan_ns = 0;
}

/* The parsers are our only children. The one that runs is not in the kernel's sum yet. */
static uint64_t children_cpu_ns(pid_t running)
{
	struct timespec time = {};
	struct rusage ended = {};
	struct timeval sum;
	clockid_t clock;

	getrusage(RUSAGE_CHILDREN, &ended);
	timeradd(&ended.ru_utime, &ended.ru_stime, &sum);
	if (running && clock_getcpuclockid(running, &clock) == 0)
		clock_gettime(clock, &time);
	return (sum.tv_sec + time.tv_sec) * NS_PER_SECOND + sum.tv_usec * 1000 + time.tv_nsec;
}

static void publish(struct profiler *profiler)
{
	const struct binaries *binaries = &profiler->machine.binaries;
	struct profiler_report *report = &profiler->report;

	if (profiler->read_ns >= profiler->cpu_read_ns + CPU_READ_EVERY_NS) {
		profiler->cpu_read_ns = profiler->read_ns;
		report->parser_cpu_ns = MAX(children_cpu_ns(binaries->parser.pid),
					    profiler->earlier_children_ns + report->parser_cpu_ns) -
					profiler->earlier_children_ns;
	}
	report->figures[PROFILER_LATE] = profiler->queue.late;
	report->figures[PROFILER_BAD_FILES] = binaries->deaths;
	report->parser_err = profiler->must_abort ? 0 : binaries->parser.start_err;
	report->lacks_kernel_symbols = !profiler->machine.kernel.symbols;
	report->has_several_guests = profiler->machine.guest.has_several;
	report->is_denied_processes = profiler->machine.tasks.was_denied;
	pthread_mutex_lock(&profiler->mutex);
	profiler->published = *report;
	pthread_mutex_unlock(&profiler->mutex);
}

static void note_parser(struct profiler *profiler)
{
	if (profiler->machine.binaries.parser.pid)
		idmap_put(&profiler->parser_pids, profiler->machine.binaries.parser.pid, profiler);
}

static bool has_backlog(const struct profiler *profiler)
{
	return profiler->unread_ns != UINT64_MAX;
}

/* Takes all records about tasks, and a slice of the oldest samples if the queue has the room. */
static void read_rings(struct profiler *profiler)
{
	bool is_crowded = ordered_queue_is_crowded(&profiler->queue, profiler->unread_ns);
	uint64_t from_ns = MIN(profiler->unread_ns, profiler->read_ns);
	struct rings_pass pass = { from_ns + (is_crowded ? 0 : profiler->slice_ns), on_record,
				   profiler };

	profiler->read_ns = clock_monotonic_ns();
	rings_read(profiler->rings, &pass);
	profiler->unread_ns = pass.unread_ns;
	if (pass.has_lost_sideband)
		profiler->rescan_ns = 0;
	if (!has_backlog(profiler) && profiler->parser_pids.count > 0) {
		idmap_done(&profiler->parser_pids);
		note_parser(profiler);
	}
	publish(profiler);
}

bool profiler_go_on(void *context)
{
	struct profiler *profiler = context;

	note_parser(profiler);
	if (!profiler->rings || clock_monotonic_ns() < profiler->read_ns + READ_EVERY_NS)
		return !profiler->must_abort;
	if (profiler->must_finish)
		rings_enable(profiler->rings, MIN(rings_state(profiler->rings), RINGS_WAITS));
	read_rings(profiler);
	return !profiler->must_abort;
}

static void on_ordered(const struct record *record, void *context)
{
	struct profiler *profiler = context;

	if (!profiler_go_on(profiler))
		return;
	if (record->type == PERF_RECORD_SAMPLE)
		profiler_add_sample(profiler, record);
	else
		machine_model_apply(&profiler->machine, record);
}

static void run_round(struct profiler *profiler)
{
	read_rings(profiler);
	ordered_queue_hold_from(&profiler->queue, profiler->unread_ns);
	ordered_queue_end_round(&profiler->queue, on_ordered, profiler);
}

/* A scan of a large node takes seconds, and the samples of that time would fill the queue. */
static bool keep_up(void *context)
{
	struct profiler *profiler = context;

	if (profiler->report.has_begun && !profiler->must_finish &&
	    (has_backlog(profiler) || clock_monotonic_ns() >= profiler->read_ns + READ_EVERY_NS))
		run_round(profiler);
	return profiler_go_on(profiler) && !profiler->must_finish;
}

/* Through the queue, which may still hold the task's exec and the mappings that followed it. */
static bool add_waiting_task(struct record *record, void *context)
{
	struct profiler *profiler = context;

	if (profiler_admit_sample(profiler, record) &&
	    ordered_queue_add(&profiler->queue, record) < 0)
		profiler_add_sample(profiler, record);
	return keep_up(profiler) || (profiler->must_finish && !profiler->must_abort);
}

static bool add_stackless(struct record *record, void *context)
{
	struct profiler *profiler = context;

	if (!idmap_get(&profiler->ignored, record->sample.cgroup_id))
		profiler_add_sample(profiler, record);
	return !profiler->must_abort;
}

static void take_waiting_tasks(struct profiler *profiler)
{
	const struct sampling *sampling = &profiler->sampling;

	if (!sampling->with_waits || !profiler->report.has_begun || profiler->must_abort)
		return;
	waiting_tasks_read(&sampling->waits, profiler->proc, sampling->stack_size, add_waiting_task,
			   profiler);
	waiting_tasks_read_stackless(&sampling->waits, add_stackless, profiler);
}

static void sweep(struct profiler *profiler)
{
	struct machine_model *machine = &profiler->machine;
	uint64_t now_ns = clock_monotonic_ns();

	if (now_ns < profiler->sweep_ns)
		return;
	if (profiler->sweep_ns && !profiler->must_finish && rings_follow_cpus(profiler->rings))
		profiler->rescan_ns = 0;
	if (now_ns >= profiler->rescan_ns) {
		profiler->rescan_ns = now_ns + RESCAN_EVERY_NS;
		tasks_scan(&machine->tasks, keep_up, profiler);
		if (machine->cgroup_mount)
			cgroup_paths_scan(&machine->cgroups, machine->cgroup_mount, keep_up,
					  profiler);
	}
	/* A scan that was broken off leaves living threads marked as ended. */
	if (profiler->must_finish)
		return;
	kernel_map_refresh(&machine->kernel, profiler->proc);
	take_waiting_tasks(profiler);
	tasks_sweep(&machine->tasks, profiler->queue.delivered_ns);
	lbr_stitcher_sweep(&machine->stitcher, &machine->tasks);
	files_sweep(&machine->files, now_ns);
	binaries_sweep(&machine->binaries, now_ns);
	if (machine->cgroup_mount)
		cgroup_paths_sweep(&machine->cgroups, machine->cgroup_mount);
	ordered_queue_trim(&profiler->queue);
	profiler->sweep_ns = clock_monotonic_ns() + SWEEP_EVERY_NS;
}

/* The records about tasks start before the scan, so that no task is missed; samples after it. */
static void begin(struct profiler *profiler)
{
	kernel_map_refresh(&profiler->machine.kernel, profiler->proc);
	profiler->earlier_children_ns = children_cpu_ns(0);
	profiler->unread_ns = UINT64_MAX;
	profiler->read_ns = clock_monotonic_ns();
	rings_enable(profiler->rings, RINGS_SIDEBAND);
	sweep(profiler);
	rings_enable(profiler->rings, RINGS_ALL);
	profiler->report.has_begun = true;
	publish(profiler);
}

void *profiler_run(void *context)
{
	struct profiler *profiler = context;
	struct pollfd waiting[] = { { rings_fd(profiler->rings), POLLIN },
				    { profiler->wake_fd, POLLIN } };

	pthread_setname_np(pthread_self(), "cgmeter-profile");
	begin(profiler);
	while (!profiler->must_finish) {
		if (!has_backlog(profiler))
			poll(waiting, ARRAY_SIZE(waiting), ROUND_MS);
		run_round(profiler);
		sweep(profiler);
	}
	/* With the rings on: a task that gets a CPU meanwhile writes its sample there. */
	take_waiting_tasks(profiler);
	rings_enable(profiler->rings, RINGS_OFF);
	do
		run_round(profiler);
	while (has_backlog(profiler));
	ordered_queue_flush(&profiler->queue, on_ordered, profiler);
	publish(profiler);
	ordered_queue_done(&profiler->queue);
	idmap_done(&profiler->parser_pids);
	machine_model_done(&profiler->machine);
	profiler_unref(profiler);
	return NULL;
}

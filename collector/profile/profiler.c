#include "profile/profiler.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/bpf_load.h"
#include "base/clock.h"
#include "base/diagnose.h"
#include "profile/profiler_private.h"

#define ABORT_PATIENCE_NS (200 * NS_PER_MS)
#define OPEN_FILES_MAX 256
#define FIRST_PID_NAMESPACE 0xeffffffcU

void profiler_unref(struct profiler *profiler)
{
	if (--profiler->references > 0)
		return;
	rings_free(profiler->rings);
	for (int i = 0; i < WAIT_DESCRIPTORS; i++)
		closep(&profiler->sampling.waits.fds[i]);
	for (int type = 0; type < PROFILE_TYPES; type++)
		profile_unref(profiler->profiles[type]);
	idmap_done(&profiler->ignored);
	closep(&profiler->wake_fd);
	pthread_mutex_destroy(&profiler->mutex);
	free(profiler->proc);
	free(profiler->cgroup_mount);
	free(profiler);
}

static int open_rings(struct profiler *profiler, const char *sys, struct error *error)
{
	struct sampling *sampling = &profiler->sampling;
	size_t size_max = profiler->memory / 4;
	int err = 0;

	if (sampling->code_count == 0) {
		sampling->codes[sampling->code_count++].attr =
			(struct perf_event_attr){ .type = PERF_TYPE_HARDWARE,
						  .config = PERF_COUNT_HW_CPU_CYCLES };
		strcpy(sampling->name, "cycles");
		if (!sampling->lbr_size &&
		    rings_new(sampling, profiler->proc, sys, size_max, &profiler->rings, error) < 0)
			sampling_use_clock(sampling);
	}
	if (!profiler->rings)
		err = rings_new(sampling, profiler->proc, sys, size_max, &profiler->rings, error);
	profiler->counts_time = sampling_is_clock(&sampling->codes[0].attr);
	return err;
}

/* Samples carry the numbers of our own PID namespace, so another's /proc would mislead. */
static const char *own_proc(const char *proc)
{
	char path[PATH_MAX], self[16] = "";

	snprintf(path, sizeof(path), "%s/self", proc);
	return readlink(path, self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid()
		       ? proc
		       : "/proc";
}

static void look_around(struct profiler *profiler)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s/self/ns/pid", profiler->proc);
	profiler->sees_all_processes =
		stat(path, &status) < 0 || status.st_ino == FIRST_PID_NAMESPACE;
	profiler->report.lacks_files =
		!has_capability(CAP_SYS_PTRACE) ||
		!(has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE));
	profiler->published = profiler->report;
}

static void share_memory(struct profiler *profiler)
{
	struct binaries *binaries = &profiler->machine.binaries;
	uint64_t memory = profiler->memory;

	profiler->queue.size_max = memory / 4;
	binaries->limits = (struct binaries_limits){ .cache_size = memory / 8,
						     .parser_size = memory / 3,
						     .dwarf_size = memory / 8 };
	/* Above parser_size, so that the file which overruns this limit is the one to blame. */
	binaries->parser.memory_max = memory + memory / 2;
	binaries->parser.go_on = profiler_go_on;
	binaries->parser.context = profiler;
}

/* Four for each: a binary, its debug file, a file opened ahead and a root. */
static void share_descriptors(struct machine_model *machine)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	machine->files.open_max = machine->binaries.limits.count =
		MAX(MIN(limit.rlim_cur / 16, OPEN_FILES_MAX), 4);
}

/* With all CPUs busy, a slice takes a sixth of the queue, and more where their samples coincide. */
static uint64_t choose_slice(const struct profiler *profiler)
{
	uint64_t bytes_per_ms = MAX(rings_bytes_per_second(profiler->rings) / 1000, 1);

	return MAX(profiler->queue.size_max / 6 / bytes_per_ms, 1) * NS_PER_MS;
}

static struct profile *new_profile(const struct profiler *profiler, enum profile_type type)
{
	bool counts_time = profiler->counts_time || type == PROFILE_OFF_CPU;
	struct profile *profile = profile_new(counts_time ? NULL : profiler->sampling.name,
					      profiler->sampling.frequency, profiler->memory / 8);

	if (profile)
		profile->type = type;
	return profile;
}

/* The thread may outlive the caller's. */
static bool copy_descriptors(struct sampling *sampling)
{
	int *fds = sampling->waits.fds;
	bool has_all = true;

	for (int i = 0; i < WAIT_DESCRIPTORS; i++) {
		fds[i] = sampling->with_waits ? fcntl(fds[i], F_DUPFD_CLOEXEC, 0) : -1;
		has_all &= fds[i] >= 0;
	}
	return has_all || !sampling->with_waits;
}

static int prepare(struct profiler *profiler, const struct profiler_options *options,
		   struct error *error)
{
	int err = 0;

	profiler->sampling = options->sampling;
	if (!copy_descriptors(&profiler->sampling) || profiler->wake_fd < 0)
		return error_set(error, -EMFILE, "cannot start the profiler: %s",
				 ERRNO_TEXT(-EMFILE));
	profiler->memory = options->memory;
	profiler->proc = strdup(own_proc(options->proc));
	profiler->cgroup_mount = options->cgroup_mount ? strdup(options->cgroup_mount) : NULL;
	for (size_t i = 0; i < options->ignored_count; i++)
		err = err ?: idmap_put(&profiler->ignored, options->ignored[i], profiler);
	if (err < 0 || !profiler->proc || (options->cgroup_mount && !profiler->cgroup_mount))
		return error_no_memory(error);
	machine_model_init(&profiler->machine, profiler->proc);
	profiler->machine.cgroup_mount = profiler->cgroup_mount;
	share_memory(profiler);
	share_descriptors(&profiler->machine);
	look_around(profiler);
	profiler->machine.stitcher.ring_size = profiler->sampling.lbr_size;
	if (options->guest_kallsyms)
		err = guest_map_read(&profiler->machine.guest, options->guest_kallsyms, error);
	if (err == 0)
		err = open_rings(profiler, options->sys, error);
	if (err < 0)
		return err;
	profiler->slice_ns = choose_slice(profiler);
	for (int type = 0; type < PROFILE_TYPES; type++) {
		profiler->profiles[type] = new_profile(profiler, type);
		if (!profiler->profiles[type])
			return error_no_memory(error);
	}
	return 0;
}

int profiler_start(const struct profiler_options *options, struct profiler **ret,
		   struct error *error)
{
	struct profiler *profiler = calloc(1, sizeof(*profiler));
	int err;

	if (!profiler)
		return error_no_memory(error);
	pthread_mutex_init(&profiler->mutex, NULL);
	profiler->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	profiler->pid = getpid();
	profiler->references = 2;
	err = prepare(profiler, options, error);
	if (err == 0 &&
	    (err = -pthread_create(&profiler->thread, NULL, profiler_run, profiler)) < 0)
		error_format(error, "cannot start a thread: %s", strerror(-err));
	if (err < 0) {
		binaries_done(&profiler->machine.binaries);
		idmap_done(&profiler->parser_pids);
		profiler->references = 1;
		profiler_unref(profiler);
		return err;
	}
	profiler->is_running = true;
	*ret = profiler;
	return 0;
}

struct profile *profiler_take(struct profiler *profiler, enum profile_type type)
{
	struct profile *next = new_profile(profiler, type), *taken;
	uint64_t now_ns;

	if (!next)
		return NULL;
	now_ns = next->monotonic_start_ns;
	pthread_mutex_lock(&profiler->mutex);
	taken = TAKE(profiler->profiles[type], next);
	pthread_mutex_unlock(&profiler->mutex);
	taken->duration_ns = now_ns - taken->monotonic_start_ns;
	return taken;
}

void profiler_report(struct profiler *profiler, struct profiler_report *ret)
{
	pthread_mutex_lock(&profiler->mutex);
	*ret = profiler->published;
	pthread_mutex_unlock(&profiler->mutex);
}

const char *profiler_event(const struct profiler *profiler)
{
	return profiler->sampling.name;
}

void profiler_finish(struct profiler *profiler, uint64_t patience_ns)
{
	struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + patience_ns);

	profiler->must_finish = true;
	eventfd_write(profiler->wake_fd, 1);
	if (profiler->is_running && pthread_timedjoin_np(profiler->thread, NULL, &deadline) == 0)
		profiler->is_running = false;
}

void profiler_free(struct profiler *profiler)
{
	if (!profiler)
		return;
	profiler->must_abort = true;
	profiler_finish(profiler, ABORT_PATIENCE_NS);
	/* A tenant's file system can hold the thread for ever. It cleans up if it comes back. */
	if (profiler->is_running)
		pthread_detach(profiler->thread);
	profiler_unref(profiler);
}

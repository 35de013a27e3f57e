/* What the profiler's files share. profiler.c sets it up, and has the caller's side. */
#pragma once

#include <pthread.h>

#include "profile/machine_model.h"
#include "profile/ordered_queue.h"
#include "profile/profiler.h"

struct profiler {
	/* Set before the thread starts. */
	char *proc, *cgroup_mount;
	struct sampling sampling;
	bool counts_time, sees_all_processes;
	uint64_t memory;
	uint64_t slice_ns; /* how much time's samples one pass takes from the rings */
	struct idmap ignored;
	int wake_fd;
	pid_t pid;

	/* The caller's. */
	pthread_t thread;
	bool is_running;

	atomic_uint references; /* the thread may outlive its caller's interest */
	atomic_bool must_finish, must_abort;
	pthread_mutex_t mutex; /* over the next two; never held during I/O */
	struct profile *profiles[PROFILE_TYPES];
	struct profiler_report published;

	/* The thread's. */
	struct rings *rings;
	struct ordered_queue queue;
	struct machine_model machine;
	struct call_chain chain;
	struct profiler_report report;
	struct idmap parser_pids; /* of every parser that may have samples in the rings */
	uint64_t unread_ns;	  /* of the oldest sample that was left in a ring, or UINT64_MAX */
	uint64_t earlier_children_ns; /* the CPU time of the process's children before the start */
	uint64_t read_ns, cpu_read_ns, sweep_ns, rescan_ns;
};

void profiler_unref(struct profiler *profiler);

/* profiler_thread.c: from the rings, through the queue, in the order of time. */

void *profiler_run(void *context);
/* For whatever takes long: keeps the rings from overflowing. False if the work should end. */
bool profiler_go_on(void *context);

/* profiler_sample.c: from one parsed sample, wherever it came from, to a stack in the profile. */

/* Whether a sample is wanted. Gives those of the agent and its parser to the agent's unit. */
bool profiler_admit_sample(struct profiler *profiler, struct record *record);
/* Unwinds, names and counts it. The model must have had all earlier records. */
void profiler_add_sample(struct profiler *profiler, const struct record *record);

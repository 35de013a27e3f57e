/* A counter: one perf_event group, open on one CPU. */
#pragma once

#include "source/counters/event.h"

/* By how much an event grew, for how long it was wanted, and for how long it had the PMU. */
struct reading {
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns;
	bool is_estimate; /* from a sample of the turns on a CPU */
};

struct counter_options {
	int cgroup_fd; /* -1: all that runs on the CPU */
	int fd_limit;  /* a descriptor from this number on is refused with -EMFILE; 0: none */
	bool pinned;
	bool with_clocks; /* for a group on the PMU; counter_read() then does not work */
	/* The caller counts context-switches itself. A dummy stands in for that event, which spares
	 * each switch the kernel's count. */
	bool without_switches;
};

struct member {
	struct event *event;
	const struct event_code *code;
	int fd;
	uint64_t count; /* at the last reading */
};

enum counter_stage {
	COUNTER_LIVE,
	COUNTER_FRESH,
	COUNTER_GOING,
	COUNTER_DEAD, /* its CPU has been offline */
};

struct counter {
	struct place place;
	enum counter_stage stage; /* these two are the counter set's */
	struct counter *next;
	uint64_t enabled_ns, running_ns;
	int enabled_clock_fd, running_clock_fd; /* cpu-clock events that count those times, or -1 */
	bool is_on_pmu;				/* it may have to take turns with other groups */
	size_t count;
	struct member members[];
};

/* Whether it counts every context switch. */
bool code_counts_switches(const struct event_code *code);
/* Whether it counts the nanoseconds for which it runs. */
bool code_counts_time(const struct event_code *code);
/* Returns a descriptor or -errno. */
int perf_open(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd,
	      unsigned long flags);
/* Fails if this process cannot open perf events for whole CPUs at all. */
int perf_check_access(struct error *error);
/*
 * An fd_limit that leaves a quarter of the descriptors, within these bounds, to the rest of the
 * agent: scrapes, pushes, the spool and cgroup files must not fail because the counters took it
 * all.
 */
int counter_fd_limit(int least, int most);
/* For the shared engine and the uncore, which take few descriptors and so may go further. */
#define NODE_COUNTER_FD_LIMIT() counter_fd_limit(16, 16)

/* *ret is NULL if none of the events is counted at that place. */
int counter_open(const struct group *group, struct place place,
		 const struct counter_options *options, struct counter **ret);
void counter_free(struct counter *counter);
DEFINE_CLEANUP(struct counter *, counter_free)
/* If the counter counts just what this group would, it takes the group's events for its own. */
bool counter_adopt(struct counter *counter, const struct group *group, struct place place);
/*
 * What each member gained since the last call that succeeded. -EBUSY if the group is pinned and
 * found no room on the PMU; it then tries again.
 */
int counter_read(struct counter *counter, struct reading gains[static GROUP_MAX]);
/* Gives a pinned group that found no room another try. */
void counter_revive(const struct counter *counter);
/* The count, extrapolated to the whole time. 0 if the event never ran. */
double reading_estimate(const struct reading *reading);

/* The lock programs and their maps: loading, attaching, and taking out what they have counted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/locks.h"
#include "source/source.h"

struct lock_probe;

/* What a drain calls. The entries are copies that hold what was added since the last drain. */
struct lock_reader {
	/* Comes first, once every cgroup that the entries name has been made. */
	void (*prepare)(void *context);
	void (*total)(void *context, const struct lock_total *total);
	/* After the totals that it is a part of. */
	void (*caller)(void *context, const struct lock_caller *caller);
	/* Last, the new part of each long wait that is still in progress. */
	void (*unfinished)(void *context, const struct lock_unfinished *wait);
	void *context;
};

/* Sums since the programs were loaded. */
struct lock_counts {
	struct run_cost cost;
	uint64_t nested;
	uint64_t lost[LOCK_LOSSES];
};

/* Loads the programs, without attaching them. */
int lock_probe_new(const struct source_env *env, struct lock_probe **ret, struct error *error);
void lock_probe_free(struct lock_probe *probe);
/* Waits that were in progress when the programs were detached are forgotten. */
int lock_probe_attach(struct lock_probe *probe);
void lock_probe_detach(struct lock_probe *probe);
void lock_probe_sample(struct lock_probe *probe, uint32_t second);
/* Starts taking stacks, and naming the locks between two offsets from the anchor. */
void lock_probe_set_anchor(struct lock_probe *probe, uint64_t anchor, int32_t globals_from,
			   int32_t globals_to);

void lock_probe_drain(struct lock_probe *probe, const struct lock_reader *reader);
/* Whether the tables are filling up, and should be drained before the interval ends. */
bool lock_probe_is_filling(const struct lock_probe *probe);
struct lock_counts lock_probe_counts(const struct lock_probe *probe);
/* How often the kernel skipped a program because it was running on that CPU already. */
uint64_t lock_probe_skipped_runs(const struct lock_probe *probe);
/* Has the next drain free the slots of old waits whose ends have been missed. */
void lock_probe_free_abandoned(struct lock_probe *probe);

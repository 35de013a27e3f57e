/*
 * What a diagnosis must know of a unit besides its usage: whether it is frozen or empty, its OOM
 * kills, and its limits. Each file is read only when there is a sign that it has news.
 */
#pragma once

#include "source/usage/limits.h"

/* All zeros at first. */
struct unit_state {
	bool has_freezer, has_population; /* whether the next three are known */
	bool is_frozen_v1, is_frozen_v2, is_empty;
	bool is_frozen_below; /* all its processes are in frozen child cgroups */
	bool was_idle;
	struct throttle_counts throttles;
	bool has_kills;
	uint64_t kills_below,
		last_kills_below; /* in v1 child cgroups: ever, and in those that exist */
};

/* The signs. */
struct state_hints {
	bool has_changed;   /* cgroup.events has, or nothing tells when it does */
	bool was_idle;	    /* it used no CPU time */
	bool was_throttled; /* by its own limit */
	bool lacked_memory;
	bool may_have_kill;
	bool is_collection;		  /* so the snapshot is current */
	const struct cgroup_stats *stats; /* the unit's in it; may be NULL */
};

void unit_state_read(const struct source_env *env, struct unit *unit, struct unit_state *state,
		     struct state_hints hints);
/* Records the OOM kills that its v1 memory cgroup had beyond the last reading of its file. */
void unit_state_add_last_kills(const struct source_env *env, struct unit *unit);
/* Whether the kernel has killed any task for memory since the count in *seen, or cannot say. */
bool node_had_oom_kill(const struct source_env *env, uint64_t *seen);

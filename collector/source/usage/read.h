/*
 * Reads one unit's usage into the frame: from the snapshot, and what that lacks from its files.
 * Those are opened for each reading, so the number of descriptors does not grow with the units.
 */
#pragma once

#include <limits.h>

#include "source/usage/unit_state.h"

struct unit_usage {
	uint64_t last_ns[USAGE_AMOUNTS];
	bool has_last[USAGE_AMOUNTS];
	bool was_read[USAGE_AMOUNTS];
	uint64_t memory, nested_memory;
	bool has_memory;
	/* As last read, with the memory that it had then. */
	uint64_t inactive_file, memory_then, memory_max, limit_read_ns;
	bool holds_units;
	/* With v1 cgroups only: CPU time that is yet to be taken out of its tasks' v2 cgroup. */
	uint64_t owed_ns;
	bool owed_before;
	int watch;
	struct unit_state state;
};

struct usage_source {
	const struct source_env *env;
	bool collected;
	uint64_t failed_reads;
	int read_error; /* the first in this collection, and where */
	char unread_path[PATH_MAX];
	uint64_t oom_kills; /* of the node */
	uint64_t root_stall_us[USAGE_AMOUNTS];
	/* Tells when a unit's last task has left: the last chance to read before the files vanish.
	 */
	int inotify_fd;
	struct watch inotify;
	struct idmap by_watch;
};

static inline struct unit_usage *usage_of(const struct usage_source *usage, const struct unit *unit)
{
	return unit ? unit->slots[usage->env->slot] : NULL;
}

void usage_note_failure(struct usage_source *usage, const struct unit *unit, const char *name,
			int err);
/* The unit whose cpu.stat has the CPU time of a unit with v1 cgroups only; NULL if unknown. */
struct unit *usage_find_v2_unit(const struct usage_source *usage, const struct unit *unit);
/* Takes such a unit's CPU time out of that one's, if it is known by now. */
void usage_subtract_owed(const struct usage_source *usage, const struct unit *unit);
/* For a unit that has ended: what it used after its files were last read, as BPF tells. */
void usage_add_rest(const struct usage_source *usage, struct unit *unit);
/* The same for one with v1 cgroups only, whose v2 cgroup the waits or counters have told since. */
void usage_claim_rest(const struct usage_source *usage, struct unit *unit);
/* A bit for each pressure that has not changed on the whole node since the last call. */
unsigned int usage_find_still_pressures(struct usage_source *usage);
void usage_read_unit(struct usage_source *usage, struct unit *unit, unsigned int still,
		     struct state_hints hints);

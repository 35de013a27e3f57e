/* What is kept of one cgroup path, and how its counters go on over the cgroups that have it in
 * turn. */
#pragma once

#include "source/cadvisor/figures.h"
#include "source/cadvisor/filesystems.h"

struct entry {
	struct unit series; /* holds the series, and has no cgroup */
	uint64_t round;	    /* in which it was last exported */
	uint64_t unit_id;
	int64_t started_ms, seen_ms;
	bool is_of_pod; /* it has been exported as a pod's cgroup or sandbox */
	bool lingers;
	bool has_new_labels; /* are due */
	struct figures figures;
	/* Of earlier cgroups with this path, which may wrap below zero; and of this one, before BPF
	 * saw any. */
	uint64_t earlier_oom_kills, unseen_oom_kills, oom_kills;
	uint64_t carried, carried_since_ns; /* the first changes with the earlier totals */
	struct filesystem_reading filesystems;
	char path[];
};

/* A restarted container or service has its old path. Its CPU time and kills count on. */
void entry_follow_unit(struct entry *entry, const struct unit *unit, int64_t now_ms);
/* Call before a reading, so that no increase is lost. */
void entry_stop_carrying(struct entry *entry);
/* Call after a reading, and say whether it was the cgroup's first. */
void entry_count_oom_kills(struct entry *entry, const struct unit *unit, bool is_first);

/* The CPU and memory limits that hold for a unit: its own, and those of the cgroups above it. */
#pragma once

#include "source/shared_readings.h"

/* Of a unit's cgroup and those above it, as last read. All zeros at first. */
struct throttle_counts {
	uint32_t by_level[8];
};

/* For a unit that was throttled: the limit that has done most of that. */
void record_cpu_limit(const struct source_env *env, const struct unit *unit,
		      struct throttle_counts *seen);
/* For a unit that lacked memory: the limit that is nearest to being reached. */
void record_memory_limit(const struct source_env *env, const struct unit *unit, bool had_kill);
/*
 * The lowest of its own and those above it; 0 if there is none. Above a pod, the kubelet's limit is
 * the node's size and does not count.
 */
uint64_t unit_memory_limit(const struct source_env *env, const struct unit *unit);
/* The same from the snapshot, which has the unit's memory. */
uint64_t unit_memory_limit_in_snapshot(const struct source_env *env, const struct unit *unit,
				       const struct cgroup_stats *stats);

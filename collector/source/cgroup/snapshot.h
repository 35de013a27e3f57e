/*
 * The figures of all cgroups, taken once in a collection for the sources that need them. They come
 * from the BPF iterator. Without one the snapshot is empty, and the sources read the files.
 */
#pragma once

#include "base/clock.h"
#include "source/cgroup/iterator.h"
#include "source/cgroup/memory_stat.h"
#include "source/source.h"

struct cgroup_stats {
	uint64_t id;	    /* on cgroup v2 */
	unsigned int has;   /* enum cgroup_part */
	unsigned int lacks; /* likewise: the controllers whose files it does not have */
	struct cgroup_parts parts;
};

/* All zeros is a new one. */
struct cgroup_snapshot {
	struct cgroup_iterator *iterator;
	struct idmap cgroups; /* by a hash of the path */
	struct idmap flushed; /* the top cgroups of this round, likewise */
	uint64_t round, next_walk_round;
	unsigned int parts;
	bool is_walked;
};

/* Loads the iterator, if the kernel has it. */
void cgroup_snapshot_start(struct cgroup_snapshot *snapshot, const struct source_env *env);
void cgroup_snapshot_done(struct cgroup_snapshot *snapshot);
void cgroup_snapshot_take(struct cgroup_snapshot *snapshot, const struct source_env *env);
/* NULL if all its files must be read. */
const struct cgroup_stats *cgroup_snapshot_find(const struct cgroup_snapshot *snapshot,
						const char *path);
/* Reads the file at most once in a round, and not at all if it is known to be unchanged. */
int cgroup_snapshot_memory_stat(struct cgroup_snapshot *snapshot, const struct cgroupfs *cgroupfs,
				const char *path, struct memory_stat *ret);

static inline bool cgroup_stats_have(const struct cgroup_stats *stats, enum cgroup_part part)
{
	return stats && stats->has & part;
}

static inline bool cgroup_stats_lack(const struct cgroup_stats *stats, enum cgroup_part part)
{
	return stats && stats->lacks & part;
}

/* The files of cgroup v2 cut times to microseconds, and the next reading may be from them. */
static inline uint64_t whole_us(uint64_t ns)
{
	return ns - ns % NS_PER_US;
}

/* Of a size in struct cgroup_memory. "No limit" gives 0. */
uint64_t cgroup_pages_to_bytes(uint64_t pages);

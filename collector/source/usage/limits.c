#include "source/usage/limits.h"

#include <limits.h>

#include "base/file.h"
#include "base/text.h"

struct limit {
	uint64_t value;		      /* 0: there is none */
	uint64_t rank;		      /* of several, the one with the lowest counts */
	unsigned int level;	      /* how far its cgroup is above the unit's */
	struct throttle_counts *seen; /* for a CPU limit */
};

static uint64_t lower_limit(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a + b;
}

/* How many cgroups lie above the unit's, without the root. */
static unsigned int levels_above(const struct unit *unit)
{
	unsigned int levels = 0;

	for (const char *slash = unit->path; (slash = strchr(slash + 1, '/'));)
		levels++;
	return levels;
}

/*
 * The first in rank of the limits of the unit's cgroup and of that many above it. A pod with one
 * container has that container's limit, so a limit like the unit's own counts as its own.
 */
static struct limit find_limit(const struct source_env *env, const struct unit *unit,
			       unsigned int levels, enum hierarchy_use use,
			       void (*read_limit)(int fd, bool on_v2, struct limit *limit),
			       struct throttle_counts *seen)
{
	_cleanup_close_ int fd = cgroupfs_open(env->cgroupfs, use, unit);
	struct limit first = {}, own = {};

	for (unsigned int level = 0; fd >= 0 && level <= levels; level++) {
		struct limit limit = { .level = level, .seen = seen };

		read_limit(fd, env->cgroupfs->hierarchies[use].is_v2, &limit);
		if (level == 0)
			own = limit;
		if (limit.value > 0 && (first.value == 0 || limit.rank < first.rank))
			first = limit;
		if (level < levels)
			close(TAKE(fd, openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
	}
	return first.value == own.value ? (struct limit){ own.value, first.rank } : first;
}

/* In thousandths of a CPU. The one that has throttled for the longest since the last call comes
 * first, and the own one counts double, since a shared one also throttles while the unit is idle.
 */
static void read_cpu_limit(int fd, bool on_v2, struct limit *limit)
{
	uint64_t quota_us = 0, period_us = 0, throttles = 0, before;
	char text[512];

	/* "max" and -1, which mean no limit, leave the quota at 0. */
	if (!on_v2) {
		file_read_u64(fd, "cpu.cfs_quota_us", &quota_us);
		file_read_u64(fd, "cpu.cfs_period_us", &period_us);
	} else if (file_read_small(fd, "cpu.max", text, sizeof(text)) > 0) {
		text_find_number(text, "", &quota_us);
		text_find_number(text, " ", &period_us);
	}
	if (quota_us > 0 && file_read_small(fd, "cpu.stat", text, sizeof(text)) > 0)
		text_find_number(text, "nr_throttled ", &throttles);
	limit->value = period_us > 0 ? (quota_us * 1000 + period_us / 2) / period_us : 0;
	before = TAKE(limit->seen->by_level[limit->level], (uint32_t)throttles);
	throttles -= MIN(throttles, before);
	limit->rank = UINT64_MAX - throttles * period_us * (limit->level == 0 ? 2 : 1);
}

/* The lowest comes first. */
static void read_memory_limit(int fd, bool on_v2, struct limit *limit)
{
	uint64_t bytes = 0;

	file_read_u64(fd, on_v2 ? "memory.max" : "memory.limit_in_bytes", &bytes);
	limit->rank = limit->value = bytes < CGROUP_UNLIMITED_FROM ? bytes : 0;
}

/* Others can fill a shared limit that is higher than the unit's own. */
static void rank_by_free_memory(int fd, bool on_v2, struct limit *limit)
{
	uint64_t used = 0;

	if (limit->value > 0)
		file_read_u64(fd, on_v2 ? "memory.current" : "memory.usage_in_bytes", &used);
	limit->rank = limit->value - MIN(limit->value, used);
}

/* A kill frees as much under each limit, so the one that was reached still has the least free. */
static void read_killing_limit(int fd, bool on_v2, struct limit *limit)
{
	read_memory_limit(fd, on_v2, limit);
	rank_by_free_memory(fd, on_v2, limit);
}

/* memory.high makes tasks wait as memory.max does, but kills none. */
static void read_stalling_limit(int fd, bool on_v2, struct limit *limit)
{
	uint64_t high = 0;

	read_memory_limit(fd, on_v2, limit);
	if (on_v2)
		file_read_u64(fd, "memory.high", &high);
	limit->value = lower_limit(limit->value, high);
	rank_by_free_memory(fd, on_v2, limit);
}

void record_memory_limit(const struct source_env *env, const struct unit *unit, bool had_kill)
{
	struct limit limit = find_limit(env, unit, levels_above(unit), HIERARCHY_MEMORY,
					had_kill ? read_killing_limit : read_stalling_limit, NULL);

	recorder_usage(env->recorder, unit, USAGE_MEMORY_LIMIT_BYTES, (int64_t)limit.value);
	recorder_usage(env->recorder, unit, USAGE_MEMORY_LIMIT_LEVEL, limit.level);
}

void record_cpu_limit(const struct source_env *env, const struct unit *unit,
		      struct throttle_counts *seen)
{
	struct limit limit =
		find_limit(env, unit, MIN(levels_above(unit), ARRAY_SIZE(seen->by_level) - 1),
			   HIERARCHY_CPU, read_cpu_limit, seen);

	/* The wait for a throttle can be counted one reading later than the throttle. */
	if (limit.rank == UINT64_MAX)
		return;
	recorder_usage(env->recorder, unit, USAGE_CPU_LIMIT_MILLI, (int64_t)limit.value);
	recorder_usage(env->recorder, unit, USAGE_CPU_LIMIT_LEVEL, limit.level);
}

/* How many cgroups above the unit's have limits that count as its own. */
static unsigned int limiting_levels(const struct unit *unit)
{
	/* Only a path that names its pod gives a QoS class. */
	return unit->identity.qos ? 1 : levels_above(unit);
}

uint64_t unit_memory_limit(const struct source_env *env, const struct unit *unit)
{
	return find_limit(env, unit, limiting_levels(unit), HIERARCHY_MEMORY, read_memory_limit,
			  NULL)
		.value;
}

uint64_t unit_memory_limit_in_snapshot(const struct source_env *env, const struct unit *unit,
				       const struct cgroup_stats *stats)
{
	uint64_t limit = cgroup_pages_to_bytes(stats->parts.memory.limit);
	char path[PATH_MAX];

	cgroup_parent_path(path, unit->path);
	for (unsigned int left = limiting_levels(unit); left > 0; left--) {
		const struct cgroup_stats *above =
			cgroup_snapshot_find(&env->shared->cgroups, path);

		if (!cgroup_stats_have(above, CGROUP_MEMORY))
			return unit_memory_limit(env, unit);
		limit = lower_limit(limit, cgroup_pages_to_bytes(above->parts.memory.limit));
		*strrchr(path, '/') = '\0';
	}
	return limit;
}

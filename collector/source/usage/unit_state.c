#include "source/usage/unit_state.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

/* cgroup v1 writes "no limit" as nearly the largest number. */
#define V1_MEMORY_UNLIMITED (1ULL << 62)
/* A tenant can make any number of cgroups, and a runtime makes one or two. */
#define CHILDREN_MAX 16

static bool is_v2(const struct source_env *env, enum hierarchy_use use)
{
	return env->cgroupfs->hierarchies[use].is_v2;
}

static bool is_frozen(const struct unit_state *state)
{
	return state->is_frozen_v1 || state->is_frozen_v2 || state->is_frozen_below;
}

/* Nothing tells when this file changes. */
static void read_v1_freezer(const struct source_env *env, const struct unit *unit,
			    struct unit_state *state, const struct cgroup_stats *stats)
{
	char text[32];

	if (cgroup_stats_have(stats, CGROUP_FREEZER)) {
		state->has_freezer = true;
		state->is_frozen_v1 = stats->parts.is_frozen;
		return;
	}
	if (cgroup_stats_lack(stats, CGROUP_FREEZER) ||
	    cgroupfs_read(env->cgroupfs, HIERARCHY_FREEZER, unit, "freezer.state", text,
			  sizeof(text)) <= 0)
		return;
	state->has_freezer = true;
	state->is_frozen_v1 = !text_equal(text, "THAWED");
}

static void read_events(const struct source_env *env, const struct unit *unit,
			struct unit_state *state)
{
	uint64_t frozen, populated;
	char text[256];

	if (cgroupfs_read(env->cgroupfs, HIERARCHY_UNITS, unit, "cgroup.events", text,
			  sizeof(text)) <= 0)
		return;
	state->is_frozen_v2 = text_find_number(text, "frozen ", &frozen) && frozen;
	state->has_freezer = true;
	state->has_population = text_find_number(text, "populated ", &populated);
	state->is_empty = state->has_population && !populated;
}

/* crun keeps a container's processes in a cgroup below its own, and freezes only that one. */
static bool are_children_frozen(const struct source_env *env, const struct unit *unit)
{
	_cleanup_close_ int fd = cgroupfs_open(env->cgroupfs, HIERARCHY_UNITS, unit);
	_cleanup_(closedirp) DIR *directory = NULL;
	const struct dirent *child;
	char path[PATH_MAX], text[256];
	bool has_frozen = false;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_nlink == 2 ||
	    status.st_nlink > 2 + CHILDREN_MAX ||
	    file_read_small(fd, "cgroup.procs", text, sizeof(text)) != 0)
		return false;
	directory = cgroup_open_directory(fd, ".");
	while (directory && (child = cgroup_next_child(directory))) {
		snprintf(path, sizeof(path), "%s/cgroup.events", child->d_name);
		if (file_read_small(fd, path, text, sizeof(text)) <= 0 ||
		    !strstr(text, "populated 1"))
			continue;
		if (!strstr(text, "frozen 1"))
			return false;
		has_frozen = true;
	}
	return has_frozen;
}

/* A task runs in order to freeze and to thaw, so one look when the unit falls idle is enough. */
static void follow_children(const struct source_env *env, const struct unit *unit,
			    struct unit_state *state, bool is_idle)
{
	bool was_idle = TAKE(state->was_idle, is_idle);

	if (is_idle ? !was_idle : state->is_frozen_below)
		state->is_frozen_below = are_children_frozen(env, unit);
}

struct limit {
	int64_t value; /* 0: there is none */
	bool is_shared;
};

/* How many cgroups lie above the unit's, without the root. */
static unsigned int levels_above(const struct unit *unit)
{
	unsigned int levels = 0;

	for (const char *slash = unit->path; (slash = strchr(slash + 1, '/'));)
		levels++;
	return levels;
}

/* The lowest limit of the unit's cgroup and of that many above it, such as its pod's. */
static struct limit lowest_limit(const struct source_env *env, const struct unit *unit,
				 unsigned int levels, enum hierarchy_use use,
				 uint64_t (*read_limit)(int fd, bool on_v2))
{
	_cleanup_close_ int fd = cgroupfs_open(env->cgroupfs, use, unit);
	struct limit lowest = {};

	for (unsigned int level = 0; fd >= 0 && level <= levels; level++) {
		int64_t value = (int64_t)read_limit(fd, is_v2(env, use));

		if (value > 0 && (lowest.value == 0 || value < lowest.value))
			lowest = (struct limit){ value, level > 0 };
		close(TAKE(fd, openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
	}
	return lowest;
}

static uint64_t read_cpu_limit_milli(int fd, bool on_v2)
{
	uint64_t quota_us = 0, period_us = 0;
	char text[64];

	/* "max" and -1, which mean no limit, leave the quota at 0. */
	if (!on_v2) {
		file_read_u64(fd, "cpu.cfs_quota_us", &quota_us);
		file_read_u64(fd, "cpu.cfs_period_us", &period_us);
	} else if (file_read_small(fd, "cpu.max", text, sizeof(text)) > 0) {
		text_find_number(text, "", &quota_us);
		text_find_number(text, " ", &period_us);
	}
	return period_us > 0 ? (quota_us * 1000 + period_us / 2) / period_us : 0;
}

static uint64_t read_memory_limit(int fd, bool on_v2)
{
	uint64_t limit = 0;

	file_read_u64(fd, on_v2 ? "memory.max" : "memory.limit_in_bytes", &limit);
	return limit < V1_MEMORY_UNLIMITED ? limit : 0;
}

/* memory.high makes tasks wait as memory.max does, but kills none. */
static uint64_t read_memory_limit_or_high(int fd, bool on_v2)
{
	uint64_t limit = read_memory_limit(fd, on_v2), high = 0;

	if (on_v2)
		file_read_u64(fd, "memory.high", &high);
	return high > 0 && (limit == 0 || high < limit) ? high : limit;
}

static void record_memory_limit(const struct source_env *env, const struct unit *unit,
				bool had_kill)
{
	struct limit limit = lowest_limit(env, unit, levels_above(unit), HIERARCHY_MEMORY,
					  had_kill ? read_memory_limit : read_memory_limit_or_high);

	recorder_usage(env->recorder, unit, USAGE_MEMORY_LIMIT_BYTES, limit.value);
	recorder_usage(env->recorder, unit, USAGE_MEMORY_LIMIT_IS_SHARED, limit.is_shared);
}

static uint64_t lower_limit(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a + b;
}

/* How many cgroups above the unit's have limits that count as its own. */
static unsigned int limiting_levels(const struct unit *unit)
{
	/* Only a path that names its pod gives a QoS class. */
	return unit->identity.qos ? 1 : levels_above(unit);
}

uint64_t unit_memory_limit(const struct source_env *env, const struct unit *unit)
{
	return lowest_limit(env, unit, limiting_levels(unit), HIERARCHY_MEMORY, read_memory_limit)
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

/* Returns whether there are new ones. */
static bool read_kills(const struct source_env *env, struct unit *unit, struct unit_state *state)
{
	const char *file = is_v2(env, HIERARCHY_MEMORY) ? "memory.events" : "memory.oom_control";
	bool knew = state->has_kills || unit->origin == UNIT_BORN;
	uint64_t kills, before;
	char text[512];

	if (cgroupfs_read(env->cgroupfs, HIERARCHY_MEMORY, unit, file, text, sizeof(text)) <= 0 ||
	    !text_find_number(text, "\noom_kill ", &kills))
		return false;
	state->has_kills = true;
	before = TAKE(unit->counted_oom_kills, kills);
	unit->most_oom_kills = MAX(unit->most_oom_kills, kills);
	if (!knew || kills <= before)
		return false;
	recorder_event(env->recorder, unit, EVENT_OOM_KILL, kills - before);
	return true;
}

void unit_state_add_last_kills(const struct source_env *env, struct unit *unit)
{
	uint64_t kills = unit->removed_oom_kills;

	if (kills > unit->most_oom_kills)
		recorder_event(env->recorder, unit, EVENT_OOM_KILL,
			       kills - TAKE(unit->most_oom_kills, kills));
}

void unit_state_read(const struct source_env *env, struct unit *unit, struct unit_state *state,
		     struct state_hints hints)
{
	struct recorder *recorder = env->recorder;
	struct unit_state before = *state;
	bool had_kill;

	if (unit->kind == UNIT_OTHER || unit->kind == UNIT_AGENT)
		return;
	if (hints.has_changed && is_v2(env, HIERARCHY_UNITS))
		read_events(env, unit, state);
	if (unit->kind == UNIT_CONTAINER && cgroupfs_unit_is_v2(env->cgroupfs, unit))
		follow_children(env, unit, state, hints.was_idle);
	if (!is_v2(env, HIERARCHY_FREEZER) &&
	    (hints.was_idle || state->is_frozen_v1 || !before.has_freezer))
		read_v1_freezer(env, unit, state, hints.stats);
	if (before.has_freezer && is_frozen(&before) != is_frozen(state))
		recorder_event(recorder, unit, is_frozen(state) ? EVENT_FROZEN : EVENT_THAWED, 1);
	/* A unit that dies of the kill has its files for only a moment after it is empty. */
	had_kill = (hints.may_have_kill || hints.has_changed) && read_kills(env, unit, state);
	if (hints.lacked_memory || had_kill)
		record_memory_limit(env, unit, had_kill);
	if (TAKE(unit->hit_cpu_limit, false) || hints.was_throttled)
		recorder_usage(recorder, unit, USAGE_CPU_LIMIT_MILLI,
			       lowest_limit(env, unit, levels_above(unit), HIERARCHY_CPU,
					    read_cpu_limit_milli)
				       .value);
	if (state->has_freezer)
		recorder_usage(recorder, unit, USAGE_IS_FROZEN, is_frozen(state));
	if (state->has_population)
		recorder_usage(recorder, unit, USAGE_IS_EMPTY, state->is_empty);
}

bool node_had_oom_kill(const struct source_env *env, uint64_t *seen)
{
	char path[PATH_MAX], text[8192];
	uint64_t kills;

	snprintf(path, sizeof(path), "%s/vmstat", env->config->paths.proc);
	if (file_read_small(AT_FDCWD, path, text, sizeof(text)) <= 0 ||
	    !text_find_number(text, "\noom_kill ", &kills))
		return true;
	return TAKE(*seen, kills) != kills;
}

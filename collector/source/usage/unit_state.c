#include "source/usage/unit_state.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

/* A tenant can make any number of cgroups, and a runtime makes one or two. */
#define CHILDREN_MAX 16
/* A container that runs systemd has one for each service. */
#define DESCENDANTS_MAX 128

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

/* memory.events, memory.oom_control and /proc/vmstat all have this line. */
static bool find_kills(const char *text, uint64_t *ret)
{
	return text_find_number(text, "\noom_kill ", ret);
}

/* NOLINTNEXTLINE(misc-no-recursion): the directories are bounded */
static uint64_t kills_below(int parent_fd, const char *name, int *directories_left)
{
	_cleanup_(closedirp) DIR *directory = cgroup_open_directory(parent_fd, name);
	const struct dirent *child;
	char path[NAME_MAX + 32], text[128];
	uint64_t sum = 0, kills;

	while (directory && (child = cgroup_next_child(directory)) && --*directories_left >= 0) {
		snprintf(path, sizeof(path), "%s/memory.oom_control", child->d_name);
		if (file_read_small(dirfd(directory), path, text, sizeof(text)) > 0 &&
		    find_kills(text, &kills))
			sum += kills;
		sum += kills_below(dirfd(directory), child->d_name, directories_left);
	}
	return sum;
}

/*
 * A v1 cgroup counts only its own kills, and those of a child go with it. Where there is the
 * iterator, BPF sees each kill.
 */
static void follow_kills_below(const struct source_env *env, const struct unit *unit,
			       struct unit_state *state)
{
	_cleanup_close_ int fd = -1;
	uint64_t kills;

	if (is_v2(env, HIERARCHY_MEMORY) || env->shared->cgroups.iterator ||
	    (fd = cgroupfs_open(env->cgroupfs, HIERARCHY_MEMORY, unit)) < 0)
		return;
	kills = kills_below(fd, ".", &(int){ DESCENDANTS_MAX });
	state->kills_below += kills - MIN(kills, state->last_kills_below);
	state->last_kills_below = kills;
}

/* Returns whether there are new ones. */
static bool read_kills(const struct source_env *env, struct unit *unit, struct unit_state *state)
{
	const char *file = is_v2(env, HIERARCHY_MEMORY) ? "memory.events" : "memory.oom_control";
	bool knew = state->has_kills || unit->origin == UNIT_BORN;
	uint64_t kills, before;
	char text[512];

	if (cgroupfs_read(env->cgroupfs, HIERARCHY_MEMORY, unit, file, text, sizeof(text)) <= 0 ||
	    !find_kills(text, &kills))
		return false;
	follow_kills_below(env, unit, state);
	kills += state->kills_below;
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
	if (cgroupfs_unit_is_v2(env->cgroupfs, unit))
		follow_children(env, unit, state, hints.was_idle);
	if (!is_v2(env, HIERARCHY_FREEZER) &&
	    (hints.was_idle || state->is_frozen_v1 || !before.has_freezer ||
	     cgroup_stats_have(hints.stats, CGROUP_FREEZER)))
		read_v1_freezer(env, unit, state, hints.stats);
	if (before.has_freezer && is_frozen(&before) != is_frozen(state))
		recorder_event(recorder, unit, is_frozen(state) ? EVENT_FROZEN : EVENT_THAWED, 1);
	/* The child with a kill may be removed, and another may get one. */
	hints.may_have_kill |= state->last_kills_below > 0;
	/* A unit that dies of the kill has its files for only a moment after it is empty. */
	had_kill = (hints.may_have_kill || hints.has_changed) && read_kills(env, unit, state);
	if (hints.lacked_memory || had_kill)
		record_memory_limit(env, unit, had_kill);
	if (TAKE(unit->hit_cpu_limit, false) || hints.was_throttled)
		record_cpu_limit(env, unit, &state->throttles);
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
	if (file_read_small(AT_FDCWD, path, text, sizeof(text)) <= 0 || !find_kills(text, &kills))
		return true;
	return TAKE(*seen, kills) != kills;
}

/* The usage source: CPU time, throttling, memory, pressure and traffic, of each cgroup. */
#include <stdio.h>
#include <sys/inotify.h>

#include "base/diagnose.h"
#include "base/file.h"
#include "base/text.h"
#include "source/usage/read.h"
#include "source/usage/series.h"

/* The scheduler source may tell a unit's v2 cgroup by the next collection, so it gets that long. */
static void report_owed(struct usage_source *usage)
{
	const struct unit *example = NULL;

	units_for_each(unit, usage->env->units) {
		struct unit_usage *state = usage_of(usage, unit);

		if (!state)
			continue;
		if (state->owed_before && state->owed_ns > 0)
			example = unit;
		state->owed_before = state->owed_ns > 0;
	}
	if (example)
		component_raise(usage->env->component, "cgroup v1", "counted_twice",
				"%s has no v2 cgroup and its tasks cannot be seen, so its CPU time "
				"also counts as that of the service that started it. Enable sched, "
				"or run the agent in the host's PID namespace",
				example->path);
	else
		component_resolve(usage->env->component, "cgroup v1");
}

static void report_failures(struct usage_source *usage)
{
	int err = TAKE(usage->read_error, 0);

	if (err)
		component_raise(usage->env->component, "files", PROBLEM_UNREADABLE,
				"cannot read %s, so some figures stand still: %s%s",
				usage->unread_path, ERRNO_TEXT(err), cgroup_error_fix(err));
	else
		component_resolve(usage->env->component, "files");
	series_store_lost(usage->env->store, "usage", "read_failed", TAKE(usage->failed_reads, 0));
}

/* A pod's traffic goes to its oldest container that has a name. Those follow its sandbox. */
static void record_traffic(void *context, struct unit *unit, const struct traffic *traffic)
{
	const char *pod_uid = unit->identity.pod_uid;
	struct recorder *recorder = context;

	while (unit &&
	       (!unit->tagged || unit->ended || !text_equal(unit->identity.pod_uid, pod_uid)))
		unit = TAILQ_NEXT(unit, link);
	if (!unit)
		return;
	recorder_usage(recorder, unit, USAGE_RECEIVED_BYTES, (int64_t)traffic->received_bytes);
	recorder_usage(recorder, unit, USAGE_SENT_BYTES, (int64_t)traffic->sent_bytes);
}

/* The node's files tell which files of the units need no reading. Mostly no unit needs any. */
static void read_units(struct usage_source *usage)
{
	const struct source_env *env = usage->env;
	unsigned int still = 0;
	bool knows_still = false, knows_node = false, node_had_kill = false;

	units_for_each(unit, env->units) {
		const struct cgroup_stats *stats =
			cgroup_snapshot_find(&env->shared->cgroups, unit->path);
		struct state_hints hints = { .is_collection = true,
					     .stats = stats && stats->id == unit->id ? stats
										     : NULL };
		bool is_cgroup = unit->kind != UNIT_OTHER && unit->kind != UNIT_AGENT;

		unit_state_add_last_kills(env, unit);
		usage_claim_rest(usage, unit);
		if (is_cgroup && !cgroup_stats_have(hints.stats, CGROUP_PRESSURE) &&
		    !TAKE(knows_still, true))
			still = usage_find_still_pressures(usage);
		if (cgroup_stats_have(hints.stats, CGROUP_MEMORY)) {
			hints.may_have_kill =
				stats->parts.memory.oom_kills != unit->counted_oom_kills;
		} else if (!cgroup_stats_lack(hints.stats, CGROUP_MEMORY) && is_cgroup) {
			if (!TAKE(knows_node, true))
				node_had_kill = node_had_oom_kill(env, &usage->oom_kills);
			hints.may_have_kill = node_had_kill;
		}
		usage_read_unit(usage, unit, still, hints);
	}
}

static void usage_collect(void *source)
{
	struct usage_source *usage = source;
	struct unit_usage *state, *above;

	shared_readings_update(usage->env);
	read_units(usage);
	units_for_each(unit, usage->env->units)
		if ((state = usage_of(usage, unit)) && state->has_memory &&
		    (above = usage_of(usage, unit->parent)))
			above->nested_memory += state->memory;
	units_for_each(unit, usage->env->units) {
		uint64_t nested;

		state = usage_of(usage, unit);
		nested = state ? TAKE(state->nested_memory, 0) : 0;
		if (state && state->has_memory)
			recorder_usage(usage->env->recorder, unit, USAGE_MEMORY_BYTES,
				       (int64_t)(state->memory - MIN(state->memory, nested)));
	}
	networks_for_each(&usage->env->shared->networks, record_traffic, usage->env->recorder);
	usage->collected = true;
	report_owed(usage);
	report_failures(usage);
}

static void on_cgroup_event(void *context)
{
	struct inotify_event events[256]; /* those of a watched file carry no name */
	struct usage_source *usage = context;
	ssize_t size = read(usage->inotify_fd, events, sizeof(events));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(events[0]); i++) {
		struct unit *unit = idmap_get(&usage->by_watch, events[i].wd);

		if (unit)
			usage_read_unit(usage, unit, 0,
					(struct state_hints){ .has_changed = true });
	}
}

/* Also when a unit changes, since one with v1 cgroups only may have got its v2 cgroup. */
static void watch_unit(void *source, struct unit *unit)
{
	struct usage_source *usage = source;
	struct unit_usage *state = usage_of(usage, unit);
	char path[2 * PATH_MAX];

	if (!state || state->watch > 0 || usage->inotify_fd < 0 || unit->kind == UNIT_OTHER ||
	    unit->kind == UNIT_AGENT || unit_is_v1_only(unit))
		return;
	state->owed_ns = 0;
	snprintf(path, sizeof(path), "%s%s/cgroup.events",
		 usage->env->cgroupfs->hierarchies[HIERARCHY_UNITS].path, unit->path);
	state->watch = inotify_add_watch(usage->inotify_fd, path, IN_MODIFY);
	if (state->watch > 0)
		idmap_put(&usage->by_watch, state->watch, unit);
}

static void usage_unit_added(void *source, struct unit *unit)
{
	struct usage_source *usage = source;
	struct unit_usage *state = calloc(1, sizeof(*state)),
			  *above = usage_of(usage, unit->parent);

	unit->slots[usage->env->slot] = state;
	if (!state) {
		usage_note_failure(usage, unit, "the files", -ENOMEM);
		return;
	}
	if (above)
		above->holds_units = true;
	above = usage_of(usage, usage_find_v2_unit(usage, unit));
	if (above)
		above->holds_units = true;
	/* A cgroup that is made while we watch starts at zero. */
	for (int reading = 0; reading < USAGE_AMOUNTS; reading++)
		state->has_last[reading] = unit->origin == UNIT_BORN && usage->collected;
	/* What a reload brings in counts from now, not from the next collection. */
	if (unit->origin == UNIT_ADOPTED || (usage->env->started_late && !usage->collected))
		usage_read_unit(usage, unit, 0, (struct state_hints){});
	watch_unit(usage, unit);
	unit_state_read(usage->env, unit, &state->state,
			(struct state_hints){ .has_changed = true });
}

static void usage_unit_ended(void *source, struct unit *unit)
{
	struct usage_source *usage = source;
	struct unit_usage *state = usage_of(usage, unit);

	usage_add_rest(usage, unit);
	usage_subtract_owed(usage, unit);
	/* A newer cgroup of the same path may have taken the watch over. */
	if (state && state->watch > 0 && idmap_get(&usage->by_watch, state->watch) == unit) {
		inotify_rm_watch(usage->inotify_fd, state->watch);
		idmap_remove(&usage->by_watch, state->watch);
	}
	free(TAKE_PTR(unit->slots[usage->env->slot]));
}

static bool has_pressure(const struct source_env *env)
{
	char path[PATH_MAX], text[256];
	ssize_t length;

	snprintf(path, sizeof(path), "%s/pressure/cpu", env->config->paths.proc);
	length = file_read_small(AT_FDCWD, path, text, sizeof(text));
	/* A shortage of ours says nothing about the kernel, and shows in the readings. */
	return length > 0 || length == -EMFILE || length == -ENFILE || length == -ENOMEM;
}

static int usage_start(const struct source_env *env, void **ret, struct error *error)
{
	struct usage_source *usage = calloc(1, sizeof(*usage));
	bool v2 = cgroupfs_has_v2(env->cgroupfs), pressure = v2 && has_pressure(env);

	if (!usage)
		return error_no_memory(error);
	usage->env = env;
	shared_readings_join(env);
	usage->inotify_fd = v2 ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
	if (usage->inotify_fd >= 0 &&
	    watch_fd(&usage->inotify, env->loop, usage->inotify_fd, on_cgroup_event, usage) < 0)
		closep(&usage->inotify_fd);
	component_set(env->component, COMPONENT_ACTIVE, "CPU time, throttling%s, from %s",
		      pressure ? ", memory and pressure" : " and memory",
		      env->shared->cgroups.iterator ? "a BPF iterator" : "cgroup files");
	if (!pressure)
		component_raise(env->component, "pressure", "no_psi",
				"needs cgroup v2 and a kernel with CONFIG_PSI, booted with psi=1");
	*ret = usage;
	return 0;
}

static void usage_stop(void *source)
{
	struct usage_source *usage = source;

	watch_done(&usage->inotify);
	closep(&usage->inotify_fd);
	idmap_done(&usage->by_watch);
	shared_readings_leave(usage->env);
	free(usage);
}

static bool usage_enabled(const struct source_env *env)
{
	return env->config->usage.enabled;
}

const struct source_ops usage_source = {
	.name = "usage",
	.enabled = usage_enabled,
	.start = usage_start,
	.collect = usage_collect,
	.stop = usage_stop,
	.unit_added = usage_unit_added,
	.unit_changed = watch_unit,
	.unit_ended = usage_unit_ended,
	.retire = usage_retire,
};

#include "base/clock.h"
#include "source/counters/rules.h"
#include "source/counters/state.h"

/* A runtime makes a container's directories in the v1 hierarchies one after the other. */
#define RETRY_DELAY_NS (50 * NS_PER_MS)

static struct cgroup_target target_of(struct counters *counters, struct unit *unit)
{
	struct unit_state *enclosing = state_of(counters, unit->parent);

	return (struct cgroup_target){
		.unit = unit,
		.own = &state_of(counters, unit)->cgroup,
		.enclosing = enclosing ? &enclosing->cgroup : NULL,
		.readings = &counters->readings,
		.is_fallback = counters->shared_err < 0,
	};
}

static void unit_read(struct counters *counters, struct unit *unit)
{
	struct cgroup_target target = target_of(counters, unit);

	cgroup_counters_read(&target);
}

static void unit_stage(struct counters *counters, struct unit *unit, const struct cpus *restarted)
{
	_cleanup_(group_set_done) struct group_set own = {};
	struct cgroup_target target = target_of(counters, unit);
	struct unit_state *state = state_of(counters, unit);
	int err;

	group_set_done(&state->wanted);
	err = rules_select(counters->plan, unit, &state->wanted)
		      ?: group_set_add_all(&own, &state->wanted, &counters->shared_groups);
	cgroup_counters_stage(&target, counters->env->cgroupfs, &own,
			      &counters->plan->machine.online, restarted);
	if (err < 0) {
		state->cgroup.obstacle = OBSTACLE_REFUSED;
		state->cgroup.err = err;
	}
	report_refusals(counters, unit);
}

static void unit_commit(struct counters *counters, struct unit *unit, bool restart)
{
	struct cgroup_target target = target_of(counters, unit);

	cgroup_counters_commit(&target, restart);
}

static void unit_show(struct counters *counters, struct unit *unit)
{
	group_set_for_each(event, &state_of(counters, unit)->shown)
		readings_show(&counters->readings, unit, event, &counters->plan->machine.online);
}

static void unit_finish(struct counters *counters, struct unit *unit)
{
	struct unit_state *state = state_of(counters, unit);
	_cleanup_(group_set_done) struct group_set before =
		TAKE(state->shown, (struct group_set){});

	counter_set_sweep(&state->cgroup.counter_set);
	for (size_t i = 0; i < state->wanted.count; i++) {
		const struct group *wanted = &state->wanted.items[i];
		struct group group = {};

		for (size_t at = 0; at < wanted->count; at++)
			if (group_set_find(&counters->shared_groups, wanted->events[at]->label) ||
			    group_set_find(&state->cgroup.counted, wanted->events[at]->label))
				group.events[group.count++] = wanted->events[at];
		group_set_add(&state->shown, &group, NULL);
	}
	group_set_for_each(event, &before)
		if (!group_set_find(&state->shown, event->label))
			readings_retire(&counters->readings, unit, event,
					&counters->plan->machine.possible);
	unit_show(counters, unit);
}

static void unit_sync(struct counters *counters, struct unit *unit)
{
	unit_stage(counters, unit, NULL);
	unit_commit(counters, unit, false);
	unit_finish(counters, unit);
}

void unit_start(struct counters *counters, struct unit *unit)
{
	struct unit_state *state = calloc(1, sizeof(*state));

	unit->slots[counters->env->slot] = state;
	if (!state) {
		counters->readings.losses[LOSS_UNIT_NOT_OPENED]++;
		return;
	}
	unit_sync(counters, unit);
	/* A newborn's obstacle may pass in a moment, so that waits for the next collection. */
	if (unit->origin == UNIT_AT_START)
		report_obstacle(counters, unit);
	if (state->cgroup.obstacle == OBSTACLE_NO_DIRECTORY && !TAKE(counters->retry_is_due, true))
		watch_set_timer(&counters->retry_timer, RETRY_DELAY_NS, 0);
}

void unit_update(struct counters *counters, struct unit *unit)
{
	bool encloses = false;

	if (!state_of(counters, unit))
		return;
	/* What they did so far was counted by the events that this unit has had so far. */
	units_for_each(inner, counters->env->units) {
		if (inner->parent == unit && state_of(counters, inner)) {
			unit_read(counters, inner);
			encloses = true;
		}
	}
	unit_sync(counters, unit);
	if (!encloses)
		return;
	units_for_each(inner, counters->env->units)
		if (inner->parent == unit)
			unit_update(counters, inner);
}

void unit_stop(struct counters *counters, struct unit *unit)
{
	struct unit_state *state = state_of(counters, unit);

	if (!state)
		return;
	unit_read(counters, unit);
	counters->readings.losses[LOSS_UNIT_NOT_OPENED] += state->cgroup.obstacle != OBSTACLE_NONE;
	cgroup_counters_done(&state->cgroup);
	group_set_done(&state->wanted);
	group_set_done(&state->shown);
	free(state);
	unit->slots[counters->env->slot] = NULL;
}

void units_collect(struct counters *counters)
{
	/* Enclosing units come first, so work between two reads makes one low for now, not high. */
	units_for_each(unit, counters->env->units) {
		if (state_of(counters, unit)) {
			unit_read(counters, unit);
			unit_show(counters, unit);
		}
	}
}

static bool lacks_descriptors(enum obstacle obstacle)
{
	return obstacle == OBSTACLE_DESCRIPTORS || obstacle == OBSTACLE_FALLBACK_FULL;
}

/* Where the units' directories are missing for good, as for services on v1, this must be cheap. */
static bool is_worth_a_try(struct counters *counters, struct unit *unit, bool has_descriptors)
{
	enum obstacle obstacle = state_of(counters, unit)->cgroup.obstacle;
	_cleanup_close_ int directory = -1;

	if (obstacle == OBSTACLE_NO_DIRECTORY) {
		directory = cgroupfs_open(counters->env->cgroupfs, HIERARCHY_PERF_EVENT, unit);
		return directory >= 0;
	}
	if (lacks_descriptors(obstacle))
		return has_descriptors;
	return obstacle != OBSTACLE_NONE && obstacle != OBSTACLE_GONE;
}

void units_retry(struct counters *counters)
{
	bool has_descriptors = true;

	units_for_each(unit, counters->env->units) {
		if (!state_of(counters, unit) || !is_worth_a_try(counters, unit, has_descriptors))
			continue;
		unit_update(counters, unit);
		has_descriptors &= !lacks_descriptors(state_of(counters, unit)->cgroup.obstacle);
	}
}

void units_stage(struct counters *counters, const struct cpus *restarted)
{
	units_for_each(unit, counters->env->units)
		if (state_of(counters, unit))
			unit_stage(counters, unit, restarted);
}

void units_commit(struct counters *counters)
{
	units_for_each(unit, counters->env->units)
		if (state_of(counters, unit))
			unit_commit(counters, unit, true);
}

void units_finish(struct counters *counters)
{
	units_for_each(unit, counters->env->units)
		if (state_of(counters, unit))
			unit_finish(counters, unit);
}

static bool unit_wants(const struct counters *counters, const struct unit *unit, const char *label)
{
	_cleanup_(group_set_done) struct group_set wanted = {};
	const struct unit_state *state = state_of(counters, unit);

	if (state)
		return group_set_find(&state->wanted, label);
	/* It has ended, and this is its last work. */
	return group_set_find(&counters->plan->general, label) ||
	       (rules_select(counters->plan, unit, &wanted) == 0 && group_set_find(&wanted, label));
}

void units_credit_shared(struct unit *unit, struct event *event, int cpu,
			 const struct reading *gain, void *context)
{
	struct counters *counters = context;

	if (unit_wants(counters, unit, event->label))
		readings_gather(&counters->readings, unit, event, cpu, gain);
}

/*
 * The counters source. A plan says which events this machine can count. The shared engine takes
 * those that it is meant for, and the cgroup engine whatever a unit wants beyond them. A reload and
 * a CPU that goes or comes are the same thing here: a new plan, to which the engines change over.
 * So is an event, or the shared engine, that has failed to open and now does.
 */
#include "base/clock.h"
#include "base/diagnose.h"
#include "source/counters/state.h"

#define REOPEN_PAUSE_FIRST_NS NS_PER_SECOND
#define REOPEN_PAUSE_MAX_NS (60 * NS_PER_SECOND)
/* Tries take a hundredth of a CPU at most, also where each loads a BPF program. */
#define REOPEN_REST_FACTOR 100
/* Its maps and programs, and what it leaves to the rest of the agent. */
#define SHARED_DESCRIPTORS_BESIDE_EVENTS 32

static void read_engines(struct counters *counters)
{
	if (counters->shared) {
		shared_engine_flip(counters->shared);
		shared_engine_drain(counters->shared);
	}
	units_collect(counters);
	uncore_collect(&counters->uncore);
}

/* The groups that do not fit its table stay with the cgroup engine. */
static int share_groups(struct group_set *shared, const struct group_set *groups)
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < groups->count; i++)
		if (group_set_event_count(shared) + groups->items[i].count <= SHARED_EVENTS_MAX)
			err = group_set_add(shared, &groups->items[i], NULL);
	return err;
}

static int start_shared(struct counters *counters, struct error *error)
{
	if (counters->shared)
		return 0;
	return shared_engine_new(counters->env, &counters->readings, units_credit_shared, counters,
				 &counters->shared, error);
}

static int stage_shared(struct counters *counters, const struct cpus *restarted,
			struct error *error)
{
	const struct plan *plan = counters->plan;
	struct group_set *groups = &counters->shared_groups;
	int err = 0;

	group_set_done(groups);
	if (plan->config->engine != ENGINE_CGROUP)
		err = share_groups(groups, &plan->general);
	for (size_t i = 0; plan->config->engine == ENGINE_SHARED && i < plan->extra_count; i++)
		err = err ?: share_groups(groups, &plan->extras[i]);
	if (err < 0)
		return error_no_memory(error);
	if (groups->count)
		err = start_shared(counters, error);
	if (err < 0 || !counters->shared)
		return err;
	return shared_engine_stage(counters->shared, groups, &plan->machine.online, restarted,
				   error);
}

/* Returns an error only if the user insists on the shared engine. */
static int stage_shared_or_fall_back(struct counters *counters, const struct cpus *restarted,
				     struct error *error)
{
	int err = stage_shared(counters, restarted, error);

	counters->shared_err = err;
	if (err == 0) {
		component_resolve(counters->env->component, "shared engine");
		return 0;
	}
	group_set_done(&counters->shared_groups);
	if (counters->shared)
		shared_engine_stage(counters->shared, &counters->shared_groups, NULL, NULL, error);
	if (counters->plan->config->engine == ENGINE_SHARED)
		return err;
	component_raise(counters->env->component, "shared engine", "unavailable",
			"%s. The cgroup engine counts in its place", error->text);
	return 0;
}

/* Not only in the units that count them: `other` keeps the series of folded units that have ended.
 */
static void retire_removed_events(struct counters *counters, const struct plan *old)
{
	for (size_t i = 0; old && i < old->event_count; i++) {
		const char *label = old->events[i]->label;

		if (!plan_find(counters->plan, label, false) &&
		    !plan_find(counters->plan, label, true))
			readings_retire_all(&counters->readings, label);
	}
}

/*
 * All that is slow comes before and after the moment at which the engines change over, so that an
 * event can also move from one engine to the other. Takes the plan over.
 */
static int apply_plan(struct counters *counters, struct plan *plan, const struct cpus *restarted,
		      struct error *error)
{
	_cleanup_(plan_freep) struct plan *old = NULL;
	int err;

	if (counters->plan)
		read_engines(counters);
	old = TAKE(counters->plan, plan);
	err = stage_shared_or_fall_back(counters, restarted, error);
	units_stage(counters, restarted);

	if (counters->shared)
		shared_engine_flip(counters->shared);
	units_commit(counters);

	if (counters->shared)
		shared_engine_drain(counters->shared);
	if (!counters->shared_groups.count)
		shared_engine_free(TAKE_PTR(counters->shared));
	units_finish(counters);
	uncore_apply(&counters->uncore, plan, restarted);
	/* A group may have lacked descriptors only while the one that it replaces was open. */
	units_retry(counters);
	retire_removed_events(counters, old);
	report_plan(counters, old);
	return err;
}

static int change_plan(struct counters *counters, const struct cpus *restarted, struct error *error)
{
	struct plan *plan;
	int err = plan_new(counters->env->config, &plan, error);

	if (err < 0)
		return err;
	err = apply_plan(counters, plan, restarted, error);
	counters->reopen_pause_ns = REOPEN_PAUSE_FIRST_NS;
	counters->reopen_at_ns = clock_monotonic_ns() + REOPEN_PAUSE_FIRST_NS;
	return err;
}

/* Loading its program is dear, so that is not done where the outcome is known. */
static bool shared_may_start(const struct counters *counters)
{
	const struct plan *plan = counters->plan;
	unsigned int needed = SHARED_DESCRIPTORS_BESIDE_EVENTS +
			      MIN(group_set_event_count(&plan->general), SHARED_EVENTS_MAX) *
				      cpus_count(&plan->machine.online);
	int err = counters->shared_err;

	if (err == -EMFILE)
		return descriptors_spare(needed) == needed;
	/* These mean that the kernel or the cgroup layout lacks something. */
	return err < 0 && err != -ENODEV && err != -ENOENT && err != -EOPNOTSUPP && err != -EINVAL;
}

/* What is counted already is never given up for a plan that was made at a bad moment. */
static void reopen(struct counters *counters)
{
	const struct config *config = counters->env->config;
	_cleanup_(plan_freep) struct plan *plan = NULL;
	struct error error;
	bool has_new_engine = shared_may_start(counters) && start_shared(counters, &error) == 0;

	if (!has_new_engine && !plan_is_outdated(counters->plan, config))
		return;
	if (plan_new(config, &plan, &error) < 0 || plan_falls_short(plan, counters->plan)) {
		if (has_new_engine)
			shared_engine_free(TAKE_PTR(counters->shared));
		return;
	}
	if (apply_plan(counters, TAKE_PTR(plan), NULL, &error) < 0)
		component_raise(counters->env->component, "shared engine", "unavailable", "%s",
				error.text);
}

static void reopen_if_due(struct counters *counters)
{
	uint64_t start_ns, cost_ns;

	if (counters->plan_is_stale || clock_monotonic_ns() < counters->reopen_at_ns)
		return;
	start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	reopen(counters);
	cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	counters->reopen_pause_ns = MIN(2 * counters->reopen_pause_ns, REOPEN_PAUSE_MAX_NS);
	counters->reopen_at_ns =
		clock_monotonic_ns() + MAX(counters->reopen_pause_ns, cost_ns * REOPEN_REST_FACTOR);
}

static void follow_cpus(void *source)
{
	struct counters *counters = source;
	struct cpus restarted;
	struct error error;

	if (hotplug_check(counters->hotplug, counters->env->config->paths.sys, &restarted)) {
		counters->readings.losses[LOSS_CPU_HOTPLUG] += cpus_count(&restarted);
		cpus_for_each(cpu, &restarted)
			cpus_add(&counters->restarted, cpu);
		counters->plan_is_stale = true;
	}
	if (!counters->plan_is_stale)
		return;
	if (change_plan(counters, &counters->restarted, &error) < 0) {
		component_raise(counters->env->component, "CPU hotplug", "cannot_open", "%s",
				error.text);
		return;
	}
	component_resolve(counters->env->component, "CPU hotplug");
	counters->restarted = (struct cpus){};
	counters->plan_is_stale = false;
}

static void retry_units(void *source)
{
	struct counters *counters = source;

	counters->retry_is_due = false;
	units_retry(counters);
}

static void counters_collect(void *source)
{
	struct counters *counters = source;

	follow_cpus(counters);
	reopen_if_due(counters);
	read_engines(counters);
	units_retry(counters);
	report_collection(counters);
}

static void counters_stop(void *source)
{
	struct counters *counters = source;

	/* If the source starts again, the series that it still has go on. */
	readings_retire_all(&counters->readings, NULL);
	counter_set_done(&counters->uncore.counter_set);
	shared_engine_free(counters->shared);
	group_set_done(&counters->shared_groups);
	watch_done(&counters->retry_timer);
	hotplug_free(counters->hotplug);
	plan_free(counters->plan);
	readings_done(&counters->readings);
	free(counters);
}

static int counters_start(const struct source_env *env, void **ret, struct error *error)
{
	struct counters *counters = calloc(1, sizeof(*counters));
	int err;

	if (!counters)
		return error_no_memory(error);
	counters->env = env;
	counters->readings =
		(struct readings){ env->store, env->recorder, env->config->counters.per_cpu };
	counters->uncore.readings = &counters->readings;
	watch_timer(&counters->retry_timer, env->loop, retry_units, counters);
	err = perf_check_access(error);
	err = err
		      ?: hotplug_new(env->config->paths.sys, env->loop, follow_cpus, counters,
				     &counters->hotplug, error);
	err = err ?: change_plan(counters, NULL, error);
	if (err < 0) {
		counters_stop(counters);
		component_resolve(env->component, NULL);
		return err;
	}
	*ret = counters;
	return 0;
}

static bool counters_reconfigure(void *source, const struct config *old)
{
	struct counters *counters = source;
	const struct counters_config *config = &counters->env->config->counters;
	struct error error;

	/* These shape the shared engine's tables, which cannot change while it is loaded. */
	if (config->per_cpu != old->counters.per_cpu ||
	    config->map_entries != old->counters.map_entries) {
		read_engines(counters);
		return false;
	}
	return change_plan(counters, NULL, &error) == 0;
}

static bool counters_enabled(const struct source_env *env)
{
	return env->config->counters.enabled;
}

static void counters_unit_added(void *source, struct unit *unit)
{
	struct counters *counters = source;

	if (counters->shared)
		shared_engine_make_room(counters->shared);
	unit_start(counters, unit);
}

static void counters_unit_changed(void *source, struct unit *unit)
{
	unit_update(source, unit);
}

static void counters_unit_ended(void *source, struct unit *unit)
{
	unit_stop(source, unit);
}

const struct source_ops counters_source = {
	.name = "counters",
	.enabled = counters_enabled,
	.start = counters_start,
	.collect = counters_collect,
	.stop = counters_stop,
	.unit_added = counters_unit_added,
	.unit_changed = counters_unit_changed,
	.unit_ended = counters_unit_ended,
	.reconfigure = counters_reconfigure,
};

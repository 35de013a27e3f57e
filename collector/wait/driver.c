#include "wait/driver.h"

#include <stdio.h>

#include "base/bpf_load.h"
#include "base/clock.h"
#include "base/diagnose.h"
#include "base/text.h"
#include "source/cost_control.h"
#include "wait/series.h"

/* Maps that are full now and then are one problem, not one for each frame. */
#define PROBLEM_LASTS_NS (60 * NS_PER_SECOND)
/* Misses are a problem from this share of the events on. */
#define MISSES_TOLERATED 0.01
#define MISSES_MIN 100

DEFINE_METRIC(metric_paused) = {
	.name = "cgmeter_agent_paused_seconds_total",
	.help = "Time that a source measured nothing because it was far over its CPU budget.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "source" },
};

struct driver {
	const struct source_env *env;
	const struct wait_ops *ops;
	void *state;
	struct watch timer, pause_timer;

	struct cost_control control;
	struct run_cost reported; /* the programs' cost at that moment */
	bool is_paused;
	uint64_t paused_since_ns; /* or since that time was last reported */
	uint64_t paused_ns;	  /* since the cost was last judged */
	char summary[sizeof(((struct component *)NULL)->summary)]; /* from before the pauses */

	uint64_t lost[WAIT_LOSSES_MAX]; /* as last reported */
	uint64_t raised_at_ns[WAIT_LOSSES_MAX];
};

static const struct wait_config *config_of(const struct source_env *env)
{
	return &env->config->waits[env->kind];
}

static struct coverage *coverage_of(const struct driver *driver)
{
	return &driver->env->recorder->frame->kinds[driver->env->kind];
}

static const char *subject_of(const struct wait_loss *loss)
{
	return loss->subject ? loss->subject : loss->reason;
}

/* Several losses can share a subject. */
static bool is_problem_over(const struct driver *driver, const char *subject, uint64_t now_ns)
{
	for (size_t i = 0; i < WAIT_LOSSES_MAX && driver->ops->losses[i].reason; i++)
		if (text_equal(subject_of(&driver->ops->losses[i]), subject) &&
		    now_ns - driver->raised_at_ns[i] <= PROBLEM_LASTS_NS)
			return false;
	return true;
}

static void report_losses(struct driver *driver, uint64_t runs)
{
	struct component *component = driver->env->component;
	uint64_t totals[WAIT_LOSSES_MAX] = {}, now_ns = clock_monotonic_ns();

	driver->ops->count_losses(driver->state, totals);
	for (size_t i = 0; i < WAIT_LOSSES_MAX && driver->ops->losses[i].reason; i++) {
		const struct wait_loss *loss = &driver->ops->losses[i];
		uint64_t lost = totals[i] - MIN(totals[i], driver->lost[i]);
		double tolerated =
			loss->is_miss ? MAX(MISSES_TOLERATED * (double)runs, MISSES_MIN) : 0;

		driver->lost[i] += lost;
		series_store_lost(driver->env->store, component->name, loss->reason, lost);
		if (loss->loses_waits && (!loss->is_brief || (double)lost > tolerated))
			coverage_of(driver)->lost += lost;
		if (loss->text && (double)lost > tolerated) {
			driver->raised_at_ns[i] = now_ns;
			component_raise(component, subject_of(loss),
					loss->problem ? loss->problem : loss->reason, "%s",
					loss->text);
		} else if (is_problem_over(driver, subject_of(loss), now_ns)) {
			component_resolve(component, subject_of(loss));
		}
	}
}

static void report_pause(struct driver *driver, uint64_t now_ns)
{
	uint64_t paused_ns = driver->is_paused ? now_ns - driver->paused_since_ns : 0;

	driver->paused_since_ns = now_ns;
	driver->paused_ns += paused_ns;
	coverage_of(driver)->paused_ns += paused_ns;
	series_store_add(driver->env->store, NULL, &metric_paused,
			 VALUES(driver->env->component->name), (double)paused_ns);
}

static void collect(void *source)
{
	struct driver *driver = source;
	struct run_cost cost, before;

	driver->ops->drain(driver->state);
	cost = driver->ops->cost(driver->state);
	before = TAKE(driver->reported, cost);
	report_losses(driver, cost.runs - before.runs);
	cost_control_report(driver->env, cost.spent_ns - before.spent_ns);
	report_pause(driver, clock_monotonic_ns());
}

/* Kinds that share a program sample and pause together when it costs too much, or it would go on
 * running. */
static struct run_cost needed_cost(struct driver *driver)
{
	struct run_cost cost = driver->ops->cost(driver->state);

	if (driver->ops->shared_cost_ns)
		cost.spent_ns += driver->ops->shared_cost_ns(driver->state);
	return cost;
}

/* The waits in progress are counted first, while their culprits are known. */
static void pause_programs(void *context)
{
	struct driver *driver = context;

	collect(driver);
	driver->is_paused = true;
	(driver->ops->pause ?: driver->ops->detach)(driver->state);
}

static int resume_programs(struct driver *driver)
{
	int err = driver->is_paused ? driver->ops->attach(driver->state) : 0;

	if (err < 0)
		return err;
	report_pause(driver, clock_monotonic_ns());
	driver->is_paused = false;
	return 0;
}

static void show_state(struct driver *driver, bool pauses, int attach_err)
{
	struct component *component = driver->env->component;

	if (component->state == COMPONENT_ACTIVE)
		memcpy(driver->summary, component->summary, sizeof(driver->summary));
	if (attach_err < 0)
		component_set(component, COMPONENT_PAUSED,
			      "cannot attach its programs again: %s; still trying",
			      ERRNO_TEXT(attach_err));
	else if (pauses)
		component_set(
			component, COMPONENT_PAUSED,
			"even sampled, its events take far more than %s.cpu_budget allows, so "
			"it measures only a part of each second",
			component->name);
	else
		component_set(component, COMPONENT_ACTIVE, "%s", driver->summary);
}

static void on_second(void *context)
{
	struct driver *driver = context;
	const struct cpu_budget *budget = &driver->control.budget;
	uint32_t second;
	int err;

	report_pause(driver, clock_monotonic_ns());
	second = cost_control_judge(&driver->control, driver->env,
				    config_of(driver->env)->cpu_budget, needed_cost(driver),
				    TAKE(driver->paused_ns, 0));
	driver->ops->sample(driver->state, second);
	if (driver->ops->make_room)
		driver->ops->make_room(driver->state);
	err = resume_programs(driver);
	watch_set_timer(&driver->pause_timer,
			err == 0 && budget->pause_share > 0
				? (uint64_t)((1 - budget->pause_share) * NS_PER_SECOND)
				: 0,
			0);
	show_state(driver, budget->pause_share > 0, err);
	/* So the maps need to hold a second's entries, however long the interval is. */
	if (driver->ops->is_filling && driver->ops->is_filling(driver->state))
		collect(driver);
}

static void stop(void *source)
{
	struct driver *driver = source;

	watch_done(&driver->timer);
	watch_done(&driver->pause_timer);
	if (driver->state) {
		driver->ops->detach(driver->state);
		driver->ops->close(driver->state);
	}
	free(driver);
}
DEFINE_CLEANUP(struct driver *, stop)

static int start(const struct source_env *env, void **ret, struct error *error)
{
	_cleanup_(stopp) struct driver *driver = malloc(sizeof(*driver));
	char step[64];
	int err;

	if (!driver)
		return error_no_memory(error);
	*driver = (struct driver){ .env = env, .ops = wait_kinds[env->kind]->ops };
	err = driver->ops->open(env, &driver->state, error);
	if (err < 0)
		return err;
	watch_timer(&driver->timer, env->loop, on_second, driver);
	watch_timer(&driver->pause_timer, env->loop, pause_programs, driver);
	err = driver->ops->attach(driver->state);
	if (err < 0) {
		component_resolve(env->component, NULL);
		snprintf(step, sizeof(step), "attach the programs of %s", env->component->name);
		return bpf_load_failed(err, step, error);
	}
	cost_control_start(&driver->control, needed_cost(driver));
	watch_set_every_second(&driver->timer);
	*ret = TAKE_PTR(driver);
	return 0;
}

static void unit_added(void *source, struct unit *unit)
{
	const struct driver *driver = source;

	if (driver->ops->make_room)
		driver->ops->make_room(driver->state);
	if (driver->ops->show)
		driver->ops->show(driver->env->store, unit);
}

uint32_t wait_map_entries(const struct config *config, int kind)
{
	uint32_t entries = 0;

	for (int other = 0; other < WAIT_KINDS; other++)
		if (wait_kinds[other]->ops->attach == wait_kinds[kind]->ops->attach)
			entries = MAX(entries, config->waits[other].map_entries);
	return entries;
}

static bool reconfigure(void *source, const struct config *old)
{
	const struct source_env *env = ((const struct driver *)source)->env;

	return wait_map_entries(old, env->kind) == wait_map_entries(env->config, env->kind);
}

static void retire(const struct source_env *env)
{
	const struct wait_kind *kind = wait_kinds[env->kind];

	for (const struct metric *const *metric = kind->ops->metrics; metric && *metric; metric++)
		series_store_retire_all(env->store, *metric, NULL);
	series_store_retire_all(env->store, &metric_blame, kind->resource);
}

static bool enabled(const struct source_env *env)
{
	return config_of(env)->enabled;
}

const struct source_ops wait_source = {
	.enabled = enabled,
	.start = start,
	.collect = collect,
	.stop = stop,
	.unit_added = unit_added,
	.reconfigure = reconfigure,
	.retire = retire,
};

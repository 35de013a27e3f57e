#include "core/sources.h"

#include "base/clock.h"
#include "base/diagnose.h"
#include "core/descriptors.h"
#include "wait/driver.h"

static int start_within_limits(struct running_source *source, struct error *error)
{
	unsigned int spare = descriptors_spare(DESCRIPTORS_RESERVED);
	int err = source->ops->start(&source->env, &source->state, error);

	if (err < 0 || descriptors_spare(DESCRIPTORS_RESERVED) >= spare)
		return err;
	source->ops->stop(source->state);
	if (source->ops->retire)
		source->ops->retire(&source->env);
	component_resolve(source->env.component, NULL);
	return error_set(error, -EMFILE, "%s", ERRNO_TEXT(-EMFILE));
}

static void start_source(struct running_source *source)
{
	struct component *component = source->env.component;
	STOPWATCH_SCOPE(&component->stopwatch);
	struct error error;
	int err;

	if (!source->ops->enabled(&source->env)) {
		retry_note(&source->retry, 0);
		component_set(component, COMPONENT_DISABLED, "switched off in the configuration");
		return;
	}
	err = start_within_limits(source, &error);
	retry_note(&source->retry, err);
	if (err < 0) {
		component_fail(component, err, &error);
		return;
	}
	source->running = true;
	source->started_ns = clock_monotonic_ns();
	units_for_each(unit, source->env.units)
		if (!unit->ended && source->ops->unit_added)
			source->ops->unit_added(source->state, unit);
}

static void stop_source(struct running_source *source)
{
	if (!source->running)
		return;
	units_for_each(unit, source->env.units) {
		if (!unit->ended && source->ops->unit_ended)
			source->ops->unit_ended(source->state, unit);
		unit->slots[source->env.slot] = NULL;
	}
	source->running = false;
	source->ops->stop(source->state);
	component_resolve(source->env.component, NULL);
}

static int add_source(struct sources *sources, const struct source_ops *ops, int kind,
		      const struct source_env *env, struct status *status)
{
	struct running_source *source = &sources->items[sources->count];

	*source = (struct running_source){ .ops = ops, .env = *env };
	source->env.slot = sources->count++;
	source->env.kind = kind;
	source->env.component =
		status_component(status, kind < 0 ? ops->name : wait_kinds[kind]->source);
	if (!source->env.component)
		return -ENOMEM;
	source->env.others_follow = true;
	start_source(source);
	source->env.others_follow = false;
	return 0;
}

int sources_start(struct sources *sources, const struct source_env *env, struct status *status)
{
	int err = 0;

	for (size_t i = 0; err == 0 && source_table[i]; i++)
		err = add_source(sources, source_table[i], -1, env, status);
	for (int kind = 0; err == 0 && kind < WAIT_KINDS; kind++)
		err = add_source(sources, &wait_source, kind, env, status);
	return err;
}

void sources_stop(struct sources *sources)
{
	while (sources->count > 0)
		stop_source(&sources->items[--sources->count]);
}

void sources_stop_waits(struct sources *sources)
{
	for (size_t i = sources->count; i-- > 0;)
		if (sources->items[i].env.kind >= 0)
			stop_source(&sources->items[i]);
}

static void start_late(struct running_source *source)
{
	source->env.started_late = true;
	start_source(source);
}

void sources_retry(struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		if (retry_is_due(&sources->items[i].retry))
			start_late(&sources->items[i]);
}

static void call(struct running_source *source, void (*function)(void *))
{
	if (source->running && function) {
		STOPWATCH_SCOPE(&source->env.component->stopwatch);

		function(source->state);
	}
}

void sources_collect(struct sources *sources, bool waits)
{
	for (size_t i = 0; i < sources->count; i++)
		if ((sources->items[i].env.kind >= 0) == waits)
			call(&sources->items[i], sources->items[i].ops->collect);
}

void sources_export(struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		call(&sources->items[i], sources->items[i].ops->export);
}

static void tell(struct running_source *source, void (*news)(void *, struct unit *),
		 struct unit *unit)
{
	if (source->running && news) {
		STOPWATCH_SCOPE(&source->env.component->stopwatch);

		news(source->state, unit);
	}
}

void sources_unit_added(struct sources *sources, struct unit *unit)
{
	for (size_t i = 0; i < sources->count; i++)
		tell(&sources->items[i], sources->items[i].ops->unit_added, unit);
}

void sources_unit_changed(struct sources *sources, struct unit *unit)
{
	for (size_t i = 0; i < sources->count && !unit->ended; i++)
		tell(&sources->items[i], sources->items[i].ops->unit_changed, unit);
}

void sources_unit_ended(struct sources *sources, struct unit *unit)
{
	for (size_t i = 0; i < sources->count; i++)
		tell(&sources->items[i], sources->items[i].ops->unit_ended, unit);
}

void sources_reconfigure(struct sources *sources, const struct config *config)
{
	for (size_t i = 0; i < sources->count; i++) {
		struct running_source *source = &sources->items[i];
		const struct source_ops *ops = source->ops;
		const struct config *old = source->env.config;
		STOPWATCH_SCOPE(&source->env.component->stopwatch);

		source->env.config = config;
		if (!ops->enabled(&source->env))
			stop_source(source);
		if (source->running && ops->reconfigure && !ops->reconfigure(source->state, old))
			stop_source(source);
		if (source->running)
			continue;
		start_late(source);
		if (!source->running && ops->retire)
			ops->retire(&source->env);
	}
}

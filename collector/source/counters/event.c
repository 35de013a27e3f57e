#include "source/counters/event.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void event_free(struct event *event)
{
	if (!event)
		return;
	free(event->label);
	free(event->codes);
	free(event->trouble);
	free(event);
}

int event_add_code(struct event *event, const struct pmu *pmu, const struct perf_event_attr *attr)
{
	struct event_code *codes =
		reallocarray(event->codes, event->code_count + 1, sizeof(*codes));

	if (!codes)
		return -ENOMEM;
	codes[event->code_count++] = (struct event_code){ pmu, *attr };
	event->codes = codes;
	return 0;
}

void event_drop_code(struct event *event, struct event_code *code)
{
	*code = event->codes[--event->code_count];
}

struct event_code *event_code_at(const struct event *event, struct place place)
{
	for (size_t i = 0; i < event->code_count; i++) {
		const struct pmu *pmu = event->codes[i].pmu;

		if (event->is_uncore ? pmu == place.uncore
				     : !pmu || !pmu->has_cpus || cpus_has(&pmu->cpus, place.cpu))
			return &event->codes[i];
	}
	return NULL;
}

void event_note(struct event *event, const char *reason, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) >= 0) {
		free(event->trouble);
		event->trouble = text;
		event->reason = reason;
	}
	va_end(args);
}

bool event_rests_when_idle(const struct event *event)
{
	for (size_t i = 0; i < event->code_count; i++) {
		const struct perf_event_attr *attr = &event->codes[i].attr;

		/* Leaving the idle task is a switch too. */
		if (attr->type != PERF_TYPE_SOFTWARE || attr->config == PERF_COUNT_SW_CPU_CLOCK ||
		    attr->config == PERF_COUNT_SW_TASK_CLOCK ||
		    attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		    attr->config == PERF_COUNT_SW_CGROUP_SWITCHES)
			return false;
	}
	return true;
}

bool code_is_hardware(const struct event_code *code)
{
	uint32_t type = code->attr.type;

	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW ||
	       (type != PERF_TYPE_SOFTWARE && code->pmu && code->pmu->kind == PMU_CORE);
}

void group_set_done(struct group_set *set)
{
	free(set->items);
	*set = (struct group_set){};
}

struct event *group_set_find(const struct group_set *set, const char *label)
{
	group_set_for_each(event, set)
		if (event->label == label || strcmp(event->label, label) == 0)
			return event;
	return NULL;
}

size_t group_set_event_count(const struct group_set *set)
{
	size_t count = 0;

	for (size_t i = 0; i < set->count; i++)
		count += set->items[i].count;
	return count;
}

int group_set_add(struct group_set *set, const struct group *group, const struct group_set *except)
{
	struct group rest = {}, *items;

	for (size_t i = 0; i < group->count; i++) {
		const char *label = group->events[i]->label;

		if (!group_set_find(set, label) && !(except && group_set_find(except, label)))
			rest.events[rest.count++] = group->events[i];
	}
	if (!rest.count)
		return 0;
	items = reallocarray(set->items, set->count + 1, sizeof(*items));
	if (!items)
		return -ENOMEM;
	items[set->count++] = rest;
	set->items = items;
	return 0;
}

int group_set_add_all(struct group_set *set, const struct group_set *from,
		      const struct group_set *except)
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < from->count; i++)
		err = group_set_add(set, &from->items[i], except);
	return err;
}

#include "source/counters/readings.h"

#include <stdio.h>

#include "base/hash.h"

#define NUMBER_SIZE 12

static DEFINE_METRIC(metric_events) = {
	.name = "container_perf_events_total",
	.help = "Occurrences of a perf event while the unit ran, scaled up for the time that the "
		"event had to wait for the PMU.",
	.unit = "{event}",
	.labels = { "event", "cpu" },
};

static DEFINE_METRIC(metric_ratio) = {
	.name = "container_perf_events_scaling_ratio",
	.help = "The share of the unit's CPU time in which the event was counted, in the last "
		"interval in which the unit ran. 1 is exact; 0 means not counted.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "event", "cpu" },
};

static DEFINE_METRIC(metric_uncore_events) = {
	.name = "container_perf_uncore_events_total",
	.help = "An uncore event of one PMU and socket, in the unit that sysfs gives it, scaled up "
		"for the time that the event had to wait for the PMU.",
	.unit = "{event}",
	.labels = { "event", "pmu", "socket", "id" },
};

static DEFINE_METRIC(metric_uncore_ratio) = {
	.name = "container_perf_uncore_events_scaling_ratio",
	.help = "The share of the last interval in which the uncore event was counted.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "event", "pmu", "socket", "id" },
};

static const char *number_text(char out[static NUMBER_SIZE], int number)
{
	snprintf(out, NUMBER_SIZE, "%d", number);
	return out;
}

#define NUMBER(number) number_text((char[NUMBER_SIZE]){}, number)

static double settle(struct readings *readings, struct event *event, const struct reading *gain)
{
	event->enabled_ns += gain->enabled_ns;
	event->running_ns += gain->running_ns;
	readings->losses[LOSS_NOT_SCHEDULED] += gain->enabled_ns && !gain->running_ns;
	return reading_estimate(gain) * event->measure.scale;
}

void count_export(struct series_store *store, struct unit *unit, const struct count_row *row)
{
	const char *event = labels_get(row->labels, "event");
	const char *const *core = VALUES(event, labels_get(row->labels, "cpu"));
	const char *const *uncore = VALUES(event, labels_get(row->labels, "pmu"),
					   labels_get(row->labels, "socket"), "/");

	series_store_add(store, unit, unit ? &metric_events : &metric_uncore_events,
			 unit ? core : uncore, row->value);
	series_store_ratio(store, unit, unit ? &metric_ratio : &metric_uncore_ratio,
			   unit ? core : uncore, (double)row->running_ns, (double)row->enabled_ns);
}

/*
 * The series get a count at once, not from the frame: an event's series are retired when it is
 * closed, which is right after its last reading.
 */
static void record(struct readings *readings, struct unit *unit, struct count_row row)
{
	row.link.unit = recorder_unit(readings->recorder, unit);
	frame_add_count(readings->recorder->frame, &row);
	count_export(readings->store, unit, &row);
}

static struct count_row row_of(struct readings *readings, struct event *event,
			       struct labels *labels, const struct reading *gain)
{
	return (struct count_row){ .labels = labels,
				   .value = settle(readings, event, gain),
				   .enabled_ns = gain->enabled_ns,
				   .running_ns = MIN(gain->running_ns, gain->enabled_ns),
				   .is_estimate = gain->is_estimate };
}

static struct labels *labels_of(struct readings *readings, const struct event *event, int cpu)
{
	return RECORDER_LABELS(readings->recorder, { "event", event->label },
			       { "cpu", readings->per_cpu ? NUMBER(cpu) : NULL });
}

void readings_credit(struct readings *readings, struct unit *unit, struct event *event, int cpu,
		     const struct reading *gain, bool nested)
{
	struct labels *labels;
	struct count_row row;

	if (!gain->count && !gain->enabled_ns)
		return;
	labels = labels_of(readings, event, cpu);
	if (!labels)
		return;
	row = row_of(readings, event, labels, gain);
	record(readings, unit, row);
	if (nested && unit->parent)
		record(readings, unit->parent,
		       (struct count_row){ .labels = labels, .value = -row.value });
}

void readings_gather(struct readings *readings, struct unit *unit, struct event *event, int cpu,
		     const struct reading *gain)
{
	uint64_t key = hash_u64(hash_u64(hash_seed(), (uintptr_t)unit), (uintptr_t)event);
	uintptr_t number = (uintptr_t)idmap_get(&readings->gathered_numbers, key);
	struct gathered_count *count;
	struct count_row row;

	if (!gain->count && !gain->enabled_ns)
		return;
	row = row_of(readings, event, NULL, gain);
	if (number > 0) {
		count_row_add(&readings->gathered.items[number - 1].row, &row);
		return;
	}
	row.labels = labels_of(readings, event, cpu);
	if (!row.labels)
		return;
	count = readings->per_cpu ? NULL : array_append(&readings->gathered);
	if (!count) {
		record(readings, unit, row);
		return;
	}
	*count = (struct gathered_count){ unit, row };
	idmap_put(&readings->gathered_numbers, key, (void *)(uintptr_t)readings->gathered.count);
}

void readings_credit_gathered(struct readings *readings)
{
	array_for_each(count, &readings->gathered)
		record(readings, count->unit, count->row);
	readings->gathered.count = 0;
	idmap_clear(&readings->gathered_numbers);
}

void readings_done(struct readings *readings)
{
	free(readings->gathered.items);
	idmap_done(&readings->gathered_numbers);
}

static void show_series(struct readings *readings, struct unit *unit, const char *const *values)
{
	series_store_add(readings->store, unit, &metric_events, values, 0);
	series_store_ratio(readings->store, unit, &metric_ratio, values, 0, 0);
}

void readings_show(struct readings *readings, struct unit *unit, const struct event *event,
		   const struct cpus *cpus)
{
	if (!readings->per_cpu) {
		show_series(readings, unit, VALUES(event->label));
		return;
	}
	cpus_for_each(cpu, cpus)
		if (event_code_at(event, (struct place){ cpu }))
			show_series(readings, unit, VALUES(event->label, NUMBER(cpu)));
}

static void retire_series(struct readings *readings, struct unit *unit, const char *const *values)
{
	series_store_retire(readings->store, unit, &metric_events, values);
	series_store_retire(readings->store, unit, &metric_ratio, values);
}

void readings_retire(struct readings *readings, struct unit *unit, const struct event *event,
		     const struct cpus *cpus)
{
	if (!readings->per_cpu) {
		retire_series(readings, unit, VALUES(event->label));
		return;
	}
	cpus_for_each(cpu, cpus)
		retire_series(readings, unit, VALUES(event->label, NUMBER(cpu)));
}

void readings_credit_uncore(struct readings *readings, struct event *event, struct place place,
			    const struct reading *gain)
{
	struct labels *labels =
		RECORDER_LABELS(readings->recorder, { "event", event->label },
				{ "pmu", place.uncore->name }, { "socket", NUMBER(place.socket) });

	if (labels)
		record(readings, NULL, row_of(readings, event, labels, gain));
}

void readings_retire_uncore(struct readings *readings, const struct event *event,
			    struct place place)
{
	const char *const *values =
		VALUES(event->label, place.uncore->name, NUMBER(place.socket), "/");

	series_store_retire(readings->store, NULL, &metric_uncore_events, values);
	series_store_retire(readings->store, NULL, &metric_uncore_ratio, values);
}

void readings_retire_all(struct readings *readings, const char *label)
{
	const struct metric *const metrics[] = { &metric_events, &metric_ratio,
						 &metric_uncore_events, &metric_uncore_ratio };

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		series_store_retire_all(readings->store, metrics[i], label);
}

void readings_read_failed(struct readings *readings, int cpu, uint64_t count)
{
	readings->losses[LOSS_READ_FAILED] += count;
	cpus_add(&readings->failed_cpus, cpu);
}

void readings_close(struct readings *readings)
{
	static const char *const reasons[LOSS_KINDS] = {
		[LOSS_READ_FAILED] = "read_failed",	    [LOSS_NOT_SCHEDULED] = "not_scheduled",
		[LOSS_UNIT_NOT_OPENED] = "unit_not_opened", [LOSS_MAP_FULL] = "map_full",
		[LOSS_CPU_HOTPLUG] = "cpu_hotplug",
	};

	for (int loss = 0; loss < LOSS_KINDS; loss++)
		series_store_lost(readings->store, "counters", reasons[loss],
				  TAKE(readings->losses[loss], 0));
	readings->failed_cpus = (struct cpus){};
}

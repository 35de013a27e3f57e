#include "source/usage/series.h"

DEFINE_METRIC(metric_cpu) = {
	.name = "cgmeter_cpu_seconds_total",
	.help = "CPU time that the unit used.",
	.unit = "s",
	.divisor = 1e9,
};

DEFINE_METRIC(metric_throttled) = {
	.name = "cgmeter_cpu_throttled_seconds_total",
	.help = "Time that the unit was stopped by its own CPU limit, added up over the CPUs.",
	.unfoldable = true,
	.unit = "s",
	.divisor = 1e9,
};

DEFINE_METRIC(metric_memory) = {
	.name = "cgmeter_memory_bytes",
	.help = "Memory that is charged to the unit, page cache included.",
	.unit = "By",
	.type = METRIC_GAUGE,
};

DEFINE_METRIC(metric_pressure) = {
	.name = "cgmeter_pressure_seconds_total",
	.help = "Time in which some task of the unit, or of one nested in it, was stalled for cpu, "
		"memory or io, as a mean over the CPUs that is weighted by their use.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "resource" },
	.unfoldable = true,
};

static const struct {
	const struct metric *metric;
	const char *resource;
} amounts[USAGE_AMOUNTS] = {
	[USAGE_CPU_NS] = { &metric_cpu },
	[USAGE_THROTTLED_NS] = { &metric_throttled },
	[USAGE_CPU_PRESSURE_NS] = { &metric_pressure, "cpu" },
	[USAGE_MEMORY_PRESSURE_NS] = { &metric_pressure, "memory" },
	[USAGE_IO_PRESSURE_NS] = { &metric_pressure, "io" },
	/* The kind of wait that measures the other amounts exports them. */
};

void usage_export(struct series_store *store, struct unit *unit, const struct usage *usage)
{
	for (int figure = 0; figure < USAGE_AMOUNTS; figure++) {
		const struct metric *metric = amounts[figure].metric;

		if (metric && usage_has(usage, figure) && !(metric->unfoldable && unit->folded))
			series_store_add(store, unit, metric, VALUES(amounts[figure].resource),
					 (double)usage->figures[figure]);
	}
	if (usage_has(usage, USAGE_MEMORY_BYTES))
		series_store_set(store, unit, &metric_memory, NULL,
				 (double)usage->figures[USAGE_MEMORY_BYTES]);
}

void usage_retire(const struct source_env *env)
{
	for (int figure = 0; figure < USAGE_AMOUNTS; figure++)
		if (amounts[figure].metric)
			series_store_retire_all(env->store, amounts[figure].metric, NULL);
}

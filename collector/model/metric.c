#include "model/metric.h"

#include <stdint.h>
#include <string.h>

size_t metric_index(const struct metric *metric)
{
	return ((uintptr_t)metric - (uintptr_t)__start_metrics) / sizeof(*metric);
}

size_t metric_count(void)
{
	return metric_index(__stop_metrics);
}

const struct metric *metric_find(const char *name)
{
	metrics_for_each(metric)
		if (strcmp(metric->name, name) == 0)
			return metric;
	return NULL;
}

const char *metric_type_name(enum metric_type type)
{
	static const char *const names[] = { "counter", "gauge", "histogram" };

	return names[type];
}

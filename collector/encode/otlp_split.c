/* Halves an OTLP request at the outermost level that has two parts: resources, metrics or points.
 */
#include <errno.h>
#include <otlp.pb-c.h>
#include <string.h>

#include "encode/protocol.h"

/* A repeated field of messages, whatever their type. */
struct list {
	size_t *count;
	void *items; /* the address of the field */
};

#define LIST_OF(message, field) ((struct list){ &(message)->n_##field, &(message)->field })

static struct list points_of(Otlp__Metric *metric)
{
	Otlp__Numbers *numbers = metric->sum ?: metric->gauge;

	if (numbers)
		return LIST_OF(numbers, data_points);
	return metric->histogram ? LIST_OF(metric->histogram, data_points) : (struct list){};
}

static uint32_t count_points(const Otlp__Request *request)
{
	uint32_t count = 0;

	for (size_t r = 0; r < request->n_resource_metrics; r++) {
		const Otlp__ScopeMetrics *scope = request->resource_metrics[r]->scope_metrics;

		for (size_t m = 0; m < scope->n_metrics; m++) {
			struct list points = points_of(scope->metrics[m]);

			count += points.count ? *points.count : 0;
		}
	}
	return count;
}

static struct list list_to_split(Otlp__Request *request)
{
	Otlp__ScopeMetrics *scope;

	if (request->n_resource_metrics != 1)
		return LIST_OF(request, resource_metrics);
	scope = request->resource_metrics[0]->scope_metrics;
	return scope->n_metrics != 1 ? LIST_OF(scope, metrics) : points_of(scope->metrics[0]);
}

static void pack_halves(const Otlp__Request *request, struct list list, struct halves *halves)
{
	size_t count = *list.count, middle = count / 2;
	char *items, *second;

	/* memcpy, because the field's own type is another. */
	memcpy(&items, list.items, sizeof(items));
	second = items + middle * sizeof(void *);
	for (size_t i = 0; i < 2; i++) {
		*list.count = i ? count - middle : middle;
		memcpy(list.items, i ? &second : &items, sizeof(items));
		message_append(&halves->plain[i], &request->base);
		halves->samples[i] = count_points(request);
	}
	*list.count = count;
	memcpy(list.items, &items, sizeof(items));
}

int otlp_split(const struct buf *plain, struct halves *halves)
{
	Otlp__Request *request;
	int err = message_unpack(&otlp__request__descriptor, plain->data, plain->size, &request);
	struct list list;
	bool has_halves;

	if (err < 0)
		return err;
	list = list_to_split(request);
	has_halves = list.count && *list.count > 1;
	if (has_halves)
		pack_halves(request, list, halves);
	otlp__request__free_unpacked(request, NULL);
	return has_halves ? 0 : -E2BIG;
}

/* OTLP requests that are about time: one whose times are changed, and the probe. */
#include <errno.h>
#include <otlp.pb-c.h>

#include "base/clock.h"
#include "encode/protocol.h"

#define PROBE_FLAGS 1 /* no recorded value */

static void retime_point(uint64_t *time_ns, uint64_t *start_ns, const struct retiming *retiming)
{
	int64_t time_ms = (int64_t)(*time_ns / NS_PER_MS) + retiming->time_ms;
	int64_t start_ms = (int64_t)(*start_ns / NS_PER_MS) + retiming->start_ms;

	time_ms = MAX(time_ms, retiming->earliest_ms);
	*time_ns = (uint64_t)time_ms * NS_PER_MS;
	*start_ns = (uint64_t)MIN(MAX(start_ms, 0), time_ms) * NS_PER_MS;
}

static void retime_metric(Otlp__Metric *metric, const struct retiming *retiming)
{
	Otlp__Numbers *numbers = metric->sum ?: metric->gauge;
	Otlp__Histogram *histogram = metric->histogram;

	for (size_t i = 0; numbers && i < numbers->n_data_points; i++)
		retime_point(&numbers->data_points[i]->time_unix_nano,
			     &numbers->data_points[i]->start_time_unix_nano, retiming);
	for (size_t i = 0; histogram && i < histogram->n_data_points; i++)
		retime_point(&histogram->data_points[i]->time_unix_nano,
			     &histogram->data_points[i]->start_time_unix_nano, retiming);
}

int otlp_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out)
{
	Otlp__Request *request;
	int err = message_unpack(&otlp__request__descriptor, plain->data, plain->size, &request);

	if (err < 0)
		return err;
	for (size_t r = 0; r < request->n_resource_metrics; r++) {
		const Otlp__ScopeMetrics *scope = request->resource_metrics[r]->scope_metrics;

		for (size_t m = 0; m < scope->n_metrics; m++)
			retime_metric(scope->metrics[m], retiming);
	}
	message_append(out, &request->base);
	otlp__request__free_unpacked(request, NULL);
	return 0;
}

static void set_pair(Otlp__KeyValue *pair, Otlp__AnyValue *value, struct label label)
{
	otlp__any_value__init(value);
	value->string_value = (char *)label.value;
	otlp__key_value__init(pair);
	pair->key = (char *)label.name;
	pair->value = value;
}

static void append_metric(Otlp__Metric *metric, struct buf *out)
{
	Otlp__ResourceMetrics message = OTLP__RESOURCE_METRICS__INIT, *messages = &message;
	Otlp__ScopeMetrics scope_metrics = OTLP__SCOPE_METRICS__INIT;
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	Otlp__KeyValue service, *attributes = &service;
	Otlp__AnyValue name;

	set_pair(&service, &name, (struct label){ "service.name", "cgmeter" });
	resource.n_attributes = 1;
	resource.attributes = &attributes;
	scope.name = "cgmeter";
	scope.version = CGMETER_VERSION;
	scope_metrics.scope = &scope;
	scope_metrics.n_metrics = 1;
	scope_metrics.metrics = &metric;
	message.resource = &resource;
	message.scope_metrics = &scope_metrics;
	request.n_resource_metrics = 1;
	request.resource_metrics = &messages;
	message_append(out, &request.base);
}

void otlp_probe(const struct label labels[2], int64_t time_ms, struct buf *out)
{
	Otlp__NumberPoint point = OTLP__NUMBER_POINT__INIT, *points = &point;
	Otlp__Numbers gauge = OTLP__NUMBERS__INIT;
	Otlp__Metric metric = OTLP__METRIC__INIT;
	Otlp__KeyValue pairs[2], *pair_list[2];
	Otlp__AnyValue values[2];

	for (size_t i = 0; i < 2; i++) {
		set_pair(&pairs[i], &values[i], labels[i]);
		pair_list[i] = &pairs[i];
	}
	point.time_unix_nano = (uint64_t)time_ms * NS_PER_MS;
	point.n_attributes = 2;
	point.attributes = pair_list;
	point.has_flags = true;
	point.flags = PROBE_FLAGS;
	gauge.n_data_points = 1;
	gauge.data_points = &points;
	metric.name = PROBE_NAME;
	metric.gauge = &gauge;
	append_metric(&metric, out);
}

/*
 * OTLP metrics: a resource for each unit, with cumulative sums, gauges and explicit histograms.
 *
 * VictoriaMetrics makes every attribute of a resource a label of every series, and ignores a series
 * with over 40 labels. So a resource holds only what cannot change, and attributes are added in the
 * order of their importance while there is room. A label is never left out. If need be,
 * cgmeter_container_info gets a resource of its own with fewer attributes.
 *
 * A histogram always has its count and the bucket +Inf, since VictoriaMetrics ignores a point
 * without buckets. "No recorded value" covers a whole point, so when a reload drops a part of a
 * histogram, the rest goes on a millisecond after such a point.
 */
#include "base/clock.h"
#include "base/text.h"
#include "encode/otlp_attributes.h"
#include "encode/protocol.h"

/* A unit with more samples becomes several resources, so that each list fits a chunk. */
#define RESOURCE_SAMPLES_MAX 500
#define FLAG_NO_RECORDED_VALUE 1

/* One resource in the making. */
struct builder {
	const struct encode_job *job;
	enum encode_pass pass;
	const struct metric *info_metric;
	struct arena arena;
	struct attributes resource;
	const struct sample *samples[RESOURCE_SAMPLES_MAX];
	size_t sample_count;
	bool failed;
};

static void *allocate(struct builder *builder, size_t size)
{
	void *memory = arena_alloc(&builder->arena, size);

	builder->failed |= !memory;
	return memory;
}

/*
 * The flag for a stale point covers a whole histogram. So one that loses its buckets or its sum
 * ends a millisecond before it goes on without them, in the request of the zeros. It never loses
 * its count.
 */
static bool is_wanted(const struct builder *builder, const struct sample *sample)
{
	unsigned int parts = sample_parts(builder->job->batch, sample);

	if (sample->kept_parts)
		return builder->pass == PASS_ZEROS && parts != PART_COUNT;
	return parts && sample_in_pass(sample, builder->pass);
}

static bool has_value(const struct builder *builder, const struct sample *sample)
{
	return builder->pass == PASS_VALUES && !sample->is_stale;
}

static uint64_t time_ns(const struct builder *builder, const struct sample *sample)
{
	if (sample->kept_parts)
		return (uint64_t)(sample_time_ms(builder->job, sample, PASS_VALUES) - 1) *
		       NS_PER_MS;
	return (uint64_t)sample_time_ms(builder->job, sample, builder->pass) * NS_PER_MS;
}

/* After the clock has stepped back, a series may seem to start later than its sample. */
static uint64_t start_ns(const struct builder *builder, const struct sample *sample)
{
	return MIN((uint64_t)sample->start_ms * NS_PER_MS, time_ns(builder, sample));
}

static Otlp__KeyValue **attributes_of(struct builder *builder, const struct sample *sample,
				      size_t *ret_count)
{
	struct attributes list;

	if (sample->metric == builder->info_metric)
		list = otlp_info_attributes(&builder->arena, sample, &builder->resource);
	else
		list = otlp_point_attributes(&builder->arena, sample);
	builder->failed |= list.failed;
	*ret_count = list.count;
	return list.items;
}

static Otlp__NumberPoint *number_point(struct builder *builder, const struct sample *sample)
{
	Otlp__NumberPoint *point = allocate(builder, sizeof(*point));

	if (!point)
		return NULL;
	otlp__number_point__init(point);
	point->attributes = attributes_of(builder, sample, &point->n_attributes);
	point->has_start_time_unix_nano = sample->metric->type != METRIC_GAUGE;
	point->start_time_unix_nano = start_ns(builder, sample);
	point->time_unix_nano = time_ns(builder, sample);
	point->as_double = has_value(builder, sample) ? sample->value : 0;
	point->has_flags = sample->is_stale;
	point->flags = FLAG_NO_RECORDED_VALUE;
	return point;
}

static Otlp__HistogramPoint *histogram_point(struct builder *builder, const struct sample *sample)
{
	static const uint64_t zeros[METRIC_BOUNDS_MAX + 1];
	Otlp__HistogramPoint *point = allocate(builder, sizeof(*point));
	/* A stale point has the shape of the last one: a receiver ends only what it is told of. */
	unsigned int parts = sample_parts(builder->job->batch, sample) |
			     (sample->kept_parts & ~sample->unsent_parts);
	bool is_set = has_value(builder, sample);

	if (!point)
		return NULL;
	otlp__histogram_point__init(point);
	point->attributes = attributes_of(builder, sample, &point->n_attributes);
	point->start_time_unix_nano = start_ns(builder, sample);
	point->time_unix_nano = time_ns(builder, sample);
	point->count = is_set ? sample_observations(sample) : 0;
	point->has_sum = !!(parts & PART_SUM);
	point->sum = is_set ? sample->value : 0;
	if (parts & PART_BUCKETS) {
		point->n_explicit_bounds = sample->metric->bound_count;
		point->explicit_bounds = (double *)sample->metric->bounds;
		point->n_bucket_counts = sample->metric->bound_count + 1;
		point->bucket_counts = (uint64_t *)(is_set ? sample->buckets : zeros);
	} else {
		/* VictoriaMetrics ignores a point without buckets, with its sum and count. */
		point->n_bucket_counts = 1;
		point->bucket_counts = &point->count;
	}
	point->has_flags = sample->is_stale;
	point->flags = FLAG_NO_RECORDED_VALUE;
	return point;
}

/* Prometheus would add _total to the name of a sum, which one of cAdvisor's counters lacks. */
static bool is_sum(const struct metric *metric)
{
	return metric->type == METRIC_COUNTER && text_ends_with(metric->name, "_total");
}

static Otlp__Numbers *numbers(struct builder *builder, const struct sample **samples, size_t count)
{
	Otlp__Numbers *data = allocate(builder, sizeof(*data));
	Otlp__NumberPoint **points = allocate(builder, count * sizeof(*points));

	if (!data || !points)
		return NULL;
	for (size_t i = 0; i < count; i++)
		points[i] = number_point(builder, samples[i]);
	otlp__numbers__init(data);
	data->data_points = points;
	data->n_data_points = count;
	data->has_aggregation_temporality = data->has_is_monotonic = data->is_monotonic =
		is_sum(samples[0]->metric);
	data->aggregation_temporality = OTLP__TEMPORALITY__CUMULATIVE;
	return data;
}

static Otlp__Histogram *histogram(struct builder *builder, const struct sample **samples,
				  size_t count)
{
	Otlp__Histogram *data = allocate(builder, sizeof(*data));
	Otlp__HistogramPoint **points = allocate(builder, count * sizeof(*points));

	if (!data || !points)
		return NULL;
	for (size_t i = 0; i < count; i++)
		points[i] = histogram_point(builder, samples[i]);
	otlp__histogram__init(data);
	data->data_points = points;
	data->n_data_points = count;
	data->aggregation_temporality = OTLP__TEMPORALITY__CUMULATIVE;
	return data;
}

static Otlp__Metric *metric_message(struct builder *builder, const struct sample **samples,
				    size_t count)
{
	const struct metric *metric = samples[0]->metric;
	Otlp__Metric *message = allocate(builder, sizeof(*message));

	if (!message)
		return NULL;
	otlp__metric__init(message);
	message->name = (char *)metric->name;
	message->description = (char *)metric->help;
	/* Prometheus would add _ratio to the name of a gauge with the unit 1. */
	if (!text_equal(metric->unit, "1") || text_ends_with(metric->name, "_ratio"))
		message->unit = (char *)metric->unit;
	if (metric->type == METRIC_HISTOGRAM)
		message->histogram = histogram(builder, samples, count);
	else if (is_sum(metric))
		message->sum = numbers(builder, samples, count);
	else
		message->gauge = numbers(builder, samples, count);
	return message;
}

/* Keeps the samples grouped by metric. */
static void insert(struct builder *builder, const struct sample *sample)
{
	size_t at = builder->sample_count++;

	for (; at > 0 &&
	       metric_index(builder->samples[at - 1]->metric) > metric_index(sample->metric);
	     at--)
		builder->samples[at] = builder->samples[at - 1];
	builder->samples[at] = sample;
}

static void add_metrics(struct builder *builder, Otlp__ScopeMetrics *out)
{
	const struct sample **samples = builder->samples;

	out->metrics = allocate(builder, builder->sample_count * sizeof(*out->metrics));
	for (size_t start = 0, end = 0; out->metrics && start < builder->sample_count;
	     start = end) {
		while (end < builder->sample_count &&
		       samples[end]->metric == samples[start]->metric)
			end++;
		out->metrics[out->n_metrics++] =
			metric_message(builder, samples + start, end - start);
	}
}

static void build_resource(struct encoder *encoder, struct builder *builder)
{
	Otlp__ResourceMetrics message = OTLP__RESOURCE_METRICS__INIT, *messages = &message;
	Otlp__ScopeMetrics scope_metrics = OTLP__SCOPE_METRICS__INIT;
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;

	builder->resource = otlp_resource_attributes(&builder->arena, builder->samples[0],
						     builder->job->resource);
	builder->failed |= builder->resource.failed;
	resource.attributes = builder->resource.items;
	resource.n_attributes = builder->resource.count;
	scope.name = "cgmeter";
	scope.version = CGMETER_VERSION;
	scope_metrics.scope = &scope;
	add_metrics(builder, &scope_metrics);
	message.resource = &resource;
	message.scope_metrics = &scope_metrics;
	request.resource_metrics = &messages;
	request.n_resource_metrics = 1;
	encoder_add(encoder, builder->job, builder->failed ? NULL : &request.base,
		    builder->sample_count);
}

static void close_resource(struct encoder *encoder, struct builder *builder)
{
	if (builder->sample_count == 0)
		return;
	if (encoder->pool)
		build_resource(encoder, builder);
	else
		encoder_add(encoder, builder->job, NULL, builder->sample_count);
	arena_done(&builder->arena);
	builder->arena = (struct arena){ .pool = encoder->pool };
	builder->sample_count = 0;
	builder->failed = false;
}

/* Returns the first sample of the next unit. */
static const struct sample *encode_unit(struct encoder *encoder, struct builder *builder,
					const struct sample *first)
{
	const struct labels *extra = builder->job->resource;
	const struct sample *end = first;

	for (; end && end->unit_labels == first->unit_labels; end = end->next) {
		if (is_wanted(builder, end) && otlp_fits_unit_resource(end, extra))
			insert(builder, end);
		if (builder->sample_count == RESOURCE_SAMPLES_MAX)
			close_resource(encoder, builder);
	}
	close_resource(encoder, builder);
	for (const struct sample *sample = first; sample != end; sample = sample->next) {
		if (is_wanted(builder, sample) && !otlp_fits_unit_resource(sample, extra)) {
			insert(builder, sample);
			close_resource(encoder, builder);
		}
	}
	return end;
}

void otlp_encode(struct encoder *encoder, const struct encode_job *job, enum encode_pass pass)
{
	struct builder builder = { job, pass, metric_find("cgmeter_container_info") };

	builder.arena.pool = encoder->pool = encoder->pool ?: pool_new();
	for (const struct sample *sample = job->batch->first; sample;)
		sample = encode_unit(encoder, &builder, sample);
}

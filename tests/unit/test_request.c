/* The integration tests check the bytes with decoders that are not ours; these check the shapes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <remote_write.pb-c.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "encode/compress.h"
#include "encode/otlp_attributes.h"

#define NOW_MS 50000
#define PREVIOUS_MS 40000
#define LABELS(...)                                 \
	labels_new((struct label[]){ __VA_ARGS__ }, \
		   sizeof((struct label[]){ __VA_ARGS__ }) / sizeof(struct label))

static DEFINE_METRIC(counter) = { .name = "test_total", .type = METRIC_COUNTER };
static DEFINE_METRIC(histogram) = {
	.name = "test_seconds",
	.type = METRIC_HISTOGRAM,
	.bounds = (const double[]){ 1 },
	.bound_count = 1,
};

static const enum request_encoding encodings[] = { ENCODING_REMOTE_WRITE, ENCODING_OTLP_GZIP,
						   ENCODING_OTLP_PLAIN };

struct scene {
	struct pool *pool;
	struct batch *batch;
	struct labels *unit;
	struct encoder encoder;
	struct buf plain[8]; /* of the first requests */
	size_t requests, samples;
};

static int set_up(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(*scene));

	scene->pool = pool_new();
	scene->batch = batch_new(scene->pool, NOW_MS, 0);
	scene->unit = LABELS({ "id", "/unit" }, { "node", "n" });
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	for (size_t i = 0; i < ARRAY_SIZE(scene->plain); i++)
		buf_done(&scene->plain[i]);
	encoder_done(&scene->encoder);
	labels_unref(scene->unit);
	batch_unref(scene->batch);
	pool_free(scene->pool);
	free(scene);
	return 0;
}

static void add(struct scene *scene, struct sample sample)
{
	char number[24];

	snprintf(number, sizeof(number), "%zu", scene->batch->sample_count);
	sample.unit_labels = scene->unit;
	sample.own_labels = LABELS({ "number", number });
	assert_int_equal(batch_add(scene->batch, &sample), 0);
	labels_unref(sample.own_labels);
}

static void keep(const struct request *request, void *context)
{
	struct scene *scene = context;

	assert_in_range(request->samples, 1,
			request->encoding == ENCODING_REMOTE_WRITE ? REMOTE_WRITE_SAMPLES_FULL
								   : REQUEST_SAMPLES_FULL);
	assert_int_equal(body_expand(request, &scene->plain[scene->requests++]), 0);
	scene->samples += request->samples;
}

static void encode(struct scene *scene, enum request_encoding encoding,
		   void (*emit)(const struct request *, void *))
{
	struct encode_job job = {
		scene->batch, encoding, NOW_MS, PREVIOUS_MS, NULL, { emit, scene }
	};

	scene->requests = scene->samples = 0;
	assert_int_equal(encode_requests(&scene->encoder, &job), 0);
}

static void test_zeros_go_first_and_after_the_batch_before(void **state)
{
	struct scene *scene = *state;
	Prw__WriteRequest *zeros;

	add(scene, (struct sample){ &counter, .value = 1, .start_ms = 45000, .is_new = true });
	add(scene, (struct sample){ &counter, .value = 2, .start_ms = 100, .is_new = true });
	add(scene, (struct sample){ &counter, .value = 3, .start_ms = 99000, .is_new = true });
	add(scene, (struct sample){ &counter, .value = 4, .start_ms = 100 });
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	assert_int_equal(scene->requests, 2);
	assert_int_equal(scene->samples, 7);
	zeros = prw__write_request__unpack(NULL, scene->plain[0].size,
					   (void *)scene->plain[0].data);
	assert_int_equal(zeros->n_timeseries, 3);
	for (size_t i = 0; i < 3; i++) {
		const int64_t times[] = { 45000, PREVIOUS_MS + 1, NOW_MS - 1 };

		assert_int_equal(zeros->timeseries[i]->samples[0]->timestamp, times[i]);
		assert_true(zeros->timeseries[i]->samples[0]->value == 0);
	}
	prw__write_request__free_unpacked(zeros, NULL);
}

static void test_a_huge_unit_fills_several_requests(void **state)
{
	struct scene *scene = *state;

	for (int i = 0; i < 9000; i++)
		add(scene, (struct sample){ &counter });
	for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
		encode(scene, encodings[i], keep);
		assert_int_equal(scene->requests, encodings[i] == ENCODING_REMOTE_WRITE ? 2 : 5);
		assert_int_equal(scene->samples, 9000);
	}
}

static void test_every_series_has_its_own_labels(void **state)
{
	struct scene *scene = *state;
	long number = 0;

	for (int i = 0; i < 9000; i++)
		add(scene, (struct sample){ &counter, .value = i });
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	for (size_t i = 0; i < scene->requests; i++) {
		Prw__WriteRequest *request = prw__write_request__unpack(
			NULL, scene->plain[i].size, (void *)scene->plain[i].data);

		for (size_t at = 0; at < request->n_timeseries; at++, number++) {
			const Prw__TimeSeries *series = request->timeseries[at];

			assert_int_equal(series->n_labels, 4);
			assert_string_equal(series->labels[0]->value, "test_total");
			assert_string_equal(series->labels[1]->value, "/unit");
			assert_string_equal(series->labels[2]->value, "n");
			assert_int_equal(strtol(series->labels[3]->value, NULL, 10), number);
			assert_int_equal(series->samples[0]->value, number);
		}
		prw__write_request__free_unpacked(request, NULL);
	}
	assert_int_equal(number, 9000);
}

static char *text_of(char letter, size_t size)
{
	return memset(calloc(size + 1, 1), letter, size);
}

/* The sizes are around those at which Snappy's literals and copies change their form. */
static void test_labels_and_values_come_back_however_they_repeat(void **state)
{
	static const size_t sizes[] = {
		1, 3, 4, 11, 12, 49, 50, 51, 64, 65, 245, 246, 2047, 66000
	};
	static const double values[] = { 0, 0, 1, 2, 0.1, 0.1, 0, 1e300, -0.0, 0.3, 5e-324 };
	const size_t count = 3 * ARRAY_SIZE(sizes);
	struct scene *scene = *state;
	Prw__WriteRequest *request;

	for (size_t i = 0; i < count; i++) {
		_cleanup_free_ char *text = text_of('x', sizes[i % ARRAY_SIZE(sizes)]);
		_cleanup_(labels_unrefp) struct labels *own =
			LABELS({ i < 2 * ARRAY_SIZE(sizes) ? "a" : "b", text }, { "z", text });

		for (int twice = 0; twice < 2; twice++)
			batch_add(scene->batch, &(struct sample){ &counter, scene->unit, own,
								  values[i % ARRAY_SIZE(values)] });
	}
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	request = prw__write_request__unpack(NULL, scene->plain[0].size,
					     (void *)scene->plain[0].data);
	assert_int_equal(request->n_timeseries, 2 * count);
	for (size_t at = 0; at < 2 * count; at++) {
		const Prw__TimeSeries *series = request->timeseries[at];
		size_t i = at / 2;
		_cleanup_free_ char *text = text_of('x', sizes[i % ARRAY_SIZE(sizes)]);

		assert_int_equal(series->n_labels, 5);
		assert_string_equal(series->labels[1]->name, i < 2 * ARRAY_SIZE(sizes) ? "a" : "b");
		assert_string_equal(series->labels[1]->value, text);
		assert_string_equal(series->labels[2]->value, "/unit");
		assert_string_equal(series->labels[4]->name, "z");
		assert_string_equal(series->labels[4]->value, text);
		assert_memory_equal(&series->samples[0]->value, &values[i % ARRAY_SIZE(values)],
				    sizeof(double));
		assert_int_equal(series->samples[0]->timestamp, NOW_MS);
	}
	prw__write_request__free_unpacked(request, NULL);
}

static void print_point(const struct point *point, void *text)
{
	for (size_t i = 0; i < point->label_count; i++)
		buf_printf(text, "%s=%s ", point->labels[i].name, point->labels[i].value);
	buf_printf(text, "%a\n", point->value);
}

/* The scrape's view of the batch is the reference. */
static void expect_the_points_of_the_batch(struct scene *scene)
{
	_cleanup_(buf_done) struct buf expected = {}, pushed = {};

	batch_for_each(sample, scene->batch)
		sample_expand(scene->batch, sample, print_point, &expected);
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	for (size_t i = 0; i < scene->requests; i++) {
		Prw__WriteRequest *request = prw__write_request__unpack(
			NULL, scene->plain[i].size, (void *)scene->plain[i].data);

		assert_non_null(request);
		for (size_t at = 0; at < request->n_timeseries; at++) {
			const Prw__TimeSeries *series = request->timeseries[at];

			for (size_t j = 0; j < series->n_labels; j++)
				buf_printf(&pushed, "%s=%s ", series->labels[j]->name,
					   series->labels[j]->value);
			buf_printf(&pushed, "%a\n", series->samples[0]->value);
		}
		prw__write_request__free_unpacked(request, NULL);
	}
	assert_string_equal(pushed.data, expected.data);
}

/* Units and samples share some names, and `Zone` sorts before `__name__`. */
static void replace_labels(struct labels **slot, unsigned int *seed)
{
	static const char *const names[] = { "Zone", "container", "id", "le", "node", "source" };
	static const char *const values[] = { NULL, NULL, NULL, "a", "b", "a longer value" };
	struct label items[ARRAY_SIZE(names)];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		items[i] = (struct label){ names[i], values[rand_r(seed) % ARRAY_SIZE(values)] };
	labels_unref(TAKE_PTR(*slot));
	*slot = labels_new(items, ARRAY_SIZE(items));
}

static void test_kept_labels_follow_the_batches(void **state)
{
	struct labels *units[20] = {}, *own[20] = {};
	struct scene *scene = *state;
	unsigned int seed = 1;

	for (int round = 0; round < 60; round++) {
		batch_unref(scene->batch);
		scene->batch = batch_new(scene->pool, NOW_MS, 0);
		scene->batch->families[metric_index(&histogram)].dropped_parts = round % 8 << 1;
		for (size_t i = round % 3; i < ARRAY_SIZE(units); i += 3) {
			replace_labels(&units[i], &seed);
			replace_labels(&own[i], &seed);
		}
		for (int i = 0; i < (round % 20 ? 300 : 6000); i++) {
			struct sample sample = { &counter, units[i / 15 % ARRAY_SIZE(units)],
						 own[rand_r(&seed) % ARRAY_SIZE(own)],
						 rand_r(&seed) % 4 / 3.0 };
			const uint64_t buckets[] = { i % 3, 1 };

			if (i % 4 == 0) {
				sample.metric = &histogram;
				sample.buckets = buckets;
			}
			assert_int_equal(batch_add(scene->batch, &sample), 0);
		}
		expect_the_points_of_the_batch(scene);
	}
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		labels_unref(units[i]);
		labels_unref(own[i]);
	}
}

static void test_labels_are_let_go_with_their_series(void **state)
{
	struct scene *scene = *state;

	add(scene, (struct sample){ &counter });
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	batch_unref(scene->batch);
	assert_int_equal(scene->unit->references, 2);
	scene->batch = batch_new(scene->pool, NOW_MS, 0);
	encode(scene, ENCODING_REMOTE_WRITE, keep);
	assert_int_equal(scene->unit->references, 1);
}

static void split_all_the_way(const struct request *request, void *context)
{
	int err = request_split(request, &(struct request_output){ split_all_the_way, context });

	assert_int_equal(err, request->samples == 1 ? -E2BIG : 0);
	((struct scene *)context)->samples += err < 0;
}

static void test_requests_split_down_to_single_samples(void **state)
{
	struct scene *scene = *state;

	for (int i = 0; i < 21; i++) {
		add(scene, (struct sample){ &counter });
		add(scene, (struct sample){ &histogram, .buckets = (uint64_t[]){ 1, 2 } });
	}
	for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
		struct request junk = { encodings[i], 2, "\x7f\xff\xff", 3 };

		encode(scene, encodings[i], split_all_the_way);
		assert_int_equal(scene->samples, encodings[i] == ENCODING_REMOTE_WRITE ? 105 : 42);
		assert_int_equal(request_split(&junk, NULL), -EBADMSG);
	}
}

static void test_otlp_leaves_out_dropped_parts(void **state)
{
	struct scene *scene = *state;
	unsigned int *dropped = &scene->batch->families[metric_index(&histogram)].dropped_parts;
	const Otlp__HistogramPoint *point;
	Otlp__Request *request;

	add(scene, (struct sample){ &histogram, .value = 5, .buckets = (uint64_t[]){ 1, 2 } });
	*dropped = PART_BUCKETS;
	encode(scene, ENCODING_OTLP_GZIP, keep);
	request = otlp__request__unpack(NULL, scene->plain[0].size, (void *)scene->plain[0].data);
	point = request->resource_metrics[0]->scope_metrics->metrics[0]->histogram->data_points[0];
	assert_true(point->n_explicit_bounds == 0 && point->n_bucket_counts == 1);
	assert_true(point->count == 3 && point->bucket_counts[0] == 3 && point->sum == 5);
	otlp__request__free_unpacked(request, NULL);

	*dropped = PART_BUCKETS | PART_SUM | PART_COUNT;
	encode(scene, ENCODING_OTLP_GZIP, keep);
	assert_int_equal(scene->requests, 0);
}

static void expect_attributes(struct attributes list, const char *expected)
{
	_cleanup_(buf_done) struct buf text = {};

	for (size_t i = 0; i < list.count; i++) {
		const Otlp__AnyValue *value = list.items[i]->value;

		buf_printf(
			&text, value->array_value ? "%s=[%s] " : "%s=%s ", list.items[i]->key,
			(value->array_value ? value->array_value->values[0] : value)->string_value);
	}
	if (!text_ends_with(text.data ?: "", expected))
		fail_msg("\"%s\" does not end with \"%s\"", text.data, expected);
}

static void expect_info(struct scene *scene, struct labels *info, const char *expected)
{
	_cleanup_(arena_done) struct arena arena = { .pool = scene->pool };
	_cleanup_(labels_unrefp) struct labels *path =
		LABELS({ "container_id", "c1" }, { "pod_uid", "u1" }, { "qos", "Burstable" });
	struct sample sample = { &counter, scene->unit, info, .path_labels = path };
	struct attributes resource = otlp_resource_attributes(&arena, &sample, NULL);

	expect_attributes(resource, "service.name=cgmeter service.instance.id=n:/k k8s.pod.uid=u1 "
				    "container.id=c1 k8s.namespace.name=shop k8s.pod.name=db-0 "
				    "k8s.container.name=db k8s.node.name=n host.name=n "
				    "cgmeter.cgroup.path=/k cgmeter.pod.qos=Burstable ");
	expect_attributes(otlp_info_attributes(&arena, &sample, &resource), expected);
	labels_unref(info);
}

static void test_a_pod_is_described_by_the_semantic_conventions(void **state)
{
	struct scene *scene = *state;

	labels_unref(scene->unit);
	scene->unit = LABELS({ "id", "/k" }, { "node", "n" }, { "namespace", "shop" },
			     { "pod", "db-0" }, { "container", "db" });
	expect_info(scene,
		    LABELS({ "container_id", "c1" }, { "image", "host:5000/db:16@sha256:ab" },
			   { "pod_uid", "u1" }, { "runtime", "containerd" },
			   { "workload", "StatefulSet/db" }, { "label_app", "db" }),
		    "pod=db-0 k8s.statefulset.name=db container.image.name=host:5000/db "
		    "container.image.tags=[16] container.runtime.name=containerd ");
	expect_info(scene, LABELS({ "image", "host:5000/db" }),
		    " container.image.name=host:5000/db ");
	expect_info(scene, LABELS({ "image", "sha256:ab" }), " container.image.id=sha256:ab ");
}

/* The given labels, and `count` more with that prefix. */
static struct labels *with_more(struct labels *labels, const char *prefix, size_t count)
{
	struct label items[POINT_LABELS_MAX] = {};
	char names[POINT_LABELS_MAX][32];
	_cleanup_(labels_unrefp) struct labels *given = labels;
	size_t at = labels_count(given);

	for (size_t i = 0; i < at; i++)
		items[i] = given->items[i];
	for (size_t i = 0; i < count; i++) {
		snprintf(names[i], sizeof(names[i]), "%s%02zu", prefix, i);
		items[at++] = (struct label){ names[i], "x" };
	}
	return labels_new(items, at);
}

static void expect_fit(struct scene *scene, size_t labels, size_t pod_labels, size_t extras)
{
	_cleanup_(arena_done) struct arena arena = { .pool = scene->pool };
	_cleanup_(labels_unrefp) struct labels *unit =
		with_more(LABELS({ "id", "/k" }, { "node", "n" }, { "namespace", "a" },
				 { "pod", "b" }, { "container", "c" }),
			  "own", labels);
	_cleanup_(labels_unrefp) struct labels *info =
		with_more(LABELS({ "container_id", "c1" }, { "pod_uid", "u1" }, { "qos", "q" },
				 { "image", "a:1" }, { "runtime", "r" }, { "workload", "Job/j" }),
			  "label_", pod_labels);
	_cleanup_(labels_unrefp) struct labels *extra = with_more(NULL, "extra", extras);
	struct sample sample = { &counter, unit, info, .path_labels = info };
	struct attributes resource = otlp_resource_attributes(&arena, &sample, extra);
	struct attributes point = otlp_info_attributes(&arena, &sample, &resource);
	size_t width = 1 + unit->count + info->count, kept = 0;

	assert_in_range(1 + resource.count + point.count, width, OTLP_LABELS_MAX);
	assert_true(point.count >= width - 1);
	for (size_t i = 0; i < resource.count; i++)
		kept += labels_get(extra, resource.items[i]->key) != NULL;
	assert_true(text_equal(otlp_first_left_out(width, true, extra),
			       kept < extras ? extra->items[kept].name : NULL));
}

static void test_no_configuration_takes_the_info_over_the_limit(void **state)
{
	for (size_t labels = 0; labels <= 16; labels++)
		for (size_t pod_labels = 0; pod_labels <= 12; pod_labels++)
			for (size_t extras = 0; extras <= 45; extras += 3)
				expect_fit(*state, labels, pod_labels, extras);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(test_zeros_go_first_and_after_the_batch_before),
		TEST(test_a_huge_unit_fills_several_requests),
		TEST(test_every_series_has_its_own_labels),
		TEST(test_labels_and_values_come_back_however_they_repeat),
		TEST(test_kept_labels_follow_the_batches),
		TEST(test_labels_are_let_go_with_their_series),
		TEST(test_requests_split_down_to_single_samples),
		TEST(test_otlp_leaves_out_dropped_parts),
		TEST(test_a_pod_is_described_by_the_semantic_conventions),
		TEST(test_no_configuration_takes_the_info_over_the_limit),
	};

	return cmocka_run_group_tests_name("request", tests, NULL, NULL);
}

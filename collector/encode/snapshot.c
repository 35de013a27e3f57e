#include "encode/snapshot.h"

#include <errno.h>
#include <string.h>

#define FORMAT_VERSION 1

json_t *labels_to_json(const struct labels *labels)
{
	json_auto_t *object = json_object();

	for (size_t i = 0; i < labels_count(labels); i++)
		if (json_object_set_new(object, labels->items[i].name,
					json_string(labels->items[i].value)) < 0)
			return NULL;
	return json_incref(object);
}

static int append(const char *text, size_t size, void *out)
{
	buf_add(out, text, size);
	return 0;
}

static void add_line(struct buf *out, json_t *stolen)
{
	if (!stolen || json_dump_callback(stolen, append, out, JSON_COMPACT) < 0)
		out->failed = true;
	buf_add_text(out, "\n");
	json_decref(stolen);
}

static json_t *dropped_to_json(const struct batch *batch)
{
	json_t *object = json_object();

	metrics_for_each(metric) {
		unsigned int parts = batch->families[metric_index(metric)].dropped_parts;

		if (parts)
			json_object_set_new(object, metric->name, json_integer(parts));
	}
	return object;
}

static void dropped_from_json(const json_t *object, struct batch *batch)
{
	metrics_for_each(metric)
		batch->families[metric_index(metric)].dropped_parts =
			json_integer_value(json_object_get(object, metric->name));
}

void snapshot_encode_head(const struct batch *batch, uint64_t interval_ns, struct buf *out)
{
	add_line(out, json_pack("{sisIsIsIso}", "cgmeter_snapshot", FORMAT_VERSION, "time_ms",
				(json_int_t)batch->time_ms, "monotonic_ns",
				(json_int_t)batch->monotonic_ns, "interval_ns",
				(json_int_t)interval_ns, "dropped", dropped_to_json(batch)));
}

static json_t *buckets_to_json(const struct sample *sample)
{
	json_t *array = sample->buckets ? json_array() : NULL;

	for (size_t i = 0; array && i <= sample->metric->bound_count; i++)
		json_array_append_new(array, json_integer((json_int_t)sample->buckets[i]));
	return array;
}

bool snapshot_encode_next(struct batch_cursor *cursor, struct buf *out)
{
	const struct sample *sample = cursor->last ? cursor->last->next : cursor->batch->first;

	while (sample && sample->is_stale)
		sample = sample->next;
	/* There is one run of samples, so `family` only says whether it is over. */
	if (!sample) {
		if (cursor->family++ > 0)
			return false;
		add_line(out, json_pack("{sb}", "end", true));
		return true;
	}
	if (!cursor->last || cursor->last->unit_labels != sample->unit_labels)
		add_line(out, json_pack("{so}", "unit", labels_to_json(sample->unit_labels)));
	add_line(out,
		 json_pack("{sssosfsIso*}", "metric", sample->metric->name, "labels",
			   labels_to_json(sample->own_labels), "value", sample->value, "start_ms",
			   (json_int_t)sample->start_ms, "buckets", buckets_to_json(sample)));
	cursor->last = sample;
	return true;
}

static struct labels *labels_from_json(json_t *object)
{
	struct label items[POINT_LABELS_MAX] = {};
	size_t count = 0;
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
		if (count < ARRAY_SIZE(items))
			items[count++] = (struct label){ name, json_string_value(value) };
	return labels_new(items, count);
}

static int decode_sample(json_t *line, struct labels *unit, struct batch *batch)
{
	const struct metric *metric =
		metric_find(json_string_value(json_object_get(line, "metric")) ?: "");
	_cleanup_(labels_unrefp) struct labels *own =
		labels_from_json(json_object_get(line, "labels"));
	json_t *counts = json_object_get(line, "buckets");
	uint64_t buckets[METRIC_BOUNDS_MAX + 1];
	bool is_histogram = metric && metric->type == METRIC_HISTOGRAM;

	if (!own)
		return -ENOMEM;
	if (!metric || json_array_size(counts) != (is_histogram ? metric->bound_count + 1 : 0))
		return 0;
	for (size_t i = 0; i < json_array_size(counts); i++)
		buckets[i] = json_integer_value(json_array_get(counts, i));
	return batch_add(batch,
			 &(struct sample){
				 .metric = metric,
				 .unit_labels = unit,
				 .own_labels = own,
				 .value = json_number_value(json_object_get(line, "value")),
				 .start_ms = json_integer_value(json_object_get(line, "start_ms")),
				 .buckets = is_histogram ? buckets : NULL,
			 });
}

static json_t *next_line(const char **text)
{
	size_t length = strcspn(*text, "\n");
	json_t *line = json_loadb(*text, length, 0, NULL);

	*text += length + ((*text)[length] != '\0');
	return line;
}

int snapshot_decode(const char *text, struct pool *pool, struct batch **ret,
		    uint64_t *ret_interval_ns)
{
	_cleanup_(batch_unrefp) struct batch *batch = NULL;
	_cleanup_(labels_unrefp) struct labels *unit = NULL;
	json_int_t time_ms, monotonic_ns, interval_ns;
	json_auto_t *head = next_line(&text);
	int version, err = 0;

	if (json_unpack(head, "{sisIsIsI}", "cgmeter_snapshot", &version, "time_ms", &time_ms,
			"monotonic_ns", &monotonic_ns, "interval_ns", &interval_ns) < 0 ||
	    version != FORMAT_VERSION)
		return -EBADMSG;
	batch = batch_new(pool, time_ms, monotonic_ns);
	if (batch)
		dropped_from_json(json_object_get(head, "dropped"), batch);
	while (batch && err == 0) {
		json_auto_t *line = next_line(&text);

		if (!line)
			return -EBADMSG;
		if (json_object_get(line, "end")) {
			*ret = TAKE_PTR(batch);
			*ret_interval_ns = interval_ns;
			return 0;
		}
		if (json_object_get(line, "unit")) {
			labels_unref(TAKE(unit, labels_from_json(json_object_get(line, "unit"))));
			err = unit ? 0 : -ENOMEM;
		} else {
			err = decode_sample(line, unit, batch);
		}
	}
	return -ENOMEM;
}

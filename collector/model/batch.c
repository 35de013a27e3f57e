#include "model/batch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

struct held_labels {
	struct held_labels *next;
	size_t count;
	struct labels *items[126];
};

struct batch *batch_new(struct pool *pool, int64_t time_ms, uint64_t monotonic_ns)
{
	struct arena arena = { .pool = pool };
	struct batch *batch =
		arena_alloc(&arena, sizeof(*batch) + metric_count() * sizeof(batch->families[0]));

	if (!batch)
		return NULL;
	batch->references = 1;
	batch->time_ms = time_ms;
	batch->monotonic_ns = monotonic_ns;
	batch->arena = arena;
	return batch;
}

static const struct histogram_names *name_histogram(struct arena *arena,
						    const struct metric *metric)
{
	struct histogram_names *names = arena_alloc(arena, sizeof(*names));

	if (!names)
		return NULL;
	snprintf(names->bucket, sizeof(names->bucket), "%s_bucket", metric->name);
	snprintf(names->sum, sizeof(names->sum), "%s_sum", metric->name);
	snprintf(names->count, sizeof(names->count), "%s_count", metric->name);
	for (size_t i = 0; i < metric->bound_count; i++)
		snprintf(names->bounds[i], sizeof(names->bounds[i]), "%g", metric->bounds[i]);
	strcpy(names->bounds[metric->bound_count], "+Inf");
	return names;
}

/* Most samples have labels that others had, and each reference costs two atomic operations. */
static bool hold_labels(struct batch *batch, struct labels *labels)
{
	const struct labels **recent =
		&batch->recent[hash_u64(0, (uintptr_t)labels) % BATCH_RECENT_LABELS];
	struct held_labels *held = batch->held;

	if (!labels || *recent == labels)
		return true;
	if (!held || held->count == ARRAY_SIZE(held->items)) {
		held = arena_alloc_raw(&batch->arena, sizeof(*held));
		if (!held)
			return false;
		held->next = TAKE(batch->held, held);
		held->count = 0;
	}
	*recent = held->items[held->count++] = labels_ref(labels);
	return true;
}

int batch_add(struct batch *batch, const struct sample *sample)
{
	struct batch_family *family = &batch->families[metric_index(sample->metric)];
	size_t buckets_size =
		sample->buckets ? (sample->metric->bound_count + 1) * sizeof(uint64_t) : 0;
	struct sample *copy = arena_alloc_raw(&batch->arena, sizeof(*copy) + buckets_size);

	if (!copy || (sample->metric->type == METRIC_HISTOGRAM && !family->names &&
		      !(family->names = name_histogram(&batch->arena, sample->metric))))
		return -ENOMEM;
	if (!hold_labels(batch, sample->unit_labels) || !hold_labels(batch, sample->own_labels) ||
	    !hold_labels(batch, sample->path_labels))
		return -ENOMEM;
	*copy = *sample;
	copy->next = copy->next_of_metric = NULL;
	if (sample->buckets)
		copy->buckets = memcpy(copy + 1, sample->buckets, buckets_size);

	*(batch->last ? &batch->last->next : &batch->first) = copy;
	*(family->last ? &family->last->next_of_metric : &family->first) = copy;
	batch->last = family->last = copy;
	batch->sample_count++;
	batch->has_new_samples |= sample->is_new;
	return 0;
}

struct batch *batch_ref(struct batch *batch)
{
	if (batch)
		atomic_fetch_add_explicit(&batch->references, 1, memory_order_relaxed);
	return batch;
}

void batch_unref(struct batch *batch)
{
	if (!batch || atomic_fetch_sub_explicit(&batch->references, 1, memory_order_acq_rel) != 1)
		return;
	for (const struct held_labels *held = batch->held; held; held = held->next)
		for (size_t i = 0; i < held->count; i++)
			labels_unref(held->items[i]);
	arena_done(&batch->arena);
}

const char *sample_label(const struct sample *sample, const char *name)
{
	return labels_get(sample->own_labels, name) ?: labels_get(sample->unit_labels, name);
}

unsigned int metric_parts(const struct metric *metric)
{
	return metric->type == METRIC_HISTOGRAM ? PART_BUCKETS | PART_SUM | PART_COUNT : PART_VALUE;
}

unsigned int sample_parts(const struct batch *batch, const struct sample *sample)
{
	unsigned int parts = metric_parts(sample->metric);

	if (sample->is_stale)
		return parts & ~(sample->unsent_parts | sample->kept_parts);
	return parts & ~batch->families[metric_index(sample->metric)].dropped_parts;
}

uint64_t sample_observations(const struct sample *sample)
{
	uint64_t count = 0;

	for (size_t i = 0; i <= sample->metric->bound_count; i++)
		count += sample->buckets[i];
	return count;
}

size_t sample_values(const struct batch *batch, const struct sample *sample,
		     double values[SAMPLE_POINTS_MAX])
{
	unsigned int parts = sample_parts(batch, sample);
	uint64_t below = 0;
	size_t count = 0;

	for (; parts & PART_BUCKETS && count <= sample->metric->bound_count; count++) {
		below += sample->buckets[count];
		values[count] = (double)below;
	}
	if (parts & (PART_VALUE | PART_SUM))
		values[count++] = sample->value;
	if (parts & PART_COUNT)
		values[count++] = (double)sample_observations(sample);
	return count;
}

/* Most names differ in their first letter. */
static int compare_names(const char *a, const char *b)
{
	return a[0] != b[0] ? (unsigned char)a[0] - (unsigned char)b[0] : strcmp(a, b);
}

/* Keeps the labels sorted; a name that is there already gets the new value. */
static void point_set_label(struct point *point, struct label label)
{
	size_t at = point->label_count;
	int order = 1;

	while (at > 0 && (order = compare_names(point->labels[at - 1].name, label.name)) > 0)
		at--;
	if (order == 0) {
		point->labels[at - 1] = label;
	} else if (point->label_count < POINT_LABELS_MAX) {
		memmove(&point->labels[at + 1], &point->labels[at],
			(point->label_count++ - at) * sizeof(label));
		point->labels[at] = label;
	}
}

/* Both sets are sorted. Of two labels with one name, the sample's own stays. */
static void point_init(struct point *point, const struct sample *sample, const char *name)
{
	const struct labels *unit = sample->unit_labels, *own = sample->own_labels;
	size_t unit_count = labels_count(unit), own_count = labels_count(own);
	size_t of_unit = 0, of_own = 0, count = 1;

	while ((of_unit < unit_count || of_own < own_count) && count < POINT_LABELS_MAX) {
		int order = of_own == own_count ? -1 : 1;

		if (of_unit < unit_count && of_own < own_count)
			order = compare_names(unit->items[of_unit].name, own->items[of_own].name);
		point->labels[count++] = order < 0 ? unit->items[of_unit] : own->items[of_own++];
		of_unit += order <= 0;
	}
	point->name = name;
	point->label_count = count;
	point->labels[0] = (struct label){ "__name__", name };
	/* A name with a capital sorts before it. */
	for (size_t at = 1; at < count && compare_names(point->labels[at].name, "__name__") < 0;
	     at++)
		point->labels[at - 1] = TAKE(point->labels[at], point->labels[at - 1]);
}

void sample_expand(const struct batch *batch, const struct sample *sample,
		   void (*each)(const struct point *point, void *context), void *context)
{
	const struct metric *metric = sample->metric;
	const struct histogram_names *names = batch->families[metric_index(metric)].names;
	unsigned int parts = sample_parts(batch, sample);
	double values[SAMPLE_POINTS_MAX];
	size_t count = sample_values(batch, sample, values);
	size_t buckets = parts & PART_BUCKETS ? metric->bound_count + 1 : 0;
	struct point point;

	for (size_t i = 0; i < count; i++) {
		if (parts & PART_VALUE)
			point_init(&point, sample, metric->name);
		else if (i >= buckets)
			point_init(&point, sample,
				   i == buckets && parts & PART_SUM ? names->sum : names->count);
		else if (i == 0)
			point_init(&point, sample, names->bucket);
		if (i < buckets)
			point_set_label(&point, (struct label){ "le", names->bounds[i] });
		point.value = values[i];
		each(&point, context);
	}
}

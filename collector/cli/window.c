#include "cli/window.h"

#include <errno.h>
#include <string.h>

#include "base/hash.h"
#include "base/idmap.h"

struct entry {
	struct sample last;
	double grown;
	uint64_t seen_in;   /* the number of the last snapshot that had it */
	uint64_t buckets[]; /* a histogram's last counts, then its grown ones */
};

struct window {
	struct idmap entries;
	uint64_t snapshots, opened_at; /* numbers of snapshots */
	uint64_t start_ns, end_ns;
	int64_t end_ms;
};

static size_t bucket_count(const struct sample *sample)
{
	return sample->buckets ? sample->metric->bound_count + 1 : 0;
}

static uint64_t labels_hash(const struct labels *labels)
{
	return labels ? labels->hash : 0;
}

static struct entry *find_entry(struct window *window, const struct sample *sample)
{
	uint64_t key =
		hash_u64(hash_u64(labels_hash(sample->unit_labels), metric_index(sample->metric)),
			 labels_hash(sample->own_labels));
	struct entry *entry = idmap_get(&window->entries, key);

	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry) + 2 * bucket_count(sample) * sizeof(entry->buckets[0]));
	if (!entry || idmap_put(&window->entries, key, entry) < 0) {
		free(entry);
		return NULL;
	}
	entry->last = (struct sample){
		.metric = sample->metric,
		.unit_labels = labels_ref(sample->unit_labels),
		.own_labels = labels_ref(sample->own_labels),
		.buckets = sample->buckets ? entry->buckets + bucket_count(sample) : NULL,
	};
	return entry;
}

static void add_sample(struct window *window, struct entry *entry, const struct sample *sample)
{
	size_t count = bucket_count(sample);

	/* A series that was away, or fell by more than a dip, has started again from zero. */
	if (entry->seen_in + 1 < window->snapshots || sample->value < entry->last.value / 2) {
		entry->last.value = 0;
		memset(entry->buckets, 0, count * sizeof(entry->buckets[0]));
	}
	entry->seen_in = window->snapshots;
	if (sample->metric->type == METRIC_GAUGE) {
		entry->grown = sample->value;
		return;
	}
	/* A total can dip a little when nested units are taken out of it. */
	entry->grown += MAX(sample->value - entry->last.value, 0);
	entry->last.value = MAX(sample->value, entry->last.value);
	for (size_t i = 0; i < count; i++) {
		entry->buckets[count + i] +=
			sample->buckets[i] - MIN(sample->buckets[i], entry->buckets[i]);
		entry->buckets[i] = sample->buckets[i];
	}
}

int window_add(struct window *window, const struct batch *snapshot)
{
	window->snapshots++;
	window->end_ns = snapshot->monotonic_ns;
	window->end_ms = snapshot->time_ms;
	batch_for_each(sample, snapshot) {
		struct entry *entry = find_entry(window, sample);

		if (!entry)
			return -ENOMEM;
		add_sample(window, entry, sample);
	}
	return 0;
}

/* Without a window, drops every entry. */
static bool reset_or_drop(void *value, void *context)
{
	const struct window *window = context;
	struct entry *entry = value;
	size_t count = bucket_count(&entry->last);

	if (window && entry->seen_in == window->snapshots) {
		entry->grown = 0;
		memset(entry->buckets + count, 0, count * sizeof(entry->buckets[0]));
		return false;
	}
	labels_unref(entry->last.unit_labels);
	labels_unref(entry->last.own_labels);
	free(entry);
	return true;
}

static void reopen(struct window *window)
{
	idmap_prune(&window->entries, reset_or_drop, window);
	window->opened_at = window->snapshots;
	window->start_ns = window->end_ns;
}

struct window *window_new(const struct batch *first)
{
	struct window *window = calloc(1, sizeof(*window));

	if (!window || window_add(window, first) < 0) {
		window_free(window);
		return NULL;
	}
	reopen(window);
	return window;
}

void window_free(struct window *window)
{
	if (!window)
		return;
	idmap_prune(&window->entries, reset_or_drop, NULL);
	idmap_done(&window->entries);
	free(window);
}

static int compare_labels(const struct labels *a, const struct labels *b)
{
	for (size_t i = 0; a != b && i < MIN(labels_count(a), labels_count(b)); i++) {
		int order = strcmp(a->items[i].name, b->items[i].name)
				    ?: strcmp(a->items[i].value, b->items[i].value);

		if (order != 0)
			return order;
	}
	return (int)labels_count(a) - (int)labels_count(b);
}

static int compare_entries(const void *left, const void *right)
{
	const struct sample *a = &(*(struct entry *const *)left)->last,
			    *b = &(*(struct entry *const *)right)->last;

	return compare_labels(a->unit_labels, b->unit_labels) ?: strcmp(a->metric->name, b->metric->name) ?: compare_labels(a->own_labels, b->own_labels);
}

/* The agent's own gauges describe the present; a unit's outlast it. */
static bool belongs_in(const struct window *window, const struct entry *entry)
{
	if (entry->last.metric->type == METRIC_GAUGE && !labels_get(entry->last.unit_labels, "id"))
		return entry->seen_in == window->snapshots;
	return entry->seen_in > window->opened_at;
}

struct batch *window_close(struct window *window, struct pool *pool)
{
	_cleanup_(batch_unrefp) struct batch *batch =
		batch_new(pool, window->end_ms, window->end_ns - window->start_ns);
	_cleanup_free_ struct entry **sorted = calloc(window->entries.count + 1, sizeof(*sorted));
	struct entry *entry;
	size_t count = 0;

	if (!batch || !sorted)
		return NULL;
	idmap_for_each(entry, &window->entries)
		if (belongs_in(window, entry))
			sorted[count++] = entry;
	qsort(sorted, count, sizeof(*sorted), compare_entries);
	for (size_t i = 0; i < count; i++) {
		struct sample sample = sorted[i]->last;

		sample.value = sorted[i]->grown;
		if (batch->last && labels_equal(batch->last->unit_labels, sample.unit_labels))
			sample.unit_labels = batch->last->unit_labels;
		if (batch_add(batch, &sample) < 0)
			return NULL;
	}
	reopen(window);
	return TAKE_PTR(batch);
}

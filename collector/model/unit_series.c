#include "model/unit_series.h"

#include <string.h>

#define INDEXED_FROM 256

static struct series *find_indexed(struct unit_series *unit_series, uint64_t key)
{
	uintptr_t position = (uintptr_t)idmap_get(&unit_series->index, key);

	return position ? &unit_series->series[position - 1] : NULL;
}

/* The index covers the first series, and is completed here. */
static bool complete_index(struct unit_series *unit_series)
{
	for (uintptr_t at = unit_series->index.count; at < unit_series->count; at++)
		if (idmap_put(&unit_series->index, unit_series->series[at].key, (void *)(at + 1)) <
		    0)
			return false;
	return true;
}

struct series *unit_series_find(struct unit_series *unit_series, uint64_t key)
{
	if (unit_series->count >= INDEXED_FROM && complete_index(unit_series))
		return find_indexed(unit_series, key);
	for (size_t at = 0; at < unit_series->count; at++) {
		const uint8_t *tag =
			memchr(unit_series->tags + at, (uint8_t)key, unit_series->count - at);

		if (!tag)
			break;
		at = tag - unit_series->tags;
		if (unit_series->series[at].key == key)
			return &unit_series->series[at];
	}
	return NULL;
}

struct series *unit_series_append(struct unit_series *unit_series, const struct series *series)
{
	if (unit_series->count == unit_series->capacity) {
		size_t capacity = unit_series->capacity + MAX(8, unit_series->capacity / 4);
		uint8_t *tags = realloc(unit_series->tags, capacity);
		struct series *grown;

		if (!tags)
			return NULL;
		unit_series->tags = tags;
		grown = reallocarray(unit_series->series, capacity, sizeof(*grown));
		if (!grown)
			return NULL;
		unit_series->series = grown;
		unit_series->capacity = capacity;
	}
	unit_series->tags[unit_series->count] = (uint8_t)series->key;
	unit_series->series[unit_series->count] = *series;
	return &unit_series->series[unit_series->count++];
}

static void series_done(struct series *series)
{
	labels_unref(series->labels);
	if (series->kind == SERIES_SUM)
		free(series->sum.buckets);
}

void unit_series_remove(struct unit_series *unit_series, struct series *series)
{
	uintptr_t at = series - unit_series->series;
	bool is_indexed = unit_series->index.count > 0 && complete_index(unit_series);

	if (is_indexed)
		idmap_remove(&unit_series->index, series->key);
	else
		idmap_done(&unit_series->index);
	series_done(series);
	*series = unit_series->series[--unit_series->count];
	unit_series->tags[at] = (uint8_t)series->key;
	/* The key is there, so this needs no memory. */
	if (is_indexed && at < unit_series->count)
		idmap_put(&unit_series->index, series->key, (void *)(at + 1));
}

static void series_combine(struct series *into, const struct series *from)
{
	into->life = SERIES_LIVE;
	if (from->kind == SERIES_SUM) {
		into->total += from->total;
		into->keep = MAX(into->keep, from->keep);
		for (size_t i = 0; from->sum.buckets && i <= from->metric->bound_count; i++)
			into->sum.buckets[i] += from->sum.buckets[i];
	} else {
		into->ratio.part += from->ratio.part;
		into->ratio.whole += from->ratio.whole;
	}
}

size_t unit_series_merge(struct unit_series *into, struct unit_series *from)
{
	size_t lost = 0;

	for (size_t i = 0; i < from->count; i++)
		if (from->series[i].kind == SERIES_TOPK_ENTRY)
			unit_series_find(from, from->series[i].topk_entry.topk)->total +=
				from->series[i].topk_entry.gain;
	for (size_t i = 0; i < from->count; i++) {
		struct series *series = &from->series[i], *same;

		if (series->kind == SERIES_TOPK_ENTRY || series->kind == SERIES_GAUGE)
			continue;
		same = unit_series_find(into, series->key);
		if (same)
			series_combine(same, series);
		else if (unit_series_append(into, series))
			*series = (struct series){};
		else
			lost++;
	}
	return lost;
}

void unit_series_free(struct unit_series *unit_series)
{
	for (size_t i = 0; i < unit_series->count; i++)
		series_done(&unit_series->series[i]);
	free(unit_series->series);
	free(unit_series->tags);
	idmap_done(&unit_series->index);
	labels_unref(unit_series->labels);
	labels_unref(unit_series->path_labels);
	free(unit_series);
}

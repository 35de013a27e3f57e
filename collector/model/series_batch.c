/* Turns the series store into batches, and ends what is over: gauges no longer set, units that are
 * gone.
 */
#include "model/unit_series.h"

#include "base/clock.h"

#define SPARE_LABELS 256

static struct sample sample_of(const struct unit_series *unit_series, const struct series *series,
			       double value)
{
	return (struct sample){
		.metric = series->metric,
		.unit_labels = unit_series->labels,
		.own_labels = series->labels,
		.path_labels = unit_series->path_labels,
		.value = value / (series->metric->divisor ?: 1),
		.buckets = series->kind == SERIES_SUM ? series->sum.buckets : NULL,
		.start_ms = series->start_ms,
	};
}

/* enum metric_part; 0 if the series is not in this batch. */
static unsigned int exported_parts(const struct series_store *store,
				   const struct unit_series *unit_series,
				   const struct series *series)
{
	const struct metric *metric = series->metric;

	if (unit_series->units == 0 || series->life == SERIES_OVER)
		return 0;
	if (series->kind == SERIES_TOPK_ENTRY && !series->leads)
		return 0;
	return metric_parts(metric) & ~store->dropped_parts[metric_index(metric)];
}

static void add_sample(struct series_store *store, struct batch *batch, const struct sample *sample)
{
	if (batch_add(batch, sample) < 0)
		store->unrecorded++;
}

static void export_series(struct series_store *store, const struct unit_series *unit_series,
			  struct series *series, struct batch *batch)
{
	unsigned int parts = exported_parts(store, unit_series, series);
	bool counts = series->kind == SERIES_SUM || series->kind == SERIES_TOPK_ENTRY;
	bool first = series->start_ms == 0 || (series->kind == SERIES_TOPK_ENTRY && !series->shown);
	struct sample sample;

	if (series->kind == SERIES_SUM)
		series->exported = MAX(series->exported, series->total);
	else if (!counts)
		series->exported = series->total;
	/* After the last batch, which may hold a stale marker of the same series. */
	if (first)
		series->start_ms = MIN(
			MAX(store->last_batch_ms + 1, unit_series->born_ms ?: store->started_ms),
			batch->time_ms - 1);
	if (series->shown & ~parts) {
		sample = sample_of(unit_series, series, series->exported);
		sample.is_stale = true;
		sample.unsent_parts = metric_parts(series->metric) & ~series->shown;
		sample.kept_parts = parts;
		add_sample(store, batch, &sample);
	}
	if (parts) {
		sample = sample_of(unit_series, series, series->exported);
		/* What the agent found at its start may have been counting for long: no zero. */
		sample.is_new = first && (counts || series->is_from_zero) &&
				(store->last_batch_ms || unit_series->born_ms);
		add_sample(store, batch, &sample);
	}
	series->shown = parts;
}

static void export_unit_series(struct series_store *store, struct unit_series *unit_series,
			       struct batch *batch)
{
	topk_settle_all(unit_series);
	for (size_t i = 0; i < unit_series->count; i++)
		export_series(store, unit_series, &unit_series->series[i], batch);
	for (size_t i = unit_series->count; i-- > 0;) {
		struct series *series = &unit_series->series[i];

		if (series->life == SERIES_OVER)
			unit_series_remove(unit_series, series);
		else if (series->life == SERIES_RETIRING || series->kind == SERIES_GAUGE)
			series->life = SERIES_OVER;
		else if (series->kind == SERIES_RATIO)
			series->ratio.part = series->ratio.whole = 0;
	}
}

static bool is_unused(struct labels *labels)
{
	return atomic_load(&labels->references) == 1;
}

/* Top-k entries come and go in every interval, and should find their labels again. */
static void trim_labels(struct idmap *own_labels)
{
	struct labels *labels;
	size_t unused = 0;

	idmap_for_each(labels, own_labels)
		unused += is_unused(labels);
	if (unused > SPARE_LABELS + own_labels->count / 4)
		idmap_prune(own_labels, labels_drop_if_unused, NULL);
}

struct batch *series_store_batch(struct series_store *store, int64_t now_ms)
{
	struct unit_series *unit_series, *next;
	struct batch *batch;

	/* Leave room for a leading zero between two batches that follow each other closely. */
	if (now_ms > store->last_batch_ms - 2 && now_ms < store->last_batch_ms + 2)
		now_ms = store->last_batch_ms + 2;
	series_store_lost(store, "core", "no_memory", TAKE(store->unrecorded, 0));
	batch = batch_new(store->pool, now_ms, clock_monotonic_ns());
	if (!batch) {
		store->unrecorded++;
		return NULL;
	}
	for (size_t i = 0; i < metric_count(); i++)
		batch->families[i].dropped_parts = store->dropped_parts[i];
	if (store->reviews_left > 0) {
		store->reviews_left--;
		topk_mark_absent(store);
	}
	for (unit_series = TAILQ_FIRST(&store->all_series); unit_series; unit_series = next) {
		next = TAILQ_NEXT(unit_series, link);
		if (!unit_series->labels)
			continue;
		export_unit_series(store, unit_series, batch);
		if (unit_series->units == 0) {
			idmap_remove(&store->by_labels, unit_series->key);
			TAILQ_REMOVE(&store->all_series, unit_series, link);
			unit_series_free(unit_series);
		} else {
			unit_series->units -= TAKE(unit_series->leavers, 0);
		}
	}
	trim_labels(&store->own_labels);
	store->last_batch_ms = now_ms;
	return batch;
}

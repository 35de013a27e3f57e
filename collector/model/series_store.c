#include "model/series_store.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "model/unit_series.h"

static DEFINE_METRIC(metric_lost) = {
	.name = "cgmeter_agent_lost_total",
	.help = "Events, readings or batches that the agent lost, by where and why.",
	.unit = "{event}",
	.labels = { "source", "reason" },
};

static struct unit_series *unit_series_new(struct series_store *store)
{
	struct unit_series *unit_series = calloc(1, sizeof(*unit_series));

	if (!unit_series)
		return NULL;
	unit_series->units = 1;
	TAILQ_INSERT_TAIL(&store->all_series, unit_series, link);
	return unit_series;
}

struct series_store *series_store_new(struct pool *pool, struct labels *agent_labels)
{
	_cleanup_free_ struct series_store *store =
		calloc(1, sizeof(*store) + metric_count() * sizeof(store->dropped_parts[0]));

	if (!store)
		return NULL;
	store->pool = pool;
	store->started_ms = clock_wall_ms();
	TAILQ_INIT(&store->all_series);
	store->agent = unit_series_new(store);
	if (!store->agent)
		return NULL;
	store->agent->labels = labels_ref(agent_labels);
	return TAKE_PTR(store);
}

static void close_unit_series(struct series_store *store, struct unit_series *unit_series)
{
	TAILQ_REMOVE(&store->all_series, unit_series, link);
	unit_series_free(unit_series);
}

void series_store_free(struct series_store *store)
{
	struct labels *labels;

	if (!store)
		return;
	while (!TAILQ_EMPTY(&store->all_series))
		close_unit_series(store, TAILQ_FIRST(&store->all_series));
	idmap_for_each(labels, &store->own_labels)
		labels_unref(labels);
	idmap_done(&store->own_labels);
	idmap_done(&store->by_labels);
	free(store);
}

static struct unit_series *unit_series_of(struct series_store *store, struct unit *unit)
{
	if (!unit)
		return store->agent;
	if (!unit->unit_series) {
		unit->unit_series = unit_series_new(store);
		if (unit->unit_series && unit->origin != UNIT_AT_START)
			unit->unit_series->born_ms = unit->born_ms;
	}
	return unit->unit_series;
}

static void move_to_unit_series(struct series_store *store, struct unit *unit,
				struct unit_series *into)
{
	if (unit->unit_series) {
		store->unrecorded += unit_series_merge(into, unit->unit_series);
		close_unit_series(store, unit->unit_series);
	}
	unit->unit_series = into;
	unit->tagged = true;
	into->units++;
}

/*
 * Only these are known from a unit's first moment, and are the same in every run of the agent. The
 * rest of an identity comes from files and the API. A path that names a pod also gives its qos.
 */
static struct labels *path_labels(const struct unit *unit)
{
	const struct identity *identity = &unit->identity;
	bool has_id = identity->container_id && strstr(unit->path, identity->container_id);
	const struct label items[] = {
		{ "container_id", has_id ? identity->container_id : NULL },
		{ "pod_uid", identity->qos ? identity->pod_uid : NULL },
		{ "qos", identity->qos },
	};

	return labels_new(items, ARRAY_SIZE(items));
}

static int tag(struct series_store *store, struct unit *unit, struct labels *labels, uint64_t key)
{
	struct unit_series *unit_series = idmap_get(&store->by_labels, key);
	_cleanup_(labels_unrefp) struct labels *from_path = NULL;

	if (unit_series) {
		move_to_unit_series(store, unit, unit_series);
		return 0;
	}
	unit_series = unit_series_of(store, unit);
	from_path = path_labels(unit);
	if (!unit_series || !from_path || idmap_put(&store->by_labels, key, unit_series) < 0)
		return -ENOMEM;
	unit_series->key = key;
	unit_series->labels = labels_ref(labels);
	unit_series->path_labels = TAKE_PTR(from_path);
	unit->tagged = true;
	return 0;
}

int series_store_tag(struct series_store *store, struct unit *unit, struct labels *labels)
{
	return tag(store, unit, labels, labels->hash);
}

int series_store_tag_apart(struct series_store *store, struct unit *unit, struct labels *labels)
{
	return tag(store, unit, labels, ~labels->hash);
}

void series_store_fold(struct series_store *store, struct unit *unit, struct unit *into)
{
	struct unit_series *own = unit->unit_series;

	for (size_t i = own ? own->count : 0; i-- > 0;)
		if (own->series[i].metric->unfoldable)
			unit_series_remove(own, &own->series[i]);
	move_to_unit_series(store, unit, into->unit_series);
	unit->folded = true;
}

void series_store_release(struct series_store *store, struct unit *unit)
{
	struct unit_series *unit_series = TAKE_PTR(unit->unit_series);

	if (unit_series && --unit_series->units == 0 && !unit_series->labels)
		close_unit_series(store, unit_series);
}

void series_store_untag(struct series_store *store, struct unit *unit)
{
	struct unit_series *unit_series = unit->unit_series;
	bool is_alone = unit_series->units == 1, was_exported = false;

	unit->tagged = unit->folded = false;
	for (size_t i = 0; is_alone && i < unit_series->count; i++) {
		was_exported |= unit_series->series[i].start_ms != 0;
		if (unit_series->series[i].kind == SERIES_GAUGE)
			unit_series->series[i].life = SERIES_OVER;
	}
	if (is_alone && !was_exported) {
		idmap_remove(&store->by_labels, unit_series->key);
		labels_unref(TAKE_PTR(unit_series->labels));
		labels_unref(TAKE_PTR(unit_series->path_labels));
		return;
	}
	unit_series->leavers++;
	unit->unit_series = NULL;
}

const struct labels *series_store_unit_labels(const struct unit *unit)
{
	return unit->unit_series ? unit->unit_series->labels : NULL;
}

void series_store_drop(struct series_store *store, const struct metric *metric, unsigned int parts)
{
	store->dropped_parts[metric_index(metric)] = parts;
}

void series_store_review_culprits(struct series_store *store)
{
	store->reviews_left = UNIT_LINGER_BATCHES + 1;
}

static uint64_t series_key(const struct metric *metric, const char *const *values)
{
	uint64_t key = hash_u64(hash_seed(), (uintptr_t)metric);

	for (size_t i = 0; i < METRIC_LABELS_MAX && metric->labels[i]; i++)
		key = hash_text(key, values ? values[i] : NULL);
	return key;
}

static struct labels *own_labels(struct series_store *store, uint64_t key,
				 const struct metric *metric, const char *const *values)
{
	struct labels *labels = idmap_get(&store->own_labels, key);
	struct label items[METRIC_LABELS_MAX] = {};
	size_t count = 0;

	if (labels)
		return labels_ref(labels);
	for (; values && count < METRIC_LABELS_MAX && metric->labels[count]; count++)
		items[count] = (struct label){ metric->labels[count], values[count] };
	labels = labels_new(items, count);
	if (labels && idmap_put(&store->own_labels, key, labels) == 0)
		labels_ref(labels);
	return labels;
}

static struct series *series_new(struct series_store *store, struct unit_series *unit_series,
				 struct series series, const char *const *values)
{
	_cleanup_(labels_unrefp) struct labels *labels =
		own_labels(store, series.key, series.metric, values);
	_cleanup_free_ uint64_t *buckets = NULL;
	struct series *added;

	if (series.metric->type == METRIC_HISTOGRAM) {
		buckets = calloc(series.metric->bound_count + 1, sizeof(*buckets));
		if (!buckets)
			return NULL;
	}
	added = labels ? unit_series_append(unit_series, &series) : NULL;
	if (!added)
		return NULL;
	added->labels = TAKE_PTR(labels);
	if (buckets)
		added->sum.buckets = TAKE_PTR(buckets);
	return added;
}

/* Finds or starts a series, and keeps it alive. */
static struct series *series_get(struct series_store *store, struct unit *unit,
				 const struct metric *metric, const char *const *values,
				 enum series_kind kind)
{
	struct unit_series *unit_series = unit_series_of(store, unit);
	uint64_t key = series_key(metric, values);
	struct series *series = unit_series ? unit_series_find(unit_series, key) : NULL;

	if (unit_series && !series)
		series = series_new(store, unit_series,
				    (struct series){ .key = key, .metric = metric, .kind = kind },
				    values);
	if (series)
		series->life = SERIES_LIVE;
	else
		store->unrecorded++;
	return series;
}

static struct series *series_find(struct series_store *store, struct unit *unit,
				  const struct metric *metric, const char *const *values)
{
	struct unit_series *unit_series = unit ? unit->unit_series : store->agent;

	return unit_series ? unit_series_find(unit_series, series_key(metric, values)) : NULL;
}

void series_store_add(struct series_store *store, struct unit *unit, const struct metric *metric,
		      const char *const *values, double amount)
{
	struct series *series = series_get(store, unit, metric, values, SERIES_SUM);

	if (series)
		series->total += amount;
}

void series_store_add_ranked(struct series_store *store, struct unit *unit,
			     const struct metric *metric, const char *const *values,
			     const char *const *rest_values, unsigned int keep, double amount)
{
	struct series *rest = series_get(store, unit, metric, rest_values, SERIES_SUM), *entry;
	struct unit_series *unit_series;
	uint64_t topk;

	if (!rest)
		return;
	unit_series = unit_series_of(store, unit);
	topk = rest->key;
	rest->keep = MIN(keep, UINT8_MAX);
	entry = series_find(store, unit, metric, values);
	if (!entry && topk_admit(unit_series, topk, amount))
		entry = series_get(store, unit, metric, values, SERIES_TOPK_ENTRY);
	if (!entry || entry->kind != SERIES_TOPK_ENTRY) {
		unit_series_find(unit_series, topk)->total += amount;
		return;
	}
	entry->life = SERIES_LIVE;
	entry->topk_entry.topk = topk;
	entry->topk_entry.gain += amount;
}

void series_store_observe(struct series_store *store, struct unit *unit,
			  const struct metric *metric, const char *const *values,
			  const uint64_t *counts, double sum)
{
	struct series *series = series_get(store, unit, metric, values, SERIES_SUM);

	if (!series)
		return;
	series->total += sum;
	for (size_t i = 0; i <= metric->bound_count; i++)
		series->sum.buckets[i] += counts[i];
}

void series_store_set(struct series_store *store, struct unit *unit, const struct metric *metric,
		      const char *const *values, double value)
{
	struct series *series;

	if (unit && unit->folded)
		return;
	series = series_get(store, unit, metric, values, SERIES_GAUGE);
	if (!series)
		return;
	series->total = value;
	series->is_from_zero = metric->type == METRIC_COUNTER && unit && unit->origin == UNIT_BORN;
}

void series_store_mark_new(struct series_store *store, struct unit *unit,
			   const struct metric *metric, const char *const *values)
{
	struct series *series = series_find(store, unit, metric, values);

	if (series)
		series->is_from_zero = true;
}

void series_store_unset_all(struct series_store *store, struct unit *unit,
			    const struct metric *metric)
{
	struct unit_series *unit_series = unit ? unit->unit_series : store->agent;

	for (size_t i = 0; unit_series && i < unit_series->count; i++)
		if (unit_series->series[i].metric == metric)
			unit_series->series[i].life = SERIES_OVER;
}

void series_store_ratio(struct series_store *store, struct unit *unit, const struct metric *metric,
			const char *const *values, double part, double whole)
{
	struct series *series = series_get(store, unit, metric, values, SERIES_RATIO);

	if (!series)
		return;
	series->ratio.part += part;
	series->ratio.whole += whole;
	if (series->ratio.whole > 0)
		series->total = series->ratio.part / series->ratio.whole;
}

static void series_retire(struct series *series)
{
	/* Top-k entries need the sum that takes their rest. */
	if (series && series->life == SERIES_LIVE && series->keep == 0)
		series->life = SERIES_RETIRING;
}

void series_store_retire(struct series_store *store, struct unit *unit, const struct metric *metric,
			 const char *const *values)
{
	series_retire(series_find(store, unit, metric, values));
}

void series_store_retire_all(struct series_store *store, const struct metric *metric,
			     const char *value)
{
	struct unit_series *unit_series;

	TAILQ_FOREACH(unit_series, &store->all_series, link) {
		for (size_t i = 0; i < unit_series->count; i++) {
			struct series *series = &unit_series->series[i];

			if (series->metric == metric && series->life == SERIES_LIVE &&
			    (!value ||
			     text_equal(labels_get(series->labels, metric->labels[0]), value)))
				series->life = SERIES_RETIRING;
		}
	}
}

static bool is_about_source(const struct series *series, const char *source)
{
	const char *topic = text_after(series->metric->name, "cgmeter_agent_");
	const char *rest = topic ? text_after(topic, source) : NULL;

	return (rest && rest[0] == '_') || text_equal(labels_get(series->labels, "source"), source);
}

void series_store_retire_source(struct series_store *store, const char *source)
{
	for (size_t i = 0; i < store->agent->count; i++) {
		struct series *series = &store->agent->series[i];

		if (series->kind == SERIES_SUM && is_about_source(series, source))
			series_retire(series);
	}
}

void series_store_lost(struct series_store *store, const char *source, const char *reason,
		       uint64_t count)
{
	series_store_add(store, NULL, &metric_lost, VALUES(source, reason), (double)count);
}

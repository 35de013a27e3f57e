/*
 * Bounds the series that name a culprit or a caller. Top-k entries compete by what they gained
 * lately; the leaders are exported, and the rest's gains spill into one sum. Every gain goes to
 * exactly one exported series in the interval in which it happened, so the series add up and none
 * falls.
 */
#include "base/hash.h"
#include "model/unit_series.h"

#define ENTRIES_PER_LEADER 5
/* What is left of a score after an interval. */
#define FADE 0.5
/* A leader's edge, so that equal entries do not swap places in every interval. */
#define HYSTERESIS 1.5

static bool competes_in(const struct series *series, uint64_t topk)
{
	return series->kind == SERIES_TOPK_ENTRY && series->topk_entry.topk == topk;
}

static double strength(const struct series *entry)
{
	return (entry->topk_entry.score + entry->topk_entry.gain) * (entry->shown ? HYSTERESIS : 1);
}

bool topk_admit(struct unit_series *unit_series, uint64_t topk, double gain)
{
	struct series *rest = unit_series_find(unit_series, topk), *weakest = NULL;
	unsigned int entries = 0;

	for (size_t i = 0; i < unit_series->count; i++) {
		struct series *series = &unit_series->series[i];

		if (!competes_in(series, topk))
			continue;
		entries++;
		if (!series->shown && (!weakest || strength(series) < strength(weakest)))
			weakest = series;
	}
	if (entries < rest->keep * ENTRIES_PER_LEADER)
		return true;
	if (!weakest || strength(weakest) >= gain)
		return false;
	rest->total += weakest->topk_entry.gain;
	unit_series_remove(unit_series, weakest);
	return true;
}

/* One that has nothing to show yet would only be a series of zeros. */
static bool may_lead(const struct series *entry)
{
	return entry->topk_entry.gain > 0 || (entry->shown && !entry->is_absent);
}

/* Keeps the strongest entries so far, strongest first. Returns how many there are. */
static size_t rank(struct series **leaders, size_t count, size_t keep, struct series *entry)
{
	size_t at = count;

	for (; at > 0 && strength(entry) > strength(leaders[at - 1]); at--)
		leaders[at] = leaders[at - 1];
	leaders[at] = entry;
	return MIN(count + 1, keep);
}

static void settle_entry(struct series *entry, struct series *rest)
{
	if (entry->leads) {
		/* It starts from zero, also if it has led while metrics.drop hid it. */
		if (!entry->shown)
			entry->exported = 0;
		entry->exported += entry->topk_entry.gain;
	} else {
		rest->total += entry->topk_entry.gain;
		entry->exported = 0;
	}
	entry->topk_entry.score = (entry->topk_entry.score + entry->topk_entry.gain) * FADE;
	entry->topk_entry.gain = 0;
	entry->is_absent = false;
}

static void topk_settle(struct unit_series *unit_series, struct series *rest)
{
	struct series *leaders[UINT8_MAX + 1], *first = NULL, *last = NULL;
	size_t count = 0;

	for (size_t i = 0; i < unit_series->count; i++) {
		struct series *series = &unit_series->series[i];

		if (!competes_in(series, rest->key))
			continue;
		first = first ?: series;
		last = series;
		if (may_lead(series))
			count = rank(leaders, count, rest->keep, series);
	}
	while (count > 0)
		leaders[--count]->leads = true;
	for (struct series *series = first; series && series <= last; series++)
		if (competes_in(series, rest->key))
			settle_entry(series, rest);
}

void topk_mark_absent(struct series_store *store)
{
	_cleanup_(idmap_done) struct idmap ids = {};
	struct unit_series *unit_series;

	TAILQ_FOREACH(unit_series, &store->all_series, link) {
		const char *id = labels_get(unit_series->labels, "id");

		if (id && unit_series->units > 0 &&
		    idmap_put(&ids, hash_text(hash_seed(), id), unit_series) < 0)
			return;
	}
	TAILQ_FOREACH(unit_series, &store->all_series, link) {
		for (size_t i = 0; i < unit_series->count; i++) {
			struct series *series = &unit_series->series[i];
			const char *id = labels_get(series->labels, "culprit_id");

			if (series->kind == SERIES_TOPK_ENTRY && id)
				series->is_absent = !idmap_get(&ids, hash_text(hash_seed(), id));
		}
	}
}

void topk_settle_all(struct unit_series *unit_series)
{
	for (size_t i = 0; i < unit_series->count; i++)
		unit_series->series[i].leads = false;
	for (size_t i = 0; i < unit_series->count; i++)
		if (unit_series->series[i].keep > 0)
			topk_settle(unit_series, &unit_series->series[i]);
}

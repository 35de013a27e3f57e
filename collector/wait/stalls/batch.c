#include "wait/stalls/batch.h"

#include <string.h>

const double stall_bounds[STALL_BOUNDS] = { 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1 };

struct wait_row stall_whole(const struct stall_row *stall, int kind, enum cause cause, uint64_t ns)
{
	struct wait_row row = stall_part(kind, cause, ns);

	row.max_ns = stall->sum.max_ns;
	row.is_estimate = stall->sum.is_estimate;
	for (int i = 0; i <= STALL_BOUNDS; i++)
		row.buckets[i] = stall->sum.counts[i];
	return row;
}

void stall_blame(const struct source_env *env, const struct stall_row *stall, uint64_t culprit_id,
		 struct wait_row row, struct site_items site)
{
	blame_record(env, stall->victim, culprit_id, row, site);
	blame_samples(env, stall->sample_key, stall->victim, culprit_id, row);
}

bool stall_is_noticeable(const struct stall_batch *batch, const struct stall_row *row, double share)
{
	return (double)row->reason_ns >= share * (double)batch->elapsed_ns;
}

static int compare_keys(const void *left, const void *right)
{
	return memcmp(&((const struct stall_row *)left)->key,
		      &((const struct stall_row *)right)->key, sizeof(struct stall_key));
}

static void add_sum(struct stall_sum *sum, const struct stall_sum *part)
{
	sum->ns += part->ns;
	sum->max_ns = MAX(sum->max_ns, part->max_ns);
	sum->is_estimate |= part->is_estimate;
	for (int i = 0; i <= STALL_BOUNDS; i++)
		sum->counts[i] += part->counts[i];
}

void stall_batch_merge(struct stall_batch *batch)
{
	struct stall_row *rows = batch->rows.items;
	size_t last = 0;

	if (batch->rows.count == 0)
		return;
	qsort(rows, batch->rows.count, sizeof(*rows), compare_keys);
	for (size_t i = 1; i < batch->rows.count; i++) {
		if (compare_keys(&rows[last], &rows[i]) == 0)
			add_sum(&rows[last].sum, &rows[i].sum);
		else
			rows[++last] = rows[i];
	}
	batch->rows.count = last + 1;
}

static int compare_rows(const void *left, const void *right)
{
	const struct stall_row *a = left, *b = right;

	if (a->victim != b->victim)
		return (uintptr_t)a->victim < (uintptr_t)b->victim ? -1 : 1;
	return a->key.reason - b->key.reason;
}

void stall_batch_sum_up(struct stall_batch *batch)
{
	struct stall_row *rows = batch->rows.items;

	if (batch->rows.count > 0)
		qsort(rows, batch->rows.count, sizeof(*rows), compare_rows);
	for (size_t first = 0, end = 0; first < batch->rows.count;) {
		uint64_t ns = 0;

		for (; end < batch->rows.count && compare_rows(&rows[first], &rows[end]) == 0;
		     end++)
			ns += rows[end].sum.ns;
		for (; first < end; first++)
			rows[first].reason_ns = ns;
	}
}

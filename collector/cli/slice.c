#include "cli/slice.h"

/* Each frame from an agent has its own copy of every label. */
static void share_labels(struct labels **own, struct labels *other)
{
	if (labels_equal(*own, other))
		labels_replace(own, other);
}

void slice_share_names(struct frame *slice, const struct frame *sum)
{
	array_for_each(unit, &slice->units) {
		uint32_t number = frame_find_unit(sum, unit->key);

		if (number == FRAME_NONE)
			continue;
		share_labels(&unit->labels, sum->units.items[number].labels);
		share_labels(&unit->info, sum->units.items[number].info);
	}
}

static void drop_sites(struct frame *slice)
{
	array_for_each(row, &slice->sites)
		labels_unref(row->site);
	array_for_each(unit, &slice->units)
		unit->first[FRAME_SITES] = FRAME_NONE;
	free(TAKE(slice->sites, (typeof(slice->sites)){}).items);
}

static void drop_counts(struct frame *slice)
{
	array_for_each(row, &slice->counts)
		labels_unref(row->labels);
	array_for_each(unit, &slice->units)
		unit->first[FRAME_COUNTS] = FRAME_NONE;
	free(TAKE(slice->counts, (typeof(slice->counts)){}).items);
}

void slice_drop_details(struct frame *slice, bool keeps_counts)
{
	drop_sites(slice);
	if (!keeps_counts)
		drop_counts(slice);
	frame_drop_row_index(slice);
}

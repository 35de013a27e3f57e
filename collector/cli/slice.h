/* A command keeps about 60 slices of a range. On a crowded node they are most of its memory. */
#pragma once

#include "model/frame.h"

/* Both change a slice, so nobody else may hold it yet. */

/* Where a unit has the same labels in `sum`, the slice takes those in place of its own copy. */
void slice_share_names(struct frame *slice, const struct frame *sum);
/* Drops what a diagnosis asks only of the whole range: the sites, and the counts. */
void slice_drop_details(struct frame *slice, bool keeps_counts);

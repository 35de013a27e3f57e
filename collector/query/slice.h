/*
 * A command keeps about 60 slices of a range, which as frames would take 0.1 MiB for each busy
 * container. So a slice is a packed frame, of which a question unpacks only the units it is about.
 */
#pragma once

#include "base/buf.h"
#include "query/unit_lookup.h"

/* It never changes, and any thread may hold a reference. */
struct slice;

/* A frame without units, which has the slice's times and coverage. */
const struct frame *slice_coverage(const struct slice *slice);
/* The memory that it takes, without its labels. */
size_t slice_size(const struct slice *slice);
/*
 * A new frame with the usage and rows of those units, or with NULL of all. Their culprits are there
 * by name only. NULL if there is no memory.
 */
struct frame *slice_unpack(const struct slice *slice, const struct unit_set *units);

/* Slices in the order of time; all zeros is none. */
struct slices {
	ARRAY(struct slice *) list;
	bool drops_details;  /* the sites and counts, which a diagnosis asks only of the sum */
	struct buf scratch;  /* for packing */
	struct idmap labels; /* by hash: each frame from an agent has its own copy of every label */
};

/* A frame_fn that packs the frame and appends it to its context, a struct slices. */
int slices_add_frame(struct frame *frame, void *context);
int slices_add(struct slices *slices, struct slice *slice);
void slices_drop_oldest(struct slices *slices);
void slices_done(struct slices *slices);

/* It holds a reference on each; all zeros is none. */
struct frame_list {
	ARRAY(struct frame *) frames;
};

int frame_list_add(struct frame_list *list, struct frame *frame);
/* Appends each slice as slice_unpack() makes it. */
int frame_list_unpack(struct frame_list *list, struct slice *const *slices, size_t count,
		      const struct unit_set *units);
void frame_list_done(struct frame_list *list);

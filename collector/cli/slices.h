/* Reads a past range in slices, as many as fit the memory that a command may take. */
#pragma once

#include "cli/data_source.h"

/* With an agent's own memory, this stays within the limit of its pod, in which commands run too. */
#define SLICES_BYTES_MAX (64UL << 20)

struct slicing {
	/* As history_read(). */
	int (*read)(void *source, struct time_range range, int64_t step_ms, frame_fn *each,
		    void *context, struct error *error);
	void *source;
	struct time_range kept; /* the part of the window's range that the source has */
	unsigned int count;	/* about how many slices are wanted */
	size_t bytes_max;	/* for all of them; a few are kept in any case */
};

/* Fills in the window's slices and its sum, which is empty. */
int slices_read(const struct slicing *slicing, struct window *window, struct error *error);

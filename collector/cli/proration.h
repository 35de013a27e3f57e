/*
 * Usage and counters are read about every ten seconds, and a frame with a reading has all since the
 * one before. So a sum of frames has some from before its start, and lacks some up to its end.
 */
#pragma once

#include "history/history.h"

/* Calls back with each frame of the range by itself. */
typedef int range_read_fn(void *source, struct time_range range, frame_fn *each, void *context,
			  struct error *error);

/*
 * Splits the readings across the two ends of the sum in proportion to time, and leaves it the parts
 * that lie within. It then lists the units that were idle, too, with their last known state.
 */
int prorate_readings(struct frame *sum, range_read_fn *read, void *source, struct error *error);

/*
 * What grew over a run of snapshots. A closed window is a batch in which a counter or histogram
 * holds its increase, a gauge its last value, and monotonic_ns the window's length. It has every
 * series that was in any snapshot but the first, so a unit that ended meanwhile is still there.
 */
#pragma once

#include "model/batch.h"

struct window;

struct window *window_new(const struct batch *first);
void window_free(struct window *window);
int window_add(struct window *window, const struct batch *snapshot);
/* The next window starts at the last snapshot. NULL if there is no memory. */
struct batch *window_close(struct window *window, struct pool *pool);

static inline double window_seconds(const struct batch *closed)
{
	return (double)closed->monotonic_ns / 1e9;
}

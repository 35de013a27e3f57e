/*
 * The timestamps that batches are pushed with. A backend refuses a sample that is not later than
 * its series' last, so after the clock has stepped back they creep forward until it catches up.
 */
#pragma once

#include <stdint.h>

/* After a larger step, the earlier time was too wrong to stay with. */
#define TIMELINE_HOLD_MAX_MS (3600 * 1000LL)
/* Leaves room for a leading zero. */
#define TIMELINE_STEP_MS 2

/* `previous_ms` is what the batch before got, or 0. A result below it starts a new timeline. */
static inline int64_t timeline_next(int64_t previous_ms, int64_t clock_ms)
{
	if (previous_ms <= clock_ms - TIMELINE_STEP_MS ||
	    previous_ms > clock_ms + TIMELINE_HOLD_MAX_MS)
		return clock_ms;
	return previous_ms + TIMELINE_STEP_MS;
}

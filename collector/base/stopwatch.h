/*
 * Splits the collecting thread's CPU time among its parts. One stopwatch runs at a time, so parts
 * that call each other are each charged their own share. While timing is off, no clock is read.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct stopwatch {
	uint64_t ns;
};

void stopwatches_enable(bool enabled);
/* Runs this one, or with NULL none, and returns the one that ran. */
struct stopwatch *stopwatch_run(struct stopwatch *stopwatch);
struct stopwatch *stopwatch_running(void);

static inline void stopwatch_resume(struct stopwatch **before)
{
	stopwatch_run(*before);
}

/* Runs the stopwatch until the end of the block. */
#define STOPWATCH_SCOPE(which) \
	_cleanup_(stopwatch_resume) _unused_ struct stopwatch *before_scope = stopwatch_run(which)

/*
 * What the lock programs are timing. Such a wait is a sleep too, and the programs on sleeps must
 * count just those that are not timed. For the collecting thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/locks.h"

/* All zeros while the lock programs are detached. */
struct lock_timing {
	uint64_t since_ns; /* they have seen all waits begin from then on */
	const struct lock_sleeper *slots;
	size_t slot_count;
};

/* Also puts since_ns into the map locks_timed_since, which the programs share. */
void lock_timing_set(struct lock_timing timing);
const struct lock_timing *lock_timing_get(void);

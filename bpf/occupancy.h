/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps one unit from filling a table of waits in progress, by a dynamic threshold: a unit may hold
 * three times as many entries as are free. So it takes three quarters at most, and leaves room for
 * those that hold few. Units have their counter by a hash, and the few that share one share its
 * threshold.
 */
#pragma once

#include <linux/types.h>

#define OCCUPANCY_COUNTERS 4096
#define OCCUPANCY_HELD_PER_FREE 3

/* It has its cache lines to itself, so that writing it slows no reader of other globals. */
struct occupancy {
	__s32 total;
	__s32 counters[OCCUPANCY_COUNTERS];
} __attribute__((aligned(64)));

static inline __attribute__((always_inline, unused)) _Bool
occupancy_has_room(const struct occupancy *occupancy, __u32 counter, __s32 capacity)
{
	return occupancy->counters[counter % OCCUPANCY_COUNTERS] <
	       OCCUPANCY_HELD_PER_FREE * (capacity - occupancy->total);
}

static inline __attribute__((always_inline, unused)) void occupancy_add(struct occupancy *occupancy,
									__u32 counter, __s32 change)
{
	__sync_fetch_and_add(&occupancy->counters[counter % OCCUPANCY_COUNTERS], change);
	__sync_fetch_and_add(&occupancy->total, change);
}

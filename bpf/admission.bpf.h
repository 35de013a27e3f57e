/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keeps the last quarter of a table of sums for heavy keys, by sample and hold. There, an amount
 * starts an entry with a chance that goes by its size and falls as the table fills. So a heavy key
 * gets an entry however late it comes, and no sum is ever too high.
 */
#pragma once

#include "bpf/kernel.h"

/* From this amount on the chance is 1. It doubles that many times within the quarter. */
#define ADMISSION_FIRST_NS 8192U
#define ADMISSION_STEPS 16

static __always_inline bool is_admitted(__u32 used, __u32 limit, __u64 ns)
{
	__u32 quarter = limit / 4, from = limit - quarter;

	if (used < from || used >= limit)
		return used < from;
	return ns > bpf_get_prandom_u32() %
			    (ADMISSION_FIRST_NS << (used - from) * ADMISSION_STEPS / quarter);
}

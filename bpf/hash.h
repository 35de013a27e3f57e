/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The programs' hash function. User space needs it too, to make the same keys. */
#pragma once

#include <linux/types.h>

static inline __attribute__((always_inline, unused)) __u64 hash_add(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 32);
}

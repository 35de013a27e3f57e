/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a BPF program costs, as the program measures it itself. The CPU budget reads this. */
#pragma once

#include <linux/types.h>

/* One for each program and CPU. A program does not interrupt itself, so nothing here is atomic. */
struct run_cost {
	__u64 runs;
	__u64 spent_ns; /* an estimate from the runs that were timed */
};

#ifdef __bpf__

/* Multiples of the golden ratio spread the timed runs evenly, and out of step with any loop. */
#define COST_TIMED_BITS 6
#define COST_TIMED_EVERY (1 << COST_TIMED_BITS)
/* A run that took longer was interrupted. */
#define COST_RUN_MAX_NS 50000
/* What the kernel spends on getting to a program and back, which the program cannot time. */
#define COST_CALL_NS 30

/* Call first in a program, and give the result to cost_leave() last. */
static __always_inline __u64 cost_enter(struct run_cost *cost)
{
	return ++cost->runs * 0x9e3779b97f4a7c15ULL >> (64 - COST_TIMED_BITS) ? 0
									      : bpf_ktime_get_ns();
}

static __always_inline void cost_leave(struct run_cost *cost, __u64 entered_ns)
{
	__u64 took_ns;

	if (!entered_ns)
		return;
	took_ns = bpf_ktime_get_ns() - entered_ns;
	if (took_ns > COST_RUN_MAX_NS)
		took_ns = COST_RUN_MAX_NS;
	cost->spent_ns += (took_ns + COST_CALL_NS) * COST_TIMED_EVERY;
}

#endif

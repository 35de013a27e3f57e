/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the parts of switch.bpf.c cost. */
#pragma once

#include "bpf/cost.h"

enum switch_cost {
	SWITCH_COST_SCHED, /* its three programs run with interrupts off */
	SWITCH_COST_COUNTERS,
	SWITCH_COSTS,
};

#ifdef __bpf__

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SWITCH_COSTS);
	__type(key, __u32);
	__type(value, struct run_cost);
} switch_costs SEC(".maps");

static __always_inline struct run_cost *switch_cost(__u32 part)
{
	return bpf_map_lookup_elem(&switch_costs, &part);
}

#endif

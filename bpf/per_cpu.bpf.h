/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds each CPU's copy of what the kernel has allocated per CPU. Needs Linux 5.19. */
#pragma once

#include "bpf/kernel.h"

struct bpf_array {
	void *pptrs[1];
} __attribute__((preserve_access_index));

/* Each CPU's copy of anything lies at the same distance from its address. This map shows that. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} per_cpu_probe SEC(".maps");

const volatile __u32 possible_cpus = 0;

static __always_inline bool can_read_other_cpus(void)
{
	return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_map_lookup_percpu_elem);
}

/* 0 if it cannot be read. */
static __always_inline __u64 per_cpu_probe_address(void)
{
	return read_word(address_of(&per_cpu_probe) +
			 bpf_core_field_offset(struct bpf_array, pptrs));
}

static __always_inline __u64 per_cpu_offset(__u64 probe_address, __u32 cpu)
{
	return address_of(bpf_map_lookup_percpu_elem(&per_cpu_probe, &(__u32){ 0 }, cpu)) -
	       probe_address;
}

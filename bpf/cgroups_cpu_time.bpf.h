/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The CPU time of a v2 cgroup's own tasks, from the sums that the kernel keeps for each CPU. Its
 * files are gone when it is removed, and may never have been read. Needs Linux 5.19.
 */
#pragma once

#include "bpf/per_cpu.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cgroup_base_stat {
	struct task_cputime {
		unsigned long long sum_exec_runtime;
	} cputime;
};

/* Linux 6.16 has moved the sums from the first to the second. On 64 bits, either starts with them.
 */
struct cgroup___time {
	void *rstat_cpu, *rstat_base_cpu;
};

#pragma clang attribute pop

static __always_inline __u64 sum_address(const struct cgroup___time *cgroup)
{
	const struct cgroup_base_stat *sums = NULL;

	if (bpf_core_field_exists(cgroup->rstat_base_cpu))
		sums = BPF_CORE_READ(cgroup, rstat_base_cpu);
	else if (bpf_core_field_exists(cgroup->rstat_cpu))
		sums = BPF_CORE_READ(cgroup, rstat_cpu);
	return sums ? (__u64)&sums->cputime.sum_exec_runtime : 0;
}

/* 0 if it cannot be told. */
static __always_inline __u64 own_cpu_ns(const struct cgroup *cgroup)
{
	__u64 sum, probe, ns = 0;

	if (!bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_map_lookup_percpu_elem))
		return 0;
	sum = sum_address((const void *)cgroup);
	probe = per_cpu_probe_address();
	for (__u32 cpu = 0; sum && probe && cpu < possible_cpus; cpu++)
		ns += read_word(sum + per_cpu_offset(probe, cpu));
	return ns;
}

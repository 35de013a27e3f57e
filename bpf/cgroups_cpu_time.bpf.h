/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The CPU time of a v2 cgroup's own tasks, from the sums that the kernel keeps for each CPU. Its
 * files are gone when it is removed, and may never have been read. Needs Linux 5.19.
 */
#pragma once

#include "bpf/cgroup_stats.h"
#include "bpf/per_cpu.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cgroup_base_stat {
	struct task_cputime {
		__u64 stime, utime;
		unsigned long long sum_exec_runtime;
	} cputime;
};

/* Linux 6.16 has moved the sums from the first to the second. On 64 bits, either starts with them.
 */
struct cgroup___time {
	void *rstat_cpu, *rstat_base_cpu;
};

#pragma clang attribute pop

static __always_inline const struct cgroup_base_stat *sums_of(const struct cgroup___time *cgroup)
{
	if (bpf_core_field_exists(cgroup->rstat_base_cpu))
		return BPF_CORE_READ(cgroup, rstat_base_cpu);
	return bpf_core_field_exists(cgroup->rstat_cpu) ? BPF_CORE_READ(cgroup, rstat_cpu) : NULL;
}

/* Adds nothing if it cannot be told. */
static __always_inline void add_own_time(const struct cgroup *cgroup, struct cgroup_time *time)
{
	__u64 sums, probe;

	if (!bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_map_lookup_percpu_elem))
		return;
	sums = (__u64)sums_of((const void *)cgroup);
	probe = per_cpu_probe_address();
	for (__u32 cpu = 0; sums && probe && cpu < possible_cpus; cpu++) {
		const struct cgroup_base_stat *own =
			(const void *)(sums + per_cpu_offset(probe, cpu));

		time->cpu_ns += BPF_CORE_READ(own, cputime.sum_exec_runtime);
		time->user_ticks_ns += BPF_CORE_READ(own, cputime.utime);
		time->system_ticks_ns += BPF_CORE_READ(own, cputime.stime);
	}
}

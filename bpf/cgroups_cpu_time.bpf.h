/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The CPU time of a cgroup, from the sums that the kernel keeps for each CPU. Its files are gone
 * when it is removed, and may never have been read. Before Linux 5.19 these functions add nothing.
 */
#pragma once

#include "bpf/cgroup_stats.h"
#include "bpf/cgroup_stats_kernel.h"
#include "bpf/per_cpu.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Linux 6.16 has moved the sums from the first to the second. On 64 bits, either starts with them.
 */
struct cgroup___time {
	void *rstat_cpu, *rstat_base_cpu;
};

struct kernel_cpustat {
	__u64 cpustat[1];
};

#pragma clang attribute pop

/*
 * The members of struct cpuacct that follow its css. That struct is not named, since a kernel may
 * lack it; see kernel.h.
 */
struct cpuacct_sums {
	__u64 usage, ticks; /* per-CPU pointers */
};

/* The start of kernel_cpustat.cpustat. */
struct cpuacct_ticks {
	__u64 user_ns, nice_ns, system_ns, softirq_ns, irq_ns;
};

static __always_inline const struct cgroup_base_stat *sums_of(const struct cgroup___time *cgroup)
{
	if (bpf_core_field_exists(cgroup->rstat_base_cpu))
		return BPF_CORE_READ(cgroup, rstat_base_cpu);
	return bpf_core_field_exists(cgroup->rstat_cpu) ? BPF_CORE_READ(cgroup, rstat_cpu) : NULL;
}

/* Without the cgroups below. */
static __always_inline void add_v2_time(const struct cgroup *cgroup, struct cgroup_time *time)
{
	__u64 sums, probe;

	if (!can_read_other_cpus())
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

/* With the cgroups below. */
static __always_inline void add_v1_time(const void *cpuacct, struct cgroup_time *time)
{
	struct cpuacct_sums sums;
	__u64 probe;

	if (!can_read_other_cpus() ||
	    bpf_probe_read_kernel(&sums, sizeof(sums),
				  cpuacct + bpf_core_type_size(struct cgroup_subsys_state)))
		return;
	sums.ticks += bpf_core_field_offset(struct kernel_cpustat, cpustat);
	probe = per_cpu_probe_address();
	for (__u32 cpu = 0; probe && cpu < possible_cpus; cpu++) {
		__u64 offset = per_cpu_offset(probe, cpu);
		struct cpuacct_ticks ticks;

		bpf_probe_read_kernel(&ticks, sizeof(ticks), (const void *)(sums.ticks + offset));
		time->cpu_ns += read_word(sums.usage + offset);
		time->user_ticks_ns += ticks.user_ns + ticks.nice_ns;
		time->system_ticks_ns += ticks.system_ns + ticks.softirq_ns + ticks.irq_ns;
	}
}

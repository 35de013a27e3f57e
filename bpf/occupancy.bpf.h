/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Picks a task's counter of occupancy.h, whose functions take the number modulo their count, and
 * samples the waits of a counter that holds much of its table.
 */
#pragma once

#include "bpf/culprit.bpf.h"
#include "bpf/occupancy.h"
#include "bpf/pid_table.bpf.h"

#define OCCUPANCY_SAMPLING_STEPS 10
/* In a smaller table, a few entries would decide the estimate. */
#define OCCUPANCY_SAMPLED_FROM 64

/*
 * A container can make cgroups faster than user space learns whose they are. It cannot leave its
 * outermost PID namespace, so that stands for its unit where it has one.
 */
__noinline __u32 occupancy_counter(__u64 address)
{
	const struct task_struct___pids *task = (const void *)address;
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *second = (const void *)pid + bpf_core_field_offset(struct pid, numbers) +
				    bpf_core_type_size(struct upid);
	__u64 unit = BPF_CORE_READ(pid, level) > 0
			     ? (__u64)BPF_CORE_READ(second, ns)
			     : unit_cgroup_id(probe_cgroup_id((const void *)task));

	return hash_add(0, unit);
}

/*
 * One wait in two to this power gets an entry. The power is 1 once a counter holds as many entries
 * as are free, and reaches OCCUPANCY_SAMPLING_STEPS as its share is used up. That is enough for 50
 * times the capacity. Beyond it the power is 0, so that each wait counts as lost.
 */
static __always_inline __u32 occupancy_sampling_bits(const struct occupancy *occupancy,
						     __u32 counter, __s32 capacity)
{
	__u32 held = occupancy->counters[counter % OCCUPANCY_COUNTERS];
	__u32 free = capacity - occupancy->total;

	if (capacity < OCCUPANCY_SAMPLED_FROM || held < free ||
	    held >= OCCUPANCY_HELD_PER_FREE * free)
		return 0;
	return 1 + 2 * OCCUPANCY_SAMPLING_STEPS * (held - free) / (held + free);
}

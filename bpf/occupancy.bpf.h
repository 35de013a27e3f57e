/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Picks a task's counter of occupancy.h, whose functions take the number modulo their count. */
#pragma once

#include "bpf/culprit.bpf.h"
#include "bpf/occupancy.h"
#include "bpf/pid_table.bpf.h"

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

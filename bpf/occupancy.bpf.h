/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Picks a task's counter of occupancy.h, whose functions take the number modulo their count. */
#pragma once

#include "bpf/culprit.bpf.h"
#include "bpf/occupancy.h"
#include "bpf/pid_table.bpf.h"

/*
 * A container can make cgroups faster than user space learns whose they are. It cannot leave its
 * outermost PID namespace, so that stands for its unit where it has one. A service of the host can
 * make as many such namespaces as it likes.
 */
__noinline __u32 occupancy_counter(__u64 address)
{
	const struct task_struct___pids *task = (const void *)address;
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *second = (const void *)pid + bpf_core_field_offset(struct pid, numbers) +
				    bpf_core_type_size(struct upid);
	__u64 id = probe_cgroup_id((const void *)task);

	if (BPF_CORE_READ(pid, level) > 0 && !(unit_alias(id) & UNIT_ALIAS_IS_HOST))
		return hash_add(0, (__u64)BPF_CORE_READ(second, ns));
	return hash_add(0, unit_cgroup_id(id));
}

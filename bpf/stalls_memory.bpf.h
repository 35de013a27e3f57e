/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Times reclaim and compaction in the tasks that must do them, and notes OOM kills. */
#pragma once

#include "bpf/stalls_notes.bpf.h"

ARRAY_MAP(oom_kills, struct oom_kill, OOM_SLOTS);

/* Whether the kernel tracks pressure, and so sets in_memstall. */
const volatile bool with_pressure = false;

__u64 oom_kill_count = 0;
__u64 node_short_at_ns = 0; /* when kswapd or a task last reclaimed for the whole node */

static __always_inline bool is_in_memstall(const struct task_struct___stalls *task)
{
	return bpf_core_field_exists(task->in_memstall) &&
	       BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
}

/* Stands still while the task waits for a CPU. */
static __always_inline __u64 reclaim_clock_ns(const struct task_struct___stalls *task)
{
	return bpf_ktime_get_ns() -
	       (bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0);
}

static __always_inline void memory_on_begin(enum stall_reason reason)
{
	const struct task_struct___stalls *task = current_task();
	struct task_note *note;

	if (reason == STALL_NODE_RECLAIM)
		node_short_at_ns = bpf_ktime_get_ns();
	note = task->flags & PF_KTHREAD ? NULL : note_claim(task->pid);
	if (!note)
		return;
	note->last_reclaim = reason;
	/* Who writes to memory.reclaim or lowers a limit reclaims too, but does not lack memory. */
	if (with_pressure && !is_in_memstall(task))
		return;
	note->reclaim = reason;
	note->reclaim_clock_ns = reclaim_clock_ns(task);
}

/* The sleeps within it have been counted, and have moved its start forward. */
static __always_inline void memory_on_end(void *context)
{
	const struct task_struct___stalls *task = current_task();
	struct task_note *note = note_find(task->pid);
	struct stall_key key = { .is_on_cpu = true };
	__u64 ns;

	if (!note || !note->reclaim)
		return;
	key.victim = task_unit_id(task);
	key.reason = note->reclaim;
	note->reclaim = 0;
	ns = ns_between(note->reclaim_clock_ns, reclaim_clock_ns(task));
	stall_add_own(&key, ns, WEIGHT_ONE);
	wait_sample_flush(context);
}

/* The victim is a pid on older kernels. The current task is the one that asked for memory. */
static __always_inline void memory_on_kill(__u64 victim)
{
	__u64 number = __sync_fetch_and_add(&oom_kill_count, 1) + 1;
	struct oom_kill *kill = SLOT_OF(&oom_kills, number, OOM_SLOTS);
	const struct task_struct *task = (const void *)victim;
	const struct task_note *note = note_find(current_task()->pid);

	if (!kill)
		return;
	kill->victim = probe_cgroup_id(task);
	kill->trigger = task_cgroup_id(bpf_get_current_task_btf());
	kill->last_reclaim = note ? note->last_reclaim : STALL_NONE;
	BPF_CORE_READ_STR_INTO(&kill->victim_name, task, group_leader, comm);
	BPF_CORE_READ_STR_INTO(&kill->trigger_name, (struct task_struct *)bpf_get_current_task(),
			       group_leader, comm);
	__sync_lock_test_and_set(&kill->number, number);
}

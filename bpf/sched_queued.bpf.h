/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Counts the long run-queue waits that are still in progress, up to the present. This runs on each
 * CPU by an interrupt and walks the list of its fair tasks. It cannot take the run queue's lock, so
 * it checks each task that it finds, and has a split of its own.
 */
#pragma once

#include "bpf/sched.bpf.h"

/* These two bound the time with interrupts off. The rest is counted when it ends. */
#define QUEUED_TASKS_MAX 256
#define QUEUED_TURNS_MAX 2048
/* The longest period of a CPU limit is a second. A task that waits through two waits for the limit.
 */
#define THROTTLED_WAIT_NS 2000000000ULL

static __always_inline __u64 probe_throttled_total(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return BPF_CORE_READ(queue, throttled_clock_self_time);
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return BPF_CORE_READ(queue, throttled_clock_pelt_time);
	if (bpf_core_field_exists(queue->throttled_clock_task_time))
		return BPF_CORE_READ(queue, throttled_clock_task_time);
	return 0;
}

/* A task's last_queued may be from before it woke. */
__noinline __u64 sched_waits_since(__u32 pid, __u64 queued, __u64 now)
{
	const __u64 *word = task_word_find(pid, false);

	if (!word || !word_has_state(*word, pid, TASK_WOKEN))
		return queued;
	return now - min_u64(now - queued, ns_since_word(*word, now));
}

__noinline int sched_count_waiter(__u32 split_id, __u64 address, __u64 run_queue, __u64 now)
{
	const struct task_struct___sched *task = (const void *)address;
	const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
	__u64 queued = BPF_CORE_READ(task, sched_info.last_queued), throttled_ns, ns;
	const struct sched_cpu *cpu = cpu_of_split(split_id);
	struct split *split = split_at(split_id);
	__u32 pid = BPF_CORE_READ(task, pid);
	struct sched_counted *counted;
	bool is_limited;

	/* A task that sleeps can stay on the list for a while, with delayed dequeue. */
	if (!cpu || !split || !queued || queued + LONG_WAIT_NS > now ||
	    BPF_CORE_READ(task, __state) != 0 || (__u64)BPF_CORE_READ(queue, rq) != run_queue)
		return 0;
	queued = sched_waits_since(pid, queued, now);
	if (queued + LONG_WAIT_NS > now)
		return 0;
	counted = find_or_add(&sched_counted, &pid);
	if (!counted)
		return 0;
	throttled_ns = probe_throttled_total(queue);
	is_limited = throttled_ns != counted->throttled_ns ||
		     (bpf_core_field_exists(queue->throttle_count) &&
		      BPF_CORE_READ(queue, throttle_count));
	/* At first sight, a throttle in the group's total may be from long before this wait. */
	if (is_limited && (!counted->until || now - queued < THROTTLED_WAIT_NS)) {
		counted->throttled_ns = throttled_ns;
		counted->until = now;
		return 0;
	}
	split->from = min_u64(max_u64(max_u64(queued, cpu->since), counted->until), now);
	split->to = now;
	ns = now - split->from;
	*counted = (struct sched_counted){ counted->ns + ns, now, throttled_ns };

	split->victim = unit_cgroup_id(probe_cgroup_id((const void *)task));
	if (wait_sample_hz)
		split->waiter = address;
	split->place.copy = !sched_copy;
	split->age_ns = now - queued;
	split->weight = WEIGHT_ONE;
	split->throttle_count = 0;
	split->quota_ns = 0;
	if (is_limited)
		sched_take_throttle(split_id, split->from, now);
	return sched_split_wait(split_id, ns, false);
}

/* A function of its own, as its caller has no room on the stack. */
__noinline __u64 sched_present_occupant(void)
{
	const struct task_struct___sched *task = (const void *)bpf_get_current_task();

	return BPF_CORE_READ(task, pid)
		       ? culprit_id((const void *)task, probe_cgroup_id((const void *)task))
		       : 0;
}

static __always_inline void sched_count_queued(void)
{
	const struct task_struct___sched *current = (const void *)bpf_get_current_task();
	__u32 epoch = sched_epoch, cpu_number = bpf_get_smp_processor_id();
	struct sched_cpu *cpu;
	const struct list_head *link;
	const struct rq *run_queue = NULL;
	__u64 now, head;

	if (!sched_is_supported(current) || !bpf_core_field_exists(current->__state) ||
	    !bpf_core_field_exists(run_queue->cfs_tasks) || !epoch)
		return;
	run_queue = BPF_CORE_READ(current, se.cfs_rq, rq);
	now = BPF_CORE_READ(run_queue, clock);
	cpu = sched_cpu_state(cpu_number, epoch, now);
	if (!cpu)
		return;
	if (!cpu->written)
		sched_note_first_occupant(cpu_number, sched_present_occupant(),
					  BPF_CORE_READ(current, prio));
	head = (__u64)run_queue + bpf_core_field_offset(run_queue->cfs_tasks);
	sched_take_stolen(cpu, false);
	cpu->splits[1].turns = 0;
	/* The tasks that ran least lately are at the list's end. */
	link = (const void *)head;
	for (int i = 0; i < QUEUED_TASKS_MAX && cpu->splits[1].turns < QUEUED_TURNS_MAX; i++) {
		link = BPF_CORE_READ(link, prev);
		if (!link || (__u64)link == head)
			break;
		sched_count_waiter(SPLIT_ID(cpu_number, 1),
				   (__u64)link - bpf_core_field_offset(current->se.group_node),
				   (__u64)run_queue, now);
	}
}

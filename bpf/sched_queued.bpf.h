/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Counts the long run-queue waits that are still in progress, up to the present. This runs on each
 * CPU by an interrupt, or from another for one that is to get none, and walks the lists of its fair
 * and real-time tasks. It cannot take the run queue's lock, so it checks each task that it finds,
 * and has a split of its own.
 */
#pragma once

#include "bpf/per_cpu.bpf.h"
#include "bpf/sched.bpf.h"

/* These bound the time with interrupts off. The rest is counted when it ends. */
#define QUEUED_TASKS_MAX 256
#define QUEUED_TURNS_MAX 2048
#define QUEUED_PRIORITIES_MAX 16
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
	is_limited &= BPF_CORE_READ(task, prio) >= MAX_RT_PRIO;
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
__noinline int sched_note_present_occupant(__u32 cpu_number, __u64 run_queue)
{
	const struct task_struct___sched *task =
		(const void *)BPF_CORE_READ((const struct rq *)run_queue, curr);

	return sched_note_first_occupant(
		cpu_number,
		BPF_CORE_READ(task, pid)
			? culprit_id((const void *)task, probe_cgroup_id((const void *)task))
			: 0,
		BPF_CORE_READ(task, prio));
}

/*
 * Returns the link of the next task to look at, or 0 at the end. The fair tasks that ran least
 * lately are at their list's end. A real-time group's entry is no task, and fails the checks.
 */
__noinline __u64 sched_next_link(__u32 split_id, __u64 head, __u64 link)
{
	struct split *split = split_at(split_id);

	if (!split || split->turns >= QUEUED_TURNS_MAX || split->tasks >= QUEUED_TASKS_MAX)
		return 0;
	split->tasks++;
	link = (__u64)BPF_CORE_READ((const struct list_head *)link, prev);
	return link == head ? 0 : link;
}

/* BPF has no instruction for it, and this one compiles to arithmetic. */
static __always_inline __u32 lowest_bit(__u64 bits)
{
	return __builtin_popcountll((bits & -bits) - 1);
}

/* The first real-time list from that one on that has tasks; MAX_RT_PRIO if none has. */
__noinline __u32 sched_next_priority(__u64 run_queue, __u32 from)
{
	__u64 bits[2] = {};

	bpf_core_read(bits, sizeof(bits), &((const struct rq *)run_queue)->rt.active.bitmap);
	if (from < 64 && bits[0] >> from)
		return from + lowest_bit(bits[0] >> from);
	from = max_u64(from, 64);
	return bits[1] >> from % 64 ? from + lowest_bit(bits[1] >> from % 64) : MAX_RT_PRIO;
}

__noinline int sched_count_list(__u32 split_id, __u64 head, __u64 member_offset, __u64 run_queue,
				__u64 now)
{
	__u64 link = head;

	for (int i = 0; i < QUEUED_TASKS_MAX && (link = sched_next_link(split_id, head, link)); i++)
		sched_count_waiter(split_id, link - member_offset, run_queue, now);
	return 0;
}

static __always_inline __u64 own_run_queue(void)
{
	return (__u64)BPF_CORE_READ((const struct task_struct___sched *)bpf_get_current_task(),
				    se.cfs_rq, rq);
}

static __always_inline bool can_count_queued(void)
{
	return sched_is_supported(NULL) &&
	       bpf_core_field_exists(struct task_struct___sched, __state) &&
	       bpf_core_field_exists(struct rq, cfs_tasks);
}

static __always_inline void count_run_queue(__u32 cpu_number, __u64 run_queue, __u64 now,
					    bool is_own)
{
	__u32 epoch = sched_epoch, split_id = SPLIT_ID(cpu_number, 1), priority = 0;
	struct sched_cpu *cpu = epoch ? sched_cpu_state(cpu_number, epoch, now) : NULL;

	if (!cpu)
		return;
	if (!cpu->written)
		sched_note_present_occupant(cpu_number, run_queue);
	if (is_own)
		sched_take_stolen(cpu, false);
	cpu->splits[1].turns = cpu->splits[1].tasks = 0;
	for (int i = 0; i < QUEUED_PRIORITIES_MAX; i++, priority++) {
		priority = sched_next_priority(run_queue, priority);
		if (priority >= MAX_RT_PRIO)
			break;
		sched_count_list(split_id,
				 run_queue + bpf_core_field_offset(struct rq, rt.active.queue) +
					 priority * bpf_core_type_size(struct list_head),
				 bpf_core_field_offset(struct task_struct___sched, rt.run_list),
				 run_queue, now);
	}
	sched_count_list(split_id, run_queue + bpf_core_field_offset(struct rq, cfs_tasks),
			 bpf_core_field_offset(struct task_struct___sched, se.group_node),
			 run_queue, now);
}

static __always_inline void sched_count_queued(void)
{
	const struct rq *own;

	if (!can_count_queued())
		return;
	own = (const void *)own_run_queue();
	count_run_queue(bpf_get_smp_processor_id(), (__u64)own, BPF_CORE_READ(own, clock), true);
}

/* The clock of a CPU without a tick can be a second behind this one's. */
static __always_inline void sched_count_queued_on(__u32 cpu_number)
{
	const struct rq *own, *other;
	__u64 probe;

	if (!can_count_queued() || !can_read_other_cpus())
		return;
	probe = per_cpu_probe_address();
	own = (const void *)own_run_queue();
	other = (const void *)((__u64)own - per_cpu_offset(probe, bpf_get_smp_processor_id()) +
			       per_cpu_offset(probe, cpu_number));
	if (probe && BPF_CORE_READ(other, cpu) == cpu_number)
		count_run_queue(cpu_number, (__u64)other,
				max_u64(BPF_CORE_READ(own, clock), BPF_CORE_READ(other, clock)),
				false);
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Finds how long a task has waited when it gets a CPU or is moved to another, from the kernel's own
 * sched_info. sched_split.bpf.h splits that wait among its culprits.
 */
#pragma once

#include "bpf/sched_split.bpf.h"
#include "bpf/sched_tasks.bpf.h"
#include "bpf/switch_cost.h"

#define CLOCK_SKEW_NS 1000000
/* A wait in progress is counted from this age on. */
#define LONG_WAIT_NS 100000000ULL

/* What has been counted of a long wait that is still in progress. */
struct sched_counted {
	__u64 ns;
	__u64 until;
	__u64 throttled_ns; /* its group's total at that time */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sched_counted);
} sched_counted SEC(".maps");

volatile __u32 sched_copy = 0;
/* 0 while the source is off. A new value voids all that was noted under the old one. */
volatile __u32 sched_epoch = 0;
volatile __u64 sched_epoch_began_ns = 0;
volatile __u32 sched_sampling = 0; /* see sampler.bpf.h */

/* How much of a wait that long was counted while it was in progress. */
static __always_inline __u64 sched_take_counted(__u32 pid, __u64 ns)
{
	const struct sched_counted *counted =
		ns >= LONG_WAIT_NS ? bpf_map_lookup_elem(&sched_counted, &pid) : NULL;

	if (!counted)
		return 0;
	ns = min_u64(ns, counted->ns);
	bpf_map_delete_elem(&sched_counted, &pid);
	return ns;
}

static __always_inline struct sched_cpu *sched_cpu_state(__u32 cpu_number, __u32 epoch, __u64 now)
{
	struct sched_cpu *cpu = bpf_map_lookup_elem(&sched_cpus, &cpu_number);

	if (cpu && cpu->epoch != epoch) {
		cpu->epoch = epoch;
		cpu->since = now - min_u64(now, bpf_ktime_get_ns() - sched_epoch_began_ns);
		cpu->written = cpu->steps_written = 0;
	}
	return cpu;
}

/* Prepares the first split for a wait that ends now. */
static __always_inline void sched_describe_wait(struct sched_cpu *cpu, __u32 cpu_number,
						const struct task_struct___sched *task, __u64 from,
						__u64 now)
{
	const struct throttles *known = NULL;

	cpu->splits[0].place.copy = sched_copy;
	cpu->splits[0].from = from;
	cpu->splits[0].to = now;
	cpu->splits[0].throttle_count = 0;
	cpu->splits[0].quota_ns = 0;
	if (task->prio >= MAX_RT_PRIO)
		known = update_throttles(cpu->throttles, &task->se, from, now);
	if (!known)
		return;
	/* Where throttles may be missing, the occupants may be innocent: that part stays unknown.
	 */
	cpu->splits[0].from = min_u64(max_u64(from, known->known_since), now);
	for (__u32 i = 0; i < QUOTA_SPANS; i++)
		sched_take_throttle(SPLIT_ID(cpu_number, 0), known->spans[i].from,
				    known->spans[i].to);
}

/* What the task has waited since we last saw it, of which here_ns is since its last_queued. */
static __always_inline __u64 waited_since_seen(const struct task_struct___sched *task, __u64 word,
					       __u64 here_ns, __u64 now)
{
	__u64 run_delay = task->sched_info.run_delay, earlier_ns = 0;
	bool was_woken = word_has_state(word, task->pid, TASK_WOKEN);

	/* A new task may have a dead one's word, unless a migration has written it. */
	if (task->sched_info.pcount == 0 && !word_has_state(word, task->pid, TASK_MOVED))
		earlier_ns = run_delay;
	else if (word_is_of(word, task->pid))
		earlier_ns = ns_since_word(word, was_woken ? now : run_delay);
	/* A thread that calls exec takes its leader's pid and word, and a switch can be missed. */
	if (earlier_ns + task->sched_info.last_arrival > now + (was_woken ? 0 : CLOCK_SKEW_NS))
		return here_ns;
	return was_woken ? earlier_ns : earlier_ns + here_ns;
}

/* Splits what the task has waited since we last saw it. It gets the CPU, or else leaves this queue.
 */
static __always_inline void sched_account(struct sched_cpu *cpu, __u32 cpu_number,
					  const struct task_struct___sched *task, __u64 cgroup,
					  __u64 now, bool arrives)
{
	__u64 *word = task_word_find(task->pid, true), *moved = NULL;
	__u64 run_delay = task->sched_info.run_delay, queued = task->sched_info.last_queued;
	__u64 here_ns = arrives && queued ? now - min_u64(now, queued) : 0;
	__u64 seen, carried = 0, counted_ns;

	if (!word)
		return;
	if (!arrives && bpf_core_field_exists(task->se.sched_delayed) && task->se.sched_delayed) {
		*word = task_word(task->pid, TASK_ASLEEP, run_delay);
		return;
	}
	seen = *word;
	*word = task_word(task->pid, arrives ? TASK_ACCOUNTED : TASK_MOVED, run_delay + here_ns);
	here_ns = min_u64(waited_since_seen(task, seen, here_ns, now), now);
	if (!arrives || word_has_state(seen, task->pid, TASK_MOVED))
		moved = moved_word(task->pid);
	if (moved && word_has_state(seen, task->pid, TASK_MOVED) && word_is_of(*moved, task->pid))
		carried = *moved & TASK_TIME_MASK;
	if (moved && !arrives)
		*moved = task_word(task->pid, TASK_MOVED, carried + here_ns);
	if (!here_ns && !(arrives && queued))
		return;
	cpu->splits[0].victim = cgroup;
	cpu->splits[0].age_ns = arrives ? carried + here_ns : 0;
	cpu->splits[0].weight = wait_weight(SAMPLER_WAITS, arrives ? sched_sampling : 0, cgroup,
					    cpu->splits[0].age_ns);
	if (!cpu->splits[0].weight)
		return;
	counted_ns = sched_take_counted(task->pid, here_ns);
	here_ns = min_u64(here_ns, now - min_u64(now, cpu->since));
	here_ns -= min_u64(here_ns, counted_ns);
	if (wait_sample_hz)
		cpu->splits[0].waiter = address_of(task);
	sched_describe_wait(cpu, cpu_number, task, now - here_ns, now);
	sched_split_wait(SPLIT_ID(cpu_number, 0), here_ns, arrives);
}

static __always_inline bool sched_is_supported(const struct task_struct___sched *task)
{
	return bpf_core_field_exists(task->sched_info) && bpf_core_field_exists(task->se.cfs_rq);
}

/* Without CONFIG_SCHED_PROXY_EXEC these two are a union. */
static __always_inline bool has_proxy_execution(void)
{
	return bpf_core_field_exists(struct rq, donor) &&
	       bpf_core_field_offset(struct rq, donor) != bpf_core_field_offset(struct rq, curr);
}

/*
 * With proxy execution a task that waits for a mutex stays queued, and is moved to the holder's
 * CPU. The kernel then counts the rest of that sleep as a wait for a CPU.
 */
static __always_inline void sched_on_departure(const struct task_struct___sched *task)
{
	bool is_blocked = has_proxy_execution() && task->blocked_on && task->__state;
	__u64 *word;

	if (!task->exit_state && !is_blocked)
		return;
	word = task_word_find(task->pid, is_blocked);
	if (word)
		*word = is_blocked ? task_word(task->pid, TASK_ASLEEP, task->sched_info.run_delay)
				   : 0;
}

/* A hog can keep a CPU from before the programs ran, without any switch that would show it. */
__noinline int sched_note_first_occupant(__u32 cpu_number, __u64 culprit, int priority)
{
	struct sched_cpu *cpu = bpf_map_lookup_elem(&sched_cpus, &cpu_number);
	__u64 realtime = priority < MAX_RT_PRIO ? REALTIME : 0;

	if (!cpu)
		return 0;
	cpu->ring[0] = (struct occupant){ culprit, (cpu->since & ~REALTIME) | realtime };
	cpu->written = 1;
	return 0;
}

static __always_inline void sched_on_switch(const struct task_struct___sched *prev,
					    const struct task_struct___sched *next,
					    __u64 next_cgroup)
{
	__u32 epoch = sched_epoch, cpu_number;
	struct run_cost *cost;
	struct sched_cpu *cpu;
	const struct occupant *last;
	__u64 entered_ns, now, realtime;

	if (!epoch || !sched_is_supported(next))
		return;
	cpu_number = bpf_get_smp_processor_id();
	now = next->se.cfs_rq->rq->clock;
	cpu = sched_cpu_state(cpu_number, epoch, now);
	cost = switch_cost(SWITCH_COST_SCHED);
	if (!cost || !cpu)
		return;
	entered_ns = cost_enter(cost);
	if (!cpu->written)
		sched_note_first_occupant(cpu_number,
					  prev->pid ? culprit_id((const void *)prev,
								 task_cgroup_id((const void *)prev))
						    : 0,
					  prev->prio);
	sched_take_stolen(cpu, true);
	if (now - cpu->last_step >= STEP_NS)
		sched_note_steps(cpu_number, now);
	sched_on_departure(prev);
	next_cgroup = unit_cgroup_id(next_cgroup);
	if (next_cgroup)
		sched_account(cpu, cpu_number, next, next_cgroup, now, true);
	next_cgroup = culprit_id((const void *)next, next_cgroup);
	realtime = next->prio < MAX_RT_PRIO ? REALTIME : 0;
	last = &cpu->ring[(cpu->written - 1) % RING_SIZE];
	if (last->cgroup != next_cgroup || (last->since & REALTIME) != realtime)
		cpu->ring[cpu->written++ % RING_SIZE] =
			(struct occupant){ next_cgroup, (now & ~REALTIME) | realtime };
	cost_leave(cost, entered_ns);
}

/* Only a task that was queued has waited, and only then is its old queue locked. */
static __always_inline void sched_on_migration(const struct task_struct___sched *task)
{
	__u32 epoch = sched_epoch, cpu_number;
	struct run_cost *cost;
	struct sched_cpu *cpu;
	__u64 entered_ns;

	if (!epoch || !sched_is_supported(task) ||
	    READ_SMALL_FIELD(task, on_rq) != TASK_ON_RQ_MIGRATING ||
	    !bpf_core_field_exists(task->se.cfs_rq->rq->cpu))
		return;
	cpu_number = task->se.cfs_rq->rq->cpu;
	cost = switch_cost(SWITCH_COST_SCHED);
	cpu = sched_cpu_state(cpu_number, epoch, task->se.cfs_rq->rq->clock);
	if (!cost || !cpu)
		return;
	entered_ns = cost_enter(cost);
	__sync_fetch_and_add(&cpu->migrations, 1);
	sched_account(cpu, cpu_number, task, task_unit_id(task), task->se.cfs_rq->rq->clock, false);
	__sync_fetch_and_add(&cpu->migrations, -1);
	cost_leave(cost, entered_ns);
}

/*
 * With delayed dequeue a task stays on its run queue for a while after it has gone to sleep. If it
 * is moved meanwhile, it gets a last_queued that its wakeup leaves as it is, and so the kernel
 * counts the sleep as a wait.
 */
static __always_inline void sched_end_sleep(const struct task_struct___sched *task)
{
	__u64 queued = task->sched_info.last_queued, now = task->se.cfs_rq->rq->clock, *word;

	if (!has_proxy_execution() && (!queued || queued >= now))
		return;
	word = task_word_find(task->pid, false);
	if (word && word_has_state(*word, task->pid, TASK_ASLEEP))
		*word = task_word(task->pid, TASK_WOKEN, now);
}

static __always_inline void sched_on_wakeup(const struct task_struct___sched *task)
{
	struct run_cost *cost = switch_cost(SWITCH_COST_SCHED);
	__u64 entered_ns;

	if (!cost || !sched_epoch || !sched_is_supported(task))
		return;
	entered_ns = cost_enter(cost);
	sched_end_sleep(task);
	cost_leave(cost, entered_ns);
}

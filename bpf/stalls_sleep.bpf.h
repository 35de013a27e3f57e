/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Times the sleeps that are waits, from the switch to the wakeup. After the wakeup a task waits for
 * a CPU instead. A sleep in progress is added up to the present once for each frame.
 */
#pragma once

#include "bpf/stalls_reason.bpf.h"

/* After this long, a task that collects its requests' results waits for new work instead. */
#define ASYNC_MAX_NS 2000000000ULL
/* A larger difference between two clocks is no delay of these programs. */
#define SWITCH_LAG_MAX_NS 500000
#define HOLDER_SEARCHES 64

static __noinline __u64 stack_place(void *context)
{
	__u64 stack[STALL_STACK_DEPTH];
	union stall_place place;

	if (bpf_get_stack(context, stack, sizeof(stack), 0) <= 0)
		return 0;
	for (int i = 0; i < STALL_STACK_DEPTH; i++)
		place.frames[i] = stack[i];
	return place_add(&place);
}

static __always_inline bool is_uninterruptible(__u32 state)
{
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
}

/*
 * Whether the lock programs time this sleep. Their note holds for the task's next switch only.
 * Within reclaim, the sleep must still be taken out of the reclaim's time.
 */
static __always_inline bool take_lock_note(__u32 tid)
{
	__u32 *sleeper = SLOT_OF(&lock_sleeper, 0, 1);
	const struct task_note *note;

	if (!sleeper || *sleeper != tid)
		return false;
	*sleeper = 0;
	note = note_find(tid);
	return !note || !note->reclaim;
}

/* The task is the current one. Kernel threads sleep for others, who are counted themselves. */
static __always_inline void sleep_on_switch(void *context, bool is_preempted)
{
	struct task_struct___stalls *task = current_task();
	__u32 state = task->__state;
	struct open_stall stall;
	struct syscall call;

	if (take_lock_note(task->pid) || is_preempted || task->flags & PF_KTHREAD ||
	    (!(state & TASK_INTERRUPTIBLE) && !is_uninterruptible(state) &&
	     !is_stopped(task, true, state)))
		return;
	call = read_syscall((const void *)bpf_task_pt_regs((void *)task), true);
	if (state & TASK_INTERRUPTIBLE && (!may_be_wait(call.number) || is_frozen(task, true)))
		return;
	stall = (struct open_stall){ .task = bpf_get_current_task(),
				     .tid = task->pid,
				     .weight = WEIGHT_ONE };
	if (state & TASK_INTERRUPTIBLE) {
		describe_interruptible(&stall, &call);
		if (stall.key.reason == STALL_NONE)
			return;
		stall.started_ns = bpf_ktime_get_ns();
		stall.key.victim = task_unit_id(task);
	} else {
		/* First, since the kernel has stopped counting the task's CPU time already. */
		stall.started_ns = bpf_ktime_get_ns();
		stall.key.victim = task_unit_id(task);
		if (state & TASK_IS_STOPPED)
			stall.key.reason = STALL_STOPPED;
		else if (describe_uninterruptible(&stall, true, call.number >= 0, state))
			stall.key.place = stack_place(context);
	}
	stall.queue_clock_ns = queue_clock_ns(task);
	stall.switches = task->nvcsw + task->nivcsw;
	stall_open(&stall);
}

__noinline __u64 unit_of_task(__u64 address)
{
	return unit_cgroup_id(probe_cgroup_id((const void *)address));
}

/* For a task that went to sleep before the programs ran. Its stack cannot be taken from here. */
__noinline int sleep_adopt(__u64 address)
{
	const struct task_struct___stalls *task = (const void *)address;
	/* Not on the stack, which has too little room. One thread runs this program. */
	static struct open_stall stall;
	__u64 registers = address_of((const void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
	const struct open_stall *twin;
	struct syscall call;
	__u32 state;

	stall = (struct open_stall){ .task = address,
				     .started_ns = bpf_ktime_get_ns(),
				     .weight = WEIGHT_ONE };
	/* The registers lie at the same place in each task's stack. */
	registers +=
		(__u64)BPF_CORE_READ(task, stack) -
		(__u64)BPF_CORE_READ((struct task_struct___stalls *)bpf_get_current_task(), stack);
	stall.switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
	stall.key.victim = unit_of_task(address);
	state = BPF_CORE_READ(task, __state);
	stall.tid = BPF_CORE_READ(task, pid);
	if (BPF_CORE_READ(task, flags) & PF_KTHREAD)
		return 0;
	call = read_syscall((const void *)registers, false);
	/* The kernel counts a stopped task as frozen too. */
	if (is_stopped(task, false, state))
		stall.key.reason = STALL_STOPPED;
	else if (is_frozen(task, false))
		return 0;
	else if (state & TASK_INTERRUPTIBLE)
		describe_interruptible(&stall, &call);
	else if (is_uninterruptible(state) && adopts_uninterruptible)
		describe_uninterruptible(&stall, false, call.number >= 0, state);
	if (stall.key.reason == STALL_UNINTERRUPTIBLE &&
	    has_lock_crowd[occupancy_counter(address) % OCCUPANCY_COUNTERS])
		return 0;
	twin = stall_in_slot(stall.tid);
	if (stall.key.reason != STALL_NONE && (!twin || twin->switches != stall.switches))
		stall_open_in_hash(&stall, false);
	return 0;
}

static __always_inline bool is_unseen_by_locks(const struct open_stall *stall)
{
	const __u64 *since_ns = SLOT_OF(&locks_timed_since, 0, 1);

	return since_ns && (!*since_ns || stall->started_ns < *since_ns);
}

/* Adds a sleep from since_ns to now. It is a copy, which this changes. */
__noinline int sleep_add(struct open_stall *stall, __u64 now_ns, bool has_ended)
{
	if (!stall)
		return 0;
	if (stall->key.place && stall->key.reason != STALL_FILE_LOCK)
		stall->key.is_unseen_by_locks = is_unseen_by_locks(stall);
	if (stall->key.reason == STALL_DISK_ASYNC && now_ns > stall->started_ns + ASYNC_MAX_NS) {
		now_ns = stall->started_ns + ASYNC_MAX_NS;
		if (stall->since_ns >= now_ns)
			return 0;
	}
	if (stall->key.reason == STALL_FILE_LOCK) {
		for (__u32 age = GRANTS_KEPT; age-- > 0;)
			file_lock_pass_on(stall, age, now_ns);
	} else if (stall->key.reason <= STALL_DISK_ASYNC) {
		stall->since_ns = io_add_limited(stall, now_ns, has_ended);
	}
	return sleep_add_part(stall, &stall->key, ns_between(stall->since_ns, now_ns),
			      ns_between(stall->started_ns, now_ns), has_ended);
}

/*
 * The kernel stops counting a task's CPU time by its run queue's clock, well before the tracepoint
 * of the switch. Starting the sleep there too makes a thread's time add up.
 */
static __always_inline void add_switch_lag(struct open_stall *stall,
					   const struct task_struct___stalls *task, __u64 now_ns)
{
	__u64 lag_ns = queue_clock_ns(task) - stall->queue_clock_ns - (now_ns - stall->started_ns);

	/* A file lock's wait is split by when others were granted it. */
	if (!stall->queue_clock_ns || lag_ns > SWITCH_LAG_MAX_NS ||
	    stall->key.reason == STALL_FILE_LOCK)
		return;
	stall->started_ns -= lag_ns;
	stall->since_ns -= lag_ns;
}

static __always_inline bool take_sleep(const struct task_struct___stalls *task,
				       struct open_stall *ret)
{
	__u64 switches = task->nvcsw + task->nivcsw;
	__u32 tid = task->pid;
	struct open_stall *open = stall_in_slot(tid);

	if (open && stall_take(open, tid, true, ret)) {
		if (ret->switches == switches)
			return true;
		stall_lose(STALL_LOST_ENDS);
	}
	open = stall_in_hash(tid);
	if (!open || !stall_take(open, tid, false, ret))
		return false;
	if (ret->switches != switches)
		stall_lose(STALL_LOST_ENDS);
	return ret->switches == switches;
}

static __always_inline void sleep_on_wakeup(const struct task_struct___stalls *task)
{
	struct open_stall stall;
	struct task_note *note;
	__u64 now_ns;

	if (!take_sleep(task, &stall))
		return;
	now_ns = bpf_ktime_get_ns();
	add_switch_lag(&stall, task, now_ns);
	if (stall.weight == WEIGHT_ONE)
		stall.weight = wait_weight(SAMPLER_WAITS, stall_sampling, stall.key.victim,
					   ns_between(stall.started_ns, now_ns));
	if (stall.weight)
		sleep_add(&stall, now_ns, true);
	if (!stall_is_in_reclaim(&stall))
		return;
	note = note_find(stall.tid);
	if (note)
		note->reclaim_clock_ns += ns_between(stall.started_ns, now_ns);
}

/* A wakeup that was missed must not leave a wait that goes on for ever. */
static __always_inline bool still_sleeps(const struct open_stall *stall, __u32 tid)
{
	const struct task_struct___stalls *task = (const void *)stall->task;

	return BPF_CORE_READ(task, pid) == tid && BPF_CORE_READ(task, __state) != 0 &&
	       BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) == stall->switches;
}

/* A search can be long. Of a unit's thousands of waiters, a sample gets one in each frame. */
static __always_inline bool is_holder_search_due(const struct open_stall *stall)
{
	__u32 held = stalls_occupancy.counters[stall_counter(stall) % OCCUPANCY_COUNTERS];

	return held <= HOLDER_SEARCHES || bpf_get_prandom_u32() % held < HOLDER_SEARCHES;
}

/* The exchange decides who adds the time since since_ns: this, or a wakeup on another CPU. */
static __always_inline long sleep_catch_up(struct open_stall *open, bool is_in_slot)
{
	__u64 since_ns = *(volatile __u64 *)&open->since_ns, now_ns;
	const struct open_stall *twin;
	struct open_stall stall;
	bool sleeps;

	if (!stall_is_open(since_ns))
		return 0;
	stall = *open;
	stall.since_ns = since_ns;
	now_ns = bpf_ktime_get_ns();
	/* A sleep that began just as it was adopted is in both. */
	twin = is_in_slot ? NULL : stall_in_slot(stall.tid);
	if (twin && twin->switches == stall.switches) {
		stall_take(open, stall.tid, false, &stall);
		return 0;
	}
	sleeps = still_sleeps(&stall, stall.tid);
	/* The kernel sets a task running just before it tells of the wakeup, so that gets one
	 * frame. */
	if (!sleeps && !open->is_suspect) {
		open->is_suspect = true;
		return 0;
	}
	if (stall.since_ns > now_ns ||
	    __sync_val_compare_and_swap(&open->since_ns, stall.since_ns,
					sleeps ? now_ns : STALL_CLOSED) != stall.since_ns)
		return 0;
	if (!sleeps) {
		stall_remove(open, stall.tid, is_in_slot);
		stall_lose(STALL_LOST_ENDS);
		return 0;
	}
	/* A task can be moved while it sleeps. */
	stall.key.victim = unit_of_task(stall.task);
	if (open->since_ns == now_ns && open->key.victim != stall.key.victim)
		open->key.victim = stall.key.victim;
	/* The lookup keeps the place from being evicted. */
	if (stall.key.place)
		bpf_map_lookup_elem(&stall_places, &stall.key.place);
	sleep_add(&stall, now_ns, false);
	if (stall.key.reason != STALL_FILE_LOCK)
		return 0;
	if (is_holder_search_due(&stall)) {
		file_lock_find_holder(&stall);
		follow_grants(stall.lock.inode);
	}
	if (open->since_ns == now_ns) {
		open->key.culprit = stall.key.culprit;
		open->lock = stall.lock;
	}
	return 0;
}

static long slot_catch_up(void *map __attribute__((unused)),
			  const __u32 *index __attribute__((unused)), struct open_stall *open,
			  void *unused __attribute__((unused)))
{
	return sleep_catch_up(open, true);
}

static long hash_catch_up(void *map __attribute__((unused)),
			  const __u32 *tid __attribute__((unused)), struct open_stall *open,
			  void *unused __attribute__((unused)))
{
	return sleep_catch_up(open, false);
}

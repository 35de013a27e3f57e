/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds who holds a kernel lock, from the lock's own struct. */
#pragma once

#include "bpf/locks_kernel.h"

#include "bpf/culprit.bpf.h"
#include "bpf/locks.h"

static __always_inline struct rwsem_waiter___locks *first_waiter(struct rw_semaphore___locks *rwsem)
{
	struct rwsem_waiter___locks *waiter = NULL;
	void *link;

	if (bpf_core_field_exists(rwsem->first_waiter))
		return BPF_CORE_READ(rwsem, first_waiter);
	if (!bpf_core_field_exists(rwsem->wait_list))
		return NULL;
	link = BPF_CORE_READ(rwsem, wait_list.next);
	if (link == (void *)rwsem + bpf_core_field_offset(rwsem->wait_list))
		return NULL;
	return link - bpf_core_field_offset(waiter->list);
}

/*
 * Whoever must wait for an rwsem that nobody holds has found it kept for the first in its queue,
 * who has yet to get a CPU. That waiter lies on its task's stack, so see that it is still there.
 */
static __always_inline __u64 rwsem_heir(struct rw_semaphore___locks *rwsem)
{
	struct rwsem_waiter___locks *waiter = NULL;
	__u64 task;

	if (!bpf_core_field_exists(waiter->task))
		return 0;
	waiter = first_waiter(rwsem);
	if (!waiter || BPF_CORE_READ(waiter, type) != RWSEM_WAITING_FOR_WRITE)
		return 0;
	task = (__u64)BPF_CORE_READ(waiter, task);
	return first_waiter(rwsem) == waiter && task != bpf_get_current_task() ? task : 0;
}

/* A writer that waits for readers has the mutex itself. */
static __always_inline __u64 realtime_owner_of(__u64 lock, __u32 flags)
{
	struct rw_semaphore___rt *rwsem = (void *)lock;
	struct mutex___rt *mutex = (void *)lock;

	if (flags == LOCK_RT && bpf_core_field_exists(mutex->rtmutex))
		return (__u64)BPF_CORE_READ(mutex, rtmutex.owner);
	if (flags == (LOCK_RT | LOCK_READ) && bpf_core_field_exists(rwsem->rwbase))
		return (__u64)BPF_CORE_READ(rwsem, rwbase.rtmutex.owner);
	return 0;
}

/* Only a mutex and a write-held rwsem say who holds them. */
static __always_inline __u64 owner_of(__u64 lock, __u32 flags)
{
	struct rw_semaphore___locks *rwsem = (void *)lock;
	struct mutex___locks *mutex = (void *)lock;
	__u64 owner;

	if (flags & LOCK_RT)
		return realtime_owner_of(lock, flags);
	if (!bpf_core_field_exists(mutex->owner) || !bpf_core_field_exists(rwsem->owner))
		return 0;
	if (flags & LOCK_MUTEX)
		return BPF_CORE_READ(mutex, owner.counter);
	if (flags != LOCK_READ && flags != LOCK_WRITE)
		return 0;
	/* A writer clears its name before it lets go. A reader's may stay. */
	owner = BPF_CORE_READ(rwsem, owner.counter);
	if (owner & ~OWNER_FLAGS && !(owner & RWSEM_READER_OWNED))
		return owner;
	return BPF_CORE_READ(rwsem, count.counter) & ~RWSEM_WAITERS_AND_HANDOFF ? 0
										: rwsem_heir(rwsem);
}

static __always_inline __u64 holder_id(__u64 owner)
{
	struct task_struct *task = (void *)(owner & ~OWNER_FLAGS);

	return task ? culprit_id(task, probe_cgroup_id(task)) : 0;
}

/* Most locks are held by the waiter's own process, whose id the wait's end has to find anyway. */
static __always_inline __u64 holder_of_current(struct lock_last_holder *last, __u64 owner)
{
	const struct task_struct *task = (void *)(owner & ~OWNER_FLAGS);
	__u32 tick = bpf_jiffies64(), tgid = bpf_get_current_task_btf()->tgid;

	if (!task)
		return 0;
	if (last->task == (__u64)task && last->tick == tick && last->waiter_tgid == tgid)
		return last->id;
	*last = (struct lock_last_holder){ (__u64)task, LOCK_HOLDER_IS_WAITER, tick, tgid };
	if (BPF_CORE_READ(task, tgid) != tgid)
		last->id = holder_id(owner);
	return last->id;
}

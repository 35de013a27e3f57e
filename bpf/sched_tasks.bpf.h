/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One word for each task that has waited for a CPU. Leaving a run queue clears a task's last_queued
 * and adds the wait so far to its run_delay. To see that, we must know run_delay from before.
 *
 * A task may be in either of two buckets, and gets a word in the emptier. So the table holds over
 * 100,000 tasks before one must displace another, and on most nodes a task has a cache line to
 * itself. A word has the pid, a state and a time in nanoseconds, so it is written in one piece.
 * It is freed at the task's last switch. One that is left behind stays until it is displaced.
 */
#pragma once

#include "bpf/kernel.h"
#include "bpf/sched_sums.bpf.h"

#define TASK_BUCKETS 18432
#define TASK_WAYS 8
#define TASK_NO_WAY TASK_WAYS
#define MOVED_SLOTS 2048
#define TASK_TIME_BITS 40
#define TASK_STATE_BITS 2
#define TASK_TIME_MASK ((1ULL << TASK_TIME_BITS) - 1)

enum task_state {
	TASK_ACCOUNTED, /* the time is its run_delay, as far as we have split it */
	TASK_MOVED,	/* likewise, and sched_moved has its present wait's time on other CPUs */
	TASK_ASLEEP,	/* likewise, but the kernel may count its present sleep as a wait */
	TASK_WOKEN,	/* the time is when that sleep ended */
};

struct task_bucket {
	__u64 words[TASK_WAYS];
};

/* Mappable, so that it starts on a cache line and the loader can clear it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, TASK_BUCKETS);
	__type(key, __u32);
	__type(value, struct task_bucket);
} sched_tasks SEC(".maps");

/* Words for the few tasks that are moved while they wait. A lost one only shortens a maximum. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MOVED_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} sched_moved SEC(".maps");

static __always_inline __u64 task_word(__u32 pid, enum task_state state, __u64 ns)
{
	return ((__u64)pid << TASK_STATE_BITS | state) << TASK_TIME_BITS | (ns & TASK_TIME_MASK);
}

static __always_inline bool word_is_of(__u64 word, __u32 pid)
{
	return word >> (TASK_TIME_BITS + TASK_STATE_BITS) == pid;
}

static __always_inline bool word_has_state(__u64 word, __u32 pid, enum task_state state)
{
	return word >> TASK_TIME_BITS == ((__u64)pid << TASK_STATE_BITS | state);
}

static __always_inline __u64 ns_since_word(__u64 word, __u64 ns)
{
	return (ns - word) & TASK_TIME_MASK;
}

static __always_inline __u32 task_bucket_number(__u32 pid, bool is_second)
{
	__u64 hash = hash_add(0, pid);

	return (__u32)(is_second ? hash_add(hash, pid) : hash) * (__u64)TASK_BUCKETS >> 32;
}

/* With a pid of 0, this finds a free way. */
__noinline __u32 sched_find_way(__u32 bucket_number, __u32 pid)
{
	const struct task_bucket *bucket = bpf_map_lookup_elem(&sched_tasks, &bucket_number);

	for (__u32 way = 0; bucket && way < TASK_WAYS; way++)
		if (word_is_of(bucket->words[way], pid))
			return way;
	return TASK_NO_WAY;
}

/* The number of a word for a task that has none. Buckets fill from their start. */
__noinline __u32 sched_choose_word(__u32 pid)
{
	__u32 first = task_bucket_number(pid, false), second = task_bucket_number(pid, true);
	__u32 first_way = sched_find_way(first, 0), second_way = sched_find_way(second, 0);

	if (second_way < first_way)
		return second * TASK_WAYS + second_way;
	if (first_way != TASK_NO_WAY)
		return first * TASK_WAYS + first_way;
	sched_lose(SCHED_LOSS_TASKS);
	return first * TASK_WAYS + bpf_get_prandom_u32() % TASK_WAYS;
}

/* The task's word or, if one may be added, the place for it. Else NULL. */
static __always_inline __u64 *task_word_find(__u32 pid, bool may_add)
{
	__u32 number = task_bucket_number(pid, false), way;
	struct task_bucket *bucket = bpf_map_lookup_elem(&sched_tasks, &number);

	/* That is where nearly all tasks are, unless the node has tens of thousands. */
	if (bucket && word_is_of(bucket->words[0], pid))
		return &bucket->words[0];
	way = sched_find_way(number, pid);
	if (way == TASK_NO_WAY) {
		number = task_bucket_number(pid, true);
		way = sched_find_way(number, pid);
	}
	if (way == TASK_NO_WAY) {
		if (!may_add)
			return NULL;
		way = sched_choose_word(pid);
		number = way / TASK_WAYS;
	}
	bucket = bpf_map_lookup_elem(&sched_tasks, &number);
	if (!bucket)
		return NULL;
	barrier_var(way);
	return &bucket->words[way % TASK_WAYS];
}

static __always_inline __u64 *moved_word(__u32 pid)
{
	__u32 slot = hash_add(0, pid) % MOVED_SLOTS;

	return bpf_map_lookup_elem(&sched_moved, &slot);
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The sleeps in progress. A task's sleep is in the slot of an array that its id points to, which
 * takes no lock. If another task has that slot, it is in a hash map, which no one unit may fill.
 * Of a unit's sleeps for one reason, a sample gets in once they hold much of that.
 *
 * A sleep's since_ns decides who may touch it. It is STALL_FREE in a slot without one, and whoever
 * exchanges it for STALL_CLOSED has the sleep to itself.
 */
#pragma once

#include "bpf/occupancy.bpf.h"
#include "bpf/stalls_tables.bpf.h"

#define STALL_FREE 0
#define STALL_CLOSED (~0ULL)

/* Threads with consecutive ids must not share a cache line. */
struct stall_slot {
	struct open_stall stall;
	__u64 displaced; /* how many sleeps belong in this slot and are in the hash map */
} __attribute__((aligned(CACHE_LINE_BYTES)));

/* Mappable, so that it starts on a cache line. The loader sets the size, a power of two. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stall_slot);
} stall_slots SEC(".maps");

const volatile __u32 stall_slot_count = 1;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct open_stall);
} stalls_open SEC(".maps");

const volatile __s32 stalls_open_entries = 1;
struct occupancy stalls_occupancy;
/* For an adoption. The second has the units whose waits for locks are sampled, by their counter. */
volatile bool adopts_uninterruptible = false;
bool has_lock_crowd[OCCUPANCY_COUNTERS] = {};

static __always_inline struct stall_slot *slot_of_task(__u32 tid)
{
	__u32 index = tid & (stall_slot_count - 1);

	return bpf_map_lookup_elem(&stall_slots, &index);
}

static __always_inline bool stall_is_open(__u64 since_ns)
{
	return since_ns != STALL_FREE && since_ns != STALL_CLOSED;
}

static __always_inline bool stall_is_in_reclaim(const struct open_stall *stall)
{
	return stall->key.reason >= STALL_LIMIT_RECLAIM && stall->key.reason <= STALL_COMPACTION;
}

static __always_inline bool stall_is_interruptible(const struct open_stall *stall)
{
	return stall->key.reason == STALL_DISK_ASYNC || stall->key.reason == STALL_FILE_LOCK ||
	       stall->key.reason == STALL_PRIVATE_MUTEX || stall->key.reason == STALL_SHARED_MUTEX;
}

static __always_inline struct open_stall *stall_in_slot(__u32 tid)
{
	struct stall_slot *slot = slot_of_task(tid);

	return slot && slot->stall.tid == tid && stall_is_open(slot->stall.since_ns) ? &slot->stall
										     : NULL;
}

/* Most wakeups end no wait, and are spared the search. */
static __always_inline struct open_stall *stall_in_hash(__u32 tid)
{
	const struct stall_slot *slot = slot_of_task(tid);

	return slot && slot->displaced ? bpf_map_lookup_elem(&stalls_open, &tid) : NULL;
}

/* One for each reason, so that a unit's crowd on a mutex does not hide its one wait for a disk. */
static __always_inline __u32 stall_counter(const struct open_stall *stall)
{
	return occupancy_counter(stall->task) + stall->key.reason;
}

static __always_inline void count_displaced(__u32 tid, __u32 counter, __s32 change)
{
	struct stall_slot *slot = slot_of_task(tid);

	if (slot)
		__sync_fetch_and_add(&slot->displaced, change);
	occupancy_add(&stalls_occupancy, counter, change);
}

/* A sleep within reclaim that is left out would count in the reclaim's time as well. */
__noinline __u32 crowd_weight(const struct open_stall *stall)
{
	__u32 every;

	if (!stall || stall_is_in_reclaim(stall))
		return WEIGHT_ONE;
	every = 1U << occupancy_sampling_bits(&stalls_occupancy, stall->counter,
					      stalls_open_entries);
	return every > 1 && bpf_get_prandom_u32() & (every - 1) ? 0 : every << WEIGHT_BITS;
}

static __always_inline void stall_open_in_hash(struct open_stall *stall, bool may_replace)
{
	__u32 tid = stall->tid;
	const struct open_stall *earlier = stall_in_hash(tid);

	stall->since_ns = stall->started_ns;
	if (earlier) {
		stall->counter = earlier->counter;
		if (may_replace && bpf_map_update_elem(&stalls_open, &tid, stall, BPF_EXIST) != 0)
			stall_lose(STALL_LOST_STARTS);
		return;
	}
	stall->counter = stall_counter(stall);
	stall->weight = crowd_weight(stall);
	if (!stall->weight)
		return;
	if (occupancy_has_room(&stalls_occupancy, stall->counter, stalls_open_entries) &&
	    bpf_map_update_elem(&stalls_open, &tid, stall, BPF_NOEXIST) == 0)
		count_displaced(tid, stall->counter, 1);
	else if (!bpf_map_lookup_elem(&stalls_open, &tid))
		stall_lose(STALL_LOST_STARTS);
}

/* For the current task. It replaces an earlier sleep of the task whose wakeup was missed. */
static __always_inline void stall_open(struct open_stall *stall)
{
	struct stall_slot *home = slot_of_task(stall->tid);
	struct open_stall *slot = home ? &home->stall : NULL;
	__u64 since_ns = slot ? *(volatile __u64 *)&slot->since_ns : STALL_CLOSED;

	if (!slot || since_ns == STALL_CLOSED ||
	    (since_ns != STALL_FREE && slot->tid != stall->tid) ||
	    __sync_val_compare_and_swap(&slot->since_ns, since_ns, STALL_CLOSED) != since_ns) {
		stall_open_in_hash(stall, true);
		return;
	}
	stall->since_ns = STALL_CLOSED;
	*slot = *stall;
	__sync_lock_test_and_set(&slot->since_ns, stall->started_ns);
}

/* For whoever has closed it. */
static __always_inline void stall_remove(struct open_stall *open, __u32 tid, bool is_in_slot)
{
	__u32 counter = open->counter;

	if (is_in_slot)
		__sync_lock_test_and_set(&open->since_ns, STALL_FREE);
	else if (bpf_map_delete_elem(&stalls_open, &tid) == 0)
		count_displaced(tid, counter, -1);
}

/* Removes a sleep that has ended, and copies it. Fails if another program was first. */
static __always_inline bool stall_take(struct open_stall *open, __u32 tid, bool is_in_slot,
				       struct open_stall *ret)
{
	__u64 since_ns = *(volatile __u64 *)&open->since_ns, found_ns;

	if (!stall_is_open(since_ns))
		return false;
	found_ns = __sync_val_compare_and_swap(&open->since_ns, since_ns, STALL_CLOSED);
	/* A catch-up has just moved it forward. It does not come twice in an instant. */
	if (found_ns != since_ns &&
	    (!stall_is_open(found_ns) || open->tid != tid ||
	     __sync_val_compare_and_swap(&open->since_ns, found_ns, STALL_CLOSED) != found_ns))
		return false;
	/* The slot had been given to another task's sleep. */
	if (open->tid != tid) {
		__sync_lock_test_and_set(&open->since_ns, found_ns);
		return false;
	}
	*ret = *open;
	ret->since_ns = found_ns;
	stall_remove(open, tid, is_in_slot);
	return true;
}

/* An adoption finds the sleeps that a sampled one stands for, and so must make a new sample. */
static long drop_if_sampled(void *map __attribute__((unused)),
			    const __u32 *tid __attribute__((unused)), struct open_stall *open,
			    void *unused __attribute__((unused)))
{
	struct open_stall stall;

	if (open->weight != WEIGHT_ONE && (adopts_uninterruptible || stall_is_interruptible(open)))
		stall_take(open, open->tid, false, &stall);
	return 0;
}

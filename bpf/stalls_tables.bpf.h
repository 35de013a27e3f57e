/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state that all stall programs share, and how a wait is added to its sum. */
#pragma once

#include "bpf/stalls_kernel.h"

#include "bpf/admission.bpf.h"
#include "bpf/culprit.bpf.h"
#include "bpf/sampler.bpf.h"
#include "bpf/stalls.h"
#include "bpf/wait_sample.bpf.h"

#define LOCAL_PROBES 4

#define ARRAY_MAP(name, value_type, slots)        \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, slots);       \
		__type(key, __u32);               \
		__type(value, value_type);        \
	} name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

/* The slot of an array for a hash. The value there may be another key's. */
#define SLOT_OF(map, hash, slots)                  \
	({                                         \
		__u32 index_ = (hash) % (slots);   \
		bpf_map_lookup_elem(map, &index_); \
	})

/* A sleep in progress. */
struct open_stall {
	struct stall_key key;
	__u64 task, switches; /* the count cannot change while the sleep lasts */
	__u64 started_ns;
	__u64 queue_clock_ns; /* that of its run queue at the start; 0 if it is not known */
	__u64 since_ns;	      /* it is in the sums up to here */
	__u32 tid;
	__u32 weight;	  /* as in sampler.bpf.h */
	__u32 is_suspect; /* the task was seen awake */
	__u32 counter;	  /* as in occupancy.h, if it is in the hash map */
	union {
		__u64 io_group;
		struct lock_wanted {
			__u64 inode;
			__s64 start, end;
			__u32 tgid;
			__u16 is_flock;
			__u16 is_shared; /* by its present holder */
		} lock;
	};
};

/*
 * The programs fill one copy of the sums while user space empties the other. Each CPU has a small
 * table of its own, so that a wakeup writes to no shared sum. What finds no room there goes to a
 * hash map.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* a table for each possible CPU and copy */
	__type(key, __u32);
	__type(value, struct stall_local_sum);
} stall_own_sums SEC(".maps");

struct sums_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct stall_key);
	__type(value, struct stall_sum);
} stall_sums_0 SEC(".maps"), stall_sums_1 SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, union stall_place);
} stall_places SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, STALLS_PARTS + 1);
	__type(key, __u32);
	__type(value, struct run_cost);
} stall_costs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, STALL_LOSSES);
	__type(key, __u32);
	__type(value, __u64);
} stall_losses SEC(".maps");

const volatile struct stall_syscalls syscalls = {};
const volatile __u32 stall_sums_entries = 1;

struct stall_map_use stall_map_use[2];

volatile __u32 stall_copy = 0;
volatile __u32 stall_parts = 0; /* a bit for each part that runs */
/* Changes when io or memory starts or stops. That voids the notes, whose ends may be missed. */
volatile __u16 stall_epoch = 0;
volatile __u32 stall_sampling = 0; /* see sampler.bpf.h */

/* Atomic, since the programs interrupt each other. */
static __always_inline void stall_lose(enum stall_loss loss)
{
	__u64 *count = SLOT_OF(&stall_losses, loss, ~0U);

	if (count)
		__sync_fetch_and_add(count, 1);
}

static __always_inline bool part_runs(enum stall_part part)
{
	return stall_parts & 1U << part;
}

/* The body of a program, with its time counted as that part's. */
#define TIMED(part, call)                                                  \
	({                                                                 \
		struct run_cost *cost_ = SLOT_OF(&stall_costs, part, ~0U); \
		__u64 entered_ns_ = cost_ ? cost_enter(cost_) : 0;         \
                                                                           \
		call;                                                      \
		if (cost_)                                                 \
			cost_leave(cost_, entered_ns_);                    \
		0;                                                         \
	})

static __always_inline struct task_struct___stalls *current_task(void)
{
	return (void *)bpf_get_current_task_btf();
}

/* It is up to date at a switch and at a wakeup. */
static __always_inline __u64 queue_clock_ns(const struct task_struct___stalls *task)
{
	return bpf_core_field_exists(task->se.cfs_rq) ? task->se.cfs_rq->rq->clock : 0;
}

/* NULL if the key has no entry, and that amount does not get it one. */
static __always_inline void *find_or_admit(void *map, const void *key, __u32 *used, __u32 limit,
					   __u64 ns)
{
	static const __u64 zeros[8];
	void *value = bpf_map_lookup_elem(map, key);

	if (value || !is_admitted(*used, limit, ns))
		return value;
	if (bpf_map_update_elem(map, key, zeros, BPF_NOEXIST) == 0)
		__sync_fetch_and_add(used, 1);
	return bpf_map_lookup_elem(map, key);
}

/* Files a stack or a file's name, and returns its key. */
static __always_inline __u64 place_add(const union stall_place *place)
{
	__u64 key = 0;

	for (int i = 0; i < sizeof(place->words) / sizeof(place->words[0]); i++)
		key = hash_add(key, place->words[i]);
	if (!bpf_map_lookup_elem(&stall_places, &key))
		bpf_map_update_elem(&stall_places, &key, place, BPF_NOEXIST);
	return key;
}

/* NULL if there is no room. The exchange is against an interrupt on the same CPU. */
static __always_inline struct stall_sum *local_sum(const struct stall_key *key, __u32 copy)
{
	__u32 start = stall_table_start(bpf_get_smp_processor_id(), copy);
	__u64 hash = stall_sample_key(key) | 1;

	for (__u32 probe = 0; probe < LOCAL_PROBES; probe++) {
		__u32 index = start + ((hash >> 32) + probe) % STALL_LOCAL_SUMS;
		struct stall_local_sum *entry = bpf_map_lookup_elem(&stall_own_sums, &index);

		if (!entry)
			break;
		if (!entry->hash && __sync_val_compare_and_swap(&entry->hash, 0, hash) == 0)
			entry->key = *key;
		if (*(volatile __u64 *)&entry->hash == hash)
			return &entry->sum;
	}
	return NULL;
}

/*
 * NULL if there is no room. The keys of interrupts are pairs of units, which can be very many, so
 * they get half of what the other keys leave.
 */
static __always_inline struct stall_sum *shared_sum(const struct stall_key *key, __u32 copy,
						    __u64 ns)
{
	struct stall_key on_stack = *key;
	bool is_interrupt = key->reason == STALL_INTERRUPT;
	__u32 *used = stall_map_use[copy & 1].sums;
	__u32 limit = is_interrupt ? (stall_sums_entries - used[false]) / 2
				   : stall_sums_entries - used[true];
	struct stall_sum *sum;

	used += is_interrupt;
	sum = copy ? find_or_admit(&stall_sums_1, &on_stack, used, limit, ns)
		   : find_or_admit(&stall_sums_0, &on_stack, used, limit, ns);
	if (!sum)
		stall_lose(is_interrupt ? STALL_LOST_INTERRUPTS : STALL_LOST_SUMS);
	return sum;
}

/* Adds a part of a wait that has lasted whole_ns so far. */
__noinline int stall_add(const struct stall_key *key, __u64 ns, __u64 whole_ns, bool has_ended,
			 __u32 weight)
{
	__u64 bound = STALL_FIRST_BOUND_NS;
	__u32 copy = stall_copy, bucket = 0;
	struct stall_sum *sum;

	if (!key || !weight)
		return 0;
	ns = weighted(ns, weight);
	sum = local_sum(key, copy) ?: shared_sum(key, copy, ns);
	if (!sum)
		return 0;
	__sync_fetch_and_add(&sum->ns, ns);
	if (weight != WEIGHT_ONE)
		sum->is_estimate = true;
	/* Of two maxima in one instant, the lesser may stay. */
	if (whole_ns > sum->max_ns)
		sum->max_ns = whole_ns;
	if (!has_ended)
		return 0;
	for (; bucket < STALL_BOUNDS && whole_ns > bound; bound *= 10)
		bucket++;
	__sync_fetch_and_add(&sum->counts[bucket], weighted_count(weight));
	return 0;
}

static __always_inline void stall_sample(__u64 task, const struct stall_key *key, __u64 ns)
{
	wait_sample_later(task, key->victim, key->reason + WAIT_GROUP_MASK, stall_sample_key(key),
			  ns);
}

/* Adds a part of a sleep, under a key that need not be the sleep's. */
static __always_inline int sleep_add_part(const struct open_stall *stall,
					  const struct stall_key *key, __u64 ns, __u64 whole_ns,
					  bool has_ended)
{
	if (wait_sample_hz)
		stall_sample(stall->task, key, weighted(ns, stall->weight));
	return stall_add(key, ns, whole_ns, has_ended, stall->weight);
}

/* Adds time that the current task has lost on its CPU. wait_sample_flush() should follow. */
static __always_inline void stall_add_own(const struct stall_key *key, __u64 ns, __u32 weight)
{
	if (wait_sample_hz)
		stall_sample(bpf_get_current_task(), key, weighted(ns, weight));
	stall_add(key, ns, ns, true, weight);
}

static __always_inline __u64 ns_between(__u64 from, __u64 to)
{
	return to > from ? to - from : 0;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The sums of run-queue waits, by victim and by pair of victim and culprit. There are two copies of
 * each table: the programs fill one while user space empties the other.
 *
 * Each CPU has small tables of its own, which its run queue's lock guards, so a switch writes to no
 * shared memory. A victim or a heavy pair that finds no room there spills into hash maps that all
 * CPUs share, and a victim that does so often displaces another. A light pair is dropped, since a
 * crowd has as many as the square of its size.
 */
#pragma once

#include "bpf/culprit.bpf.h"
#include "bpf/sched.h"

#define LOCAL_PROBES 4
/* A pair is heavy from this many parts on. A part of a long turn counts as that many. */
#define HEAVY_PARTS 8
/* One in so many waits of a victim that has no room in its CPU's table makes room for it. */
#define DISPLACING_WAITS 16

/* The loader sets the number of entries: a table for each possible CPU and copy. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sched_local_waits);
} sched_own_waits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sched_local_pair);
} sched_own_pairs SEC(".maps");

struct waits_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct sched_waits);
} sched_waits_0 SEC(".maps"), sched_waits_1 SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 2);
	__type(key, __u32);
	__array(values, struct waits_map);
} sched_waits SEC(".maps") = { .values = { &sched_waits_0, &sched_waits_1 } };

struct pairs_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct sched_pair);
	__type(value, __u64);
} sched_pairs_0 SEC(".maps"), sched_pairs_1 SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCHED_LOSSES);
	__type(key, __u32);
	__type(value, __u64);
} sched_losses SEC(".maps");

/* The entries of one table. */
const volatile __u32 sched_local_waits = 1;
const volatile __u32 sched_local_pairs = 1;

struct sched_spill sched_spills[2] = {};

/* Where a wait is added up. */
struct sums_place {
	__u32 cpu_number;
	__u16 copy;
	__u16 is_alone; /* no other program can write to that copy of that CPU's tables */
};

/* The key is not on the stack, of which the deepest calls use all that Linux 6.1 allows. */
static __always_inline void sched_lose(enum sched_loss loss)
{
	static const __u32 keys[] = { SCHED_LOSS_WAITS, SCHED_LOSS_CULPRITS, SCHED_LOSS_TASKS };
	__u64 *count = bpf_map_lookup_elem(&sched_losses, &keys[loss]);

	if (count)
		++*count;
}

static __always_inline void *find_or_add(void *map, const void *key)
{
	static const struct sched_waits zeros;
	void *value = bpf_map_lookup_elem(map, key);

	if (value)
		return value;
	bpf_map_update_elem(map, key, &zeros, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}

/* An insertion that fails has searched the free list of each CPU, so it is not tried again. */
static __always_inline void *find_or_spill(void *map, const void *key, __u32 *state)
{
	void *value = *state == SPILL_FULL ? bpf_map_lookup_elem(map, key) : find_or_add(map, key);

	if (*state == SPILL_NONE || (*state == SPILL_SOME && !value))
		*state = value ? SPILL_SOME : SPILL_FULL;
	return value;
}

static __always_inline void *local_entry(void *map, __u32 entries, const struct sums_place *place,
					 __u64 hash, __u32 probe)
{
	__u32 index = sched_table_start(place->cpu_number, place->copy, entries) +
		      ((__u32)(hash + probe * 0x9e3779b9U) * (__u64)entries >> 32);

	return bpf_map_lookup_elem(map, &index);
}

/* NULL if there is no room. */
static __always_inline struct sched_waits *local_waits(const struct sums_place *place, __u64 victim)
{
	__u64 hash = hash_add(0, victim);

	if (!place->is_alone)
		return NULL;
#pragma unroll
	for (__u32 probe = 0; probe < LOCAL_PROBES; probe++) {
		struct sched_local_waits *entry =
			local_entry(&sched_own_waits, sched_local_waits, place, hash, probe);

		if (entry && !entry->victim)
			entry->victim = victim;
		if (entry && entry->victim == victim)
			return &entry->waits;
	}
	return NULL;
}

static __always_inline struct sched_waits *shared_waits(const struct sums_place *place,
							__u64 victim)
{
	__u32 copy = place->copy & 1;
	void *map = bpf_map_lookup_elem(&sched_waits, &copy);

	return map ? find_or_spill(map, &victim, &sched_spills[place->copy & 1].waits) : NULL;
}

/* Returns whether there was room. */
static __always_inline bool spill_waits(const struct sums_place *place,
					const struct sched_local_waits *entry)
{
	struct sched_waits *sum = shared_waits(place, entry->victim);
	const struct sched_waits *part = &entry->waits;

	if (!sum)
		return false;
	add_to(&sum->total_ns, part->total_ns, true);
	add_to(&sum->self_ns, part->self_ns, true);
	add_to(&sum->idle_ns, part->idle_ns, true);
	add_to(&sum->quota_ns, part->quota_ns, true);
	for (int class = 0; class < SCHED_CLASS_UNKNOWN; class ++)
		add_to(&sum->class_ns[class], part->class_ns[class], true);
	for (int bucket = 0; bucket <= SCHED_BOUNDS; bucket++)
		__sync_fetch_and_add(&sum->counts[bucket], part->counts[bucket]);
	if (part->max_ns > sum->max_ns)
		sum->max_ns = part->max_ns;
	if (part->is_estimate)
		sum->is_estimate = true;
	return true;
}

static __always_inline void spill_pair(__u32 copy, struct sched_local_pair *part)
{
	__u64 *sum;

	part->pair.parts = 0;
	sum = copy ? find_or_spill(&sched_pairs_1, &part->pair, &sched_spills[1].pairs)
		   : find_or_spill(&sched_pairs_0, &part->pair, &sched_spills[0].pairs);
	if (sum)
		__sync_fetch_and_add(sum, part->ns);
	else
		sched_lose(SCHED_LOSS_CULPRITS);
}

static __always_inline bool is_same_pair(const struct sched_pair *a, const struct sched_pair *b)
{
	return a->victim == b->victim && a->culprit == b->culprit && a->way == b->way &&
	       a->class == b->class;
}

/*
 * Where its slots are taken, a pair displaces the lightest with a chance that goes by their
 * weights. So a heavy pair gets a slot however late it comes, after losing about as much as a light
 * one has.
 */
static __always_inline void add_pair(const struct sums_place *place, struct sched_local_pair *part)
{
	__u64 hash = hash_add(hash_add(0, part->pair.victim), part->pair.culprit);
	struct sched_local_pair *lightest = NULL;

	if (!place->is_alone) {
		spill_pair(place->copy, part);
		return;
	}
#pragma unroll
	for (__u32 probe = 0; probe < LOCAL_PROBES; probe++) {
		struct sched_local_pair *entry =
			local_entry(&sched_own_pairs, sched_local_pairs, place, hash, probe);

		if (!entry)
			break;
		if (!entry->ns) {
			*entry = *part;
			return;
		}
		if (is_same_pair(&entry->pair, &part->pair)) {
			entry->ns += part->ns;
			entry->pair.parts += part->pair.parts;
			return;
		}
		if (!lightest || entry->ns < lightest->ns)
			lightest = entry;
	}
	if (lightest &&
	    ((__u64)bpf_get_prandom_u32() << 8) % (lightest->ns + part->ns) < part->ns) {
		struct sched_local_pair displaced = *lightest;

		*lightest = *part;
		*part = displaced;
	}
	if (part->pair.parts >= HEAVY_PARTS)
		spill_pair(place->copy, part);
}

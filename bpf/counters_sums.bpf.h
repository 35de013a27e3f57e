/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The shared engine's sums by cgroup, in each CPU's own table and in the two that all CPUs share,
 * and its counts of mishaps. counters.bpf.h says when each table is filled and emptied.
 */
#pragma once

#include "bpf/counters.h"
#include "bpf/sampler.bpf.h"

#define COUNTERS_NOBODY 0 /* the idle task's cgroup id */

struct counters_local_entry {
	struct counters_key key; /* all zeros: it is free */
	struct counters_chunk chunk;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct counters_mishaps);
} counters_mishaps SEC(".maps");

/* Mappable, so that each CPU's part starts on a cache line. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* COUNTERS_LOCAL_ENTRIES for each possible CPU */
	__type(key, __u32);
	__type(value, struct counters_local_entry);
} counters_local SEC(".maps");

/* Preallocated, since the run queue's lock is held. Not per CPU, since some nodes have hundreds. */
struct counters_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct counters_key);
	__type(value, struct counters_chunk);
} counters_even SEC(".maps"), counters_odd SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 2);
	__type(key, __u32);
	__array(values, struct counters_map);
} counters_sides SEC(".maps") = { .values = { &counters_even, &counters_odd } };

static __always_inline void counters_note(enum counters_mishap mishap)
{
	struct counters_mishaps *mishaps = bpf_map_lookup_elem(&counters_mishaps, &(__u32){ 0 });

	if (mishaps)
		mishaps->counts[mishap]++;
}

/* NULL if there is no room. */
static __always_inline struct counters_chunk *counters_shared_entry(__u32 side,
								    const struct counters_key *key)
{
	static const struct counters_chunk zeros;
	void *table = bpf_map_lookup_elem(&counters_sides, &side);
	struct counters_chunk *entry = table ? bpf_map_lookup_elem(table, key) : NULL;

	if (entry || !table)
		return entry;
	/* This fails if another CPU was first, which does as well. */
	bpf_map_update_elem(table, key, &zeros, BPF_NOEXIST);
	entry = bpf_map_lookup_elem(table, key);
	if (!entry)
		counters_note(COUNTERS_MAP_FULL);
	return entry;
}

static __always_inline void counters_add(struct counters_chunk *entry,
					 const struct counters_chunk *part, __s32 weight,
					 bool is_shared)
{
	for (__u32 i = 0; i < COUNTERS_CHUNK_SLOTS; i++) {
		const struct bpf_perf_event_value *gain = &part->gains[i];

		add_to(&entry->gains[i].counter, weighted(gain->counter, weight), is_shared);
		add_to(&entry->gains[i].enabled, weighted(gain->enabled, weight), is_shared);
		add_to(&entry->gains[i].running, weighted(gain->running, weight), is_shared);
	}
	if (part->is_estimate)
		entry->is_estimate = true;
}

/* Moves one of a CPU's own entries to the shared table. */
__noinline int counters_spill(__u32 index, __u32 side)
{
	struct counters_local_entry *local = bpf_map_lookup_elem(&counters_local, &index);
	struct counters_chunk *entry;
	struct counters_key key;

	if (!local || local->key.cgroup_id == COUNTERS_NOBODY)
		return 0;
	key = local->key;
	entry = counters_shared_entry(side, &key);
	if (entry)
		counters_add(entry, &local->chunk, WEIGHT_ONE, true);
	__builtin_memset(local, 0, sizeof(*local));
	return 0;
}

static __always_inline void counters_spill_all(__u32 cpu, __u32 side)
{
	for (__u32 i = 0; i < COUNTERS_LOCAL_ENTRIES; i++)
		counters_spill(cpu * COUNTERS_LOCAL_ENTRIES + i, side);
}

static __always_inline __u32 counters_local_index(const struct counters_key *key, __u32 probe)
{
	return bpf_get_smp_processor_id() * COUNTERS_LOCAL_ENTRIES +
	       (hash_add(key->chunk, key->cgroup_id) >> 16 * probe) % COUNTERS_LOCAL_ENTRIES;
}

/* Where both of its places are taken, one is spilled. So the cgroups that run most have one. */
static __always_inline struct counters_chunk *counters_local_entry(const struct counters_key *key,
								   __u32 side)
{
	struct counters_local_entry *entry;
	__u32 index;

#pragma unroll
	for (__u32 probe = 0; probe < 2; probe++) {
		index = counters_local_index(key, probe);
		entry = bpf_map_lookup_elem(&counters_local, &index);
		if (entry && entry->key.cgroup_id == COUNTERS_NOBODY)
			entry->key = *key;
		if (entry && entry->key.cgroup_id == key->cgroup_id &&
		    entry->key.chunk == key->chunk)
			return &entry->chunk;
	}
	index = counters_local_index(key, bpf_get_prandom_u32() % 2);
	counters_spill(index, side);
	entry = bpf_map_lookup_elem(&counters_local, &index);
	if (!entry)
		return NULL;
	entry->key = *key;
	return &entry->chunk;
}

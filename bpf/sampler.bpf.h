/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Samples the events of the cgroups that have very many, while a source is over its CPU budget. On
 * each CPU, a cgroup's first events of each second are all measured. After those, fewer and fewer
 * are, and each gets a weight that makes up for the others. So a cgroup that causes no load stays
 * exact, and the work for one that does grows with the logarithm of its events.
 *
 * The programs pass a unit's own cgroup for those within it, so many small ones hide no storm.
 * User space passes the number of the present second, or 0 for no sampling.
 */
#pragma once

#include "bpf/kernel.h"

#define SAMPLER_SLOT_BITS 6
/* About twice as many events are measured before any is left out. */
#define SAMPLER_EVENTS 1024
#define SAMPLER_EXEMPT_EVENTS 8
/* A wait of this length is always measured, and no sample stands for more. */
#define SAMPLER_LONG_NS 1000000
/* The weight of an event that stands for itself. One that is left out has 0. */
#define WEIGHT_BITS 10
#define WEIGHT_ONE (1U << WEIGHT_BITS)

struct sampled_cgroup {
	__u64 cgroup;
	__u32 second, count;
	union {
		__u64 total_ns;
		__u64 exempt; /* how many events to come are measured in any case */
	};
	__u64 left_out; /* nanoseconds or events that no sample stands for yet */
};

struct sampler {
	struct sampled_cgroup slots[1 << SAMPLER_SLOT_BITS];
};

/* Programs that can interrupt each other need different samplers. */
enum sampler_id {
	SAMPLER_WAITS,
	SAMPLER_TURNS,
	SAMPLER_REQUESTS = SAMPLER_TURNS,
	SAMPLER_INTERRUPTS,
	SAMPLERS,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SAMPLERS);
	__type(key, __u32);
	__type(value, struct sampler);
} samplers SEC(".maps");

/* Either may be below zero, the amount as a difference. */
static __always_inline __u64 weighted(__u64 amount, __s64 weight)
{
	return (__s64)(amount * weight) >> WEIGHT_BITS;
}

static __always_inline __u32 weighted_count(__u32 weight)
{
	return (weight + WEIGHT_ONE / 2) >> WEIGHT_BITS;
}

static __always_inline __u32 sampled_count(const struct sampled_cgroup *slot, __u32 second)
{
	return slot->second == second ? slot->count : 0;
}

/* Counts an event, and returns its cgroup's slot if that has had many. A cgroup has two to try. */
static __always_inline struct sampled_cgroup *sampler_count(__u32 id, __u32 second, __u64 cgroup)
{
	struct sampler *sampler = bpf_map_lookup_elem(&samplers, &id);
	__u64 hash = cgroup * 0x9e3779b97f4a7c15ULL;
	struct sampled_cgroup *slot, *other;

	if (!sampler)
		return NULL;
	slot = &sampler->slots[hash >> (64 - SAMPLER_SLOT_BITS)];
	other = &sampler->slots[hash << SAMPLER_SLOT_BITS >> (64 - SAMPLER_SLOT_BITS)];
	if (slot->cgroup != cgroup &&
	    (other->cgroup == cgroup || sampled_count(other, second) < sampled_count(slot, second)))
		slot = other;
	if (slot->cgroup != cgroup || slot->second != second) {
		if (sampled_count(slot, second) > SAMPLER_EVENTS)
			return NULL;
		*slot = (struct sampled_cgroup){ cgroup, second };
	}
	return ++slot->count > SAMPLER_EVENTS ? slot : NULL;
}

/*
 * Short waits are added up, and the one that takes their sum over a threshold stands for that much.
 * So each is picked in proportion to its length, and the cgroup's total is off by less than one
 * threshold for each CPU and second.
 */
__noinline __u32 sampler_weigh_wait(__u32 id, __u32 second, __u64 cgroup, __u64 ns)
{
	struct sampled_cgroup *slot = sampler_count(id, second, cgroup);
	__u64 threshold_ns;

	if (!slot || ns >= SAMPLER_LONG_NS)
		return WEIGHT_ONE;
	slot->total_ns += ns;
	threshold_ns = slot->total_ns / SAMPLER_EVENTS;
	if (threshold_ns > SAMPLER_LONG_NS)
		threshold_ns = SAMPLER_LONG_NS;
	if (ns >= threshold_ns)
		return WEIGHT_ONE;
	slot->left_out += ns;
	if (ns == 0 || slot->left_out < threshold_ns)
		return 0;
	slot->left_out -= threshold_ns;
	return (threshold_ns << WEIGHT_BITS) / ns;
}

/* For an event whose length is not known yet. Chance keeps it out of step with a workload's loop.
 */
__noinline __u32 sampler_weigh_event(__u32 id, __u32 second, __u64 cgroup)
{
	struct sampled_cgroup *slot = sampler_count(id, second, cgroup);
	__u32 every;

	if (!slot)
		return WEIGHT_ONE;
	if (slot->exempt > 0) {
		slot->exempt--;
		return WEIGHT_ONE;
	}
	if (slot->left_out > 0) {
		slot->left_out--;
		return 0;
	}
	every = slot->count / SAMPLER_EVENTS;
	slot->left_out = bpf_get_prandom_u32() % (2 * every - 1);
	return every << WEIGHT_BITS;
}

__noinline int sampler_exempt(__u32 id, __u32 second, __u64 cgroup)
{
	struct sampled_cgroup *slot = sampler_count(id, second, cgroup);

	if (slot)
		slot->exempt = SAMPLER_EXEMPT_EVENTS;
	return 0;
}

static __always_inline __u32 wait_weight(enum sampler_id id, __u32 second, __u64 cgroup, __u64 ns)
{
	return second ? sampler_weigh_wait(id, second, cgroup, ns) : WEIGHT_ONE;
}

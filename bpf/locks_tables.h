/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The lock programs' maps, and how a wait that has ended is added to them.
 *
 * Within the CPU budget, totals are exact. A stack costs more than all the rest, so it is taken for
 * long waits and for a sample of the short ones, each of which then stands for a fixed amount of
 * waiting.
 */
#pragma once

#include "bpf/locks_kernel.h"

#include "bpf/admission.bpf.h"
#include "bpf/culprit.bpf.h"
#include "bpf/locks.h"
#include "bpf/sampler.bpf.h"

#define PROBES 16
/*
 * A wait is long from a share of its total in this copy on, so the number of stacks grows only with
 * the logarithm of the number of waits. As a rule, each CPU has its own total. One that is too
 * short to be worth a stack has to be a larger share, which the first few are.
 */
#define LONG_WAIT_SHARE 32
#define LONG_WAIT_MAX_NS 10000000
#define STACK_WORTH_NS 50000
#define FIRST_WAITS_SHARE 4
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

/* The loader sets the number of entries. */
#define MAPPED_ARRAY(name, value_type)                  \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_ARRAY);       \
		__uint(map_flags, BPF_F_MMAPABLE);      \
		__uint(max_entries, 1);                 \
		__uint(key_size, sizeof(__u32));        \
		__uint(value_size, sizeof(value_type)); \
	} name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

MAPPED_ARRAY(lock_cpus, struct lock_cpu);
MAPPED_ARRAY(lock_sleepers, struct lock_sleeper);
MAPPED_ARRAY(lock_totals, struct lock_total[LOCK_COPIES]);
MAPPED_ARRAY(lock_callers, struct lock_caller[LOCK_COPIES]);

const volatile __u32 map_entries = 1;
const volatile __u64 hash_start = 1;

struct lock_control control;

#define LOAD(place) (*(volatile typeof(place) *)&(place))

static __always_inline __u32 probe_index(__u64 hash, __u32 probe, __u32 entries)
{
	return (hash_add(hash, probe) >> 32) * entries >> 32;
}

static __always_inline void lose(struct lock_cpu *cpu, enum lock_loss loss, __u64 count)
{
	__sync_fetch_and_add(&cpu->lost[loss], count);
}

/* The tables of totals and callers. */

static __always_inline struct lock_entry *entry_at(enum lock_table table, __u32 copy, __u32 index)
{
	void *copies = table == LOCK_TOTALS ? bpf_map_lookup_elem(&lock_totals, &index)
					    : bpf_map_lookup_elem(&lock_callers, &index);
	__u64 size = table == LOCK_TOTALS ? sizeof(struct lock_total) : sizeof(struct lock_caller);

	return copies ? copies + (copy & 1) * size : NULL;
}

struct place {
	__u32 copy;
	__u32 index;
	/* The caller describes a new entry and then lists it. Older verifiers refuse padding. */
	__u32 claimed;
};

static __always_inline bool place_find(enum lock_table table, __u64 key, bool may_claim,
				       struct place *place)
{
	key |= 1;
	for (__u32 probe = 0; probe < PROBES; probe++) {
		struct lock_entry *entry;
		__u64 found;

		place->index = probe_index(key, probe, lock_table_entries(table, map_entries));
		entry = entry_at(table, place->copy, place->index);
		if (!entry)
			return false;
		found = LOAD(entry->key);
		if (!found && !may_claim)
			return false;
		if (!found)
			found = __sync_val_compare_and_swap(&entry->key, 0, key);
		place->claimed = !found;
		if (!found || found == key)
			return true;
	}
	return false;
}

/* Global functions, or the verifier would go through what follows once for each probe. */
__noinline int total_place_find(__u64 key, bool may_claim, struct place *place)
{
	return place && place_find(LOCK_TOTALS, key, may_claim, place);
}

__noinline int caller_place_find(__u64 key, bool may_claim, struct place *place)
{
	return place && place_find(LOCK_CALLERS, key, may_claim, place);
}

static __always_inline void *entry_get(enum lock_table table, __u64 key, bool may_claim,
				       struct place *place)
{
	bool is_found = table == LOCK_TOTALS ? total_place_find(key, may_claim, place)
					     : caller_place_find(key, may_claim, place);

	return is_found ? entry_at(table, place->copy, place->index) : NULL;
}

static __always_inline void entry_list(enum lock_table table, const struct place *place)
{
	__u32 position = __sync_fetch_and_add(&control.used[table][place->copy & 1], 1);
	struct lock_entry *link = entry_at(table, place->copy, position);

	/* An exchange, as it is a barrier too: whoever sees the link sees the description. */
	if (link)
		__sync_lock_test_and_set(&link->listed, place->index + 1);
}

static __always_inline void entry_add(struct lock_entry *entry, __u64 weight_ns, __u64 wait_ns,
				      bool is_shared)
{
	__u64 max_ns = LOAD(entry->max_ns);

	add_to(&entry->wait_ns, weight_ns, is_shared);
	for (int attempt = 0; attempt < 3 && wait_ns > max_ns; attempt++) {
		__u64 found = __sync_val_compare_and_swap(&entry->max_ns, max_ns, wait_ns);

		max_ns = found == max_ns ? wait_ns : found;
	}
}

/* Callers. */

static __always_inline __s32 anchored(__u64 address, __u64 anchor)
{
	__s64 offset = address - anchor;

	return offset == (__s32)offset ? offset : 0;
}

/* Every run queue points to itself, which tells its lock from others without any symbol. */
static __always_inline bool is_run_queue_lock(__u64 lock)
{
	struct rq___locks *rq = NULL;

	if (!bpf_core_field_exists(rq->__lock) || !bpf_core_field_exists(rq->cfs.rq))
		return false;
	rq = (void *)(lock - bpf_core_field_offset(rq->__lock));
	return BPF_CORE_READ(rq, cfs.rq) == rq;
}

static __always_inline enum lock_name name_of(const struct lock_wait *wait, __s32 offset)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();

	if (wait->lock ==
	    (__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(task->mm->mmap_lock))
		return LOCK_MMAP;
	if (wait->lock ==
	    (__u64)BPF_CORE_READ(task, sighand) + bpf_core_field_offset(task->sighand->siglock))
		return LOCK_SIGNALS;
	if (wait->flags == LOCK_SPIN && is_run_queue_lock(wait->lock))
		return LOCK_RUN_QUEUE;
	if (offset && offset >= control.globals_from && offset < control.globals_to)
		return LOCK_GLOBAL;
	return LOCK_UNNAMED;
}

/* A wait that has ended. */
struct sample {
	struct lock_wait wait;
	__u64 cgroup;
	__u64 wait_ns;
	__u64 queued_ns;
	__u64 weight_ns;     /* how much waiting its caller stands for; 0 if it was not sampled */
	__u32 weight;	     /* in its total, as in sampler.bpf.h */
	__u16 sampling_bits; /* of its slot. Within the weight, they could overflow a long wait */
	__u16 copy;
};

static __always_inline __u64 scaled(const struct sample *sample, __u64 ns)
{
	return weighted(ns, sample->weight) << sample->sampling_bits;
}

static __noinline void add_caller(void *ctx, struct lock_cpu *cpu, const struct sample *sample)
{
	__u64 stack[LOCK_STACK_DEPTH], anchor = LOAD(control.anchor), key;
	__s32 global = anchored(sample->wait.lock, anchor);
	enum lock_name name = name_of(&sample->wait, global);
	struct place place = { .copy = sample->copy };
	struct lock_caller *caller;

	if (bpf_get_stack(ctx, stack, sizeof(stack), 0) <= 0) {
		lose(cpu, LOCK_LOSS_STACK, 1);
		return;
	}
	key = hash_add(hash_add(hash_start, sample->cgroup),
		       (__u64)name << 32 | sample->wait.flags);
	if (name == LOCK_GLOBAL)
		key = hash_add(key, global);
	for (int i = 0; i < LOCK_STACK_DEPTH; i++)
		key = hash_add(key, stack[i]);
	caller = entry_get(LOCK_CALLERS, key, true, &place);
	if (!caller) {
		lose(cpu, LOCK_LOSS_CALLERS, 1);
		return;
	}
	if (place.claimed) {
		caller->entry.cgroup = sample->cgroup;
		caller->entry.flags = sample->wait.flags;
		caller->site.name = name;
		caller->site.global = global;
		/* Without a branch, or the verifier would try every mix of near and far frames. */
		for (int i = 0; i < LOCK_STACK_DEPTH; i++) {
			__u64 offset = stack[i] - anchor, far = (offset + (1ULL << 31)) >> 32;
			__u64 mask = (__s64)(far - 1) >> 63;

			barrier_var(mask);
			caller->site.frames[i] = offset & mask;
		}
		entry_list(LOCK_CALLERS, &place);
	}
	if (sample->weight_ns == sample->wait_ns)
		__sync_fetch_and_add(&caller->long_count, 1);
	else
		__sync_fetch_and_add(&caller->short_count_parts,
				     sample->weight_ns * LOCK_COUNT_PARTS / sample->wait_ns);
	entry_add(&caller->entry, sample->weight_ns, sample->wait_ns, true);
}

/* Totals. */

/*
 * The waiter may have the lock by now, so it should not wait for a cache line. While the table is
 * nearly empty, each CPU therefore gets an entry of its own. Shared entries with a holder get half
 * of it at most. The rest is for those without, for want of which a wait would be lost.
 */
static __noinline struct lock_total *total_get(struct lock_cpu *cpu, const struct sample *sample,
					       __u64 holder)
{
	__u64 cgroup = unit_cgroup_id(sample->cgroup);
	__u64 key = hash_add(hash_add(hash_add(hash_start, cgroup), sample->wait.flags), holder);
	__u64 ns = scaled(sample, sample->wait_ns - sample->queued_ns);
	struct place place = { .copy = sample->copy };
	__u32 *holders = &control.holders[place.copy & 1];
	struct lock_total *total = entry_get(
		LOCK_TOTALS, hash_add(key, bpf_get_smp_processor_id()),
		LOAD(control.used[LOCK_TOTALS][place.copy & 1]) < map_entries / 8, &place);

	if (total && (holder || !sample->wait.holder))
		cpu->last_total = (struct lock_last_total){ total->entry.key, sample->cgroup,
							    sample->wait.holder, place.index };
	if (!total) {
		total = entry_get(LOCK_TOTALS, key,
				  !holder || is_admitted(LOAD(*holders), map_entries / 2, ns),
				  &place);
		if (total && place.claimed && holder)
			__sync_fetch_and_add(holders, 1);
	}
	if (total && place.claimed) {
		total->entry.cgroup = cgroup;
		total->entry.flags = sample->wait.flags;
		total->holder = holder;
		entry_list(LOCK_TOTALS, &place);
	}
	return total;
}

/* The CPU's own entry of its last wait, if this one belongs there too. A storm's waits do. */
static __always_inline struct lock_total *last_total(const struct lock_cpu *cpu,
						     const struct sample *sample)
{
	struct lock_entry *entry = entry_at(LOCK_TOTALS, sample->copy, cpu->last_total.index);

	if (!entry || !cpu->last_total.key || LOAD(entry->key) != cpu->last_total.key ||
	    cpu->last_total.cgroup != sample->cgroup || entry->flags != sample->wait.flags ||
	    cpu->last_total.holder != sample->wait.holder)
		return NULL;
	return (void *)entry;
}

/*
 * A long wait stands for itself. Short ones pile up, and the one that makes the pile long stands
 * for it: each is picked in proportion to its length, and the weights never exceed the total.
 */
static __always_inline __u64 weigh(struct lock_total *total, __u64 wait_ns, bool is_shared)
{
	__u64 total_ns = LOAD(total->entry.wait_ns);
	__u64 long_ns = LESSER(total_ns / LONG_WAIT_SHARE, LONG_WAIT_MAX_NS);
	__s64 pile_ns;

	if (long_ns < STACK_WORTH_NS)
		long_ns = LESSER(total_ns / FIRST_WAITS_SHARE, STACK_WORTH_NS);
	if (wait_ns >= long_ns)
		return wait_ns;
	if (!is_shared) {
		pile_ns = total->unsampled_ns + (__s64)wait_ns;
		total->unsampled_ns = pile_ns < (__s64)long_ns ? pile_ns : pile_ns - (__s64)long_ns;
		return pile_ns < (__s64)long_ns ? 0 : long_ns;
	}
	pile_ns = __sync_add_and_fetch(&total->unsampled_ns, wait_ns);
	if (pile_ns < (__s64)long_ns || __sync_val_compare_and_swap(&total->unsampled_ns, pile_ns,
								    pile_ns - long_ns) != pile_ns)
		return 0;
	return long_ns;
}

static __always_inline void total_add(struct lock_total *total, struct sample *sample,
				      bool is_shared)
{
	__u64 bound_ns = LOCK_FIRST_BOUND_NS, ns = scaled(sample, sample->wait_ns);
	__u32 bucket = 0, count = weighted_count(sample->weight) << sample->sampling_bits;

	for (; bucket < LOCK_BUCKETS - 1 && sample->wait_ns > bound_ns; bucket++)
		bound_ns *= LOCK_BOUND_FACTOR;
	if (is_shared)
		__sync_fetch_and_add(&total->counts[bucket], count);
	else
		total->counts[bucket] += count;
	entry_add(&total->entry, ns, sample->wait_ns, is_shared);
	add_to(&total->queued_ns, scaled(sample, sample->queued_ns), is_shared);
	if (sample->weight != WEIGHT_ONE || sample->sampling_bits)
		total->entry.is_estimate = true;
	if (LOAD(control.anchor))
		sample->weight_ns = weigh(total, ns, is_shared);
}

__noinline int add_to_any_total(struct lock_cpu *cpu, struct sample *sample)
{
	struct lock_total *total;

	if (!cpu || !sample)
		return 0;
	total = total_get(cpu, sample, unit_cgroup_id(sample->wait.holder));
	if (!total && sample->wait.holder) {
		total = total_get(cpu, sample, 0);
		if (total)
			lose(cpu, LOCK_LOSS_HOLDERS, 1);
	}
	if (total)
		total_add(total, sample, true);
	else
		lose(cpu, LOCK_LOSS_TOTALS, 1);
	return 0;
}

static __always_inline void add_total(struct lock_cpu *cpu, struct sample *sample)
{
	struct lock_total *own = last_total(cpu, sample);

	if (own)
		total_add(own, sample, false);
	else
		add_to_any_total(cpu, sample);
}

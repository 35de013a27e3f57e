/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Picks waits for an off-CPU profile, in proportion to their length. The programs of each kind
 * call this with just the time that they add to their sums.
 *
 * A user stack can be copied only in its own task, and most waits are counted elsewhere: by the
 * waker, or on the switch. But the stack stays as it is until the task returns to user space. So
 * such a sample is left pending, and off_cpu.bpf.c takes the stack when the task has its CPU back.
 *
 * The maps are those of off_cpu.bpf.c. Without a profile they are not made, and the verifier drops
 * this code.
 */
#pragma once

#include "bpf/cgroup_id.h"
#include "bpf/kernel.h"
#include "bpf/wait_sample.h"

#define WAIT_PILES 1024
#define WAIT_PENDING_TASKS 8192
/* A wait of this length is always picked. */
#define WAIT_STEP_MAX_NS 100000000U
/* A unit that waits little is sampled this much more finely than the frequency asks. */
#define WAIT_FINEST_STEP_SHARE 8
#define WAIT_DOUBLINGS_MAX 20
#define WAIT_JITTER_BITS 7
#define WAIT_PILE_MAX_NS 2000000000U
#define WAIT_ENOSPC 28

/* Short waits of one cgroup and kind that no sample stands for yet. A few may share one. */
struct wait_pile {
	__s32 ns;    /* below zero if the last sample stands for more than there was */
	__u16 picks; /* in that second */
	__u8 second;
	__u8 jitter; /* from 1 on; it keeps the picks out of step with a workload's loop */
};

struct wait_piles {
	struct wait_pile piles[WAIT_PILES];
	struct wait_pile all; /* only its picks count */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wait_piles);
} wait_piles SEC(".maps");

/* Samples for which wait_stackless had no room. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} wait_losses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WAIT_PENDING_TASKS);
	__type(key, __u32);
	__type(value, struct pending_sample);
} wait_pending SEC(".maps");

/* The time of the samples that found no room in their ring or in wait_pending, and so have no
 * stack. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WAIT_STACKLESS_KEYS);
	__type(key, struct stackless_key);
	__type(value, __u64);
} wait_stackless SEC(".maps");

/* The v2 cgroups whose waits are not wanted. The programs only look up, which takes no lock. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u8);
} wait_ignored SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} wait_events SEC(".maps");

/* About that many samples a second on each CPU for a unit that always waits. 0: none. */
const volatile __u32 wait_sample_hz = 0;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___waiter {
	int pid;
	unsigned long nvcsw, nivcsw;
};

#pragma clang attribute pop

enum cgroup_subsys_id___waiter {
	perf_event_cgrp_id___waiter,
};

/* The id that a perf sample of that task would have. */
static __always_inline __u64 perf_cgroup_id(__u64 task)
{
	const struct cgroup_subsys_state *state = (const void *)read_word(
		(__u64)BPF_CORE_READ((struct task_struct *)task, cgroups) +
		bpf_core_field_offset(struct css_set, subsys) +
		sizeof(void *) * bpf_core_enum_value(enum cgroup_subsys_id___waiter,
						     perf_event_cgrp_id___waiter));

	return BPF_CORE_READ(state, cgroup, kn, id);
}

static __always_inline __u64 switches_of(const void *typed_task)
{
	const struct task_struct___waiter *task = typed_task;

	return task->nvcsw + task->nivcsw;
}

/* The step doubles as the picks of a second add up, so their number grows only as a logarithm. */
static __always_inline __u32 wait_step_ns(const struct wait_piles *cpu,
					  const struct wait_pile *pile)
{
	__u32 hz = wait_sample_hz ?: 1, doublings = (4 * pile->picks + cpu->all.picks / 2) / hz;
	__u64 ns = 1000000000 / WAIT_FINEST_STEP_SHARE / hz;

	ns <<= doublings < WAIT_DOUBLINGS_MAX ? doublings : WAIT_DOUBLINGS_MAX;
	if (ns > WAIT_STEP_MAX_NS)
		ns = WAIT_STEP_MAX_NS;
	return ns - (ns * pile->jitter >> (WAIT_JITTER_BITS + 1));
}

static __always_inline void wait_count_pick(struct wait_pile *pile, __u8 second)
{
	pile->picks = pile->second == second ? pile->picks + (pile->picks < 0xffff) : 0;
	pile->second = second;
}

static __always_inline struct wait_pile *wait_pile_of(struct wait_piles *cpu, __u64 victim,
						      __u32 kind)
{
	return &cpu->piles[hash_add(hash_add(0, victim), kind) % WAIT_PILES];
}

/*
 * How much waiting this wait stands for; 0 if it is not picked. A long one stands for itself. Short
 * ones pile up, and the one that takes the pile over half a step stands for a whole one.
 */
__noinline __u64 wait_weigh(__u64 victim, __u32 kind, __u64 ns)
{
	__u32 number = 0, step_ns;
	struct wait_piles *cpu;
	struct wait_pile *pile;
	__u8 second;

	if (!wait_sample_hz || !ns)
		return 0;
	cpu = bpf_map_lookup_elem(&wait_piles, &number);
	if (!cpu)
		return 0;
	pile = wait_pile_of(cpu, victim, kind);
	step_ns = wait_step_ns(cpu, pile) ?: 1;
	/* A pile starts at a random height, or a unit's few waits on many CPUs would go unseen. */
	if (!pile->jitter) {
		pile->ns = bpf_get_prandom_u32() % step_ns - step_ns / 2;
		pile->jitter = 1;
	}
	if (ns < step_ns) {
		pile->ns += ns;
		if (pile->ns < (__s32)(step_ns / 2))
			return 0;
		ns = (pile->ns + step_ns / 2) / step_ns * step_ns;
		pile->ns -= ns;
		pile->jitter = 1 + bpf_get_prandom_u32() % (1 << WAIT_JITTER_BITS);
	}
	number = victim & CGROUP_ID_LOW_BITS;
	if (bpf_map_lookup_elem(&wait_ignored, &number))
		return 0;
	second = bpf_ktime_get_ns() >> 30;
	wait_count_pick(pile, second);
	wait_count_pick(&cpu->all, second);
	return ns;
}

/* Keys beyond the last part share it, and one is picked in proportion to their time. */
static __always_inline void pending_add(struct pending_sample *sample, __u64 key, __u64 ns)
{
	struct wait_part *part = &sample->parts[0];

	for (int i = 1; i < WAIT_SAMPLE_PARTS && part->ns && part->key != key; i++)
		part = &sample->parts[i];
	part->ns += ns;
	if (part->ns == ns || ((__u64)bpf_get_prandom_u32() << 8) % part->ns < ns)
		part->key = key;
}

/* Not on the stack, of which the deepest calls use all that Linux 6.1 allows. */
static const __u32 wait_first_key;

static __always_inline void wait_lose_sample(void)
{
	__u64 *lost = bpf_map_lookup_elem(&wait_losses, &wait_first_key);

	if (lost)
		++*lost;
}

static __always_inline void wait_keep_stackless(__u64 task, __u64 key, __u64 ns)
{
	struct stackless_key where = { perf_cgroup_id(task), key };
	static const __u64 zero;
	__u64 *sum;

	bpf_map_update_elem(&wait_stackless, &where, &zero, BPF_NOEXIST);
	sum = bpf_map_lookup_elem(&wait_stackless, &where);
	if (sum)
		__sync_fetch_and_add(sum, ns);
	else
		wait_lose_sample();
}

/* Call it through wait_sample_later(). */
__noinline int wait_sample_pending(__u64 address, __u64 key, __u64 ns)
{
	const struct task_struct___waiter *task = (const void *)address;
	static const struct pending_sample zeros;
	struct pending_sample *sample;
	__u64 switches;
	__u32 tid;

	if (!wait_sample_hz || !ns)
		return 0;
	tid = BPF_CORE_READ(task, pid);
	sample = bpf_map_lookup_elem(&wait_pending, &tid);
	if (!sample) {
		bpf_map_update_elem(&wait_pending, &tid, &zeros, BPF_NOEXIST);
		sample = bpf_map_lookup_elem(&wait_pending, &tid);
	}
	if (!sample) {
		wait_keep_stackless(address, key, ns);
		return 0;
	}
	switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
	if (sample->switches != switches)
		*sample = (struct pending_sample){ .switches = switches };
	pending_add(sample, key, ns);
	return 0;
}

/* For a part of any task's wait. A macro, so that without a profile no argument is computed. */
#define wait_sample_later(task_address, victim, kind, key, ns)                        \
	do {                                                                          \
		__u64 picked_ns_ = wait_sample_hz ? wait_weigh(victim, kind, ns) : 0; \
                                                                                      \
		if (picked_ns_)                                                       \
			wait_sample_pending(task_address, key, picked_ns_);           \
	} while (0)

/* An interrupt may flush too, so the sample is whose deletion succeeds. */
static __noinline void wait_write_pending(void *context)
{
	__u32 tid = bpf_get_current_pid_tgid();
	const struct pending_sample *pending = bpf_map_lookup_elem(&wait_pending, &tid);
	struct pending_sample sample;

	if (!pending)
		return;
	sample = *pending;
	if (bpf_map_delete_elem(&wait_pending, &tid) < 0 ||
	    sample.switches != switches_of(bpf_get_current_task_btf()))
		return;
	if (bpf_perf_event_output(context, &wait_events, BPF_F_CURRENT_CPU, sample.parts,
				  sizeof(sample.parts)) != -WAIT_ENOSPC)
		return;
	for (int i = 0; i < WAIT_SAMPLE_PARTS && sample.parts[i].ns; i++)
		wait_keep_stackless(bpf_get_current_task(), sample.parts[i].key,
				    sample.parts[i].ns);
}

/* Writes the current task's pending sample, to which the kernel adds registers and stacks. */
static __always_inline void wait_sample_flush(void *context)
{
	if (wait_sample_hz)
		wait_write_pending(context);
}

/*
 * For a wait of the current task that has just ended. This takes no lock, so a sample that finds no
 * room in the ring goes back on its pile.
 */
static __always_inline void wait_sample_now(void *context, __u64 victim, __u32 kind, __u64 key,
					    __u64 ns)
{
	struct wait_part part = { key, wait_weigh(victim, kind, ns) };
	struct wait_piles *cpu = bpf_map_lookup_elem(&wait_piles, &(__u32){ 0 });
	struct wait_pile *pile;

	if (!part.ns || !cpu ||
	    bpf_perf_event_output(context, &wait_events, BPF_F_CURRENT_CPU, &part, sizeof(part)) !=
		    -WAIT_ENOSPC)
		return;
	pile = wait_pile_of(cpu, victim, kind);
	if (part.ns + pile->ns + WAIT_STEP_MAX_NS < WAIT_PILE_MAX_NS)
		pile->ns += part.ns;
	else
		wait_lose_sample();
}

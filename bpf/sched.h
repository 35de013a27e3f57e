/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include "bpf/wait_sample.h"

/* The histogram's bounds are the first, and each ten times the one before. */
#define SCHED_FIRST_BOUND_NS 10000
#define SCHED_BOUNDS 6

/* What the programs can tell of a culprit. It is all that is left of a pair that finds no room. */
enum sched_class {
	SCHED_CLASS_NEIGHBOUR,
	SCHED_CLASS_HOST,
	SCHED_CLASS_UNKNOWN,
	SCHED_CLASSES,
};

/* A cgroup's waits. What the parts leave of the total has the class SCHED_CLASS_UNKNOWN. */
struct sched_waits {
	__u64 total_ns;
	__u64 self_ns;
	__u64 idle_ns; /* the CPU was on its way out of idle */
	__u64 quota_ns;
	__u64 class_ns[SCHED_CLASS_UNKNOWN]; /* its sched_pair entries are parts of these */
	__u64 max_ns;			     /* of the waits that ended or were found in progress */
	__u32 counts[SCHED_BOUNDS + 1];
	__u32 is_estimate;
};

enum sched_support {
	SCHED_UNSUPPORTED,
	SCHED_SUPPORTED,
	SCHED_DELAYS_DEQUEUE, /* supported, with Linux 6.12 or later */
};

enum sched_way {
	SCHED_WAY_NORMAL,
	SCHED_WAY_REALTIME, /* the culprit's task had a policy that goes before the fair one */
	SCHED_WAY_STOLEN,   /* the CPU handled the culprit's interrupts, or the hypervisor had it */
};

/* Key to the nanoseconds that one cgroup waited while another ran. */
struct sched_pair {
	__u64 victim;
	__u64 culprit; /* as in culprit_id.h */
	__u16 way;
	__u16 class;
	__u32 parts; /* 0 in a key. In a CPU's own table, see add_pair() */
};

static inline __attribute__((always_inline, unused)) __u64
sched_pair_key(const struct sched_pair *pair)
{
	return wait_key(WAIT_GROUP_CPU_CLASS + pair->class, pair->victim, pair->culprit, pair->way);
}

/* The entries of a CPU's own tables. Each is free while it is all zeros. */
struct sched_local_waits {
	__u64 victim;
	struct sched_waits waits;
};

struct sched_local_pair {
	struct sched_pair pair;
	__u64 ns;
};

static inline __attribute__((always_inline, unused)) __u32
sched_table_start(__u32 cpu_number, __u32 copy, __u32 entries)
{
	return (2 * cpu_number + copy) * entries;
}

enum spill_state {
	SPILL_NONE,
	SPILL_SOME,
	SPILL_FULL,
};

/* The enum spill_state of one copy of the two shared maps. */
struct sched_spill {
	__u32 waits, pairs;
};

/* The keys of the map sched_losses. */
enum sched_loss {
	SCHED_LOSS_WAITS,    /* their cgroup found no room */
	SCHED_LOSS_CULPRITS, /* a heavy pair found no room */
	SCHED_LOSS_TASKS,    /* a task's word was taken, and with it any wait before a migration */
	SCHED_LOSSES,
};

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The samples of an off-CPU profile, as the programs hand them to user space.
 *
 * A sample does not name its kind of wait or its culprit, since for disks and memory only user
 * space can tell those. It has the key of the sum that its wait was added to instead. When user
 * space blames that sum, it notes the result under the same key.
 */
#pragma once

#include "bpf/hash.h"

#define WAIT_SAMPLE_PARTS 8
#define WAIT_STACKLESS_KEYS 4096
#define WAIT_SAMPLE_KERNEL_DEPTH 48
/* The size of the kernel's struct pt_regs on x86-64, and of its user_regs on arm64. */
#define WAIT_SAMPLE_REGISTERS_X86 21
#define WAIT_SAMPLE_REGISTERS_ARM64 34

/* The lowest bits of a key. They are the key to use if the sum had no room and so has no blame. */
enum wait_group {
	WAIT_GROUP_STALL,
	WAIT_GROUP_LOCK,
	WAIT_GROUP_CPU_SELF,
	WAIT_GROUP_CPU_IDLE,
	WAIT_GROUP_CPU_QUOTA,
	WAIT_GROUP_CPU_CLASS, /* plus the enum sched_class */
	WAIT_GROUP_MASK = 7,
};

struct wait_part {
	__u64 key;
	__u64 ns; /* how much waiting it stands for; 0: the part is not in use */
};

/* In the map wait_pending, by thread id: a sample whose task has yet to give its stack. */
struct pending_sample {
	struct wait_part parts[WAIT_SAMPLE_PARTS];
	__u64 switches; /* the task's count, which cannot change while the wait lasts */
};

struct stackless_key {
	__u64 cgroup_id; /* in the hierarchy of perf_event */
	__u64 key;
};

/* What the task iterator writes for a task that has a pending sample and no CPU. */
struct waiting_task {
	__u32 host_tid; /* in the first PID namespace */
	__u32 pid, tid; /* in the reader's */
	__u32 has_user_stack;
	__u64 switches;
	__u64 cgroup_id; /* in the hierarchy of perf_event */
	__u64 registers[WAIT_SAMPLE_REGISTERS_ARM64];
	__u64 kernel_frames[WAIT_SAMPLE_KERNEL_DEPTH]; /* zeros follow the last */
};

/* What the profiler reads samples through: three maps, and the task iterator's link. */
enum wait_descriptor {
	WAIT_EVENTS_FD,
	WAIT_PENDING_FD,
	WAIT_STACKLESS_FD,
	WAIT_ITERATOR_FD,
	WAIT_DESCRIPTORS,
};

struct wait_descriptors {
	int fds[WAIT_DESCRIPTORS];
};

static inline __attribute__((always_inline, unused)) __u64 wait_key(__u32 group, __u64 victim,
								    __u64 culprit, __u64 detail)
{
	__u64 key = hash_add(hash_add(hash_add(0, victim), culprit), detail);

	return (key & ~(__u64)WAIT_GROUP_MASK) | group;
}

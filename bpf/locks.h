/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps of locks.bpf.c, which user space has mapped into its memory. */
#pragma once

#include "bpf/cgroup_id.h"
#include "bpf/cost.h"
#include "bpf/occupancy.h"
#include "bpf/wait_sample.h"

#define LOCK_STACK_DEPTH 24
#define LOCK_BUCKETS 5
/* The histogram's first bound, and the factor from each bound to the next. */
#define LOCK_FIRST_BOUND_NS 10000ULL
#define LOCK_BOUND_FACTOR 20
/* A sampled wait stands for a fractional number of waits, so callers count in these parts. */
#define LOCK_COUNT_PARTS 256

/* The tracepoint's flags. */
enum lock_flag {
	LOCK_SPIN = 1 << 0,
	LOCK_READ = 1 << 1,
	LOCK_WRITE = 1 << 2,
	LOCK_RT = 1 << 3,
	LOCK_PERCPU = 1 << 4,
	LOCK_MUTEX = 1 << 5,
};

enum lock_name {
	LOCK_UNNAMED,
	LOCK_MMAP,
	LOCK_SIGNALS,
	LOCK_RUN_QUEUE,
	LOCK_GLOBAL,
};

enum lock_loss {
	LOCK_LOSS_STARTS,  /* no room to note a wait's start: the wait is lost */
	LOCK_LOSS_TOTALS,  /* no room for its total: the wait is lost */
	LOCK_LOSS_HOLDERS, /* no room for its holder, who is then unknown */
	LOCK_LOSS_CALLERS, /* no room for its caller, which is then `other` */
	LOCK_LOSS_STACK,   /* the kernel gave no stack: likewise */
	LOCK_LOSS_STALE,   /* its end was never seen: the wait is lost */
	LOCK_LOSSES,
};

/* The waiter's own process. No culprit has this id. */
#define LOCK_HOLDER_IS_WAITER (AGENT_CGROUP_ID - 1)

/* A wait in progress. */
struct lock_wait {
	__u64 start_ns; /* 0: there is none */
	__u64 lock;
	__u64 progress; /* of the task: it cannot change while the wait lasts */
	__u64 holder;	/* as in culprit_id.h; 0 if unknown */
	/* How long the task had waited for a CPU in its life at the start, less what is counted. */
	__u64 queued_ns;
	__u32 nested; /* waits that were taken to be part of this one */
	__u16 flags;
	/* Nested waits in progress at the same address: a semaphore starts with its spinlock. */
	__u16 namesakes;
};

/*
 * A slot for the wait of a task that may sleep. Each task has its home in the first half of the
 * table. The second half is for those that find it taken, and no one unit may fill that. Of a
 * unit that holds much of it, only a sample of the waits gets in.
 */
struct lock_sleeper {
	__u64 key;	 /* LOCK_SLEEPER_KEY(); 0 if the slot is free */
	__u32 displaced; /* of a home: how many waits belong in it and are in another slot */
	/* Of another slot, as in occupancy.bpf.h. */
	__u16 counter, sampling_bits;
	struct lock_wait wait;
};

/* User space may free the slot of a wait that is this old, if its task no longer sleeps there. */
#define LOCK_ABANDONED_AFTER_NS 120000000000ULL

#define LOCK_SLEEPER_KEY(home, tid) ((__u64)(home) << 32 | (tid))
#define LOCK_SLEEPER_HOME(key) ((__u32)((key) >> 32))

struct lock_last_total {
	__u64 key;
	__u64 cgroup, holder; /* before they were taken for their units' */
	__u32 index;
};

/*
 * The holder that a CPU has last looked up. It is used until the next tick. The kernel frees a task
 * after an RCU grace period, so as a rule no other gets its address sooner.
 */
struct lock_last_holder {
	__u64 task, id;
	__u32 tick, waiter_tgid;
};

struct lock_cpu {
	struct lock_wait spin;
	__u32 spin_tid;
	__u32 ending; /* the end program is running, and would miss an interrupt's end */
	struct run_cost begin_cost, end_cost;
	struct lock_last_total last_total;
	struct lock_last_holder last_holder;
	/* Only one program claims. After an uncounted release, user space always searches. */
	__u64 slots_claimed, slots_released;
	__u64 nested;
	__u64 lost[LOCK_LOSSES];
} __attribute__((aligned(64)));

/* The start of each entry of the two tables below. */
struct lock_entry {
	__u64 key; /* a hash of what the entry is about; 0 if it is free */
	/* The list of used entries runs through the table: entry N names the Nth, plus one. */
	__u32 listed;
	__u16 flags;
	__u16 is_estimate;
	__u64 cgroup;
	__u64 wait_ns;
	__u64 max_ns;
};

/* Every wait, by cgroup, type and holder. Its sums only grow while it is in use. */
struct lock_total {
	struct lock_entry entry;
	__u64 holder;
	__u64 queued_ns;    /* the part that was a wait for a CPU, or was counted in progress */
	__s64 unsampled_ns; /* short waits that no caller accounts for yet */
	__u32 counts[LOCK_BUCKETS];
};

static inline __attribute__((always_inline, unused)) __u64 lock_sample_key(__u64 cgroup,
									   __u64 holder)
{
	return wait_key(WAIT_GROUP_LOCK, cgroup, holder, 0);
}

/* Addresses are kept as offsets from lock_control.anchor. 0 is one that lies too far from it. */
struct lock_site {
	__u32 name;   /* enum lock_name */
	__s32 global; /* the lock, with LOCK_GLOBAL */
	__s32 frames[LOCK_STACK_DEPTH];
};

/* The long waits and a sample of the short, by cgroup, type, lock and stack. */
struct lock_caller {
	struct lock_entry entry;
	__u64 long_count;
	__u64 short_count_parts;
	struct lock_site site;
};

enum lock_table {
	LOCK_TOTALS,
	LOCK_CALLERS,
	LOCK_TABLES,
};

/* Callers are the largest entries, and they are sampled, so their table has fewer. */
static inline __attribute__((unused)) __u32 lock_table_entries(enum lock_table table,
							       __u32 map_entries)
{
	return table == LOCK_TOTALS ? map_entries : (map_entries + 3) / 4;
}

/* A map's value holds an entry of each of two copies: the programs fill one, the other rests. */
#define LOCK_COPIES 2

/* What lock_inspect has found of a wait in progress, and has counted. */
struct lock_unfinished {
	__u64 cgroup, holder;
	__u64 ns, age_ns;
	__u64 sampling_bits; /* its slot's; they are in `ns` already */
};

struct lock_control {
	__u64 anchor; /* an address in the kernel's text; 0: take no stacks */
	__s32 globals_from, globals_to;
	__u32 active;	/* the copy to fill */
	__u32 sampling; /* see sampler.bpf.h */
	__u32 used[LOCK_TABLES][LOCK_COPIES];
	__u32 holders[LOCK_COPIES]; /* the totals that have one, and that all CPUs share */
};

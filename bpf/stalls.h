/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps of stalls.bpf.c, as far as user space reads them. */
#pragma once

#include "bpf/cost.h"
#include "bpf/culprit_id.h"
#include "bpf/occupancy.h"
#include "bpf/wait_sample.h"

/* The histogram's bounds are the first, and each ten times the one before. */
#define STALL_FIRST_BOUND_NS 10000
#define STALL_BOUNDS 6
#define STALL_STACK_DEPTH 16
#define DISK_SLOTS 1024
#define OOM_SLOTS 32

/* Each is switched on by itself. User space reads their results in this order. */
enum stall_part {
	STALLS_MEMORY,
	STALLS_IO,
	STALLS_FILE_LOCK,
	STALLS_MUTEX,
	STALLS_INTERRUPT,
	STALLS_BLOCKED,
	STALLS_PARTS,
	STALLS_SHARED = STALLS_PARTS, /* in the map of costs: the switch and the wakeup */
};

enum stall_reason {
	STALL_NONE,
	/* Asleep, and counted by the kernel as waiting for I/O. */
	STALL_DISK,
	STALL_DISK_READ,
	STALL_DISK_DIRTY, /* until dirty pages are written back */
	STALL_DISK_LIMIT, /* while the I/O limit of its cgroup held requests back */
	STALL_DISK_ASYNC, /* idle in the system call that collects the requests that it just made */
	/* Asleep, or with is_on_cpu running. */
	STALL_LIMIT_RECLAIM,
	STALL_NODE_RECLAIM,
	STALL_COMPACTION,
	STALL_MEMORY, /* any other sleep that the kernel counts as memory pressure */
	STALL_FILE_LOCK,
	STALL_PRIVATE_MUTEX,
	STALL_SHARED_MUTEX,
	STALL_INTERRUPT,
	STALL_UNINTERRUPTIBLE,
	STALL_STOPPED,
	/* User space tells these from the stack. */
	STALL_JOURNAL,
	STALL_SWAP_IN,
	STALL_KERNEL_LOCK,
	STALL_OTHER_IO, /* not for the disk that the task used last */
};

/* The place of STALL_INTERRUPT is a softirq's number plus one, or one of these. */
#define VECTOR_NET_RX 4
#define VECTOR_HARDWARE 64
#define VECTOR_STEAL 65

struct stall_key {
	__u64 victim;
	__u64 culprit; /* 0 if it is not known here */
	__u64 place;   /* a key of stall_places, or a vector; 0 if there is none */
	__u32 disk;    /* the sequence number of the last that the task used; 0 if none */
	__u16 reason;
	__u8 is_on_cpu;
	__u8 is_unseen_by_locks; /* it has a stack, and the lock programs did not see it begin */
};

static inline __attribute__((always_inline, unused)) __u64
stall_sample_key(const struct stall_key *key)
{
	__u64 detail = (__u64)key->disk << 32 | key->reason << 2 | key->is_unseen_by_locks << 1 |
		       key->is_on_cpu;

	return wait_key(WAIT_GROUP_STALL, hash_add(0, key->victim) ^ key->culprit, key->place,
			detail);
}

struct stall_sum {
	__u64 ns;
	__u64 max_ns;
	__u32 counts[STALL_BOUNDS + 1]; /* of the waits that ended */
	__u32 is_estimate;
};

/* An entry of a CPU's own table of sums. */
struct stall_local_sum {
	__u64 hash; /* of the key; 0 if the entry is free */
	struct stall_key key;
	struct stall_sum sum;
};

#define STALL_LOCAL_SUMS 64

static inline __attribute__((always_inline, unused)) __u32 stall_table_start(__u32 cpu_number,
									     __u32 copy)
{
	return (2 * cpu_number + copy) * STALL_LOCAL_SUMS;
}

union stall_place {
	__u32 frames[STALL_STACK_DEPTH]; /* the low half of each address */
	struct {
		char directory[24];
		char name[40];
	} file;
	__u64 words[8];
};

enum request_class {
	REQUEST_SMALL_READ,
	REQUEST_MEDIUM_READ,
	REQUEST_LARGE_READ,
	REQUEST_SMALL_WRITE,
	REQUEST_MEDIUM_WRITE,
	REQUEST_LARGE_WRITE,
	REQUEST_WITHOUT_DATA, /* a flush or a discard */
	REQUEST_CLASSES,
};

struct request_key {
	__u64 owner; /* 0: a kernel thread that works for several, such as the journal's */
	__u32 disk;
	__u32 class : 4;
	__u32 loop : 20;   /* the number of the loop device that passed it on, plus one; or 0 */
	__u32 evicted : 8; /* 0 in a key. Of a request in flight: how many more it stands for */
};

/* Block requests that have ended. */
struct request_sum {
	__u64 count, bytes;
	__u64 ns, min_ns, max_ns;
	__u64 alone_count, alone_ns; /* no other began or ended on the disk while these ran */
	__u64 is_estimate;
};

/* The entries of one copy's hash maps, until user space empties them. It has its own cache line. */
struct stall_map_use {
	__u32 sums[2]; /* without and with STALL_INTERRUPT */
	__u32 requests;
} __attribute__((aligned(64)));

/* In the map disks, at its sequence number modulo the number of slots. */
struct disk {
	__u64 sequence;
	__u64 last_event_ns;
	char name[32];
};

/* In the map oom_kills, at its number modulo the number of slots. */
struct oom_kill {
	__u64 number; /* from 1 on */
	__u64 victim, trigger;
	__u64 last_reclaim; /* the enum stall_reason of what the trigger tried last */
	char victim_name[16], trigger_name[16];
};

/* The keys of the map stall_losses. */
enum stall_loss {
	STALL_LOST_STARTS,     /* no room for a wait in progress */
	STALL_LOST_SUMS,       /* no room for its sum */
	STALL_LOST_ENDS,       /* its wakeup, or a request's end, was never seen */
	STALL_LOST_REQUESTS,   /* no room for a sum of block requests */
	STALL_LOST_INTERRUPTS, /* no room for a sum of interrupts */
	STALL_LOSSES,
};

/* The numbers differ between architectures, and the programs are the same for all. */
struct stall_syscalls {
	__s32 futex, flock, fcntl, io_getevents, io_pgetevents, io_uring_enter;
};

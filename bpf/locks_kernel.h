/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the lock programs read of the kernel. libbpf ignores a name's part from ___ on. */
#pragma once

#include "bpf/kernel.h"

#define OWNER_FLAGS 7UL
#define MUTEX_HAS_WAITERS 1UL
#define RWSEM_READER_OWNED 1UL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__s64 counter;
} atomic_long_t;

struct mutex___locks {
	atomic_long_t owner;
};

struct rw_semaphore___locks {
	atomic_long_t owner;
};

struct mm_struct___locks {
	struct rw_semaphore___locks mmap_lock;
};

struct sighand_struct___locks {
	struct spinlock {
	} siglock;
};

struct cfs_rq___locks {
	struct rq___locks *rq;
};

struct rq___locks {
	struct raw_spinlock {
	} __lock;
	struct cfs_rq___locks cfs;
};

struct task_struct___locks {
	struct mm_struct___locks *mm;
	struct sighand_struct___locks *sighand;
	__u64 utime;
	unsigned long nvcsw, nivcsw;
};

#pragma clang attribute pop

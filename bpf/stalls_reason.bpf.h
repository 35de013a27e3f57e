/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells why a task sleeps, from its state, its system call and its note. */
#pragma once

#include "bpf/stalls_file_lock.bpf.h"
#include "bpf/stalls_io.bpf.h"
#include "bpf/stalls_memory.bpf.h"
#include "bpf/stalls_open.bpf.h"

#define FUTEX_COMMAND 0x7f
#define FUTEX_PRIVATE 0x80
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
/* The values on which threads wait for a contended mutex. Condition variables wait otherwise. */
#define GLIBC_MUTEX_CONTENDED 2
#define MUSL_MUTEX_CONTENDED 0x80000010U
/* A robust one holds this and its owner's thread id, and its futex is never private. */
#define FUTEX_WAITERS 0x80000000U
#define PID_LIMIT (1U << 22)
/* More than glibc's struct pthread. */
#define GLIBC_THREAD_BYTES 4096

struct syscall {
	__s32 number; /* negative outside one, as in a page fault */
	__u64 args[3];
};

/* The pointer is a typed one, or else any. The first is much quicker to read. */
#define READ_FIELD(is_typed, pointer, field) \
	((is_typed) ? (pointer)->field : BPF_CORE_READ(pointer, field))
#define READ_BIT(is_typed, pointer, field)                   \
	((is_typed) ? BPF_CORE_READ_BITFIELD(pointer, field) \
		    : BPF_CORE_READ_BITFIELD_PROBED(pointer, field))

static __always_inline struct syscall read_syscall(const void *registers, bool is_typed)
{
	const struct pt_regs___arm64 *arm64 = registers;
	const struct pt_regs___x86 *x86 = registers;

	if (bpf_core_field_exists(x86->orig_ax))
		return (struct syscall){ READ_FIELD(is_typed, x86, orig_ax),
					 { READ_FIELD(is_typed, x86, di),
					   READ_FIELD(is_typed, x86, si),
					   READ_FIELD(is_typed, x86, dx) } };
	if (bpf_core_field_exists(arm64->syscallno))
		return (struct syscall){ READ_FIELD(is_typed, arm64, syscallno),
					 { READ_FIELD(is_typed, arm64, orig_x0),
					   READ_FIELD(is_typed, arm64, regs[1]),
					   READ_FIELD(is_typed, arm64, regs[2]) } };
	return (struct syscall){ -1 };
}

/*
 * glibc tells the kernel of two members of each thread's struct, and musl does not. That matters
 * because musl's pthread_join() and condition variables wait just as glibc's mutexes do.
 */
static __always_inline bool runs_glibc(const struct task_struct___stalls *task)
{
	const struct task_struct___futex *newer = (const void *)task;
	__u64 list = 0;

	if (bpf_core_field_exists(task->robust_list))
		list = (__u64)BPF_CORE_READ(task, robust_list);
	else if (bpf_core_field_exists(newer->futex.robust_list))
		list = (__u64)BPF_CORE_READ(newer, futex.robust_list);
	return list && list - (__u64)BPF_CORE_READ(task, clear_child_tid) + GLIBC_THREAD_BYTES <
			       2ULL * GLIBC_THREAD_BYTES;
}

static __always_inline bool waits_for_mutex(__u64 task, const struct syscall *call)
{
	__u32 command = call->args[1] & FUTEX_COMMAND, value = call->args[2];

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
		return true;
	if (command != FUTEX_WAIT)
		return false;
	if (value == GLIBC_MUTEX_CONTENDED ||
	    (!(call->args[1] & FUTEX_PRIVATE) && value > FUTEX_WAITERS &&
	     value <= FUTEX_WAITERS + PID_LIMIT && value != MUSL_MUTEX_CONTENDED))
		return runs_glibc((const void *)task);
	return value == MUSL_MUTEX_CONTENDED;
}

static __always_inline void describe_async_io(struct open_stall *stall)
{
	const struct task_struct___stalls *task = (const void *)stall->task;
	struct task_note *note = note_find(BPF_CORE_READ(task, pid));

	if (note && note->is_unawaited && note->use != DISK_DIRTIED)
		stall->key.disk = io_take_disk(note, BPF_CORE_READ(task, nvcsw));
	if (stall->task == bpf_get_current_task())
		stall->io_group = io_limiting_group();
	if (stall->key.disk || stall->io_group)
		stall->key.reason = STALL_DISK_ASYNC;
}

static __always_inline bool collects_requests(__s32 number)
{
	return number == syscalls.io_getevents || number == syscalls.io_pgetevents ||
	       number == syscalls.io_uring_enter;
}

static __always_inline bool may_be_wait(__s32 number)
{
	return number == syscalls.futex || number == syscalls.flock || number == syscalls.fcntl ||
	       collects_requests(number);
}

/* Most interruptible sleeps are idleness. This leaves their reason STALL_NONE. */
__noinline int describe_interruptible(struct open_stall *stall, const struct syscall *call)
{
	if (!stall || !call)
		return 0;
	if (call->number == syscalls.futex) {
		if (part_runs(STALLS_MUTEX) && waits_for_mutex(stall->task, call))
			stall->key.reason = call->args[1] & FUTEX_PRIVATE ? STALL_PRIVATE_MUTEX
									  : STALL_SHARED_MUTEX;
	} else if (call->number == syscalls.flock || call->number == syscalls.fcntl) {
		if (!part_runs(STALLS_FILE_LOCK) ||
		    (call->number == syscalls.fcntl && (__u32)call->args[1] != F_SETLKW &&
		     (__u32)call->args[1] != F_OFD_SETLKW))
			return 0;
		stall->key.reason = STALL_FILE_LOCK;
		file_lock_describe(stall, call->args[0], call->number == syscalls.flock);
	} else if (collects_requests(call->number)) {
		describe_async_io(stall);
	}
	return 0;
}

/* The freezer takes a task out of its wait, and puts it to sleep in the same system call. */
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): libbpf sets the size of a bit field */
static __always_inline bool is_frozen(const struct task_struct___stalls *task, bool is_typed)
{
	return READ_BIT(is_typed, task, frozen);
}
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

/* The other signals that stop a task come from a terminal, whose user wants that. */
static __always_inline bool is_stopped(const struct task_struct___stalls *task, bool is_typed,
				       __u32 state)
{
	return state & TASK_IS_STOPPED &&
	       (READ_FIELD(is_typed, task, jobctl) & JOBCTL_STOP_SIGMASK) == SIGSTOP;
}

static __always_inline enum stall_reason disk_reason(const struct task_note *note, __u32 state)
{
	if (note && note->use == DISK_DIRTIED && state & TASK_WAKEKILL)
		return STALL_DISK_DIRTY;
	return note && note->use == DISK_READ ? STALL_DISK_READ : STALL_DISK;
}

/*
 * Returns whether only the stack can tell more. In a page fault, the disk may be the swap. A sleep
 * that does not follow a request at once may be for a network filesystem.
 */
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): libbpf sets the size of a bit field */
static __always_inline bool describe_uninterruptible(struct open_stall *stall, bool is_current,
						     bool is_in_syscall, __u32 state)
{
	const struct task_struct___stalls *task =
		is_current ? current_task() : (const void *)stall->task;
	struct task_note *note = note_find(stall->tid);
	bool follows_request = note && note->is_unawaited && note->use != DISK_DIRTIED;

	stall->key.disk = io_take_disk(note, READ_FIELD(is_current, task, nvcsw));
	if (note && note->reclaim) {
		stall->key.reason = note->reclaim;
		return true;
	}
	if (bpf_core_field_exists(task->in_memstall) && READ_BIT(is_current, task, in_memstall)) {
		stall->key.reason = STALL_MEMORY;
		return true;
	}
	stall->io_group = io_group_enter(
		is_current ? current_io_group() : probe_io_group(stall->task), stall->key.victim);
	if (!READ_BIT(is_current, task, in_iowait)) {
		stall->key.reason = STALL_UNINTERRUPTIBLE;
		return true;
	}
	stall->key.reason = disk_reason(stall->key.disk ? note : NULL, state);
	return (stall->key.disk && !follows_request) || !is_in_syscall;
}
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

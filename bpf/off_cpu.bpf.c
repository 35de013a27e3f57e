// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Takes the stacks of the samples that wait_sample.bpf.h leaves pending. */
#include "bpf/wait_sample.bpf.h"

#define RWSEM_WRITER_LOCKED 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct seq_file;

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct upid {
	int nr;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	__s64 counter;
} atomic_long_t;

struct rw_semaphore {
	atomic_long_t count;
};

struct mm_struct {
	struct rw_semaphore mmap_lock;
};

struct task_struct___off_cpu {
	struct pid *thread_pid;
	struct task_struct___off_cpu *group_leader;
	struct mm_struct *mm;
};

struct pt_regs {
	unsigned long orig_ax;
};

#pragma clang attribute pop

/* Linux 6.15 and later. */
SEC("tp_btf/sched_exit_tp")
int off_cpu_arrival(void *context)
{
	wait_sample_flush(context);
	return 0;
}

/* Older kernels: on finish_task_switch(), which runs in the task that has just got the CPU. */
SEC("kprobe")
int off_cpu_kprobe(void *context)
{
	wait_sample_flush(context);
	return 0;
}

/* A task that is picked after its last arrival would leave its sample behind. */
SEC("tp_btf/sched_process_free")
int off_cpu_free(__u64 *args)
{
	__u32 tid = ((const struct task_struct *)args[0])->pid;

	bpf_map_delete_elem(&wait_pending, &tid);
	return 0;
}

static __always_inline __u32 pid_for_reader(const struct task_struct___off_cpu *task)
{
	const struct task_struct___off_cpu *reader = (const void *)bpf_get_current_task_btf();
	const struct upid *number =
		(const void *)(address_of(task->thread_pid) +
			       bpf_core_field_offset(struct pid, numbers) +
			       (__u64)reader->thread_pid->level * bpf_core_type_size(struct upid));

	return BPF_CORE_READ(number, nr);
}

/* Reading the stack takes mmap_lock, so the reader would join a wait for it. */
static __always_inline bool has_readable_stack(const struct task_struct *task)
{
	const struct mm_struct *mm = ((const struct task_struct___off_cpu *)task)->mm;

	if (!mm || task->flags & PF_KTHREAD)
		return false;
	return !bpf_core_field_exists(mm->mmap_lock.count) ||
	       !(mm->mmap_lock.count.counter & RWSEM_WRITER_LOCKED);
}

/* Lists the tasks that still wait. One thread reads it, and copies their user stacks itself. */
SEC("iter/task")
int off_cpu_waiting(struct bpf_iter__task *context)
{
	static struct waiting_task found;
	struct task_struct *task = context->task;
	const struct task_struct___off_cpu *more = (const void *)task;
	const struct pending_sample *sample;
	__u32 tid;

	if (!task)
		return 0;
	tid = task->pid;
	sample = bpf_map_lookup_elem(&wait_pending, &tid);
	if (!sample || sample->switches != switches_of(task))
		return 0;
	__builtin_memset(&found, 0, sizeof(found));
	found.host_tid = tid;
	found.pid = pid_for_reader(more->group_leader);
	found.tid = pid_for_reader(more);
	found.has_user_stack = has_readable_stack(task);
	found.switches = sample->switches;
	found.cgroup_id = perf_cgroup_id(address_of(task));
	if (!(task->flags & PF_KTHREAD))
		bpf_probe_read_kernel(found.registers,
				      sizeof(__u64) *
					      (bpf_core_field_exists(struct pt_regs, orig_ax)
						       ? WAIT_SAMPLE_REGISTERS_X86
						       : WAIT_SAMPLE_REGISTERS_ARM64),
				      (const void *)bpf_task_pt_regs(task));
	bpf_get_task_stack(task, found.kernel_frames, sizeof(found.kernel_frames), 0);
	bpf_seq_write(context->meta->seq, &found, sizeof(found));
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

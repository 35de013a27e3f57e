#include "profile/waiting_tasks.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/user.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"
#include "profile/registers.h"

/* In the order of a perf sample. Returns the stack pointer, or 0 for a task that is not 64-bit. */
static uint64_t take_registers(const struct waiting_task *task, uint64_t ret[REGISTER_COUNT])
{
#if defined(__x86_64__)
	const unsigned int user_code_segment = 0x33;
	struct user_regs_struct in = {};

	memcpy(&in, task->registers, WAIT_SAMPLE_REGISTERS_X86 * sizeof(uint64_t));
	memcpy(ret,
	       (uint64_t[]){ in.rax, in.rbx, in.rcx, in.rdx, in.rsi, in.rdi, in.rbp, in.rsp, in.rip,
			     in.r8, in.r9, in.r10, in.r11, in.r12, in.r13, in.r14, in.r15 },
	       REGISTER_COUNT * sizeof(uint64_t));
	return (uint16_t)in.cs == user_code_segment ? in.rsp : 0;
#else
	const unsigned int mode_is_32_bit = 0x10;

	memcpy(ret, task->registers, REGISTER_COUNT * sizeof(uint64_t));
	return task->registers[REGISTER_COUNT] & mode_is_32_bit ? 0 : ret[REGISTER_SP];
#endif
}

/* Unlike process_vm_readv(), this file does not wait for a tenant's userfaultfd. */
static uint32_t copy_stack(const char *proc, const struct waiting_task *task, uint64_t from,
			   char *room, uint32_t size)
{
	_cleanup_close_ int fd = -1;
	char path[PATH_MAX];
	ssize_t count;

	snprintf(path, sizeof(path), "%s/%u/task/%u/mem", proc, task->pid, task->tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	count = fd < 0 ? 0 : pread(fd, room, size, (off_t)from);
	return count > 0 ? count & ~7 : 0;
}

/* A task takes its sample when it gets a CPU. So if it is still there, the copy is of its wait. */
static bool take_sample(int pending_fd, const struct waiting_task *task, struct pending_sample *ret)
{
	if (bpf_map_lookup_and_delete_elem(pending_fd, &task->host_tid, ret) < 0)
		return false;
	if (ret->switches != task->switches)
		bpf_map_update_elem(pending_fd, &task->host_tid, ret, BPF_NOEXIST);
	return ret->switches == task->switches;
}

static uint32_t take_chain(const struct waiting_task *task, uint64_t *ret)
{
	uint32_t length = 0;

	ret[length++] = PERF_CONTEXT_KERNEL;
	for (size_t i = 0; i < WAIT_SAMPLE_KERNEL_DEPTH && task->kernel_frames[i]; i++)
		ret[length++] = task->kernel_frames[i];
	return length;
}

static FILE *open_iterator(const struct wait_descriptors *descriptors)
{
	uint32_t first;
	FILE *file;
	int fd;

	if (bpf_map_get_next_key(descriptors->fds[WAIT_PENDING_FD], NULL, &first) < 0)
		return NULL;
	fd = bpf_iter_create(descriptors->fds[WAIT_ITERATOR_FD]);
	file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		closep(&fd);
	return file;
}

void waiting_tasks_read(const struct wait_descriptors *descriptors, const char *proc,
			uint32_t stack_size, bool (*each)(struct record *record, void *context),
			void *context)
{
	_cleanup_(fclosep) FILE *tasks = open_iterator(descriptors);
	_cleanup_free_ char *stack = tasks ? malloc(stack_size + 1) : NULL;
	struct waiting_task task;

	while (stack && fread(&task, sizeof(task), 1, tasks) == 1) {
		uint64_t registers[REGISTER_COUNT], chain[1 + WAIT_SAMPLE_KERNEL_DEPTH];
		uint64_t stack_pointer = take_registers(&task, registers);
		struct record record = { PERF_RECORD_SAMPLE, task.pid, task.tid,
					 clock_monotonic_ns() };
		struct pending_sample pending;

		record.sample = (struct sample_record){
			.cgroup_id = task.cgroup_id,
			.chain = chain,
			.chain_length = take_chain(&task, chain),
			.registers = stack_pointer ? registers : NULL,
			.stack = stack,
			.waits = pending.parts,
			.wait_count = WAIT_SAMPLE_PARTS,
		};
		if (stack_pointer && task.has_user_stack)
			record.sample.stack_size =
				copy_stack(proc, &task, stack_pointer, stack, stack_size);
		if (take_sample(descriptors->fds[WAIT_PENDING_FD], &task, &pending) &&
		    !each(&record, context))
			return;
	}
}

void waiting_tasks_read_stackless(const struct wait_descriptors *descriptors,
				  bool (*each)(struct record *record, void *context), void *context)
{
	int fd = descriptors->fds[WAIT_STACKLESS_FD];
	struct stackless_key key;
	struct wait_part part;

	/* The programs may add keys as fast as this takes them. */
	for (int i = 0; i < WAIT_STACKLESS_KEYS && bpf_map_get_next_key(fd, NULL, &key) == 0 &&
			bpf_map_lookup_and_delete_elem(fd, &key, &part.ns) == 0;
	     i++) {
		struct record record = {
			PERF_RECORD_SAMPLE,
			.sample = { .cgroup_id = key.cgroup_id, .waits = &part, .wait_count = 1 },
		};

		part.key = key.key;
		if (!each(&record, context))
			return;
	}
}

#include "profile/tasks.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/text.h"

/* A thread runs on in the kernel after its exit record, for long if it has much memory to free. */
#define ENDED_KEPT_NS (2 * NS_PER_SECOND)
/* No record tells of an unmapping, so a tenant could grow the list without end. */
#define MAPPINGS_MAX 4096

void process_unmap_all(struct process *process)
{
	for (size_t i = 0; i < process->mapping_count; i++)
		mapped_file_unref(process->mappings[i].file);
	free(TAKE_PTR(process->mappings));
	process->mapping_count = 0;
	process->jit_key = process->jit_retry_ns = 0;
}

/* The first mapping that ends after the address. */
static size_t position_of(const struct process *process, uint64_t address)
{
	size_t low = 0, high = process->mapping_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (process->mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *process_find(const struct process *process, uint64_t address)
{
	size_t at = position_of(process, address);

	return at < process->mapping_count && process->mappings[at].start <= address
		       ? &process->mappings[at]
		       : NULL;
}

static struct mapping part_of(const struct mapping *whole, uint64_t start, uint64_t end)
{
	if (whole->file)
		whole->file->references++;
	return (struct mapping){ start, end, whole->offset + (start - whole->start), whole->file };
}

void process_map(struct tasks *tasks, struct process *process, const struct mmap_record *map,
		 const char *path)
{
	size_t count = process->mapping_count, first = position_of(process, map->start), last;
	struct mapping *all, parts[3];
	size_t part_count = 0;

	for (last = first; last < count && process->mappings[last].start < map->end;)
		last++;
	if (map->start >= map->end || count - (last - first) >= MAPPINGS_MAX)
		return;
	all = reallocarray(process->mappings, count + 2, sizeof(*all));
	if (!all)
		return;
	if (first < last && all[first].start < map->start)
		parts[part_count++] = part_of(&all[first], all[first].start, map->start);
	parts[part_count++] = (struct mapping){ map->start, map->end, map->offset,
						files_get(tasks->files, map, path) };
	if (first < last && all[last - 1].end > map->end)
		parts[part_count++] = part_of(&all[last - 1], map->end, all[last - 1].end);
	for (size_t i = first; i < last; i++)
		mapped_file_unref(all[i].file);
	memmove(all + first + part_count, all + last, (count - last) * sizeof(*all));
	memcpy(all + first, parts, part_count * sizeof(*all));
	process->mappings = all;
	process->mapping_count = count - (last - first) + part_count;
}

static void process_unref(struct tasks *tasks, struct process *process)
{
	if (!process || --process->references > 0)
		return;
	if (idmap_get(&tasks->processes, process->pid) == process)
		idmap_remove(&tasks->processes, process->pid);
	process_unmap_all(process);
	free(process);
}

static struct process *process_get(struct tasks *tasks, uint32_t pid)
{
	struct process *process = idmap_get(&tasks->processes, pid) ?: calloc(1, sizeof(*process));

	if (!process || idmap_put(&tasks->processes, pid, process) < 0) {
		free(process);
		return NULL;
	}
	process->pid = pid;
	process->references++;
	return process;
}

struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct thread *thread = idmap_get(&tasks->threads, tid);
	struct process *process;

	if (thread && thread->process == idmap_get(&tasks->processes, pid))
		return thread;
	process = process_get(tasks, pid);
	if (!process)
		return NULL;
	thread = thread ?: calloc(1, sizeof(*thread));
	if (!thread || idmap_put(&tasks->threads, tid, thread) < 0) {
		process_unref(tasks, process);
		free(thread);
		return NULL;
	}
	process_unref(tasks, thread->process);
	*thread = (struct thread){ process };
	return thread;
}

static void inherit(struct process *child, const struct process *parent)
{
	child->parent_pid = parent->pid;
	child->mount_namespace = parent->mount_namespace;
	child->mappings = calloc(parent->mapping_count + 1, sizeof(*child->mappings));
	for (size_t i = 0; child->mappings && i < parent->mapping_count; i++) {
		const struct mapping *mapping = &parent->mappings[i];

		child->mappings[child->mapping_count++] =
			part_of(mapping, mapping->start, mapping->end);
	}
}

static void apply_fork(struct tasks *tasks, const struct record *record)
{
	bool is_process = record->pid != record->parent.pid;
	const struct thread *parent;
	struct thread *thread;

	/* The number may have been that of another process. */
	if (is_process)
		idmap_remove(&tasks->processes, record->pid);
	thread = tasks_thread(tasks, record->pid, record->tid);
	parent = idmap_get(&tasks->threads, record->parent.tid);
	if (!thread)
		return;
	thread->ended_ns = 0;
	if (!parent || parent == thread)
		return;
	memcpy(thread->name, parent->name, sizeof(thread->name));
	if (is_process)
		inherit(thread->process, parent->process);
}

void tasks_apply(struct tasks *tasks, const struct record *record)
{
	struct thread *thread;

	/* Tasks outside our PID namespace all have the number 0. */
	if ((int32_t)record->pid <= 0 || (int32_t)record->tid <= 0)
		return;
	if (record->type == PERF_RECORD_FORK) {
		apply_fork(tasks, record);
		return;
	}
	thread = tasks_thread(tasks, record->pid, record->tid);
	if (!thread)
		return;
	if (record->type == PERF_RECORD_EXIT) {
		thread->ended_ns = record->time_ns;
	} else if (record->type == PERF_RECORD_MMAP2) {
		process_map(tasks, thread->process, &record->mmap, record->text);
	} else if (record->type == PERF_RECORD_NAMESPACES && record->pid == record->tid) {
		thread->process->mount_namespace = record->mount_namespace;
	} else if (record->type == PERF_RECORD_COMM) {
		snprintf(thread->name, sizeof(thread->name), "%s", record->text);
		if (!record->is_exec)
			return;
		process_unmap_all(thread->process);
		/* A thread that calls exec takes the number of the first, which has exited. */
		thread->ended_ns = 0;
	}
}

uint32_t tasks_neighbour(const struct tasks *tasks, const struct process *process)
{
	const struct process *other;
	uint32_t lowest = 0;

	/* The lowest number is most likely the container's first process, which stays. */
	idmap_for_each(other, &tasks->processes) {
		const struct thread *first;

		if (other == process || !other->mount_namespace || !other->mapping_count ||
		    other->mount_namespace != process->mount_namespace)
			continue;
		first = idmap_get(&tasks->threads, other->pid);
		if (first && !first->ended_ns && (!lowest || other->pid < lowest))
			lowest = other->pid;
	}
	return lowest;
}

struct process *tasks_parent(const struct tasks *tasks, struct process *process)
{
	_cleanup_(buf_done) struct buf status = {};
	uint64_t pid = 0;
	struct process *parent;
	char path[PATH_MAX];

	if (!process->parent_pid) {
		snprintf(path, sizeof(path), "%s/%u/status", tasks->files->proc, process->pid);
		if (file_read_all(AT_FDCWD, path, 1 << 20, &status) >= 0 && status.data)
			text_find_number(status.data, "\nPPid:", &pid);
		process->parent_pid = pid ?: UINT32_MAX;
	}
	parent = idmap_get(&tasks->processes, process->parent_pid);
	return parent && parent->mount_namespace == process->mount_namespace ? parent : NULL;
}

struct sweep {
	struct tasks *tasks;
	uint64_t now_ns;
};

static bool sweep_thread(void *value, void *context)
{
	const struct sweep *sweep = context;
	struct thread *thread = value;

	if (sweep->now_ns != UINT64_MAX &&
	    (!thread->ended_ns || sweep->now_ns < thread->ended_ns + ENDED_KEPT_NS))
		return false;
	process_unref(sweep->tasks, thread->process);
	free(thread);
	return true;
}

void tasks_sweep(struct tasks *tasks, uint64_t now_ns)
{
	idmap_prune(&tasks->threads, sweep_thread, &(struct sweep){ tasks, now_ns });
}

void tasks_done(struct tasks *tasks)
{
	tasks_sweep(tasks, UINT64_MAX);
	idmap_done(&tasks->threads);
	idmap_done(&tasks->processes);
}

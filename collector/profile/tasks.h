/* The node's threads and processes, and what code each process has mapped where. */
#pragma once

#include "profile/files.h"

#define THREAD_NAME_SIZE 16

struct mapping {
	uint64_t start, end, offset;
	struct mapped_file *file; /* NULL: code that was made at run time */
	bool is_examined;	  /* by moved_text_restore() */
};

struct process {
	unsigned int references; /* by its threads */
	uint32_t pid;
	uint32_t parent_pid; /* 0 until it is known */
	uint64_t mount_namespace;
	struct mapping *mappings; /* sorted and apart */
	size_t mapping_count;
	uint64_t jit_key;      /* of its perf map among the binaries; 0 if it has none */
	uint64_t jit_retry_ns; /* when to look for one again */
};

struct thread {
	struct process *process;
	uint64_t ended_ns; /* 0 while it lives */
	char name[THREAD_NAME_SIZE];
};

/* Start one as { .files = files }. */
struct tasks {
	struct files *files;
	struct idmap threads, processes;
	bool was_denied; /* the last scan was not allowed to read the mappings of some */
};

void tasks_done(struct tasks *tasks);
/* Finds or adds a thread, and its process. NULL if there is no memory. */
struct thread *tasks_thread(struct tasks *tasks, uint32_t pid, uint32_t tid);
/* Takes a fork, exit, comm, mmap2 or namespaces record. They must come in the order of time. */
void tasks_apply(struct tasks *tasks, const struct record *record);
/* Forgets the threads that ended some time before now_ns. */
void tasks_sweep(struct tasks *tasks, uint64_t now_ns);
/* Another process that lives in the same mount namespace, or 0. */
uint32_t tasks_neighbour(const struct tasks *tasks, const struct process *process);

/* The process that this one was forked from, if it is in the same mount namespace, or NULL. */
struct process *tasks_parent(const struct tasks *tasks, struct process *process);

/* Replaces whatever the range held. */
void process_map(struct tasks *tasks, struct process *process, const struct mmap_record *map,
		 const char *path);
void process_unmap_all(struct process *process);
struct mapping *process_find(const struct process *process, uint64_t address);

/* tasks_scan.c */

/* Reads all tasks from /proc. Calls back after each process, and stops if that returns false. */
void tasks_scan(struct tasks *tasks, bool (*go_on)(void *context), void *context);

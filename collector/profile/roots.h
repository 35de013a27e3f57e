/*
 * The root directories of processes, held for a moment: on a busy node a short job's samples are
 * handled after its end, and its debug files and perf map must still be found.
 */
#pragma once

#include "base/idmap.h"

/* All zeros is an empty one. */
struct roots {
	struct idmap by_pid;
};

/* Holds the process's root until then, unless count_max are held already. */
void roots_hold(struct roots *roots, const char *proc, uint32_t pid, uint64_t until_ns,
		size_t count_max);
/* As tenant_open(), also for a process that has ended while it was held. */
int roots_open(const struct roots *roots, const char *proc, uint32_t pid, const char *path);
/* The same for its /tmp/perf-PID.map, where PID is its number in its own PID namespace. */
int roots_open_perf_map(const struct roots *roots, const char *proc, uint32_t pid);
void roots_sweep(struct roots *roots, uint64_t now_ns);
void roots_done(struct roots *roots);

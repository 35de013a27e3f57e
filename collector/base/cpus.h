/* Sets of CPUs, as sysfs lists them: "0-3,8". All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define CPUS_MAX 8192 /* the most that a kernel can be built for */

struct cpus {
	uint64_t words[CPUS_MAX / 64];
	int end; /* one more than the highest */
};

/* -EINVAL if the text is no list. An empty text is an empty set. */
int cpus_parse(const char *text, struct cpus *ret);
int cpus_read(int dir_fd, const char *path, struct cpus *ret);
/* Reads one of the node's lists under sys: "online", "present" or "possible". */
int cpus_read_node(const char *sys, const char *which, struct cpus *ret);
/* The CPU's socket, or -1 if it is unknown. */
int cpus_socket(const char *sys, int cpu);
int cpus_count(const struct cpus *cpus);
void cpus_format(const struct cpus *cpus, struct buf *out);

static inline bool cpus_has(const struct cpus *cpus, int cpu)
{
	return cpu >= 0 && cpu < cpus->end && (cpus->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void cpus_add(struct cpus *cpus, int cpu)
{
	cpus->words[cpu / 64] |= 1ULL << (cpu % 64);
	cpus->end = MAX(cpus->end, cpu + 1);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define cpus_for_each(cpu, cpus)                    \
	for (int cpu = 0; cpu < (cpus)->end; cpu++) \
		if (cpus_has(cpus, cpu))
/* NOLINTEND(bugprone-macro-parentheses) */

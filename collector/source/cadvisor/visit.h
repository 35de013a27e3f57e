/* One reading of a cgroup's figures: what the readers of its controllers share. */
#pragma once

#include "source/cadvisor/figures.h"

struct visit {
	struct figures *figures;
	const struct source_env *env;
	const char *path;
	const struct cgroup_stats *stats; /* may be NULL */
	bool tried_v2;
	int v2_fd;
	int err;
	char text[8192]; /* a newline, and then the file that was read last */
};

static inline bool visit_is_v2(const struct visit *visit, enum hierarchy_use use)
{
	return visit->env->cgroupfs->hierarchies[use].is_v2;
}

static inline bool visit_is_root(const struct visit *visit)
{
	return !visit->path[1];
}

static inline bool visit_has(const struct visit *visit, enum cgroup_part part)
{
	return cgroup_stats_have(visit->stats, part);
}

/* Whether the snapshot neither has that part nor rules it out. */
static inline bool visit_needs_files(const struct visit *visit, enum cgroup_part part)
{
	return !visit_has(visit, part) && !cgroup_stats_lack(visit->stats, part);
}

/* visit.c. Those that return bool tell whether the file was read. */

bool visit_note_result(struct visit *visit, ssize_t result);
bool visit_read(struct visit *visit, enum hierarchy_use use, const char *name);
bool visit_read_long(struct visit *visit, enum hierarchy_use use, const char *name,
		     struct buf *out);
/* Sets a figure from the number after the key in the file that was read last. */
void visit_take(struct visit *visit, enum figure figure, const char *key, uint64_t factor);
/* Of a file with one number. "max" and its like give 0. */
bool visit_take_file(struct visit *visit, enum figure figure, enum hierarchy_use use,
		     const char *name);

/* visit_cpu.c and visit_memory.c. The snapshot's limits are taken even without `reads_limits`. */

void visit_cpu(struct visit *visit, bool reads_all);
void visit_memory_usage(struct visit *visit, bool reads_limits);
void visit_memory_stat(struct visit *visit);
/* The files of what the snapshot has besides the usage and the limits. */
void visit_memory_counters(struct visit *visit);

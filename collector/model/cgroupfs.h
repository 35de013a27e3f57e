/* Where this node's cgroup files are. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "model/unit.h"

enum hierarchy_use {
	HIERARCHY_UNITS, /* where units are found: cgroup v2 if it is mounted */
	HIERARCHY_PERF_EVENT,
	HIERARCHY_CPU,
	HIERARCHY_CPUACCT,
	HIERARCHY_MEMORY,
	HIERARCHY_USES,
};

struct hierarchy {
	char *path; /* of its mount; NULL if there is none */
	int fd;
	bool is_v2;
};

/* Several uses can be served by one mount. A unit has the same path in each hierarchy. */
struct cgroupfs {
	struct hierarchy hierarchies[HIERARCHY_USES];
};

/* BPF programs see the ids of cgroup v2 only. */
static inline bool cgroupfs_has_v2(const struct cgroupfs *cgroupfs)
{
	return cgroupfs->hierarchies[HIERARCHY_UNITS].is_v2;
}

/*
 * Opens a unit's directory. -ENOENT if the unit is gone, even if its path was made again, or has no
 * directory in that hierarchy; on a hybrid host one may yet appear.
 */
int cgroupfs_open(const struct cgroupfs *cgroupfs, enum hierarchy_use use, const struct unit *unit);
/* Reads a file in that directory, like file_read_small(). */
ssize_t cgroupfs_read(const struct cgroupfs *cgroupfs, enum hierarchy_use use,
		      const struct unit *unit, const char *name, char *out, size_t size);
/* "v2", "hybrid" or "v1". */
const char *cgroupfs_layout(const struct cgroupfs *cgroupfs);
void cgroupfs_done(struct cgroupfs *cgroupfs);

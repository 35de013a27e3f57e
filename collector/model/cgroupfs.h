/* Where this node's cgroup files are. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "model/unit.h"

/* Where a limit is a number, "no limit" is nearly the largest one. */
#define CGROUP_UNLIMITED_FROM (1ULL << 62)

/* The reasons of the problems that say that cgroups are hidden from the agent. */
#define PROBLEM_OWN_CGROUP "own_cgroup_only"
#define PROBLEM_SUBTREE "subtree_only"
#define PROBLEM_UNREADABLE "cgroup_unreadable"

enum hierarchy_use {
	HIERARCHY_UNITS, /* where units are found: cgroup v2 if it is mounted */
	HIERARCHY_PERF_EVENT,
	HIERARCHY_CPU,
	HIERARCHY_CPUACCT,
	HIERARCHY_MEMORY,
	HIERARCHY_FREEZER,
	HIERARCHY_IO,
	HIERARCHY_PIDS,
	HIERARCHY_USES,
};

/* How much of its hierarchy a mount shows, from the most to the least. */
enum cgroupfs_reach {
	REACH_WHOLE,
	REACH_NESTED_NODE, /* all of a Kubernetes node that is a container itself, as in kind */
	REACH_SUBTREE,
	REACH_OWN_CGROUP,
};

struct hierarchy {
	char *path; /* of its mount; NULL if there is none */
	int fd;
	bool is_v2;
	enum cgroupfs_reach reach;
};

/* Several uses can be served by one mount. A unit has the same path in each hierarchy. */
struct cgroupfs {
	struct hierarchy hierarchies[HIERARCHY_USES];
};

/* The BPF programs need it. */
static inline bool cgroupfs_has_v2(const struct cgroupfs *cgroupfs)
{
	return cgroupfs->hierarchies[HIERARCHY_UNITS].is_v2;
}

/* Whether units are looked for in the v1 cpuacct hierarchy, besides v2. */
bool cgroupfs_has_v1_units(const struct cgroupfs *cgroupfs);

static inline bool cgroupfs_unit_is_v2(const struct cgroupfs *cgroupfs, const struct unit *unit)
{
	return cgroupfs_has_v2(cgroupfs) && !unit_is_v1_only(unit);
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
void hierarchy_done(struct hierarchy *hierarchy);

/* Whether a negative errno means that the cgroup was removed. Any other hides one that is there. */
static inline bool cgroup_is_gone(int err)
{
	return err == -ENOENT || err == -ENODEV || err == -ENOTDIR;
}

/* What to append to ERRNO_TEXT() for a cgroup that cannot be read. */
const char *cgroup_error_fix(int err);
/* Whether this process is in that very cgroup. */
bool cgroup_holds_agent(int root_fd, const char *path);
/* Like opendir() and readdir(), for the child cgroups alone. At their end, errno is 0. */
DIR *cgroup_open_directory(int root_fd, const char *path);
const struct dirent *cgroup_next_child(DIR *directory);

/* Returns out, which is empty for a cgroup right below the root. */
const char *cgroup_parent_path(char out[static PATH_MAX], const char *path);

/* A cgroup's path for the *at() calls on its hierarchy's descriptor. */
static inline const char *cgroup_relative_path(const char *path)
{
	return path[1] ? path + 1 : ".";
}

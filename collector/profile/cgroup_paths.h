/*
 * The paths of the cgroups that samples name. A sample's id is from the hierarchy that has the
 * perf_event controller; where that is a v1 one, only the path leads to its unit.
 */
#pragma once

#include "base/idmap.h"

/* All zeros is an empty one. */
struct cgroup_paths {
	struct idmap by_id;
};

void cgroup_paths_done(struct cgroup_paths *paths);
void cgroup_paths_add(struct cgroup_paths *paths, uint64_t id, const char *path);
/* NULL if it is unknown. */
const char *cgroup_paths_find(const struct cgroup_paths *paths, uint64_t id);
/* Adds the cgroups below a mount. Calls back after each, and stops if that returns false. */
void cgroup_paths_scan(struct cgroup_paths *paths, const char *mount, bool (*go_on)(void *context),
		       void *context);
/* No record tells of a removal: forgets those that were also missing at the last call. */
void cgroup_paths_sweep(struct cgroup_paths *paths, const char *mount);

/*
 * Walks the cgroup hierarchies with a BPF iterator. The kernel holds its cgroup_mutex for that, and
 * others can hold it for any time, so a thread of its own does the walks.
 */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "bpf/cgroup_stats.h"
#include "model/cgroupfs.h"

struct cgroup_iterator;

struct cgroup_visitor {
	/* Copy the parts with cgroup_record_copy_parts(). The path starts at the mount. */
	void (*each)(void *context, const char *path, const struct cgroup_record *record,
		     bool is_v2);
	void *context;
};

/* Fails where the kernel has no such iterator, or the agent may not use it. */
int cgroup_iterator_new(const struct cgroupfs *cgroupfs, struct loop *loop,
			struct cgroup_iterator **ret, struct error *error);
void cgroup_iterator_free(struct cgroup_iterator *iterator);
/*
 * Visits the cgroups of v2, and then those of the v1 hierarchies that have one of these parts (enum
 * cgroup_part). On failure it visits none: -E2BIG if a hierarchy has more than `cgroups_max`, and
 * -EBUSY if the walk takes too long.
 */
int cgroup_iterator_walk(struct cgroup_iterator *iterator, unsigned int parts, size_t cgroups_max,
			 const struct cgroup_visitor *visitor);
void cgroup_record_copy_parts(const struct cgroup_record *record, struct cgroup_parts *out);

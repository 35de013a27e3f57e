/* The figures of a cgroup's memory.stat that are used, on cgroup v1 or v2. */
#pragma once

#include "model/cgroupfs.h"

struct memory_stat {
	uint64_t anonymous, cache, mapped_file, inactive_file;
	uint64_t swap; /* on cgroup v1 only */
	uint64_t faults, major_faults;
};

/* -ENOENT also where the memory controller is not mounted. */
int memory_stat_read(const struct cgroupfs *cgroupfs, const char *cgroup_path,
		     struct memory_stat *ret);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include "bpf/cgroup_stats.h"

/* What tells who could have made a cgroup. */
struct cgroup_owners {
	__u32 uid;
	__u32 parent_uid, parent_gid, parent_mode;
};

/* The first member of each event. */
enum cgroup_event_type {
	CGROUP_MADE,
	CGROUP_RENAMED, /* only cgroup v1 can do that */
	CGROUP_REMOVED,
	CGROUP_LAST_OOM_KILLS,
};

struct cgroup_event {
	enum cgroup_event_type type;
	__u64 id;
	__u64 parent_id; /* 0 when the cgroup was removed */
	union {
		/* Of a removed cgroup. That of the cgroups below is in it on v1, and not on v2. */
		struct cgroup_time time;
		struct cgroup_owners owners;
	};
	char name[256];
};

/* A v1 memory cgroup that had OOM kills was removed. Only its path tells its unit. */
struct cgroup_oom_event {
	enum cgroup_event_type type;
	__u32 depth; /* how many of the path's last parts lie below the agent's mount */
	__u64 kills;
	char path[1024];
};

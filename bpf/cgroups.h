/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include "bpf/cgroup_stats.h"

/* What tells who could have made a cgroup. */
struct cgroup_owners {
	__u32 uid;
	__u32 parent_uid, parent_gid, parent_mode;
};

struct cgroup_event {
	__u64 id;
	__u64 parent_id; /* 0 when the cgroup was removed */
	union {
		/* Of a v2 cgroup that was removed, without the cgroups below. */
		struct cgroup_time time;
		struct cgroup_owners owners;
	};
	char name[256];
};

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include <linux/types.h>

struct cgroup_event {
	__u64 id;
	__u64 parent_id; /* 0 when the cgroup was removed */
	char name[256];
};

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kernel's structs behind the cgroup files; see kernel.h. */
#pragma once

#include "bpf/kernel.h"

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__cgroup {
	struct bpf_iter_meta *meta;
	struct cgroup *cgroup;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

typedef struct {
	int counter;
} atomic_t;

/* Of arrays and atomics, only the offsets and sizes are used. */
struct psi_group_cpu {
	__u32 state_mask;
	__u32 times[1];
	__u32 times_prev[1];
};

struct psi_group {
	bool enabled;
	struct psi_group_cpu *pcpu;
	__u64 total[1];
};

struct cgroup___stats {
	int level;
	int nr_threaded_children;
	__u16 subtree_control;
	struct cgroup_subsys_state *subsys[1];
	struct list_head cset_links;
	struct cgroup *dom_cgrp;
	struct cgroup_base_stat {
		struct task_cputime {
			__u64 stime, utime;
			unsigned long long sum_exec_runtime;
		} cputime;
	} bstat;
	struct psi_group *psi;
};

struct css_set___stats {
	int nr_tasks;
	struct list_head tasks;
};

struct cgrp_cset_link {
	struct css_set___stats *cset;
	struct list_head cset_link;
};

struct signal_struct___stats {
	atomic_t live;
};

struct task_struct___stats {
	struct list_head cg_list;
	struct signal_struct___stats *signal;
};

struct task_group {
	unsigned long shares;
	struct cfs_bandwidth {
		long long period;
		__u64 quota;
		int nr_periods, nr_throttled;
		__u64 throttled_time;
	} cfs_bandwidth;
};

typedef struct {
	long long counter;
} atomic64_t;

struct page_counter {
	atomic64_t usage;
	unsigned long watermark, failcnt, min, max;
};

struct memcg_vmstats {
	long state[1];
	unsigned long events[1];
	atomic_t stats_updates;
};

struct mem_cgroup {
	struct page_counter memory, swap;
	unsigned long soft_limit;
	struct memcg_vmstats *vmstats;
	atomic64_t memory_events[1];
};

struct pids_cgroup {
	atomic64_t counter, limit;
};

struct freezer {
	unsigned int state;
};

#pragma clang attribute pop

enum cgroup_subsys_id___stats {
	cpu_cgrp_id,
	cpuacct_cgrp_id___stats,
	io_cgrp_id,
	memory_cgrp_id,
	freezer_cgrp_id,
	pids_cgrp_id,
};

enum psi_states {
	PSI_NONIDLE,
};

enum memcg_memory_event {
	MEMCG_OOM_KILL,
};

/* The bits of freezer.state for a cgroup that is frozen itself, or through one above. */
#define FREEZING_SELF_OR_PARENT 6
/* The kernel keeps weights with this many more bits than cpu.shares shows. */
#define SHARES_SHIFT 10

#define CONTROLLER_ID(id)                                                      \
	(bpf_core_enum_value_exists(enum cgroup_subsys_id___stats, id)         \
		 ? (int)bpf_core_enum_value(enum cgroup_subsys_id___stats, id) \
		 : -1)

static __always_inline const void *cgroup_css(const void *cgroup, int controller_id)
{
	const void *css = NULL;

	bpf_probe_read_kernel(&css, sizeof(void *),
			      cgroup + bpf_core_field_offset(struct cgroup___stats, subsys) +
				      controller_id * sizeof(void *));
	return css;
}

static __always_inline __u64 read_oom_kills(const struct mem_cgroup *group)
{
	return read_word((__u64)&group->memory_events +
			 bpf_core_enum_value(enum memcg_memory_event, MEMCG_OOM_KILL) *
				 sizeof(long));
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The scheduler's structs, as in kernel.h. No kernel has all of the throttled_ fields. */
#pragma once

#include "bpf/kernel.h"

#define TASK_ON_RQ_MIGRATING 2
#define MAX_RT_PRIO 100

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *prev;
};

struct rt_prio_array {
	unsigned long bitmap[2];
	struct list_head queue[MAX_RT_PRIO];
};

struct rt_rq {
	struct rt_prio_array active;
};

struct rq {
	__u64 clock;
	struct rt_rq rt;
	struct list_head cfs_tasks;
	int cpu;
	struct task_struct *curr, *donor;
};

struct hrtimer {
	__s64 _softexpires;
};

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
	struct hrtimer period_timer;
};

struct cgroup_subsys_state___sched {
	__u64 serial_nr;
};

struct task_group {
	struct cgroup_subsys_state___sched css;
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	int throttle_count;
	__u64 throttled_clock;
	__u64 throttled_clock_self_time;
	__u64 throttled_clock_pelt_time;
	__u64 throttled_clock_task_time;
};

struct sched_entity {
	struct list_head group_node;
	struct sched_entity *parent;
	struct cfs_rq *cfs_rq;
	unsigned char sched_delayed;
};

struct sched_rt_entity {
	struct list_head run_list;
};

struct sched_info {
	unsigned long pcount;
	unsigned long long run_delay;
	unsigned long long last_arrival;
	unsigned long long last_queued;
};

struct task_struct___sched {
	int pid;
	unsigned int __state;
	int on_rq; /* its size differs between kernels */
	int prio;
	int exit_state;
	struct mutex *blocked_on;
	struct sched_entity se;
	struct sched_rt_entity rt;
	struct sched_info sched_info;
};

#pragma clang attribute pop

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * When was a task's group stopped by its CPU limit? The kernel has no tracepoint for that, but each
 * group's queue on each CPU adds up its throttled time, and a throttle ends when a period timer
 * refills the quota. So when a task gets the CPU and that sum has grown, the growth ended at the
 * last refill. This reads the cpu controller's own structs, so it works on cgroup v1 and v2 alike.
 */
#pragma once

#include "bpf/sched_kernel.h"

#define QUOTA_SPANS 8
#define QUOTA_SETS 64
#define QUOTA_LEVELS 8
#define QUOTA_NONE (~0ULL)
/* The period timer and the run queue read their clocks a little apart. */
#define QUOTA_SLACK_NS 200000

struct span {
	__u64 from, to;
};

/* One group's latest throttles on one CPU, in the run queue's clock. */
struct throttles {
	__u64 group; /* its serial number */
	__u64 total_ns;
	__u64 seen_at;
	__u64 known_since; /* earlier throttles may be missing */
	__u64 count;
	struct span spans[QUOTA_SPANS];
};

/* A cache of two ways. */
struct throttles_set {
	struct throttles ways[2];
};

static __always_inline __u64 min_u64(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

static __always_inline __u64 max_u64(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

static __always_inline __u64 overlap(__u64 from, __u64 to, const struct span *span)
{
	from = max_u64(from, span->from);
	to = min_u64(to, span->to);
	return to > from ? to - from : 0;
}

/* Includes the throttles of the groups above. 0 without CONFIG_CFS_BANDWIDTH. */
static __always_inline __u64 throttled_total(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return queue->throttled_clock_self_time;
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return queue->throttled_clock_pelt_time;
	if (bpf_core_field_exists(queue->throttled_clock_task_time))
		return queue->throttled_clock_task_time;
	return 0;
}

/* The last refill of any limit over the queue; 0 if there was none. */
static __always_inline __u64 last_refill(const struct cfs_rq *queue, __u64 now)
{
	const struct task_group *group = queue->tg;
	__u64 latest = 0, ago;

	for (int level = 0; level < QUOTA_LEVELS && group; level++, group = group->parent)
		if (group->cfs_bandwidth.quota != QUOTA_NONE)
			latest = max_u64(latest, group->cfs_bandwidth.period_timer._softexpires -
							 group->cfs_bandwidth.period);
	ago = bpf_ktime_get_ns();
	ago -= min_u64(ago, latest);
	return latest ? now - min_u64(now, ago) : 0;
}

/*
 * Before Linux 6.6 the sum runs on a clock that slows with the CPU's frequency, so it can fall
 * short. Those kernels keep the start of each queue's last throttle, though.
 */
static __always_inline __u64 last_throttle_start(const struct sched_entity *entity)
{
	__u64 latest = 0;

	if (bpf_core_field_exists(entity->cfs_rq->throttled_clock_self_time))
		return 0;
	for (int level = 0; level < QUOTA_LEVELS && entity; level++, entity = entity->parent)
		latest = max_u64(latest, entity->cfs_rq->throttled_clock);
	return latest;
}

static __always_inline void add_throttle(struct throttles *known, const struct sched_entity *entity,
					 __u64 length, __u64 now)
{
	__u64 to = last_refill(entity->cfs_rq, now), start = last_throttle_start(entity), from;
	struct span *span = &known->spans[known->count++ % QUOTA_SPANS];

	/* It cannot have ended there if it does not fit: quota that other CPUs gave back ended it.
	 */
	if (to + QUOTA_SLACK_NS < known->seen_at + length || to < start)
		to = now;
	from = to - min_u64(to, length);
	if (start > known->seen_at)
		from = min_u64(from, start);
	known->known_since = max_u64(known->known_since, span->to);
	*span = (struct span){ max_u64(from, known->seen_at), to };
}

/* Brings the throttles of a task's group up to date. NULL if it was never throttled on this CPU. */
static __always_inline struct throttles *update_throttles(struct throttles_set *sets,
							  const struct sched_entity *entity,
							  __u64 waiting_since, __u64 now)
{
	__u64 total_ns = throttled_total(entity->cfs_rq), group;
	struct throttles_set *set;
	struct throttles *known;

	if (!bpf_core_field_exists(entity->cfs_rq->throttled_clock) || total_ns == 0)
		return NULL;
	group = entity->cfs_rq->tg->css.serial_nr;
	set = &sets[((group * 0x9e3779b97f4a7c15ULL) >> 32) % QUOTA_SETS];
	if (set->ways[0].group == group ||
	    (set->ways[1].group != group && set->ways[0].seen_at < set->ways[1].seen_at))
		known = &set->ways[0];
	else
		known = &set->ways[1];

	if (known->group != group) {
		__builtin_memset(known, 0, sizeof(*known));
		known->group = group;
		/* A sum that fits into this wait is the group's first throttle. Else we know only
		 * that there was none since the last refill. */
		if (total_ns > now - waiting_since + QUOTA_SLACK_NS) {
			known->total_ns = total_ns;
			known->known_since = last_refill(entity->cfs_rq, now);
		}
	}
	if (total_ns > known->total_ns)
		add_throttle(known, entity, total_ns - known->total_ns, now);
	known->total_ns = total_ns;
	known->seen_at = now;
	return known;
}

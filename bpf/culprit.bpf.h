/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Makes the ids of culprit_id.h. All objects that include this share its maps. */
#pragma once

#include "bpf/agent.h"
#include "bpf/culprit_id.h"
#include "bpf/unit_alias.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, HOST_TASK_SLOTS);
	__type(key, __u32);
	__type(value, struct host_task);
} host_tasks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1 << UNIT_ALIAS_BUCKET_BITS);
	__type(key, __u32);
	__type(value, struct alias_bucket);
} unit_aliases SEC(".maps");

/* What the scheduler's program has yet to give to a turn on this CPU. */
struct stolen_lately {
	struct stolen_time present_turn, next_turn;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stolen_lately);
} stolen_time SEC(".maps");

/* The task that has begun to wait for a kernel lock on this CPU, and is about to sleep; or 0. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} lock_sleeper SEC(".maps");

/* The lock programs have seen all waits begin from this time on; 0 while they are detached. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} locks_timed_since SEC(".maps");

/* The word of the v2 cgroup in an id, or 0. */
__noinline __u64 unit_alias(__u64 id)
{
	__u32 v2_id = id & CGROUP_ID_LOW_BITS, number = unit_alias_bucket(v2_id);
	const volatile struct alias_bucket *bucket = bpf_map_lookup_elem(&unit_aliases, &number);

	if (!bucket || (id != v2_id && !cgroup_id_is_pair(id)))
		return 0;
	for (int way = 0; way < UNIT_ALIAS_WAYS; way++) {
		__u64 word = bucket->words[way];

		if (word >> 32 == v2_id)
			return word;
	}
	return 0;
}

/* The same id, with its unit's v2 cgroup in place of one within that unit. */
static __always_inline __u64 unit_cgroup_id(__u64 id)
{
	__u64 word = unit_alias(id);

	return word ? (id & ~CGROUP_ID_LOW_BITS) | (word & CGROUP_ID_LOW_BITS) : id;
}

static __always_inline __u64 task_unit_id(const void *task)
{
	return unit_cgroup_id(task_cgroup_id(task));
}

/* The sum's culprit is that of one part, picked at random by their lengths. */
static __always_inline void stolen_add(struct stolen_time *sum, struct stolen_time part)
{
	sum->ns += part.ns;
	if (sum->culprit != part.culprit && ((__u64)bpf_get_prandom_u32() << 8) % sum->ns < part.ns)
		sum->culprit = part.culprit;
}

/* For a task in the root cgroup. Threads go by the name of their process. */
__noinline __u64 host_task_id(__u64 address)
{
	const struct task_struct *task = (const void *)address;
	struct host_task found = {};
	struct host_task *slot;
	__u32 index;

	if (!may_probe || BPF_CORE_READ_STR_INTO(&found.name, task, group_leader, comm) <= 0)
		return ROOT_CGROUP_ID;
	found.is_kernel_thread = !!(BPF_CORE_READ(task, flags) & PF_KTHREAD);
	found.id = hash_add(hash_add(found.is_kernel_thread, ((__u64 *)found.name)[0]),
			    ((__u64 *)found.name)[1]);
	found.id = found.id % CULPRIT_HYPERVISOR | CULPRIT_IS_TASK;
	index = found.id % HOST_TASK_SLOTS;
	slot = bpf_map_lookup_elem(&host_tasks, &index);
	if (slot && slot->id != found.id)
		*slot = found;
	return found.id;
}

/* The task may be any pointer. */
static __always_inline __u64 culprit_id(const struct task_struct *task, __u64 cgroup)
{
	return may_probe && cgroup == ROOT_CGROUP_ID ? host_task_id(address_of(task)) : cgroup;
}

static __always_inline __u64 current_culprit_id(void)
{
	__u64 cgroup = task_cgroup_id(bpf_get_current_task_btf());

	return cgroup == ROOT_CGROUP_ID ? host_task_id(bpf_get_current_task()) : cgroup;
}

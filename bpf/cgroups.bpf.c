// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reports each cgroup's id, name and owner as it is made, and its last figures as it is removed.
 * When inotify tells of either, the cgroup may be gone.
 */
#include "bpf/cgroups.h"
#include "bpf/agent.h"
#include "bpf/cgroups_cpu_time.bpf.h"

#define DEPTH_MAX 32

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 512 * 1024);
} events SEC(".maps");

/* Whether the node lacks cgroup v2, so that the units are those of the cpuacct hierarchy. */
const volatile bool units_are_v1 = false;
/* The cgroup at the top of the agent's mount of the v1 memory hierarchy. */
const volatile __u64 v1_memory_top_id = 0;

__u64 lost_events = 0;

static __always_inline bool is_v2(const struct cgroup *cgroup)
{
	return cgroup->root->hierarchy_id == 0;
}

static __always_inline __u64 id_of(const struct cgroup *cgroup)
{
	return units_are_v1 || is_v2(cgroup) ? cgroup->kn->id : cgroup_id_pair(cgroup->kn->id, 0);
}

static __always_inline void report(struct cgroup *cgroup, enum cgroup_event_type type)
{
	struct cgroup_event event = {};
	long length = 0;

	if (!cgroup_is_followed(cgroup) || (units_are_v1 && is_v2(cgroup)))
		return;
	event.type = type;
	event.id = id_of(cgroup);
	if (type != CGROUP_REMOVED) {
		const struct cgroup *parent = cgroup->self.parent->cgroup;

		event.parent_id = id_of(parent);
		/* A read through NULL gives 0, which is root. */
		event.owners.uid = BPF_CORE_READ(cgroup, kn, iattr, ia_uid.val);
		event.owners.parent_uid = BPF_CORE_READ(parent, kn, iattr, ia_uid.val);
		event.owners.parent_gid = BPF_CORE_READ(parent, kn, iattr, ia_gid.val);
		event.owners.parent_mode = parent->kn->mode;
		length = bpf_probe_read_kernel_str(event.name, sizeof(event.name),
						   BPF_CORE_READ(cgroup, kn, name));
	} else if (is_v2(cgroup)) {
		add_v2_time(cgroup, &event.time);
	} else if (with_v1_ids) {
		add_v1_time(cgroup_css(cgroup, CPUACCT_ID), &event.time);
	}
	/* A name that fills the buffer may be cut. The loss makes user space read the directory. */
	if (length < 0 || length >= sizeof(event.name) ||
	    bpf_ringbuf_output(&events, &event,
			       __builtin_offsetof(struct cgroup_event, name) + length, 0))
		__sync_fetch_and_add(&lost_events, 1);
}

/* 0 if the cgroup is not below the top of the agent's mount. */
static __always_inline __u32 depth_in_mount(const struct cgroup *cgroup)
{
	for (__u32 depth = 1; depth <= DEPTH_MAX; depth++) {
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
		if (BPF_CORE_READ(cgroup, kn, id) == v1_memory_top_id)
			return depth;
	}
	return 0;
}

static __always_inline void report_oom_kills(const struct cgroup *cgroup, const char *path)
{
	int id = CONTROLLER_ID(memory_cgrp_id);
	struct cgroup_oom_event *event;
	__u64 kills;
	long length;

	if (id < 0 || is_v2(cgroup) || !(cgroup->root->subsys_mask >> id & 1))
		return;
	kills = read_oom_kills(cgroup_css(cgroup, id));
	if (!kills)
		return;
	event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event) {
		__sync_fetch_and_add(&lost_events, 1);
		return;
	}
	event->type = CGROUP_LAST_OOM_KILLS;
	event->kills = kills;
	length = bpf_probe_read_kernel_str(event->path, sizeof(event->path), path);
	event->depth = length > 0 && length < sizeof(event->path) ? depth_in_mount(cgroup) : 0;
	bpf_ringbuf_submit(event, 0);
}

SEC("tp_btf/cgroup_mkdir")
int cgmeter_mkdir(__u64 *args)
{
	report((struct cgroup *)args[0], CGROUP_MADE);
	return 0;
}

SEC("tp_btf/cgroup_rename")
int cgmeter_rename(__u64 *args)
{
	report((struct cgroup *)args[0], CGROUP_RENAMED);
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int cgmeter_rmdir(__u64 *args)
{
	report((struct cgroup *)args[0], CGROUP_REMOVED);
	return 0;
}

/* Loaded only where memory is on cgroup v1, since a kernel may lack the structs that it reads. */
SEC("tp_btf/cgroup_rmdir")
int cgmeter_kills(__u64 *args)
{
	report_oom_kills((struct cgroup *)args[0], (const char *)args[1]);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

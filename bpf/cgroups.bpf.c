// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reports each cgroup's id, name and owner as it is made. When inotify tells, it may be gone. */
#include "bpf/cgroups.h"
#include "bpf/agent.h"
#include "bpf/cgroups_cpu_time.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 512 * 1024);
} events SEC(".maps");

__u64 lost_events = 0;

static __always_inline __u64 id_of(const struct cgroup *cgroup)
{
	if (cgroup->root->hierarchy_id == 0)
		return cgroup->kn->id;
	return cgroup_id_pair(cgroup->kn->id, 0);
}

static __always_inline void report(struct cgroup *cgroup, bool made)
{
	struct cgroup_event event = {};
	long length = 0;

	if (!cgroup_is_followed(cgroup))
		return;
	event.id = id_of(cgroup);
	if (made) {
		const struct cgroup *parent = cgroup->self.parent->cgroup;

		event.parent_id = id_of(parent);
		/* A read through NULL gives 0, which is root. */
		event.owners.uid = BPF_CORE_READ(cgroup, kn, iattr, ia_uid.val);
		event.owners.parent_uid = BPF_CORE_READ(parent, kn, iattr, ia_uid.val);
		event.owners.parent_gid = BPF_CORE_READ(parent, kn, iattr, ia_gid.val);
		event.owners.parent_mode = parent->kn->mode;
		length = bpf_probe_read_kernel_str(event.name, sizeof(event.name),
						   BPF_CORE_READ(cgroup, kn, name));
	} else if (cgroup->root->hierarchy_id == 0) {
		add_own_time(cgroup, &event.time);
	}
	/* A name that fills the buffer may be cut. The loss makes user space read the directory. */
	if (length < 0 || length >= sizeof(event.name) ||
	    bpf_ringbuf_output(&events, &event,
			       __builtin_offsetof(struct cgroup_event, name) + length, 0))
		__sync_fetch_and_add(&lost_events, 1);
}

SEC("tp_btf/cgroup_mkdir")
int cgmeter_mkdir(__u64 *args)
{
	report((struct cgroup *)args[0], true);
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int cgmeter_rmdir(__u64 *args)
{
	report((struct cgroup *)args[0], false);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

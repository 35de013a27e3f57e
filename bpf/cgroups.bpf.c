// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reports each cgroup's id and name as it is made. By the time inotify tells, it may be gone. */
#include "bpf/cgroups.h"
#include "bpf/kernel.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 512 * 1024);
} events SEC(".maps");

__u64 lost_events = 0;

static __always_inline void report(struct cgroup *cgroup, bool made)
{
	struct cgroup_event event = {};
	long length = 0;

	if (BPF_CORE_READ(cgroup, root, hierarchy_id) != 0)
		return;
	event.id = BPF_CORE_READ(cgroup, kn, id);
	if (made) {
		event.parent_id = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
		length = bpf_probe_read_kernel_str(event.name, sizeof(event.name),
						   BPF_CORE_READ(cgroup, kn, name));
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

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A request is owned by the task that submits it, but writeback belongs to who dirtied the file. A
 * kernel thread's other requests belong to who is in their I/O cgroup.
 */
#pragma once

#include "bpf/stalls_notes.bpf.h"

#define DIRTIER_SLOTS 16384
#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1
#define S_IFMT 0170000
#define S_IFBLK 0060000
/* An I/O cgroup in which two cgroups did I/O within this time has no one owner. */
#define GROUP_SHARED_NS 10000000000ULL
/* The same for a memory cgroup, whose pages can stay dirty for long. */
#define MEMORY_GROUP_SHARED_NS 120000000000ULL

struct dirtier {
	__u64 inode;
	__u64 owner;
};

/* A cgroup of the io controller, which may be on cgroup v1 or above the unit. */
struct io_group {
	__u64 owner;
	__u64 shared_at_ns;   /* when its owner last changed */
	__u64 released_at_ns; /* when its limit last let a request go that it had held back */
	__u64 write_released_at_ns;
	__u64 pause_max_ns; /* without a release for longer, it holds none any more */
	__u64 limited_disk;
};

ARRAY_MAP(dirtiers, struct dirtier, DIRTIER_SLOTS);

/*
 * By serial number. Memory cgroups are here too, by their pages' memcg_data, for the writeback of
 * files that have lost their slot in `dirtiers`.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct io_group);
} io_groups SEC(".maps");

static __always_inline struct io_group *io_group_find(__u64 serial)
{
	return serial ? bpf_map_lookup_elem(&io_groups, &serial) : NULL;
}

/* 0 for the root. */
static __always_inline __u64 io_group_serial(const struct cgroup_subsys_state___stalls *css)
{
	return BPF_CORE_READ(css, parent) ? BPF_CORE_READ(css, serial_nr) : 0;
}

#define HAS_IO_GROUPS \
	bpf_core_enum_value_exists(enum cgroup_subsys_id___stalls, io_cgrp_id___stalls)
#define IO_GROUP_ID bpf_core_enum_value(enum cgroup_subsys_id___stalls, io_cgrp_id___stalls)

static __always_inline __u64 probe_io_group(__u64 task)
{
	__u64 subsys = (__u64)BPF_CORE_READ((struct task_struct *)task, cgroups) +
		       bpf_core_field_offset(struct css_set, subsys);

	return HAS_IO_GROUPS
		       ? io_group_serial((void *)read_word(subsys + sizeof(void *) * IO_GROUP_ID))
		       : 0;
}

static __always_inline __u64 current_io_group(void)
{
	const struct cgroup_subsys_state___stalls *css;

	if (!HAS_IO_GROUPS)
		return 0;
	css = (const void *)bpf_get_current_task_btf()->cgroups->subsys[IO_GROUP_ID];
	return css->parent ? css->serial_nr : 0;
}

/* Learns who is in that I/O cgroup, and returns its serial number. */
__noinline __u64 io_group_enter(__u64 serial, __u64 cgroup)
{
	struct io_group *group = io_group_find(serial);

	if (!group && serial) {
		bpf_map_update_elem(&io_groups, &serial, &(struct io_group){ cgroup }, BPF_NOEXIST);
	} else if (group && group->owner != cgroup) {
		/* It may be the same cgroup, whose unit is known by now. */
		if (group->owner && unit_cgroup_id(group->owner) != cgroup)
			group->shared_at_ns = bpf_ktime_get_ns();
		group->owner = cgroup;
	}
	return serial;
}

static __always_inline __u64 group_owner(const struct io_group *group, __u64 now_ns,
					 __u64 shared_for_ns)
{
	if (!group ||
	    (group->shared_at_ns && ns_between(group->shared_at_ns, now_ns) < shared_for_ns))
		return 0;
	return group->owner;
}

static __always_inline __u64 io_group_owner(const struct io_group *group, __u64 now_ns)
{
	return group_owner(group, now_ns, GROUP_SHARED_NS);
}

/* The I/O cgroup that a loop device's worker has taken on. */
static __always_inline __u64 kernel_thread_owner(void)
{
	const struct kthread *thread = BPF_CORE_READ(
		(struct task_struct___stalls *)bpf_get_current_task(), worker_private);

	if (!bpf_core_field_exists(thread->blkcg_css))
		return 0;
	return io_group_owner(io_group_find(io_group_serial(BPF_CORE_READ(thread, blkcg_css))),
			      bpf_ktime_get_ns());
}

static __always_inline __u64 memory_group_of(const struct page *page)
{
	return bpf_core_field_exists(page->memcg_data) ? BPF_CORE_READ(page, memcg_data) : 0;
}

/* With NULL, the writeback of a file has ended. */
static __always_inline void io_on_writeback(const struct inode *inode)
{
	__u64 identity = inode ? identity_of(inode) : 0;
	const struct dirtier *dirtier = SLOT_OF(&dirtiers, hash_add(0, identity), DIRTIER_SLOTS);
	struct task_note *note = note_claim(current_task()->pid);

	if (note && dirtier)
		note->works_for = identity && dirtier->inode == identity ? dirtier->owner : 0;
}

/*
 * Who dirtied the pages that a bio writes back; 0 if it does something else. Anybody can start that
 * with fsync(). The mapping of an anonymous page, or of one within a folio, fails the second check.
 */
static __always_inline __u64 dirtier_of(const struct bio *bio, __u64 now_ns)
{
	const struct dirtier *dirtier;
	const struct inode *inode;
	const struct page *page = NULL;
	__u64 flags = 0;

	if ((bio->bi_opf & REQ_OP_MASK) != REQ_OP_WRITE || !bpf_core_field_exists(page->mapping))
		return 0;
	page = bio->bi_io_vec->bv_page;
	bpf_probe_read_kernel(&flags, sizeof(flags), page);
	if (!(flags >> bpf_core_enum_value(enum pageflags, PG_writeback) & 1))
		return 0;
	inode = page->mapping->host;
	if (identity_of(inode->i_mapping) != identity_of(page->mapping) || !inode->i_mode ||
	    (inode->i_mode & S_IFMT) == S_IFBLK)
		return 0;
	dirtier = SLOT_OF(&dirtiers, hash_add(0, identity_of(inode)), DIRTIER_SLOTS);
	if (dirtier && dirtier->inode == identity_of(inode))
		return dirtier->owner;
	return group_owner(io_group_find(memory_group_of(page)), now_ns, MEMORY_GROUP_SHARED_NS);
}

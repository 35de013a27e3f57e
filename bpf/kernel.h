/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The few kernel structs that the programs read. Only the names and kinds of the fields matter:
 * libbpf finds their offsets in the running kernel's BTF when it loads a program.
 *
 * An access must start at a struct that every kernel has. libbpf looks for any other in the
 * modules' BTF, which takes CAP_SYS_ADMIN.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/hash.h"

#define CACHE_LINE_BYTES 64
#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__u32 val;
} kuid_t;

typedef struct {
	__u32 val;
} kgid_t;

struct kernfs_iattrs {
	kuid_t ia_uid;
	kgid_t ia_gid;
};

struct kernfs_node {
	const char *name;
	__u64 id;
	unsigned short mode;
	struct kernfs_iattrs *iattr; /* NULL while root owns it */
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	unsigned int subsys_mask;
	int hierarchy_id;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct signal_struct {
	int nr_threads;
};

struct rt_mutex_base {
	struct task_struct *owner;
};

struct mutex___rt {
	struct rt_mutex_base rtmutex;
};

struct task_struct {
	unsigned int flags;
	int pid;
	int tgid;
	int on_cpu;
	char comm[16];
	struct task_struct *group_leader;
	struct css_set *cgroups;
	struct signal_struct *signal;
};

#pragma clang attribute pop

enum cgroup_subsys_id {
	cpuacct_cgrp_id,
};

/* Only for code that runs where that controller is mounted. */
#define CPUACCT_ID bpf_core_enum_value(enum cgroup_subsys_id, cpuacct_cgrp_id)

/* Reads a field of a typed pointer that is a byte on some kernels and an int on others. */
#define READ_SMALL_FIELD(pointer, field)                                                   \
	({                                                                                 \
		const void *at_ =                                                          \
			(const void *)(pointer) + bpf_core_field_offset((pointer)->field); \
                                                                                           \
		barrier_var(at_);                                                          \
		bpf_core_field_size((pointer)->field) == 1 ? *(const __u8 *)at_            \
							   : *(const __u32 *)at_;          \
	})

static __always_inline bool kernel_is_realtime(void)
{
	return bpf_core_field_exists(struct mutex___rt, rtmutex);
}

static __always_inline void add_to(__u64 *sum, __u64 amount, bool is_shared)
{
	if (!is_shared)
		*sum += amount;
	else if (amount)
		__sync_fetch_and_add(sum, amount);
}

/* The kernel's address of an object, as a number: the verifier keeps a typed pointer from
 * functions. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/*
 * A number that tells an object from all others, without the call that its address takes. The
 * verifier allows the difference of two pointers.
 */
static __always_inline __u64 identity_of(const void *pointer)
{
	static char origin;

	return (const char *)pointer - &origin;
}

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

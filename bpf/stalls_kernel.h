/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the stall programs read of the kernel, as in kernel.h. */
#pragma once

#include "bpf/pid_table.bpf.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_IS_STOPPED 0x4
#define TASK_WAKEKILL 0x100
#define TASK_NOLOAD 0x400
#define PF_WQ_WORKER 0x20
#define JOBCTL_STOP_SIGMASK 0xffff
#define SIGSTOP 19

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Tasks. */

struct pt_regs___x86 {
	unsigned long orig_ax, di, si, dx;
};

struct pt_regs___arm64 {
	__u64 regs[31];
	__u64 orig_x0;
	__s32 syscallno;
};

struct rq___stalls {
	__u64 clock;
	unsigned int clock_update_flags;
	__u64 prev_steal_time, prev_steal_time_rq;
};

struct cfs_rq___stalls {
	struct rq___stalls *rq;
};

struct sched_entity___stalls {
	struct cfs_rq___stalls *cfs_rq;
};

struct sched_info___stalls {
	unsigned long long run_delay;
};

struct task_io_accounting {
	__u64 read_bytes, write_bytes;
};

struct task_struct___stalls {
	unsigned int __state;
	unsigned int flags;
	int pid, tgid;
	void *stack;
	unsigned int in_iowait : 1;
	unsigned int in_memstall : 1;
	unsigned int frozen : 1;
	unsigned long jobctl, nvcsw, nivcsw;
	__u64 utime;
	struct sched_entity___stalls se;
	struct sched_info___stalls sched_info;
	struct task_io_accounting ioac;
	struct pid *thread_pid;
	struct files_struct *files;
	struct nsproxy *nsproxy;
	struct kthread *worker_private;
	void *robust_list, *clear_child_tid;
};

/* Linux 7 keeps the list in a struct of its own. */
struct task_struct___futex {
	struct futex_sched_data {
		void *robust_list;
	} futex;
};

/* Work queues. */

struct workqueue_struct {
	char name[24];
};

struct pool_workqueue {
	struct workqueue_struct *wq;
};

struct worker {
	struct pool_workqueue *current_pwq;
};

struct kthread {
	void *data;
	struct cgroup_subsys_state___stalls *blkcg_css;
};

/* Disks. */

struct cgroup_subsys_state___stalls {
	struct cgroup_subsys_state___stalls *parent;
	__u64 serial_nr;
};

struct blkcg {
	struct cgroup_subsys_state___stalls css;
};

struct blkcg_gq {
	struct blkcg *blkcg;
};

struct gendisk {
	char disk_name[32];
	__u64 diskseq;
};

struct block_device {
	struct gendisk *bd_disk;
};

enum pageflags {
	PG_writeback,
};

struct page {
	struct address_space *mapping;
	unsigned long memcg_data;
};

struct bio_vec {
	struct page *bv_page;
};

struct bio {
	struct block_device *bi_bdev;
	struct bio_vec *bi_io_vec;
	unsigned int bi_opf;
	struct blkcg_gq *bi_blkg;
};

struct request {
	struct bio *bio;
};

/* Files. */

struct super_block {
	struct block_device *s_bdev;
};

struct inode {
	unsigned short i_mode;
	struct super_block *i_sb;
	struct address_space *i_mapping;
	struct file_lock_context *i_flctx;
};

struct address_space {
	struct inode *host;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct inode *f_inode;
	struct path f_path;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct list_head {
	struct list_head *next;
};

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
};

/* Linux 6.9 moved these fields into a struct of their own. */
struct file_lock_core {
	struct list_head flc_list, flc_blocked_requests, flc_blocked_member;
	void *flc_owner;
	unsigned char flc_type;
	int flc_pid;
	struct file *flc_file;
};

struct file_lock {
	struct file_lock_core c;
	struct list_head fl_list, fl_blocked_requests, fl_blocked_member;
	void *fl_owner;
	unsigned char fl_type;
	int fl_pid;
	struct file *fl_file;
	long long fl_start, fl_end;
};

/* Packets. */

struct net {
	__u64 net_cookie;
};

struct nsproxy {
	struct net *net_ns;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct net_device {
	possible_net_t nd_net;
};

struct sock_common {
	unsigned char skc_state;
	possible_net_t skc_net;
};

struct sock_cgroup_data {
	struct cgroup *cgroup;
};

struct sock {
	struct sock_common __sk_common;
	struct sock_cgroup_data sk_cgrp_data;
};

struct sk_buff {
	struct net_device *dev;
	struct sock *sk;
	unsigned char *data;
	__u16 protocol;
};

#pragma clang attribute pop

enum cgroup_subsys_id___stalls {
	io_cgrp_id___stalls,
};

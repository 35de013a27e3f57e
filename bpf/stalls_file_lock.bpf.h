/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Who holds the file lock that a task sleeps on? The kernel queues waiters behind each other, so
 * neither a request's blocker nor the task that wakes it need be the holder. The holder is the
 * granted lock at the root of that queue. One sleep can outlast several holders, so the grants on a
 * file with waiters are kept, and the sleep is split among them.
 */
#pragma once

#include "bpf/stalls_tables.bpf.h"

#define F_RDLCK 0
#define F_UNLCK 2
#define F_SETLKW 7
#define F_OFD_SETLKW 38
#define HOLDER_SLOTS 8192
#define CONTENDED_BUCKETS 64
#define CONTENDED_WAYS 4
#define CONTENDED_FILES (CONTENDED_BUCKETS * CONTENDED_WAYS)
#define GRANTS_KEPT 16
/* How far the lists of a file's locks, a lock's waiters and a task's descriptors are searched. */
#define LOCKS_SEARCHED 256
#define WAITERS_SEARCHED 4
#define DESCRIPTORS_SEARCHED 256

#define LOCK_OFFSET(field)                                                \
	(bpf_core_field_exists(struct file_lock, c)                       \
		 ? bpf_core_field_offset(struct file_lock, c.flc_##field) \
		 : bpf_core_field_offset(struct file_lock, fl_##field))
#define LOCK_WORD(lock, field) read_word((lock) + LOCK_OFFSET(field))

/* Who was last granted a lock with that file, owner and pid. The process may have exited since. */
struct holder {
	__u64 hash;
	__u64 culprit;
};

struct grant {
	__u64 at_ns;
	__u64 culprit;
	__s64 start, end;
	__u32 is_flock, is_shared;
};

/* Says which files the entries of contended_files are for. */
struct contended_bucket {
	__u64 inodes[CONTENDED_WAYS];
	__u64 waited_at_ns[CONTENDED_WAYS];
};

struct contended_file {
	__u64 count; /* of grants, ever */
	struct grant grants[GRANTS_KEPT];
};

ARRAY_MAP(lock_holders, struct holder, HOLDER_SLOTS);
ARRAY_MAP(contended_index, struct contended_bucket, CONTENDED_BUCKETS);
ARRAY_MAP(contended_files, struct contended_file, CONTENDED_FILES);

static __always_inline __u64 holder_hash(__u64 inode, __u64 lock)
{
	return hash_add(hash_add(hash_add(0, inode), LOCK_WORD(lock, owner)),
			(__u32)LOCK_WORD(lock, pid));
}

/* The file's entry in contended_files, or CONTENDED_FILES if it has none. */
__noinline __u32 contended_file_number(__u64 inode)
{
	__u32 number = hash_add(0, inode) % CONTENDED_BUCKETS;
	const struct contended_bucket *bucket = bpf_map_lookup_elem(&contended_index, &number);

	for (__u32 way = 0; bucket && way < CONTENDED_WAYS; way++)
		if (bucket->inodes[way] == inode)
			return number * CONTENDED_WAYS + way;
	return CONTENDED_FILES;
}

/* NULL if other files have displaced it. */
static __always_inline struct contended_file *grants_on(__u64 inode)
{
	__u32 number = contended_file_number(inode);

	return bpf_map_lookup_elem(&contended_files, &number);
}

/* Keeps a file's grants from now on, in place of those of the file that had a waiter longest ago.
 */
__noinline int follow_grants(__u64 inode)
{
	__u32 number = hash_add(0, inode) % CONTENDED_BUCKETS, chosen = 0;
	struct contended_bucket *bucket = bpf_map_lookup_elem(&contended_index, &number);
	__u64 oldest_ns = ~0ULL;
	struct contended_file *file;

	if (!bucket)
		return 0;
	for (__u32 way = 0; way < CONTENDED_WAYS; way++) {
		if (bucket->inodes[way] == inode) {
			bucket->waited_at_ns[way] = bpf_ktime_get_ns();
			return 0;
		}
		if (bucket->waited_at_ns[way] < oldest_ns) {
			oldest_ns = bucket->waited_at_ns[way];
			chosen = way;
		}
	}
	number = number * CONTENDED_WAYS + chosen;
	file = bpf_map_lookup_elem(&contended_files, &number);
	if (file)
		file->count = 0;
	bucket->inodes[chosen % CONTENDED_WAYS] = inode;
	bucket->waited_at_ns[chosen % CONTENDED_WAYS] = bpf_ktime_get_ns();
	return 0;
}

static __always_inline void file_lock_on_request(const struct inode *typed_inode,
						 const struct file_lock *request, int result,
						 bool is_flock)
{
	__u64 inode = address_of(typed_inode), lock = address_of(request), hash;
	__u8 type = LOCK_WORD(lock, type);
	struct contended_file *file;
	struct holder *holder;

	if (!request || result != 0 || type == F_UNLCK)
		return;
	hash = holder_hash(inode, lock);
	holder = SLOT_OF(&lock_holders, hash, HOLDER_SLOTS);
	if (!holder)
		return;
	*holder = (struct holder){ hash, current_culprit_id() };
	file = grants_on(inode);
	if (file)
		file->grants[__sync_fetch_and_add(&file->count, 1) % GRANTS_KEPT] =
			(struct grant){ bpf_ktime_get_ns(), holder->culprit, request->fl_start,
					request->fl_end,    is_flock,	     type == F_RDLCK };
}

static __always_inline __u64 file_at(__u64 task, __u32 descriptor)
{
	const struct fdtable *table =
		BPF_CORE_READ((struct task_struct___stalls *)task, files, fdt);

	if (descriptor >= BPF_CORE_READ(table, max_fds))
		return 0;
	return read_word((__u64)BPF_CORE_READ(table, fd) + sizeof(void *) * descriptor);
}

struct file_search {
	__u64 task, file;
	__u64 is_found;
};

static long try_descriptor(__u32 descriptor, struct file_search *search)
{
	search->is_found = file_at(search->task, descriptor) == search->file;
	return search->is_found != 0;
}

/*
 * The process that took the lock may have changed its cgroup since, or the lock may be from before
 * the programs ran. But its pid may be another process's by now, so that one must have the file.
 */
__noinline __u64 file_lock_holder(__u64 inode, __u64 lock)
{
	__u64 hash = holder_hash(inode, lock), granted, present;
	const struct holder *holder = SLOT_OF(&lock_holders, hash, HOLDER_SLOTS);
	struct file_search search = { .file = LOCK_WORD(lock, file) };
	const struct task_struct___stalls *task;
	struct pid_search process = {};

	granted = holder && holder->hash == hash ? holder->culprit : 0;
	pid_find(LOCK_WORD(lock, pid), &process);
	search.task = process.task;
	task = (const void *)process.task;
	if (!search.task || !search.file)
		return granted;
	present = culprit_id((void *)search.task, probe_cgroup_id((void *)search.task));
	if (present == granted || LOCK_WORD(lock, owner) == (__u64)BPF_CORE_READ(task, files))
		return present;
	bpf_loop(DESCRIPTORS_SEARCHED, try_descriptor, &search, 0);
	return search.is_found ? present : granted;
}

struct blocker_search {
	__u64 head, link;
	__u64 blocker;
	__u64 contended; /* how many granted locks have waiters */
	__u64 tgid;
};

/* Stops at a lock that the process itself is queued behind. */
__noinline int file_lock_try_blocker(struct blocker_search *search)
{
	__u64 lock, waiters, link;

	if (!search)
		return 1;
	search->link = read_word(search->link);
	if (!search->link || search->link == search->head)
		return 1;
	lock = search->link - LOCK_OFFSET(list);
	waiters = lock + LOCK_OFFSET(blocked_requests);
	link = read_word(waiters);
	if (link == waiters)
		return 0;
	search->blocker = lock;
	search->contended++;
	for (int i = 0; i < WAITERS_SEARCHED && link != waiters; i++, link = read_word(link)) {
		if ((__u32)LOCK_WORD(link - LOCK_OFFSET(blocked_member), pid) == search->tgid) {
			search->contended = 1;
			return 1;
		}
	}
	return 0;
}

static long try_blocker(__u32 index __attribute__((unused)), struct blocker_search *search)
{
	return file_lock_try_blocker(search) != 0;
}

/* Sets the culprit, unless no holder or more than one comes into question. */
__noinline int file_lock_find_holder(struct open_stall *stall)
{
	const struct inode *inode = stall ? (const void *)stall->lock.inode : NULL;
	struct blocker_search search = {};
	const struct file *file;
	__u64 context, lock, holder;

	if (!stall)
		return 0;
	context = (__u64)BPF_CORE_READ(inode, i_flctx);
	if (!context)
		return 0;
	search.head =
		context + (stall->lock.is_flock
				   ? bpf_core_field_offset(struct file_lock_context, flc_flock)
				   : bpf_core_field_offset(struct file_lock_context, flc_posix));
	search.link = search.head;
	search.tgid = stall->lock.tgid;
	bpf_loop(LOCKS_SEARCHED, try_blocker, &search, 0);
	lock = search.blocker;
	file = (const void *)LOCK_WORD(lock, file);
	if (search.contended != 1 || (__u64)BPF_CORE_READ(file, f_inode) != stall->lock.inode)
		return 0;
	holder = file_lock_holder(stall->lock.inode, lock);
	/* Other locks can push a holder out of its table. While grants are followed, it is known.
	 */
	if (holder || !grants_on(stall->lock.inode))
		stall->key.culprit = holder;
	stall->lock.start = BPF_CORE_READ((struct file_lock *)lock, fl_start);
	stall->lock.end = BPF_CORE_READ((struct file_lock *)lock, fl_end);
	stall->lock.is_shared = (__u8)LOCK_WORD(lock, type) == F_RDLCK;
	return 0;
}

__noinline __u64 file_place(__u64 file)
{
	const struct dentry *dentry = BPF_CORE_READ((struct file *)file, f_path.dentry);
	union stall_place place = {};

	bpf_probe_read_kernel_str(place.file.name, sizeof(place.file.name),
				  BPF_CORE_READ(dentry, d_name.name));
	bpf_probe_read_kernel_str(place.file.directory, sizeof(place.file.directory),
				  BPF_CORE_READ(dentry, d_parent, d_name.name));
	return place_add(&place);
}

/* For a task that sleeps in flock() or fcntl() on that descriptor. */
__noinline int file_lock_describe(struct open_stall *stall, __u32 descriptor, bool is_flock)
{
	const struct file *file = stall ? (void *)file_at(stall->task, descriptor) : NULL;
	const struct task_struct *task = stall ? (const void *)stall->task : NULL;

	if (!stall || !file)
		return 0;
	stall->lock = (struct lock_wanted){
		.inode = (__u64)BPF_CORE_READ(file, f_inode),
		.end = -1,
		.tgid = BPF_CORE_READ(task, tgid),
		.is_flock = is_flock,
	};
	stall->key.place = file_place((__u64)file);
	follow_grants(stall->lock.inode);
	return file_lock_find_holder(stall);
}

/* If the grant of that age took the lock over, adds the sleep up to then to the holder before. */
__noinline int file_lock_pass_on(struct open_stall *stall, __u32 age, __u64 now_ns)
{
	const struct contended_file *file = stall ? grants_on(stall->lock.inode) : NULL;
	const struct grant *grant;

	if (!stall || !file || age >= file->count)
		return 0;
	grant = &file->grants[(file->count - 1 - age) % GRANTS_KEPT];
	if (grant->at_ns <= stall->since_ns || grant->at_ns > now_ns)
		return 0;
	/* Older grants in this sleep have been overwritten. */
	if (age == GRANTS_KEPT - 1 && file->count > GRANTS_KEPT && stall->lock.is_flock)
		stall->key.culprit = 0;
	if (grant->is_flock != stall->lock.is_flock ||
	    (grant->is_shared && stall->lock.is_shared) ||
	    (!grant->is_flock &&
	     (grant->start > stall->lock.end || grant->end < stall->lock.start)))
		return 0;
	sleep_add_part(stall, &stall->key, grant->at_ns - stall->since_ns, 0, false);
	stall->since_ns = grant->at_ns;
	stall->key.culprit = grant->culprit;
	stall->lock.is_shared = grant->is_shared;
	return 0;
}

#include "wait/stalls/stack.h"

#include "base/text.h"

/* A prefix of a function's name, and the reason that it gives a sleep with another. */
struct rule {
	const char *prefix;
	enum stall_reason from, to;
};

/* These report their waits to lock:contention_begin. */
static const char *const lock_prefixes[] = {
	"__mutex_lock",	     "__ww_mutex_lock",	  "rwsem_down_",       "__down",
	"percpu_rwsem_wait", "percpu_down_write", "rt_mutex_slowlock", "__rt_mutex_slowlock",
	"rwbase_",	     "__rwbase_",	  "rtlock_slowlock",
};

static const char *const diskless_prefixes[] = {
	"nfs_",	 "nfs4_",  "rpc_",  "fuse_", "ceph_", "cifs_",
	"smb2_", "netfs_", "v9fs_", "afs_",  "ll_",
};

static const struct rule rules[] = {
	{ "jbd2_", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "wait_transaction_", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "start_this_handle", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "xlog_", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "xfs_log_force", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "btrfs_sync_log", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "btrfs_commit_transaction", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	{ "wait_current_trans", STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
	/* These wait for a disk without telling the kernel so. */
	{ "btrfs_start_ordered_extent", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "xfs_buf_iowait", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "inode_dio_wait", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "inode_wait_for_writeback", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "__inode_wait_for_writeback", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "wb_wait_for_completion", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "bio_await", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "submit_bio_wait", STALL_UNINTERRUPTIBLE, STALL_DISK },
	{ "balance_dirty_pages", STALL_OTHER_IO, STALL_DISK_DIRTY },
	{ "do_swap_page", STALL_OTHER_IO, STALL_SWAP_IN },
	{ "do_swap_page", STALL_DISK, STALL_SWAP_IN },
	{ "do_swap_page", STALL_DISK_READ, STALL_SWAP_IN },
	{ "do_swap_page", STALL_MEMORY, STALL_SWAP_IN },
	{ "shmem_swapin_folio", STALL_DISK_READ, STALL_SWAP_IN },
	{ "shmem_swapin_folio", STALL_MEMORY, STALL_SWAP_IN },
	{ "mem_cgroup_handle_over_high", STALL_MEMORY, STALL_LIMIT_RECLAIM },
	{ "__mem_cgroup_handle_over_high", STALL_MEMORY, STALL_LIMIT_RECLAIM },
	{ "throttle_direct_reclaim", STALL_UNINTERRUPTIBLE, STALL_NODE_RECLAIM },
};

static bool has_prefix(const char *function, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (text_after(function, prefixes[i]))
			return true;
	return false;
}

static enum stall_reason apply_rules(const char *function, enum stall_reason reason)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].from == reason && text_after(function, rules[i].prefix))
			return rules[i].to;
	if (reason >= STALL_DISK && reason <= STALL_DISK_DIRTY &&
	    has_prefix(function, diskless_prefixes, ARRAY_SIZE(diskless_prefixes)))
		return STALL_OTHER_IO;
	return reason;
}

/* A stack starts in the program and the tracepoint, and goes on through the scheduler's section. */
enum stall_reason stack_classify(const struct kernel_symbols *symbols,
				 const union stall_place *place, enum stall_reason reason,
				 bool are_locks_timed, const char **ret_function)
{
	const struct symbols *table = kernel_symbols_table(symbols);
	bool was_in_scheduler = false;

	*ret_function = NULL;
	/* The programs take any killable sleep of a task that has just dirtied pages for that. */
	if (reason == STALL_DISK_DIRTY)
		reason = STALL_OTHER_IO;
	for (int i = 0; i < STALL_STACK_DEPTH && place->frames[i]; i++) {
		int32_t frame = (int32_t)(place->frames[i] - (uint32_t)table->anchor);
		const char *function = kernel_symbols_caller(symbols, frame);
		bool is_in_scheduler = span_has(table->sched, call_place(frame));

		was_in_scheduler |= is_in_scheduler;
		if (!function || !was_in_scheduler)
			continue;
		if (are_locks_timed && !*ret_function &&
		    has_prefix(function, lock_prefixes, ARRAY_SIZE(lock_prefixes)))
			return STALL_KERNEL_LOCK;
		if (!*ret_function && !is_in_scheduler)
			*ret_function = function;
		reason = apply_rules(function, reason);
	}
	return reason;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The programs of all kinds of wait that need to know why a task sleeps. They are one object so
 * that each sleep gets one reason, from one program on the switch.
 *
 * Some run under a run queue's lock or in interrupts. So no map allocates, and every search is
 * bounded. A program's name says which part it belongs to.
 */
#include "bpf/stalls_interrupt.bpf.h"
#include "bpf/stalls_sleep.bpf.h"

#define PIDS_PER_RUN 1024

static __always_inline void on_switch(__u64 *args)
{
	if (part_runs(STALLS_INTERRUPT))
		interrupt_on_switch();
	sleep_on_switch(args, (bool)args[0]);
}

SEC("tp_btf/sched_switch")
int stall_switch(__u64 *args)
{
	return TIMED(STALLS_SHARED, on_switch(args));
}

SEC("tp_btf/sched_wakeup")
int stall_wakeup(__u64 *args)
{
	return TIMED(STALLS_SHARED, sleep_on_wakeup((const void *)args[0]));
}

/* Run before each drain. Even an empty hash map would take a walk. */
SEC("raw_tp")
int stall_catch_up(void)
{
	if (stalls_occupancy.total)
		bpf_for_each_map_elem(&stalls_open, hash_catch_up, NULL, 0);
	bpf_for_each_map_elem(&stall_slots, slot_catch_up, NULL, 0);
	return 0;
}

static long adopt_next(__u32 index __attribute__((unused)), struct pid_search *search)
{
	pid_find(search->next, search);
	if (search->task) {
		sleep_adopt(search->task);
		interrupt_learn_namespace(search->task);
	}
	return search->next == 0;
}

/* Run after attaching, from pid 1 on. Returns the pid to go on with, or 0. */
SEC("raw_tp")
int stall_adopt(__u64 *args)
{
	struct pid_search search = { .next = args[0] };

	if (search.next == 1 && stalls_occupancy.total)
		bpf_for_each_map_elem(&stalls_open, drop_if_sampled, NULL, 0);
	bpf_loop(PIDS_PER_RUN, adopt_next, &search, 0);
	return (int)search.next;
}

/*
 * Takes back the adoption of a wait that the lock programs time. The argument has the thread's id,
 * and above that its user time when the wait began. That has grown if their note is outdated.
 */
SEC("raw_tp")
int stall_drop(__u64 *args)
{
	__u32 tid = args[0], user_time = args[0] >> 32;
	struct open_stall *open = stall_in_hash(tid), stall;
	const struct task_struct___stalls *task = open ? (const void *)open->task : NULL;

	if (open && !open->queue_clock_ns && !open->key.place &&
	    (__u32)BPF_CORE_READ(task, utime) == user_time)
		stall_take(open, tid, false, &stall);
	return 0;
}

SEC("tp_btf/block_bio_queue")
int io_bio(__u64 *args)
{
	return TIMED(STALLS_IO, io_on_bio((const void *)args[0]));
}

SEC("tp_btf/block_getrq")
int io_request(__u64 *args)
{
	return TIMED(STALLS_IO, io_on_request((const void *)args[0]));
}

SEC("tp_btf/block_rq_complete")
int io_completion(__u64 *args)
{
	return TIMED(STALLS_IO,
		     interrupt_on_request(io_on_completion((const void *)args[0], args[2])));
}

SEC("tp_btf/writeback_dirty_folio")
int io_dirty(__u64 *args)
{
	const struct address_space *mapping = (const void *)args[1];

	return mapping ? TIMED(STALLS_IO, io_on_dirty((const void *)args[0], mapping)) : 0;
}

SEC("tp_btf/writeback_single_inode")
int io_written(void)
{
	return TIMED(STALLS_IO, io_on_writeback(NULL));
}

SEC("tp_btf/writeback_single_inode_start")
int io_writeback(__u64 *args)
{
	return TIMED(STALLS_IO, io_on_writeback((const void *)args[0]));
}

/* Ends stand before beginnings: they are attached in this order, and detached in the other. */
SEC("tp_btf/mm_vmscan_memcg_reclaim_end")
int mem_limit_end(void *context)
{
	return TIMED(STALLS_MEMORY, memory_on_end(context));
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_begin")
int mem_limit(void)
{
	return TIMED(STALLS_MEMORY, memory_on_begin(STALL_LIMIT_RECLAIM));
}

SEC("tp_btf/mm_vmscan_direct_reclaim_end")
int mem_node_end(void *context)
{
	return TIMED(STALLS_MEMORY, memory_on_end(context));
}

SEC("tp_btf/mm_vmscan_direct_reclaim_begin")
int mem_node(void)
{
	return TIMED(STALLS_MEMORY, memory_on_begin(STALL_NODE_RECLAIM));
}

SEC("tp_btf/mm_compaction_end")
int mem_compact_end(void *context)
{
	return TIMED(STALLS_MEMORY, memory_on_end(context));
}

SEC("tp_btf/mm_compaction_begin")
int mem_compact(void)
{
	return TIMED(STALLS_MEMORY, memory_on_begin(STALL_COMPACTION));
}

SEC("tp_btf/mm_vmscan_kswapd_wake")
int mem_kswapd(void)
{
	node_short_at_ns = bpf_ktime_get_ns();
	return 0;
}

/* Untyped, since its argument is a task on some kernels and a pid on others. */
SEC("raw_tp/mark_victim")
int mem_oom_kill(__u64 *args)
{
	struct pid_search search = { .task = args[0] };

	if (search.task == (__u32)search.task)
		pid_find(search.task, &search);
	if (search.task)
		memory_on_kill(search.task);
	return 0;
}

SEC("tp_btf/flock_lock_inode")
int flock_whole(__u64 *args)
{
	return TIMED(STALLS_FILE_LOCK, file_lock_on_request((const void *)args[0],
							    (const void *)args[1], args[2], true));
}

SEC("tp_btf/posix_lock_inode")
int flock_range(__u64 *args)
{
	return TIMED(STALLS_FILE_LOCK, file_lock_on_request((const void *)args[0],
							    (const void *)args[1], args[2], false));
}

SEC("tp_btf/softirq_exit")
int irq_soft_exit(void *context)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_soft_exit(context));
}

SEC("tp_btf/softirq_entry")
int irq_soft_entry(__u64 *args)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_soft_entry(args[0]));
}

SEC("tp_btf/irq_handler_exit")
int irq_hard_exit(void *context)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_hard_exit(context));
}

SEC("tp_btf/irq_handler_entry")
int irq_hard_entry(void)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_hard_entry());
}

SEC("tp_btf/netif_rx")
int irq_send(__u64 *args)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_send((const void *)args[0]));
}

SEC("tp_btf/netif_receive_skb")
int irq_packet(__u64 *args)
{
	return TIMED(STALLS_INTERRUPT, interrupt_on_packet((const void *)args[0]));
}

SEC("tp_btf/sched_process_exec")
int irq_exec(void)
{
	return TIMED(STALLS_INTERRUPT, interrupt_learn_namespace(bpf_get_current_task()));
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

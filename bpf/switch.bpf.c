// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One program on the context switch, for every source that needs one. */
#include "bpf/agent.h"
#include "bpf/counters.bpf.h"
#include "bpf/sched_queued.bpf.h"

/* The parts that are loaded. The verifier drops the code of the others. */
const volatile bool with_counters = false;
const volatile bool with_sched = false;
const volatile bool with_tail_calls = false;

/* Each holds the program of stalls.bpf.c for the same tracepoint; see bpf_chain.h. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} after_switch SEC(".maps"), after_wakeup SEC(".maps");

static __always_inline __u64 queue_clock(const struct task_struct___sched *task)
{
	return bpf_core_field_exists(task->se.cfs_rq) ? task->se.cfs_rq->rq->clock : 0;
}

SEC("tp_btf/sched_switch")
int cgmeter_switch(__u64 *args)
{
	const struct task_struct *prev = (const void *)args[1], *next = (const void *)args[2];
	/* Idle time is nobody's. */
	__u64 next_cgroup = next->pid ? task_cgroup_id(next) : 0;

	if (with_counters)
		counters_switch(prev->pid, next->pid, next_cgroup,
				counters_sampling ? queue_clock((const void *)next) : 0, false);
	if (with_sched)
		sched_on_switch((const void *)prev, (const void *)next, next_cgroup);
	if (with_tail_calls)
		bpf_tail_call_static(args, &after_switch, 0);
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int cgmeter_migrate(__u64 *args)
{
	sched_on_migration((const void *)args[0]);
	return 0;
}

/* Attached only where the kernel has delayed dequeue. */
SEC("tp_btf/sched_wakeup")
int cgmeter_wakeup(__u64 *args)
{
	sched_on_wakeup((const void *)args[0]);
	if (with_tail_calls)
		bpf_tail_call_static(args, &after_wakeup, 0);
	return 0;
}

/* Run on each CPU to wait out its switches. It also returns the enum sched_support. */
SEC("raw_tp")
int cgmeter_barrier(void)
{
	if (!sched_is_supported(NULL))
		return SCHED_UNSUPPORTED;
	return bpf_core_field_exists(struct sched_entity, sched_delayed) ? SCHED_DELAYS_DEQUEUE
									 : SCHED_SUPPORTED;
}

/* Run on each CPU after attaching, and once the maps have been turned. It waits out the switches
 * too. */
SEC("raw_tp")
int cgmeter_queued(void)
{
	sched_count_queued();
	return 0;
}

/* The same for an excluded CPU, from any other. */
SEC("raw_tp")
int cgmeter_remote(__u64 *args)
{
	sched_count_queued_on(args[0]);
	return 0;
}

/* Run on each CPU to account for the task that has it now. */
SEC("raw_tp")
int cgmeter_flush(void)
{
	counters_flush(true);
	return 0;
}

/* Run after a change of mode for a CPU that is offline, and so cannot empty its own table. */
SEC("raw_tp")
int cgmeter_offline(__u64 *args)
{
	union counters_mode mode = { .word = counters_mode_word };

	counters_spill_all(args[0], !mode.side);
	return 0;
}

/* Linux 6.15 and later. */
SEC("tp_btf/sched_exit_tp")
int cgmeter_arrival(void *unused __attribute__((unused)))
{
	counters_on_arrival();
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int cgmeter_move(__u64 *args)
{
	counters_on_move((const void *)args[0], (const void *)args[2], (bool)args[3]);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Times what interrupts and the hypervisor take from the task that has a CPU.
 *
 * A softirq that handles packets is blamed on the owner of one of them, picked at random. That is
 * the cgroup of the socket that sent it, or the container that has its source address, or else the
 * one whose network namespace it arrives in. An interrupt that completes block requests is split
 * among their owners.
 */
#pragma once

#include "bpf/stalls_tables.bpf.h"

#include <bpf/bpf_endian.h>
#include <linux/if_ether.h>

#define TCP_TIME_WAIT 6
#define TCP_NEW_SYN_RECV 12
/*
 * A task that sends to a loopback or veth device handles the packet, and the few that answer it,
 * before its system call returns. That is its own work, and is not timed.
 */
#define OWN_PACKETS_MAX 8
#define RQCF_REQ_SKIP 1
#define SOURCE_SLOTS 2048
#define IPV4_SOURCE_OFFSET 12
#define IPV6_SOURCE_OFFSET 8
/* The run queue's clock and ours drift apart, so they are compared anew. */
#define COMPARED_EVERY_NS 10000000
#define COMPARISON_LASTS_NS 1000000000

struct interrupt {
	__u64 started_ns; /* 0: the CPU is not in one */
	__u64 owner;
	__u64 vector; /* as in stalls.h */
};

struct interrupt_cpu {
	struct interrupt soft, hard;
	__u64 packets; /* in this softirq */
	/* Identities, if the packet that was picked has no owner yet. */
	__u64 unowned, unowned_device;
	__u64 sent;	   /* the first packet that the current task has queued since, or 0 */
	__u64 is_own_send; /* the CPU is in the softirq that follows, and has no start for it */
	__u64 steal_ns;	   /* the run queue's total, as last seen */
	__u64 steal_epoch;
	__u64 compared_ns, compared_queue_ns; /* one instant, by our clock and the run queue's */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct interrupt_cpu);
} interrupt_cpus SEC(".maps");

/* From a network namespace's cookie to a cgroup. Those that are gone get no packets, and age out.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u64);
} namespace_owners SEC(".maps");

/*
 * Routing and a bridge's netfilter take a packet's socket away. Each word has a hash of an address
 * that a container has sent from, and below that the low half of its namespace's cookie.
 */
ARRAY_MAP(source_namespaces, __u64, SOURCE_SLOTS);

volatile __u32 interrupt_epoch = 0; /* changes when this part starts or stops */

static __always_inline struct interrupt_cpu *interrupt_cpu(void)
{
	return SLOT_OF(&interrupt_cpus, 0, 1);
}

/* A tool of the host that enters a container's network is not in a PID namespace, and owns nothing.
 */
__noinline int interrupt_learn_namespace(__u64 address)
{
	const struct task_struct___stalls *task = (const void *)address;
	__u64 net = (__u64)BPF_CORE_READ(task, nsproxy, net_ns),
	      cookie = BPF_CORE_READ((struct net *)net, net_cookie);
	const struct task_struct___stalls *host;
	struct pid_search init = {};
	__u64 cgroup;

	if (!net || BPF_CORE_READ(task, thread_pid, level) == 0)
		return 0;
	pid_find(1, &init);
	host = (const void *)init.task;
	if (net == (__u64)BPF_CORE_READ(host, nsproxy, net_ns))
		return 0;
	cgroup = probe_cgroup_id((const void *)task);
	bpf_map_update_elem(&namespace_owners, &cookie, &cgroup, BPF_ANY);
	return 0;
}

/* Takes time from the current task, and from the tasks that queue behind it. */
__noinline int interrupt_add(__u64 ns, __u64 owner, __u32 vector)
{
	const struct task_struct___stalls *task = current_task();
	struct stolen_lately *stolen = SLOT_OF(&stolen_time, 0, 1);
	struct stall_key key = {
		.culprit = owner, .place = vector, .reason = STALL_INTERRUPT, .is_on_cpu = true
	};

	if (!stolen || !ns)
		return 0;
	stolen_add(&stolen->present_turn, (struct stolen_time){ .ns = ns, .culprit = owner });
	if (task->flags & PF_KTHREAD || !task->pid)
		return 0;
	key.victim = task_cgroup_id((const void *)task);
	if (key.victim == owner)
		return 0;
	key.victim = unit_cgroup_id(key.victim);
	stall_add_own(&key, ns, wait_weight(SAMPLER_INTERRUPTS, stall_sampling, key.victim, ns));
	return 0;
}

static __always_inline void interrupt_take_steal(struct interrupt_cpu *cpu)
{
	const struct task_struct___stalls *task = current_task();
	__u64 steal_ns = 0, before_ns = cpu->steal_ns;

	if (!bpf_core_field_exists(task->se.cfs_rq))
		return;
	if (bpf_core_field_exists(struct rq___stalls, prev_steal_time_rq))
		steal_ns = task->se.cfs_rq->rq->prev_steal_time_rq;
	else if (bpf_core_field_exists(struct rq___stalls, prev_steal_time))
		steal_ns = task->se.cfs_rq->rq->prev_steal_time;
	cpu->steal_ns = steal_ns;
	if (cpu->steal_epoch != interrupt_epoch)
		cpu->steal_epoch = interrupt_epoch;
	else if (steal_ns > before_ns)
		interrupt_add(steal_ns - before_ns, CULPRIT_HYPERVISOR, VECTOR_STEAL);
}

/* The run queue's clock is up to date when a task goes to sleep. */
static __always_inline void compare_clocks(struct interrupt_cpu *cpu)
{
	const struct task_struct___stalls *task = current_task();
	__u64 queue_ns = queue_clock_ns(task);

	if (task->__state && queue_ns - cpu->compared_queue_ns > COMPARED_EVERY_NS) {
		cpu->compared_queue_ns = queue_ns;
		cpu->compared_ns = bpf_ktime_get_ns();
	}
}

/*
 * After a wakeup that preempts the current task, the kernel dates the switch back to that wakeup.
 * So the rest of the softirq is in the task's wait for the CPU, and in the turn of an innocent.
 * This marks that rest as stolen from that turn, and returns where it begins.
 */
static __always_inline __u64 take_late_part(const struct interrupt_cpu *cpu,
					    const struct interrupt *soft, __u64 now_ns)
{
	const struct task_struct___stalls *task = current_task();
	struct stolen_lately *stolen = SLOT_OF(&stolen_time, 0, 1);
	__u64 age_ns = queue_clock_ns(task) - cpu->compared_queue_ns, from_ns;

	if (!bpf_core_field_exists(task->se.cfs_rq) || !stolen || age_ns > COMPARISON_LASTS_NS ||
	    !(task->se.cfs_rq->rq->clock_update_flags & RQCF_REQ_SKIP))
		return now_ns;
	from_ns = cpu->compared_ns + age_ns;
	if (from_ns < soft->started_ns)
		from_ns = soft->started_ns;
	if (from_ns >= now_ns)
		return now_ns;
	stolen_add(&stolen->next_turn,
		   (struct stolen_time){ .ns = now_ns - from_ns, .culprit = soft->owner });
	return from_ns;
}

static __always_inline void interrupt_on_switch(void)
{
	struct interrupt_cpu *cpu = interrupt_cpu();

	if (!cpu)
		return;
	/* A real-time kernel preempts softirqs. */
	cpu->soft.started_ns = 0;
	cpu->sent = cpu->is_own_send = 0;
	compare_clocks(cpu);
	interrupt_take_steal(cpu);
}

static __always_inline void interrupt_on_soft_entry(__u32 vector)
{
	struct interrupt_cpu *cpu = interrupt_cpu();

	if (!cpu)
		return;
	cpu->is_own_send = vector + 1 == VECTOR_NET_RX && cpu->sent;
	cpu->soft = (struct interrupt){ cpu->is_own_send ? 0 : bpf_ktime_get_ns(),
					.vector = vector + 1 };
	cpu->packets = cpu->unowned = 0;
}

static __always_inline void interrupt_on_soft_exit(void *context)
{
	struct interrupt_cpu *cpu = interrupt_cpu();
	struct interrupt ended;

	if (cpu && cpu->is_own_send)
		cpu->sent = cpu->is_own_send = 0;
	if (!cpu || !cpu->soft.started_ns)
		return;
	ended = cpu->soft;
	cpu->soft.started_ns = 0;
	interrupt_add(ns_between(ended.started_ns, take_late_part(cpu, &ended, bpf_ktime_get_ns())),
		      ended.owner, ended.vector);
	interrupt_take_steal(cpu);
	wait_sample_flush(context);
}

static __always_inline void interrupt_on_hard_entry(void)
{
	struct interrupt_cpu *cpu = interrupt_cpu();

	if (cpu)
		cpu->hard = (struct interrupt){ bpf_ktime_get_ns(), .vector = VECTOR_HARDWARE };
}

static __always_inline void interrupt_on_hard_exit(void *context)
{
	struct interrupt_cpu *cpu = interrupt_cpu();
	__u64 ns;

	if (!cpu || !cpu->hard.started_ns)
		return;
	ns = ns_between(cpu->hard.started_ns, bpf_ktime_get_ns());
	cpu->hard.started_ns = 0;
	if (cpu->soft.started_ns)
		cpu->soft.started_ns += ns;
	interrupt_add(ns, cpu->hard.owner, VECTOR_HARDWARE);
	wait_sample_flush(context);
}

static __noinline __u64 namespace_owner(__u64 cookie)
{
	const __u64 *owner = bpf_map_lookup_elem(&namespace_owners, &cookie);

	return owner ? *owner : 0;
}

/* 0 unless it is an IP packet. Its data starts with that header when a device passes it up. */
static __always_inline __u32 source_hash(const struct sk_buff *packet)
{
	const unsigned char *header = BPF_CORE_READ(packet, data);
	__u64 address[2] = {};

	if (packet->protocol == bpf_htons(ETH_P_IP))
		bpf_probe_read_kernel(address, sizeof(__u32), header + IPV4_SOURCE_OFFSET);
	else if (packet->protocol == bpf_htons(ETH_P_IPV6))
		bpf_probe_read_kernel(address, sizeof(address), header + IPV6_SOURCE_OFFSET);
	return address[0] | address[1] ? hash_add(hash_add(0, address[0]), address[1]) >> 32 : 0;
}

/* Of the containers in a pod, the one that talks to the outside is likely the one that is talked
 * to. The host's namespace has no owner, and its addresses stand for many senders. */
static __noinline void namespace_learn_sender(__u64 cookie, __u64 cgroup, __u32 source)
{
	__u64 *owner = bpf_map_lookup_elem(&namespace_owners, &cookie);
	__u64 *known = SLOT_OF(&source_namespaces, source, SOURCE_SLOTS);
	__u64 word = (__u64)source << 32 | (__u32)cookie;

	if (owner && *owner != cgroup)
		*owner = cgroup;
	if (owner && source && known && *known != word)
		*known = word;
}

/* A task's own traffic is its work, whoever has sent it. */
static __noinline __u64 owner_without_socket(__u64 arrives_in, __u32 source)
{
	const __u64 *known = SLOT_OF(&source_namespaces, source, SOURCE_SLOTS);
	__u64 receiver = namespace_owner(arrives_in), word = known ? *known : 0;

	if (!source || word >> 32 != source ||
	    receiver == task_cgroup_id((const void *)current_task()))
		return receiver;
	return namespace_owner((__u32)word) ?: receiver;
}

static __always_inline __u64 packet_owner(const struct sk_buff *packet)
{
	const struct sock *socket = packet->sk;
	__u64 arrives_in = packet->dev->nd_net.net->net_cookie, sender = 0, sent_in, pair;

	/* Sockets in those two states are smaller structs, without a cgroup. */
	if (socket && bpf_core_field_exists(socket->sk_cgrp_data.cgroup) &&
	    socket->__sk_common.skc_state != TCP_TIME_WAIT &&
	    socket->__sk_common.skc_state != TCP_NEW_SYN_RECV)
		sender = socket->sk_cgrp_data.cgroup->kn->id;
	if (!socket)
		return owner_without_socket(arrives_in, source_hash(packet));
	if (sender <= ROOT_CGROUP_ID)
		return namespace_owner(arrives_in);
	sent_in = socket->__sk_common.skc_net.net->net_cookie;
	/* A socket knows only its v2 cgroup, which for a container without one is its runtime's. */
	pair = with_v1_ids ? namespace_owner(sent_in) : 0;
	if (cgroup_id_is_pair(pair) && !((pair ^ sender) & CGROUP_ID_LOW_BITS))
		sender = pair;
	if (sent_in != arrives_in)
		namespace_learn_sender(sent_in, sender, source_hash(packet));
	return sender;
}

/* The timing starts at the first packet that is not the task's own, or an answer to it. */
static __always_inline void follow_own_send(struct interrupt_cpu *cpu, const struct sk_buff *packet)
{
	if (cpu->packets == 0 ? identity_of(packet) != cpu->sent
			      : cpu->packets == OWN_PACKETS_MAX) {
		cpu->sent = cpu->is_own_send = cpu->packets = 0;
		cpu->soft.started_ns = bpf_ktime_get_ns();
	} else if (cpu->packets++ == 0 && packet->sk) {
		packet_owner(packet); /* for what it learns of the sender's namespace */
	}
}

/* Reservoir sampling: each packet of the softirq is as likely to be the last one that is picked. */
static __always_inline void interrupt_on_packet(const struct sk_buff *packet)
{
	struct interrupt_cpu *cpu = interrupt_cpu();

	if (cpu && cpu->is_own_send)
		follow_own_send(cpu, packet);
	if (!cpu || !cpu->soft.started_ns)
		return;
	if (++cpu->packets == 1 || bpf_get_prandom_u32() % (__u32)cpu->packets == 0) {
		cpu->soft.owner = packet_owner(packet);
		cpu->unowned = cpu->soft.owner ? 0 : identity_of(packet);
		cpu->unowned_device = identity_of(packet->dev);
	} else if (cpu->unowned && cpu->unowned == identity_of(packet) &&
		   cpu->unowned_device == identity_of(packet->dev)) {
		/* A new packet has got the address. On another device, the old one left a tunnel.
		 */
		cpu->unowned = 0;
	}
}

/* A packet from outside shows its owner only now that it is routed into a container. */
static __always_inline void interrupt_on_send(const struct sk_buff *packet)
{
	struct interrupt_cpu *cpu = interrupt_cpu();

	if (!cpu || cpu->hard.started_ns)
		return;
	if (!cpu->soft.started_ns) {
		cpu->sent = cpu->sent ?: identity_of(packet);
	} else if (cpu->unowned && cpu->unowned == identity_of(packet) && !packet->sk) {
		cpu->soft.owner = namespace_owner(packet->dev->nd_net.net->net_cookie);
		cpu->unowned = 0;
	}
}

/* The work of completing a request follows its tracepoint, and lasts until the next request's. */
static __always_inline void interrupt_on_request(__u64 owner)
{
	struct interrupt_cpu *cpu = interrupt_cpu();
	struct interrupt *current;
	__u64 now_ns;

	if (!cpu)
		return;
	current = cpu->hard.started_ns ? &cpu->hard : &cpu->soft;
	if (!current->started_ns || current->owner == owner)
		return;
	now_ns = bpf_ktime_get_ns();
	if (current == &cpu->hard && cpu->soft.started_ns)
		cpu->soft.started_ns += ns_between(current->started_ns, now_ns);
	interrupt_add(ns_between(current->started_ns, now_ns), current->owner, current->vector);
	current->started_ns = now_ns;
	current->owner = owner;
}

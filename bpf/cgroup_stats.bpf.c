// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reads the numbers behind the files of each cgroup in a hierarchy. Needs Linux 6.1. A part that
 * cannot be told for sure is left out, and user space then reads its files.
 */
#include "bpf/cgroup_stats.h"
#include "bpf/cgroup_stats_kernel.h"
#include "bpf/per_cpu.bpf.h"

#define RECORD_BYTES_MAX \
	(sizeof(struct cgroup_record) + sizeof(struct cgroup_parts) + CGROUP_NAME_BYTES)
#define PSI_STATES_MAX 8
/* The kernel adds up every two seconds. Much more is a difference that has wrapped below zero. */
#define PSI_PENDING_MAX_NS 3500000000U
#define CSS_SETS_MAX 8
#define STAT_WORDS_MAX 128

const volatile __u32 jiffy_ns = 1;

struct cgroup_cursor cursor = {};
/* One thread runs this program. */
struct cgroup_parts parts = {};
char name[CGROUP_NAME_BYTES] __attribute__((aligned(8))) = {};
__u64 stat_words[STAT_WORDS_MAX] = {};
__u64 probe_address = 0;

/* `visible` has a bit for each controller whose files are there. A css can exist without them. */
static __always_inline const void *find_css(const struct cgroup___stats *cgroup, __u32 visible,
					    int id)
{
	return id >= 0 && visible >> id & 1 ? cgroup_css(cgroup, id) : NULL;
}

static __always_inline __u32 read_time(const struct cgroup___stats *cgroup)
{
	parts.time.cpu_ns = BPF_CORE_READ(cgroup, bstat.cputime.sum_exec_runtime);
	parts.time.user_ticks_ns = BPF_CORE_READ(cgroup, bstat.cputime.utime);
	parts.time.system_ticks_ns = BPF_CORE_READ(cgroup, bstat.cputime.stime);
	return CGROUP_TIME;
}

struct pending_stalls {
	__u64 per_cpu_address;
	__u64 weighted_ns[STALLS];
	__u64 weight;
	__u64 is_unknown;
};

/* A state that still lasts is timed by the scheduler's clock, which no program can read. */
static long add_stalls_of_cpu(__u32 cpu, struct pending_stalls *pending)
{
	const struct psi_group_cpu *group =
		(const void *)(pending->per_cpu_address + per_cpu_offset(probe_address, cpu));
	__u32 nonidle = bpf_core_enum_value(enum psi_states, PSI_NONIDLE) % PSI_STATES_MAX;
	__u32 now[PSI_STATES_MAX], before[PSI_STATES_MAX], busy_ns;
	__u64 weight;

	if (BPF_CORE_READ(group, state_mask) & ((2U << nonidle) - 1) ||
	    bpf_probe_read_kernel(now, sizeof(now), &group->times) ||
	    bpf_probe_read_kernel(before, sizeof(before), &group->times_prev)) {
		pending->is_unknown = true;
		return 1;
	}
	busy_ns = nonidle == STALLS ? now[STALLS] - before[STALLS]
				    : now[STALLS + 1] - before[STALLS + 1];
	weight = busy_ns / jiffy_ns;
	pending->weight += weight;
	for (int stall = 0; stall < STALLS; stall++) {
		__u32 ns = now[stall] - before[stall];

		pending->weighted_ns[stall] += ns * weight;
		if (ns > busy_ns || busy_ns > PSI_PENDING_MAX_NS) {
			pending->is_unknown = true;
			return 1;
		}
	}
	return 0;
}

/* The totals come first, so that a stall that the kernel adds to them meanwhile is not doubled. */
static __always_inline __u32 read_pressure(const struct cgroup___stats *cgroup)
{
	struct pending_stalls pending = {};
	const struct psi_group *group;

	if (!bpf_core_field_exists(cgroup->psi->enabled))
		return 0;
	group = BPF_CORE_READ(cgroup, psi);
	if (!group || !probe_address || !BPF_CORE_READ(group, enabled) ||
	    bpf_probe_read_kernel(&parts.pressure, sizeof(parts.pressure), &group->total))
		return 0;
	pending.per_cpu_address = (__u64)BPF_CORE_READ(group, pcpu);
	if (bpf_loop(possible_cpus, add_stalls_of_cpu, &pending, 0) < 0 || pending.is_unknown)
		return 0;
	for (int stall = 0; stall < STALLS; stall++)
		parts.pressure.stall_ns[stall] +=
			pending.weighted_ns[stall] / (pending.weight ?: 1);
	return CGROUP_PRESSURE;
}

/* Most cgroups hold one process or none, which shows without a walk over their tasks. */
static __always_inline __u32 read_processes(const struct cgroup___stats *cgroup)
{
	const struct list_head *head = &cgroup->cset_links, *at = BPF_CORE_READ(head, next);
	const struct task_struct___stats *task = NULL;
	int threads = 0;

	if (BPF_CORE_READ(cgroup, dom_cgrp) != (const void *)cgroup ||
	    BPF_CORE_READ(cgroup, nr_threaded_children))
		return 0;
	for (int i = 0; i < CSS_SETS_MAX && at != head; i++, at = BPF_CORE_READ(at, next)) {
		const struct cgrp_cset_link *link =
			(const void *)at - bpf_core_field_offset(struct cgrp_cset_link, cset_link);
		const struct css_set___stats *set = BPF_CORE_READ(link, cset);
		int count = BPF_CORE_READ(set, nr_tasks);

		threads += count;
		if (count > 0)
			task = (const void *)BPF_CORE_READ(set, tasks.next) -
			       bpf_core_field_offset(struct task_struct___stats, cg_list);
	}
	if (at != head || (task && BPF_CORE_READ(task, signal, live.counter) != threads))
		return 0;
	parts.processes = task != NULL;
	return CGROUP_PROCESSES;
}

static __always_inline __u32 read_cpu(const struct task_group *group)
{
	if (!bpf_core_field_exists(group->cfs_bandwidth.nr_periods))
		return 0;
	parts.cpu.periods = (__u32)BPF_CORE_READ(group, cfs_bandwidth.nr_periods);
	parts.cpu.throttled_periods = (__u32)BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
	parts.cpu.throttled_ns = BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
	parts.cpu.quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
	parts.cpu.period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
	parts.cpu.shares = BPF_CORE_READ(group, shares) >> SHARES_SHIFT;
	return CGROUP_CPU;
}

static __always_inline __u64 hash_words(__u64 hash, const void *words, __u32 bytes)
{
	bpf_probe_read_kernel(stat_words, bytes, words);
	for (__u32 i = 0; i < bytes / sizeof(__u64); i++)
		hash = hash_add(hash, stat_words[i]);
	return hash;
}

/*
 * memory.stat shows these sums. The kernel brings them up to date every two seconds, and at a read
 * if many changes wait. Those show in `stats_updates` from Linux 6.8, and mostly in the usage.
 */
static __always_inline __u32 hash_memory_stat(const struct memcg_vmstats *sums)
{
	__u32 state_bytes = bpf_core_field_size(sums->state);
	__u32 events_bytes = bpf_core_field_size(sums->events);
	__u64 hash = hash_add(1, parts.memory.usage);
	__u32 updates = 0;

	if (state_bytes > sizeof(stat_words) || events_bytes > sizeof(stat_words))
		return 0;
	if (bpf_core_field_exists(sums->stats_updates))
		bpf_probe_read_kernel(&updates, sizeof(updates), &sums->stats_updates);
	hash = hash_words(hash_add(hash, updates), &sums->state, state_bytes);
	parts.memory.stat_hash = hash_words(hash, &sums->events, events_bytes);
	return CGROUP_MEMORY;
}

static __always_inline __u32 read_memory(const struct mem_cgroup *group, bool is_v2)
{
	if (!bpf_core_field_exists(group->vmstats))
		return 0;
	parts.memory.usage = BPF_CORE_READ(group, memory.usage.counter);
	parts.memory.peak = BPF_CORE_READ(group, memory.watermark);
	parts.memory.limit = BPF_CORE_READ(group, memory.max);
	parts.memory.limit_hits = BPF_CORE_READ(group, memory.failcnt);
	parts.memory.swap = BPF_CORE_READ(group, swap.usage.counter);
	parts.memory.swap_limit = BPF_CORE_READ(group, swap.max);
	if (is_v2)
		parts.memory.reservation = BPF_CORE_READ(group, memory.min);
	else if (bpf_core_field_exists(group->soft_limit))
		parts.memory.reservation = BPF_CORE_READ(group, soft_limit);
	else
		return 0;
	parts.memory.oom_kills = read_oom_kills(group);
	return hash_memory_stat(BPF_CORE_READ(group, vmstats));
}

static __always_inline __u32 read_pids(const struct pids_cgroup *group)
{
	parts.pids.count = BPF_CORE_READ(group, counter.counter);
	parts.pids.limit = BPF_CORE_READ(group, limit.counter);
	return CGROUP_PIDS;
}

static __always_inline __u32 read_freezer(const struct freezer *freezer)
{
	parts.is_frozen = (BPF_CORE_READ(freezer, state) & FREEZING_SELF_OR_PARENT) != 0;
	return CGROUP_FREEZER;
}

/* On cgroup v2, the parent enables the controllers. */
static __always_inline __u32 visible_controllers(const struct cgroup *cgroup, bool is_v2)
{
	const struct cgroup___stats *parent = (const void *)BPF_CORE_READ(cgroup, self.parent);

	if (!is_v2)
		return BPF_CORE_READ(cgroup, root, subsys_mask);
	return BPF_CORE_READ_BITFIELD_PROBED(parent, subtree_control);
}

/* Each controller's struct starts with its css. */
#define READ_CONTROLLER(record, cgroup, visible, id, part, reading)             \
	do {                                                                    \
		const void *css = find_css(cgroup, visible, CONTROLLER_ID(id)); \
                                                                                \
		if (css) {                                                      \
			(record)->controllers |= (part);                        \
			if (cursor.parts & (part))                              \
				(record)->parts |= (reading);                   \
		}                                                               \
	} while (0)

/* These are global functions so that the verifier goes through each once. */
__noinline int read_core_parts(__u64 address)
{
	const struct cgroup___stats *cgroup = (const void *)address;
	__u32 found = read_time(cgroup) | read_pressure(cgroup);

	return cursor.parts & CGROUP_PROCESSES ? found | read_processes(cgroup) : found;
}

__noinline int read_controllers(__u64 address, int is_v2, struct cgroup_record *record)
{
	const struct cgroup___stats *cgroup = (const void *)address;
	__u32 visible = visible_controllers((const void *)address, is_v2);

	if (!record)
		return 0;
	READ_CONTROLLER(record, cgroup, visible, cpu_cgrp_id, CGROUP_CPU, read_cpu(css));
	READ_CONTROLLER(record, cgroup, visible, memory_cgrp_id, CGROUP_MEMORY,
			read_memory(css, is_v2));
	READ_CONTROLLER(record, cgroup, visible, pids_cgrp_id, CGROUP_PIDS, read_pids(css));
	READ_CONTROLLER(record, cgroup, visible, freezer_cgrp_id, CGROUP_FREEZER,
			read_freezer(css));
	READ_CONTROLLER(record, cgroup, visible, cpuacct_cgrp_id___stats, CGROUP_CPUACCT, 0);
	READ_CONTROLLER(record, cgroup, visible, io_cgrp_id, CGROUP_IO, 0);
	return 0;
}

static __always_inline void emit(struct seq_file *seq, const void *data, __u64 bytes)
{
	bpf_seq_write(seq, data, bytes);
	cursor.bytes += bytes;
}

#define EMIT_PART(seq, record, part, member)                            \
	do {                                                            \
		if ((record)->parts & (part))                           \
			emit(seq, &parts.member, sizeof(parts.member)); \
	} while (0)

static __always_inline void emit_record(struct seq_file *seq, const struct cgroup_record *record)
{
	__u64 name_bytes = (record->name_bytes + 7) & ~7;

	emit(seq, record, sizeof(*record));
	EMIT_PART(seq, record, CGROUP_TIME, time);
	EMIT_PART(seq, record, CGROUP_PRESSURE, pressure);
	EMIT_PART(seq, record, CGROUP_PROCESSES, processes);
	EMIT_PART(seq, record, CGROUP_CPU, cpu);
	EMIT_PART(seq, record, CGROUP_MEMORY, memory);
	EMIT_PART(seq, record, CGROUP_PIDS, pids);
	EMIT_PART(seq, record, CGROUP_FREEZER, is_frozen);
	if (name_bytes <= sizeof(name))
		emit(seq, name, name_bytes);
}

/* The kernel cannot resume a walk, so each run passes over what the runs before have covered. */
SEC("iter/cgroup")
int cgmeter_stats(struct bpf_iter__cgroup *context)
{
	struct cgroup *cgroup = context->cgroup;
	struct cgroup_record record = {};
	__u64 address;
	long length;
	bool is_v2;

	if (!cgroup)
		return 0;
	record.id = cgroup->kn->id;
	if (cursor.after_id) {
		if (cursor.after_id == record.id)
			cursor.after_id = 0;
		return 0;
	}
	if (!probe_address)
		probe_address = per_cpu_probe_address();
	address = address_of(cgroup);
	is_v2 = cgroup->root->hierarchy_id == 0;
	record.level = BPF_CORE_READ((const struct cgroup___stats *)address, level);
	length = bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(cgroup, kn, name));
	record.name_bytes = length > 0 && length < sizeof(name) ? length : 0;
	/* The root's files have other sources. */
	if (record.level > 0 && is_v2)
		record.parts = read_core_parts(address);
	if (record.level > 0)
		read_controllers(address, is_v2, &record);
	emit_record(context->meta->seq, &record);
	if (cursor.bytes < CGROUP_RUN_BYTES - RECORD_BYTES_MAX)
		return 0;
	cursor.last_id = record.id;
	return 1;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

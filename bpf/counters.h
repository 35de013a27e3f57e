/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the shared engine's BPF code and its loader agree on. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#define COUNTERS_SLOTS 64
/* A table entry holds this many slots, so that a few events take little memory. */
#define COUNTERS_CHUNK_SLOTS 8
#define COUNTERS_CHUNKS (COUNTERS_SLOTS / COUNTERS_CHUNK_SLOTS)
#define COUNTERS_LOCAL_ENTRIES 64

/* One word, so that it changes all at once. */
union counters_mode {
	struct {
		__u16 generation; /* of the slots' events; its lowest bit is their bank */
		__u8 slot_count;
		__u8 side; /* 0: counters_even takes the gains */
	};
	__u32 word;
};

/* How a slot is read. The slots after the last have none of these. */
enum counters_kind {
	COUNTERS_USED = 1 << 0,
	COUNTERS_LEADS = 1 << 1,    /* else it has the times of the slot before */
	COUNTERS_ON_PMU = 1 << 2,   /* its group may have to take turns with others */
	COUNTERS_SWITCHES = 1 << 3, /* context-switches, which the program counts: see counter.h */
	COUNTERS_CLOCK = 1 << 4,    /* cpu-clock or task-clock, whose count is its running time */
};

struct counters_key {
	__u64 cgroup_id;
	__u32 cpu; /* 0 unless counters_per_cpu */
	__u32 chunk;
};

struct counters_chunk {
	struct bpf_perf_event_value gains[COUNTERS_CHUNK_SLOTS];
	__u64 is_estimate;
};

enum counters_mishap {
	COUNTERS_READ_FAILED,
	COUNTERS_MAP_FULL,
	COUNTERS_SWITCH_UNSEEN,
	COUNTERS_MISHAPS,
};

struct counters_mishaps {
	__u64 counts[COUNTERS_MISHAPS];
};

/*
 * Some releases of Linux 6.12 give BPF an event's count but not its times. There a group on the PMU
 * has two cpu-clock events: a member, which ticks while the group runs, and one that always does.
 */
enum counters_layer {
	COUNTERS_EVENT,
	COUNTERS_RUNNING_CLOCK,
	COUNTERS_ENABLED_CLOCK,
	COUNTERS_LAYERS,
};

static inline __u32 counters_layer_count(_Bool uses_clocks)
{
	return uses_clocks ? COUNTERS_LAYERS : 1;
}

static inline __u32 counters_layer_size(__u32 cpu_count)
{
	return 2 * COUNTERS_SLOTS * cpu_count;
}

/* In the first layer. */
static inline __u32 counters_event_index(__u32 bank, __u32 slot, __u32 cpu, __u32 cpu_count)
{
	return (bank * COUNTERS_SLOTS + slot) * cpu_count + cpu;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the cgroup iterator tells of each cgroup. */
#pragma once

#include <linux/types.h>

/* The kernel's buffer for one run of an iterator is eight pages. */
#define CGROUP_RUN_BYTES 32768
#define CGROUP_NAME_BYTES 256

/* Bits for the members of struct cgroup_parts, in their order, and then for controllers. */
enum cgroup_part {
	CGROUP_TIME = 1 << 0,
	CGROUP_PRESSURE = 1 << 1,
	CGROUP_PROCESSES = 1 << 2,
	CGROUP_CPU = 1 << 3,
	CGROUP_MEMORY = 1 << 4,
	CGROUP_PIDS = 1 << 5,
	CGROUP_FREEZER = 1 << 6,
	CGROUP_CPUACCT = 1 << 7,
	CGROUP_IO = 1 << 8,
};

/* As in the kernel's enum psi_states. */
enum stall {
	STALL_IO_SOME,
	STALL_IO_FULL,
	STALL_MEMORY_SOME,
	STALL_MEMORY_FULL,
	STALL_CPU_SOME,
	STALL_CPU_FULL,
	STALLS,
};

struct cgroup_parts {
	/* As of the last flush. The last two are sampled at ticks, and only their ratio counts. */
	struct cgroup_time {
		__u64 cpu_ns, user_ticks_ns, system_ticks_ns;
	} time;
	/*
	 * What the files would show now. The kernel weighs the CPUs' stalls over the time since it
	 * last added them up, so a later reading can be a little lower.
	 */
	struct cgroup_pressure {
		__u64 stall_ns[STALLS];
	} pressure;
	__u64 processes;
	struct cgroup_cpu {
		__u64 periods, throttled_periods, throttled_ns;
		__u64 quota_ns; /* all ones if there is none */
		__u64 period_ns, shares;
	} cpu;
	/* Sizes are in pages. On cgroup v1, `swap` and `swap_limit` include the memory. */
	struct cgroup_memory {
		__u64 usage, peak, limit, reservation, swap, swap_limit;
		__u64 limit_hits, oom_kills;
		__u64 stat_hash; /* changes with memory.stat */
	} memory;
	struct cgroup_pids {
		__u64 count, limit;
	} pids;
	__u64 is_frozen; /* by the v1 freezer */
};

/* It is followed by the parts that it has, and then by the name, padded to eight bytes. */
struct cgroup_record {
	__u64 id;
	__u16 level;
	__u16 name_bytes;  /* with the NUL; 0 if it is too long */
	__u16 parts;	   /* enum cgroup_part */
	__u16 controllers; /* likewise: those whose files it has */
};

/* User space sets it before each run, and then learns where that one has stopped. */
struct cgroup_cursor {
	__u64 after_id; /* 0 starts at the root. It is 0 again once that cgroup has been passed */
	__u64 last_id;	/* if the buffer is full; else 0 */
	__u32 bytes;
	__u32 parts; /* that are wanted */
};

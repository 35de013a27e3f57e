/* What cAdvisor reports of one cgroup, from the snapshot or the files of cgroup v1 or v2. */
#pragma once

#include "source/shared_readings.h"

/* Times are in nanoseconds, but for the CPU limit's, which are in microseconds. */
enum figure {
	CPU_USAGE,
	CPU_USER,
	CPU_SYSTEM,
	CPU_TIMES,
	CPU_PERIODS = CPU_TIMES,
	CPU_THROTTLED_PERIODS,
	CPU_THROTTLED,
	MEMORY_USAGE,
	MEMORY_MAX_USAGE,
	MEMORY_WORKING_SET,
	MEMORY_RSS,
	MEMORY_CACHE,
	MEMORY_MAPPED_FILE,
	MEMORY_SWAP,
	MEMORY_FAILCNT,
	MEMORY_FAULTS,
	MEMORY_MAJOR_FAULTS,
	MEMORY_OOM_KILLS,
	SPEC_CPU_PERIOD,
	SPEC_CPU_QUOTA,
	SPEC_CPU_SHARES,
	SPEC_MEMORY_LIMIT,
	SPEC_SWAP_LIMIT,
	SPEC_RESERVATION,
	PRESSURE_CPU_WAITING,
	PRESSURE_CPU_STALLED,
	PRESSURE_MEMORY_WAITING,
	PRESSURE_MEMORY_STALLED,
	PRESSURE_IO_WAITING,
	PRESSURE_IO_STALLED,
	PROCESSES,
	THREADS,
	THREADS_MAX,
	FIGURES,
};

enum disk_figure {
	DISK_READS,
	DISK_WRITES,
	DISK_READ_BYTES,
	DISK_WRITTEN_BYTES,
	DISK_FIGURES,
};

struct disk_figures {
	dev_t device;
	char name[40]; /* empty until it is exported */
	uint64_t values[DISK_FIGURES];
	bool is_new; /* the reading before lacked it, so it counts from zero; until it is exported
		      */
	bool is_listed; /* since all was last read */
	bool is_of_bfq; /* the files of that I/O scheduler have it */
};

/* All zeros is none. */
struct figures {
	uint64_t has; /* a bit for each figure */
	uint64_t values[FIGURES];
	/* To be added for the earlier cgroups with its path; they may wrap below zero. */
	uint64_t cpu_offsets_ns[CPU_TIMES];
	int cpu_time_version; /* of the cgroup that it was last read from; 0 before that */
	ARRAY(struct disk_figures) disks;
	bool lists_all_disks; /* as of the last reading of the files */
	uint64_t all_read_at_ns;
	unsigned int lacks; /* as in the last snapshot that had the cgroup */
};

static inline bool figures_have(const struct figures *figures, enum figure figure)
{
	return figures->has >> figure & 1;
}

static inline void figures_set(struct figures *figures, enum figure figure, uint64_t value)
{
	figures->has |= 1ULL << figure;
	figures->values[figure] = value;
}

/*
 * Brings them up to date. The files of limits, and those of a cgroup that has neither run nor
 * changed its size, are read only every ten seconds. What is no longer there then is dropped.
 * Returns the first error other than a cgroup's being gone.
 */
int figures_read(struct figures *figures, const struct source_env *env, const char *cgroup_path,
		 unsigned int groups);
void figures_set_cpu_time(struct figures *figures, const struct cgroup_time *time);
/* The CPU time now comes from another cgroup. Sets the offsets so that the totals stay. */
void figures_continue_cpu_time(struct figures *figures, const uint64_t before[CPU_TIMES]);
/* The oldest time that the cgroup's files have, in milliseconds; 0 if it is gone. */
int64_t cgroup_made_ms(const struct source_env *env, const char *cgroup_path);
/* A figure of /proc/meminfo in bytes, such as that of "MemTotal:"; 0 if it is not there. */
uint64_t meminfo_bytes(const struct source_env *env, const char *key);

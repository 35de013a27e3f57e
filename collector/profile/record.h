/* The records that the kernel writes to a sample ring. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/wait_sample.h"

#define RECORD_SAMPLE_TYPE                                                          \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | \
	 PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |   \
	 PERF_SAMPLE_CGROUP)

#define LBR_SIZE_MAX 64

/* A call that has not returned, laid out as struct perf_branch_entry. */
struct lbr_entry {
	uint64_t from, to, flags;
};

struct sample_record {
	uint64_t ip; /* in a guest, all that there is of the stack */
	uint64_t period, cgroup_id;
	const uint64_t *chain;	     /* the kernel's walk, with PERF_CONTEXT_ marks */
	const uint64_t *registers;   /* NULL without a 64-bit user half */
	const char *stack;	     /* a copy, from the user stack pointer up */
	const struct lbr_entry *lbr; /* innermost first; NULL unless they were asked for */
	uint64_t lbr_index; /* the first one's place in the CPU's ring; all ones if unknown */
	const struct wait_part *waits; /* NULL unless it is a wait; aligned only in a copy */
	uint32_t chain_length, stack_size, lbr_count, wait_count;
	bool in_guest, in_guest_kernel;
};

struct mmap_record {
	uint64_t start, end, offset;
	uint64_t device, inode;
	uint64_t stamp; /* not the kernel's: what files_catch() said, or 0 */
};

struct record {
	uint32_t type; /* PERF_RECORD_ */
	uint32_t pid, tid;
	uint64_t time_ns;
	const char *text; /* a path or a name, or NULL */
	union {
		struct sample_record sample;
		struct mmap_record mmap;
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			uint64_t start;
			uint32_t size;
			bool is_gone;
		} ksymbol;
		bool is_exec;
		uint64_t mount_namespace;
		uint64_t cgroup_id;
		uint64_t lost;
	};
};

/* Asks for the records, and the layout, that record_parse() reads. */
void record_configure(struct perf_event_attr *attr, uint32_t stack_size);
/* After that: the LBR's call stack in place of a copy of the stack. Tell record_parse() of it. */
void record_ask_for_lbr(struct perf_event_attr *attr);
/* For the records about tasks, mappings, cgroups and kernel symbols. */
void record_ask_for_sideband(struct perf_event_attr *attr);
/* The result points into raw. False for a type that we have no use for, or a short record. */
bool record_parse(const struct perf_event_header *raw, bool has_lbr, struct record *ret);
/* The same for the event that bpf/wait_sample.bpf.h writes to, which has PERF_SAMPLE_RAW. */
bool record_parse_wait(const struct perf_event_header *raw, struct record *ret);
/* The room that record_copy() needs. */
size_t record_size(const struct record *record);
/* Copies a record, and behind it all that it points to. */
void record_copy(struct record *to, const struct record *from);

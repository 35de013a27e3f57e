/* Loads bpf/stalls.bpf.c, and attaches the programs of the parts that run. */
#pragma once

#include "base/bpf_chain.h"
#include "base/bpf_load.h"
#include "bpf/stalls.h" /* the skeleton's globals have its types */

#include <stalls.skel.h>

#include "source/bpf_table.h"
#include "source/source.h"

#define STALL_PROGRAMS_MAX 32

struct stall_programs {
	struct stalls_bpf *bpf;
	struct bpf_attachment attachments[STALL_PROGRAMS_MAX];
	struct bpf_mapping local_sums;
};

int stall_programs_load(struct stall_programs *programs, const struct source_env *env,
			uint32_t entries, struct error *error);
void stall_programs_done(struct stall_programs *programs);
/* Fails if the kernel lacks a tracepoint without which that part would mislead. */
int stall_programs_check(const struct stall_programs *programs, enum stall_part part,
			 struct error *error);
/* Leaves just the programs of these parts attached, a bit for each. */
int stall_programs_run(struct stall_programs *programs, unsigned int parts);
/* Adds the sleeps in progress to the sums, up to now. */
int stall_programs_catch_up(struct stall_programs *programs);
/*
 * Takes the sums out of one copy of the CPUs' own tables. Free their entries only when that copy
 * has rested: a program that is late would add to another key's sum.
 */
void stall_programs_take_local(const struct stall_programs *programs, uint32_t copy, bool frees,
			       bpf_entry_fn *each, void *context);

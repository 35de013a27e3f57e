/* Which event is sampled, how often, and what a sample carries. */
#pragma once

#include <linux/perf_event.h>

#include "base/cpus.h"
#include "base/error.h"
#include "bpf/wait_sample.h"

#define SAMPLING_CODES_MAX 4

/* What to sample. A machine with unlike cores has a code for each kind. */
struct sampling {
	struct sampling_code {
		struct perf_event_attr attr;
		struct cpus cpus; /* empty: any */
	} codes[SAMPLING_CODES_MAX];
	size_t code_count;
	char name[128];
	uint32_t frequency;
	uint32_t stack_size; /* bytes of the user stack that each sample copies */
	uint32_t lbr_size;   /* entries of the CPU's LBR, if samples carry its call stack; else 0 */
	bool with_waits;     /* for an off-CPU profile, beside the event's */
	bool only_waits;
	struct wait_descriptors waits;
};

/* Adds the code and name of cpu-clock. */
void sampling_use_clock(struct sampling *sampling);
/* Samples no event. */
void sampling_use_only_waits(struct sampling *sampling);
/* Takes user stacks from the last-branch records. -EOPNOTSUPP if the CPU has none. */
int sampling_use_lbr(struct sampling *sampling, const char *sys, struct error *error);
/* Whether the event is a timer, whose samples weigh nanoseconds. */
bool sampling_is_clock(const struct perf_event_attr *attr);
/* Sets the frequency or the period of one CPU's event. */
void sampling_set_rate(const struct sampling *sampling, int cpu, struct perf_event_attr *attr);

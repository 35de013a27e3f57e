/*
 * Samples every CPU, on a thread of its own: rings, then the ordering queue, then the model of the
 * machine, then a profile. No function here waits for that thread's work, but profiler_finish().
 *
 * In the agent, memory is bounded by 12 MiB of rings (but 0.5 s of samples for each CPU), 12 MiB of
 * queue, which is about 400 samples with full stack copies, 6 MiB of cached answers and 6 MiB for
 * an interval's stacks. The parser starts afresh above 16 MiB, and one file can take it to 72 MiB.
 */
#pragma once

#include "model/profile.h"
#include "profile/rings.h"

enum profiler_figure {
	PROFILER_SAMPLES,
	PROFILER_LOST,	      /* records for which a ring had no room */
	PROFILER_THROTTLED,   /* times that the kernel held the sampling back */
	PROFILER_QUEUE_FULL,  /* records for which the ordering queue had no room */
	PROFILER_CUT_SHORT,   /* samples for whose copy of the stack it had none */
	PROFILER_LATE,	      /* records that were handled out of order */
	PROFILER_STACKS_FULL, /* samples that were counted without their frames */
	PROFILER_BAD_FILES,   /* files that killed the parser */
	PROFILER_FIGURES,
};

struct profiler_report {
	uint64_t figures[PROFILER_FIGURES]; /* since the start */
	uint64_t parser_cpu_ns;		    /* likewise */
	int parser_err;			    /* why no parser can run, or 0 */
	bool has_begun;			    /* sampling begins a moment after the start */
	bool lacks_kernel_symbols;
	bool lacks_files;	  /* other users' processes are closed to us */
	bool is_denied_processes; /* they are closed although we have the capabilities */
	bool has_several_guests;  /* more than one process ran a guest that guest_kallsyms named */
	bool lacks_processes;	  /* we are in a PID namespace that hides some */
};

struct profiler_options {
	const char *proc, *sys;
	const char *cgroup_mount; /* where perf_event is, if that is not the units' hierarchy */
	/* With no codes: cycles if the machine can sample them, else cpu-clock. */
	struct sampling sampling;
	const char *guest_kallsyms; /* a copy of a guest's /proc/kallsyms, or NULL */
	uint64_t memory; /* the bytes to get by with; each part's limit is a share of this */
	const uint64_t *ignored; /* cgroups whose samples are not wanted */
	size_t ignored_count;
};

struct profiler;

int profiler_start(const struct profiler_options *options, struct profiler **ret,
		   struct error *error);
/* What has been sampled since the last call; its owners have no labels yet. NULL: no memory. */
struct profile *profiler_take(struct profiler *profiler, enum profile_type type);
void profiler_report(struct profiler *profiler, struct profiler_report *ret);
const char *profiler_event(const struct profiler *profiler);
/* Stops sampling, and waits up to that long for the samples that are on their way. */
void profiler_finish(struct profiler *profiler, uint64_t patience_ns);
void profiler_free(struct profiler *profiler);

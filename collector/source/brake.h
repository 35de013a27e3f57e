/*
 * Keeps a BPF source within its CPU budget. Once a second the brake reads what the programs have
 * cost. When that is too much it has the source detach them, and later attach them again; the
 * pauses grow while the storm lasts.
 */
#pragma once

#include "bpf/cost.h"
#include "source/source.h"

extern const struct metric metric_paused;

struct brake_ops {
	const char *budget_key; /* in the configuration: "locks.cpu_budget" */
	/* The sum over all programs and CPUs since they were loaded. */
	struct run_cost (*cost)(void *source);
	void (*detach)(void *source);
	/* Forgets the waits that were in progress, and attaches. If it fails, the pause goes on. */
	int (*attach)(void *source);
};

/* The decisions, apart from clocks and sources. All zeros is a fresh one. */
struct brake_policy {
	double excess_ns;  /* spent beyond the budget, and not yet made up for */
	uint64_t calm_ns;  /* since the last pause */
	uint64_t pause_ns; /* the length of the last pause */
};

/* How long to pause after programs spent that much, or 0. The budget is in CPUs; 0 is no limit. */
uint64_t brake_judge(struct brake_policy *policy, double budget_cpus, uint64_t spent_ns,
		     uint64_t elapsed_ns);

/* Lives in its source, zeroed at first. */
struct brake {
	double budget; /* a share of all CPUs; 0 is no limit. The source may change it at any time.
			*/
	bool paused;
	const struct brake_ops *ops;
	const struct source_env *env;
	void *source;
	struct watch timer;
	struct brake_policy policy;
	struct run_cost judged;
	uint64_t judged_at_ns;
	uint64_t exported_spent_ns, exported_at_ns;
	uint64_t resume_at_ns;
	char summary[sizeof(((struct component *)NULL)->summary)]; /* from before the pause */
};

/* Call once the programs are attached. */
int brake_start(struct brake *brake, const struct brake_ops *ops, const struct source_env *env,
		void *source, double budget);
/* Call from collect(): exports the programs' cost and the time spent paused. */
void brake_collect(struct brake *brake);
void brake_done(struct brake *brake);

/* What the usage source and that of cAdvisor's series both need, read once in a collection. */
#pragma once

#include "source/cgroup/snapshot.h"
#include "source/network.h"

/* All zeros is a new one. */
struct shared_readings {
	bool is_for_long; /* the agent will collect often enough to repay loading a BPF program */
	bool is_current;  /* the core clears it as a collection begins */
	unsigned int users;
	struct cgroup_snapshot cgroups;
	struct networks networks;
};

/* Each source calls these in its start() and its stop(). */
void shared_readings_join(const struct source_env *env);
void shared_readings_leave(const struct source_env *env);
/* Reads them, unless that has been done in this collection. */
void shared_readings_update(const struct source_env *env);

/* Runs the profiler, for the agent or for a command, and names what it samples. */
#pragma once

#include "config/config.h"
#include "core/cgroup_owner_cache.h"
#include "core/retry.h"
#include "model/cgroupfs.h"
#include "model/status.h"
#include "profile/profiler.h"
#include "source/wait_sampler.h"

/* It waits for the names of a new unit. */
struct held_profile {
	struct profile *profile;
	uint64_t until_ns;
};

/* Set the first four and leave the rest zero. All zeros is one that does nothing. */
struct profiling {
	const struct cgroupfs *cgroupfs;
	const struct units *units;
	struct series_store *store;
	struct component *component;

	struct wait_sampler wait_sampler; /* outlasts profiling_done(), for the kinds of wait */
	struct error wait_error;	  /* why it is not running, if it should be */
	struct retry wait_retry;
	struct profiler *profiler; /* NULL while nothing is sampled */
	struct profiler_report report;
	struct retry retry; /* of a start that failed */
	struct cgroup_owner_cache owner_cache;
	uint32_t frequency; /* of continuous profiling; 0 while that is off */
	struct held_profile held[PROFILE_TYPES];
	uint64_t names_kept_ns;
};

void profiling_done(struct profiling *profiling);
/* In each collection, after tagging: notes the units' names, and reports losses and problems. */
void profiling_collect(struct profiling *profiling);

/* For the agent. */

/* At which frequency continuous profiling samples waits; 0 if it does not. */
uint32_t profiling_wait_frequency(const struct config *config);
/* Whether a change of the configuration ends the profiler that runs. */
bool profiling_must_end(const struct profiling *profiling, const struct config *old,
			const struct config *new);
/* Starts or stops the wait sampler, while no kind of wait runs. profiling_configure() follows. */
void profiling_configure_waits(struct profiling *profiling, const struct config *config);
/* Whether a wait sampler that a shortage kept from starting would start now. It does not stay. */
bool profiling_can_retry_waits(struct profiling *profiling, const struct config *config);
/* Starts, stops or restarts continuous profiling. */
void profiling_configure(struct profiling *profiling, const struct config *config);
/* Before the last collection: ends the sampling, and gives what is on its way a moment to arrive.
 */
void profiling_wind_down(struct profiling *profiling);
/* After a collection: calls back with each profile that is ready. */
void profiling_deliver(struct profiling *profiling, bool is_last,
		       void (*deliver)(struct profile *profile, void *context), void *context);

/* For a command. The paths in the options are filled in here. */
int profiling_start(struct profiling *profiling, const struct config *config,
		    struct profiler_options *options, struct error *error);
/* What has been sampled since the last call, with the leaf frames of its waits. NULL: no memory. */
struct profile *profiling_take(struct profiling *profiling, enum profile_type type);

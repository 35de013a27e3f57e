/* The agent's inside, for the files that make it up. */
#pragma once

#include "core/agent.h"
#include "core/config_watch.h"
#include "core/frames.h"
#include "core/profiling.h"
#include "core/sinks.h"
#include "core/sources.h"
#include "core/stats.h"
#include "core/tagging.h"
#include "discovery/discovery.h"
#include "source/shared_readings.h"

struct agent {
	enum agent_mode mode;
	const struct config *first_config;
	const struct config *config;
	struct config *reloaded; /* the same as config after a reload, and ours to free */
	struct config_watch config_watch;
	struct loop *loop;

	struct pool *pool;
	struct labels *labels;
	struct series_store *store;
	struct status status;
	struct component *component;
	struct cgroupfs cgroupfs;
	struct units units;
	struct frames frames;
	struct frame *untaken; /* with AGENT_MEASURE: the sum that agent_take_frame() returns */
	struct tagging *tagging;
	struct discovery *discovery;
	struct sources sources;
	struct shared_readings shared;
	struct profiling profiling;
	struct sinks sinks;
	struct retry sinks_retry; /* of the last configuration that was applied */
	bool is_reload_refused;	  /* a later one did not load */
	struct stats stats;

	struct watch interval_timer, second_timer;
	uint64_t collect_at_ns; /* for an interval of whole seconds, which has no timer; else 0 */
	uint64_t batches, freed_units;
	uint64_t trimmed_at_ns, trim_until_ns;
	int snapshot_fd;
	struct watch snapshot_request, snapshot_timer;
	uint64_t rested_at_ns; /* when the readings that were asked for will have been paid for */
	uint64_t next_snapshot_ns;
};

/* With its sinks and its continuous profiles, unlike one that measures for a command. */
static inline bool agent_runs_as_configured(const struct agent *agent)
{
	return agent->mode == AGENT_SERVE || agent->mode == AGENT_CHECK;
}

/* collect.c */

/* Starts the interval's timer and takes requests for snapshots. */
int collect_start(struct agent *agent);
/* Sets the interval and metrics.drop from the configuration; old is NULL at the start. */
void collect_configure(struct agent *agent, const struct config *old);
/* Reads all sources, ends the frame, and brings the series up to date. */
void collect_sources(struct agent *agent, bool is_last);
/* The same, and ends the sampling and hands its last profiles to the sinks. */
void collect_last_profiles(struct agent *agent);
/* Reads the sources, closes the interval and hands the batch to the sinks. */
void collect_batch(struct agent *agent, bool is_last);

/* reload.c */

void reload_start(struct agent *agent, const struct config_flags *flags);
/* Gives the sinks their configuration again, if a shortage kept them from taking it. */
void reload_retry(struct agent *agent);

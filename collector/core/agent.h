/* The agent: wires discovery, sources and sinks, and collects once an interval. */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "model/frame.h"

enum agent_mode {
	AGENT_SERVE,	    /* with sinks, and reloads */
	AGENT_MEASURE,	    /* for a command that takes frames; no sinks */
	AGENT_NAME,	    /* only finds and names units; no sources either */
	AGENT_SAMPLE_WAITS, /* for an off-CPU profile at profile.frequency; no sinks */
	AGENT_CHECK,	    /* sinks only say what they would do */
};

struct agent;
struct profiling;

/*
 * Starts everything and takes the first collection. The configuration, the flags that it came from
 * and the loop must outlive the agent. Block signals first: threads start here.
 */
int agent_new(enum agent_mode mode, const struct config *config, const struct config_flags *flags,
	      struct loop *loop, struct agent **ret, struct error *error);
/* A serving agent first takes a last reading and delivers it. */
void agent_free(struct agent *agent);
DEFINE_CLEANUP(struct agent *, agent_free)
/*
 * With AGENT_MEASURE: reads everything now, and returns what happened since the last call, or since
 * the start, as a frame that lists all units. NULL if there is no memory.
 */
struct frame *agent_take_frame(struct agent *agent);
/* Reads the configuration again. If it is broken, the old one stays. */
void agent_reload(struct agent *agent);
struct status *agent_status(struct agent *agent);
struct profiling *agent_profiling(struct agent *agent);
/* Collects a last time: a unit that still waits for its names gets those that are known. */
void agent_settle_names(struct agent *agent);
/* Counts all waits up to now, those in progress too. */
void agent_count_waits(struct agent *agent);

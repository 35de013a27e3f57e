/* The interface of a source: a plugin that measures one signal and adds it to the frame. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "config/config.h"
#include "model/cgroupfs.h"
#include "model/recorder.h"
#include "source/wait_sampler.h"

/* Valid from start() until stop(). */
struct source_env {
	const struct config
		*config; /* a reload replaces it: keep no pointer into it past reconfigure() */
	const struct cgroupfs *cgroupfs;
	struct units *units;
	struct recorder *recorder;  /* takes what it measures of units */
	struct series_store *store; /* takes its figures about itself */
	struct loop *loop;
	struct shared_readings *shared;
	struct component *component; /* where the source says what it measures and what it lacks */
	const struct wait_sampler *wait_sampler; /* for an off-CPU profile */
	bool started_late;			 /* by a reload or a retry, not with the agent */
	bool others_follow; /* in start() only: the later sources are about to start */
	unsigned int slot;  /* its place in unit->slots */
	int kind;	    /* its place in wait_kinds[]; -1 if it measures no wait */
	/*
	 * Brings the units up to date. Call it after draining a map and before units_find(), so
	 * that a cgroup made a moment ago is known. It may call the source's unit_ functions.
	 */
	void (*sync_units)(const struct source_env *env);
	/* The path of a live cgroup, or NULL if it is gone or the configuration excludes it. */
	const char *(*cgroup_path)(const struct source_env *env, uint64_t id);
	void *core;
};

/* All run on the collecting thread and must not block. Only the first three and stop() are needed.
 */
struct source_ops {
	const char *name;
	bool (*enabled)(const struct source_env *env);
	/* On failure the error says what is missing and how to get it; the other sources go on. */
	int (*start)(const struct source_env *env, void **ret, struct error *error);
	/* Records what happened since the last call. */
	void (*collect)(void *source);
	/* Sets series that no frame holds, just before a batch is made. */
	void (*export)(void *source);
	void (*stop)(void *source);
	/* For each unit, `other` included, after start() and as they come. It may be gone already.
	 */
	void (*unit_added)(void *source, struct unit *unit);
	/* The unit's identity has changed. */
	void (*unit_changed)(void *source, struct unit *unit);
	/* Once for each unit_added(), at the latest before stop(): take a last reading, free the
	 * slot. */
	void (*unit_ended)(void *source, struct unit *unit);
	/* env->config is new; old is freed afterwards. Return false to be stopped and started
	 * again. */
	bool (*reconfigure)(void *source, const struct config *old);
	/* A reload has left it stopped. Its counters must end: standing still, they would read as
	 * 0. */
	void (*retire)(const struct source_env *env);
};

/* Those that measure no wait. Ends with NULL. */
extern const struct source_ops *const source_table[];

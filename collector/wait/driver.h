/*
 * The one driver of all kinds of wait. It is a source to the core, and does what the kinds share:
 * starting and reloads, the CPU budget, draining, and the counts and problems of losses.
 */
#pragma once

#include "bpf/cost.h"
#include "source/source.h"
#include "wait/kind.h"

#define WAIT_LOSSES_MAX 8

/* One way in which a kind loses data. */
struct wait_loss {
	const char *reason; /* in cgmeter_agent_lost_total */
	/* The problem that it raises, if it has a text. Its subject and reason default to the
	 * above. */
	const char *text, *subject, *problem;
	bool loses_waits; /* whole ones, not just their culprit or site */
	bool is_miss;	  /* no setting prevents it, so a few are no problem */
	bool is_brief;	  /* a miss of waits that last microseconds, so a few hide no trouble */
};

/* All but the last three run on the collecting thread and must not block. */
struct wait_ops {
	/* Loads the programs, and says in the status what they measure. env->kind is its number. */
	int (*open)(const struct source_env *env, void **ret, struct error *error);
	void (*close)(void *state);
	/* Attaching forgets the waits that were in progress. */
	int (*attach)(void *state);
	void (*detach)(void *state);
	/* Optional: detaches for a pause, where that takes more than a drain before it. */
	void (*pause)(void *state);
	/* The sum over all programs and CPUs since they were loaded. */
	struct run_cost (*cost)(void *state);
	/* Passes the programs' samplers their second; see bpf/sampler.bpf.h. */
	void (*sample)(void *state, uint32_t second);
	/* Optional: the time of programs that it needs too, but that is in other kinds' cost. */
	uint64_t (*shared_cost_ns)(void *state);
	/* Turns the programs to their other maps, and empties these into env->recorder. */
	void (*drain)(void *state);
	/* Optional: whether the maps should be drained before the frame ends. Asked every second.
	 */
	bool (*is_filling)(void *state);
	/* Optional: grows the maps with the node. Called every second and for each new unit. */
	void (*make_room)(void *state);
	/* After each drain: sets the total of each of the losses since the programs were loaded. */
	void (*count_losses)(void *state, uint64_t *totals);
	struct wait_loss losses[WAIT_LOSSES_MAX]; /* a reason of NULL ends them */

	/* Optional: adds a unit's rows to the kind's own series. Blame is the same for all kinds.
	 */
	void (*export)(struct series_store *store, struct unit *unit, const struct frame *frame,
		       const struct frame_unit *rows);
	/* Optional: starts the series that a unit has even if it never waits. */
	void (*show)(struct series_store *store, struct unit *unit);
	const struct metric *const *metrics; /* those that end when it stops; NULL ends them */
};

/* The largest map_entries of the kinds that attach the same programs as this one. */
uint32_t wait_map_entries(const struct config *config, int kind);

/* With a name, and with the kind's number in env->kind, this is that kind's source. */
extern const struct source_ops wait_source;

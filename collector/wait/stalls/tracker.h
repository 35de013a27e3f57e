/*
 * The programs of bpf/stalls.bpf.c, shared by the kinds that need them. Each kind is a client for
 * one part. A drain hands all rows to every client that runs, and each takes its own reasons.
 */
#pragma once

#include "wait/driver.h"
#include "wait/stalls/batch.h"

#include <stalls.skel.h>

/* The first member of a kind's state. */
struct stall_client {
	const struct source_env *env;
	enum stall_part part;
	/* Records its rows. It may take time out of those that a later part would take. */
	void (*take)(struct stall_client *client, struct stall_batch *batch);
	/* Optional. Runs before any client takes the batch. */
	void (*prepare)(struct stall_client *client, struct stall_batch *batch);

	struct stall_tracker *tracker;
	bool runs, is_paused;
	bool has_run;		   /* at some time since the last batch */
	bool has_drained;	   /* since the last batch, which it has taken */
	uint32_t sampling;	   /* the second that it last asked for */
	uint64_t shared_ns;	   /* the cost of the shared programs while it ran */
	struct run_cost own_share; /* the part of that which is reported as its cost */
	uint64_t lost_waits, lost_ends;
	uint64_t unclassified; /* sleeps that had a stack, when there were no symbols */
};

/* The client needs its members up to `prepare`, and the rest zero. */
int stall_client_open(struct stall_client *client, const char *summary, struct error *error);
struct stalls_bpf *stall_client_programs(const struct stall_client *client);
/* The stack or the file's name of a row. */
bool stall_client_find_place(const struct stall_client *client, const struct stall_row *row,
			     union stall_place *ret);
/* Why sleeps cannot be told apart by their stacks, or NULL if they can or soon will be. */
const char *stall_client_symbols_error(const struct stall_client *client);

/* For wait_ops, with a client as the state. */
void stall_client_done(void *state);
/* The same for a client that is a whole allocation. */
void stall_client_free(void *state);
int stall_client_attach(void *state);
void stall_client_detach(void *state);
void stall_client_pause(void *state);
struct run_cost stall_client_cost(void *state);
uint64_t stall_client_shared_cost_ns(void *state);
void stall_client_sample(void *state, uint32_t second);
void stall_client_drain(void *state);
bool stall_client_is_filling(void *state);
void stall_client_count_losses(void *state, uint64_t *totals);

/* Makes the state of a kind that has no more than its client. */
int stall_client_new(const struct stall_client *model, const char *summary, void **ret,
		     struct error *error);

/* clang-format off */
#define STALL_MAPS_FULL "the maps were full, so waits were lost; raise map_entries"
#define STALL_CLIENT_OPS \
	.attach = stall_client_attach, \
	.detach = stall_client_detach, \
	.pause = stall_client_pause, \
	.cost = stall_client_cost, \
	.shared_cost_ns = stall_client_shared_cost_ns, \
	.sample = stall_client_sample, \
	.drain = stall_client_drain, \
	.is_filling = stall_client_is_filling, \
	.count_losses = stall_client_count_losses, \
	.losses = { \
		{ "map_full", STALL_MAPS_FULL, .loses_waits = true }, \
		{ "missed_end" }, \
		{ "no_symbols", .loses_waits = true }, \
	}
/* clang-format on */

/*
 * Frames for a command: from the node's running agent, from its history or a recording, or measured
 * right here if there is no agent. The flags of RANGE_OPTIONS choose.
 */
#pragma once

#include "cli/command.h"
#include "history/history.h"
#include "query/evidence.h"

/* The first options of each command that reads frames. It adds its own --duration. */
#define RANGE_OPTIONS                                                                     \
	{ "since", "TIME", "look back from then: 10m, 03:00, 2026-12-29 03:00, @EPOCH" }, \
		{ "until", "TIME", "and up to then (now, or --duration after --since)" }, \
	{                                                                                 \
		"input", "FILE", "read a file of `cgmeter record`, not this node"         \
	}

/* What a command answers from. */
struct window {
	struct frame *sum;
	struct slices slices;	 /* of the sum; none unless asked for */
	struct time_range range; /* what was asked for; the sum may cover less */
	bool is_past;		 /* it comes from the history or a recording */
	struct frame *usual;	 /* some time before the range, if that was asked for and is kept */
};

void window_done(struct window *window);
/* It points into the window. */
struct evidence window_evidence(const struct window *window);

struct window_request {
	uint64_t default_duration_ns; /* of a live measurement without --duration */
	unsigned int slice_count;     /* about how many slices a past range is to have; 0: none */
	bool wants_details_in_slices;
	bool wants_usual;
	/*
	 * Optional. Before a live measurement it gets a frame that lists all units, and can fail,
	 * so that a mistake does not cost the whole duration.
	 */
	int (*check)(const struct frame *frame, void *context, struct error *error);
	void *context;
};

/*
 * Measures for the duration, or until SIGINT or SIGTERM; or reads the range. Says on stderr which
 * sources cannot run. -EINVAL is a mistake in the flags, for which the exit status is EXIT_USAGE.
 */
int window_read(const struct invocation *invocation, const struct window_request *request,
		struct window *ret, struct error *error);

/* Adds the waits that a drain yields to the tally: totals, durations, blame and callers. */
#pragma once

#include "source/locks/probe.h"
#include "source/locks/sites.h"

/* Start one as { .env = env }. */
struct waits {
	const struct source_env *env;
	struct naming *naming; /* NULL: there are no callers */
	struct sites sites;
	/* For each unit and type of this drain, the waiting that no caller has claimed yet. */
	struct buf remainders;
	struct idmap remainder_index; /* to position + 1 */
	uint64_t count;		      /* of this drain's waits */
};

/* Has the programs take stacks, if there are symbols. Each drain does so again. */
void waits_follow_symbols(struct waits *waits, struct lock_probe *probe);
/* Returns how many waits there were. */
uint64_t waits_drain(struct waits *waits, struct lock_probe *probe);
void waits_done(struct waits *waits);
/* Ends the series that drains have made. */
void waits_retire(struct tally *tally);

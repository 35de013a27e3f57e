/*
 * A meter: all counters of one owner, which is a unit, the shared engine or the uncore. It changes
 * them in steps, so that an event which stays is counted throughout, and once:
 *
 *   meter_begin()   every counter is going
 *   meter_want()    keeps a counter that fits, or opens a fresh one
 *   meter_commit()  the fresh ones take over, and the going ones are read a last time
 *   meter_sweep()   closes the going ones
 */
#pragma once

#include "source/counters/ledger.h"

/* All zeros is an empty one. */
struct meter {
	struct counter **by_cpu; /* a list for each */
	int cpu_end;
};

struct meter_reader {
	struct ledger *ledger; /* is told of reads that fail */
	void (*credit)(const struct counter *counter, struct event *event,
		       const struct reading *gain, void *context);
	void *context;
};

void meter_done(struct meter *meter);
/* Counters on the restarted CPUs, which may be NULL, have stopped for good and are not kept. */
void meter_begin(struct meter *meter, const struct cpus *restarted);
int meter_want(struct meter *meter, const struct group *group, struct place place,
	       const struct counter_options *options);
/* On all of the CPUs or on none, since a part of a sum would pass for the whole. */
int meter_want_everywhere(struct meter *meter, const struct group *group, const struct cpus *cpus,
			  const struct counter_options *options);
/* With restart, fresh counters start from now even where they replace none of this meter's. */
void meter_commit(struct meter *meter, const struct meter_reader *reader, bool restart);
void meter_sweep(struct meter *meter);
void meter_read(struct meter *meter, const struct meter_reader *reader);
/* Whether the event was counted on that CPU before the change that is under way, if any. */
bool meter_has_counted(const struct meter *meter, int cpu, const char *label);

static inline bool counter_stays(const struct counter *counter)
{
	return counter->stage == COUNTER_LIVE || counter->stage == COUNTER_FRESH;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define meter_for_each(item, meter)                         \
	for (int cpu_ = 0; cpu_ < (meter)->cpu_end; cpu_++) \
		for (struct counter *item = (meter)->by_cpu[cpu_]; item; item = item->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Where the engines' readings become series, and their failures become counts of lost data. */
#pragma once

#include "model/recorder.h"
#include "source/counters/counter.h"

enum loss {
	LOSS_READ_FAILED,
	LOSS_NOT_SCHEDULED,
	LOSS_UNIT_NOT_OPENED,
	LOSS_MAP_FULL,
	LOSS_CPU_HOTPLUG,
	LOSS_KINDS,
};

/* What a unit has counted of an event on the CPUs that were read so far. */
struct gathered_count {
	struct unit *unit;
	struct count_row row;
};

struct readings {
	struct series_store *store;
	struct recorder *recorder;
	bool per_cpu;
	uint64_t losses[LOSS_KINDS]; /* since the last readings_close() */
	struct cpus failed_cpus;     /* those where a read failed since then */
	ARRAY(struct gathered_count) gathered;
	struct idmap gathered_numbers; /* + 1 */
};

void readings_done(struct readings *readings);

/* With nested, the enclosing unit's reading has this work too. */
void readings_credit(struct readings *readings, struct unit *unit, struct event *event, int cpu,
		     const struct reading *gain, bool nested);
/*
 * The same for work that is not nested, but its CPUs are added up first: most of the cost is in
 * finding the unit's row and series. Call readings_credit_gathered() before the unit can end.
 */
void readings_gather(struct readings *readings, struct unit *unit, struct event *event, int cpu,
		     const struct reading *gain);
void readings_credit_gathered(struct readings *readings);
/* Makes the event's series exist. */
void readings_show(struct readings *readings, struct unit *unit, const struct event *event,
		   const struct cpus *cpus);
void readings_retire(struct readings *readings, struct unit *unit, const struct event *event,
		     const struct cpus *cpus);
/* Uncore series are no unit's. As in cAdvisor, they have id="/". */
void readings_credit_uncore(struct readings *readings, struct event *event, struct place place,
			    const struct reading *gain);
void readings_retire_uncore(struct readings *readings, const struct event *event,
			    struct place place);
/* The series of the event with that label in all units, or with NULL those of every event. */
void readings_retire_all(struct readings *readings, const char *label);
void readings_read_failed(struct readings *readings, int cpu, uint64_t count);
/* Exports the losses and starts anew. */
void readings_close(struct readings *readings);

/* Adds a frame's count to the series of a unit, or with NULL to those of an uncore event. */
void count_export(struct series_store *store, struct unit *unit, const struct count_row *row);

/* How some units' waits went over a range, slice by slice. */
#pragma once

#include "query/trouble.h"

struct moment {
	const struct frame *slice; /* with the rows of the timeline's units only */
	struct wait_load loads[WAIT_KINDS];
	bool in_trouble[WAIT_KINDS];
	double main_seconds; /* of the cause that episodes are found for; the caller sets it */
};

/* A stretch of trouble. Its ends are estimates within a slice. */
struct episode {
	int64_t began_ms, ended_ms;
	bool began_earlier, goes_on; /* it touches an end of the range, or a gap */
	double seconds;		     /* waited */
};

struct timeline {
	struct moment *moments;
	size_t count;
	struct frame_list slices;    /* one for each moment */
	bool in_trouble[WAIT_KINDS]; /* for long enough to matter, whatever the range's average */
	size_t episode_count;
	struct episode first, worst, last;
};

/* It is empty if the evidence has no slices. */
int timeline_make(const struct evidence *evidence, const struct unit_set *units,
		  struct timeline *ret);
/* Finds the episodes from each moment's main_seconds. */
void timeline_find_episodes(struct timeline *timeline, int resource);
/* The seconds that the cause in question made the units wait in one of evidence->earlier. */
typedef double cause_seconds_fn(size_t position, void *context);
/* Makes the one episode of trouble that goes on, by following it back through evidence->earlier. */
void timeline_trace_back(struct timeline *timeline, const struct evidence *evidence, int resource,
			 double seconds, cause_seconds_fn *seconds_in, void *context);
/* Keeps only the episodes. */
void timeline_drop_moments(struct timeline *timeline);
void timeline_done(struct timeline *timeline);

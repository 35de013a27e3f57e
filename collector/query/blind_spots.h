/* What an answer could not see. While there is any of it, nobody may be told that all is well. */
#pragma once

#include "query/sums.h"

enum blind_reason {
	BLIND_GAP,	   /* there are no frames for some of the range */
	BLIND_HIDDEN,	   /* the agent cannot see or read some cgroups */
	BLIND_DISABLED,	   /* the source is off */
	BLIND_UNAVAILABLE, /* it cannot run */
	BLIND_PAUSED,	   /* it went over its CPU budget */
	BLIND_STOPPED,	   /* it runs at the end, but did not throughout */
	BLIND_UNIT,	   /* it runs, but cannot see these units */
	BLIND_CPUS,	   /* it does not visit some CPUs, and these units' pressure shows more */
	BLIND_LOST,	   /* it lost waits, of whichever units */
	BLIND_REASONS,
};

struct blind_spot {
	enum blind_reason reason;
	int resource;	    /* -1: all of them */
	double seconds;	    /* how much of the time; NAN if that is not known */
	double of_seconds;  /* all of it */
	uint64_t lost;	    /* BLIND_LOST */
	const char *detail; /* BLIND_HIDDEN: frame_hidden_cgroups() */
};

struct blind_spots {
	struct blind_spot items[2 + 4 * WAIT_KINDS];
	size_t count;
};

/* The sums are those of evidence->sum. */
void blind_spots_find(const struct evidence *evidence, const struct unit_set *units,
		      const struct sums *sums, struct blind_spots *ret);
/* For JSON. */
const char *blind_reason_name(enum blind_reason reason);
/* Whether the kind timed the waits of these units for all the time that the agent saw. */
bool kind_saw_all(const struct sums *sums, int kind);

/* Why units or their figures may be missing from the frame, as a clause; NULL if none are. */
const char *frame_hidden_cgroups(const struct frame *frame);
bool frame_sees_only_own_cgroup(const struct frame *frame);
bool frame_has_excluded_cpus(const struct frame *frame);

/* A hog waits for its victims too. This tells whether some units may be the hog themselves. */
#pragma once

#include "query/timeline.h"

/* Why the units, and not their culprit, may be the one that harms the other. */
enum suspicion {
	SUSPICION_NONE,
	SUSPICION_THREADS,  /* they have many more threads that want to run */
	SUSPICION_HARM,	    /* each of the culprit's threads lost much more than each of theirs */
	SUSPICION_NEWCOMER, /* the trouble began when they got busy, and the culprit was busy before
			     */
};

struct rivalry {
	enum suspicion suspicion;
	double returned_seconds; /* what the culprit waited for the units */
};

/* The culprit is a unit of evidence->sum. The timeline has its episodes. Fails only with -ENOMEM.
 */
int rivalry_judge(const struct evidence *evidence, const struct unit_set *units,
		  const struct frame_unit *culprit, int kind, const struct timeline *timeline,
		  struct rivalry *ret);

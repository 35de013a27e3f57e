/* Which shares of the waiting have risen, against the usual or the calm part of the range. */
#pragma once

#include "query/shares.h"

/* A share has risen if it has doubled. */
#define RISE_RATIO 2

struct baseline {
	struct share_index *index;
	struct diagnosis *diagnosis;
	double usual_seconds, usual_cpus; /* how long the units lived in it, and how busy */
	/* For each resource: how long the slices in trouble are, and their costly waiting. */
	double trouble_time[WAIT_KINDS], trouble_costly[WAIT_KINDS];
};

/* Also sets the usual seconds of the resources and shares, and the shares' seconds in trouble. */
void baseline_make(struct share_index *index, struct baseline *ret);
/* Short waits look the same beside a client and beside a rival, but only a rival slows the unit. */
bool baseline_shows_slowing(const struct baseline *baseline, int resource);
/* Sets rise_seconds. The shares need their costly seconds. */
void baseline_find_rises(const struct baseline *baseline, int resource);

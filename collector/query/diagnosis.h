/*
 * What some units waited for and on whom, whether that is trouble, and what could not be seen. The
 * time taken grows only with their own rows. The result points into the evidence and the set.
 */
#pragma once

#include "query/blind_spots.h"
#include "query/rivalry.h"

#define CHAIN_LINKS_MAX 3

/* The part of the waiting that has one resource, cause and culprit. */
struct wait_share {
	int resource;
	struct wait_finding finding;
	/* NULL if it has no name. Of a container that was restarted, the run that weighed most. */
	const struct frame_unit *culprit;
	const char *host; /* or the name of a culprit on the host that is no unit; not printable */
	const struct frame_unit *victim; /* the unit of the set that waited most */
	double seconds;
	double costly_seconds;	/* without its part of the short waits of normal work */
	double usual_seconds;	/* what the usual gives in as much time; NAN if that is not known */
	double rise_seconds;	/* 0 unless it is well above the usual, or the range's calm part */
	double trouble_seconds; /* the part in the slices that were in trouble */
	bool is_verdict;	/* it is the first share, or an accomplice of that */
	double largest_row;
	uint64_t key;
};

/* Another unit's trouble that the diagnosed units cause. */
struct hurt {
	const struct frame_unit *unit;
	int resource;
	double seconds;
};

struct resource_diagnosis {
	struct wait_load load;
	bool in_trouble;
	bool is_at_limit;	       /* it got all that its limit allows */
	double usual_seconds;	       /* as in a share */
	const struct labels *top_site; /* NULL if no place is known */
	double top_site_seconds;
};

struct diagnosis {
	struct evidence evidence;
	const struct unit_set *units;
	char name[UNIT_NAME_SIZE];
	struct sums sums;
	struct resource_diagnosis resources[WAIT_KINDS];
	struct blind_spots blind_spots;
	struct timeline timeline; /* its episodes are those of the first share */
	struct frame_list
		readings; /* the slices that its shares and links have their limits from */

	/* If in trouble, the first share is the verdict. The others follow by their seconds. */
	bool in_trouble;
	ARRAY(struct wait_share) shares;
	size_t accomplices; /* other culprits of the first share's cause that weigh about as much */
	double verdict_seconds; /* theirs and its own */
	struct rivalry rivalry; /* with its culprit */

	/* What held up the verdict's holder, then that one's holder. The last is the root. */
	struct wait_share chain[CHAIN_LINKS_MAX];
	size_t chain_length;
	/* The worst first. Only hurts_find() looks for them, as that takes all the frame's rows. */
	ARRAY(struct hurt) hurts;
	bool knows_hurts;
	bool is_culprit; /* of another victim of a triage */

	/* At the end of the time. Frozen is any unit; the other two are all of them. */
	bool is_frozen, is_empty, has_ended;
	const struct frame_unit *oom_unit; /* the last one that had an OOM kill, or NULL */
	struct event_row oom_kills; /* all of them, with the detail of the last if BPF saw it */
	/* If a live answer has none: the last ones in the usual, also of the units' earlier runs.
	 */
	const struct event_row *earlier_oom_kills;
};

/* The set is of evidence->sum, and not empty. Fails only with -ENOMEM. */
int diagnosis_make(const struct evidence *evidence, const struct unit_set *units,
		   struct diagnosis *ret);
/* The same without the chain. */
int diagnosis_make_alone(const struct evidence *evidence, const struct unit_set *units,
			 struct diagnosis *ret);
void diagnosis_done(struct diagnosis *diagnosis);

/* The main cause, or NULL if no wait is trouble. */
static inline const struct wait_share *diagnosis_verdict(const struct diagnosis *diagnosis)
{
	return diagnosis->in_trouble ? diagnosis->shares.items : NULL;
}

/* The end of the chain, or else the verdict. */
static inline const struct wait_share *diagnosis_root(const struct diagnosis *diagnosis)
{
	if (diagnosis->chain_length > 0)
		return &diagnosis->chain[diagnosis->chain_length - 1];
	return diagnosis_verdict(diagnosis);
}

/* A server has many threads too, so that alone does not outweigh a wait that rose. */
static inline bool diagnosis_may_be_hog(const struct diagnosis *diagnosis)
{
	if (diagnosis->rivalry.suspicion == SUSPICION_THREADS)
		return diagnosis_verdict(diagnosis)->rise_seconds == 0;
	return diagnosis->rivalry.suspicion != SUSPICION_NONE;
}

/* Whether most of a resource's waiting is the short waits of normal work. */
static inline bool resource_is_ordinary(const struct resource_diagnosis *resource)
{
	return resource->load.costly + resource->load.stand_in < resource->load.waited / 2;
}

/* Whether a process was killed for lack of memory, or a unit is or was frozen. */
static inline bool diagnosis_has_alarm(const struct diagnosis *diagnosis)
{
	return diagnosis->oom_unit || diagnosis->is_frozen ||
	       diagnosis->sums.events[EVENT_FROZEN].count > 0 ||
	       diagnosis->sums.events[EVENT_THAWED].count > 0;
}

/*
 * Frames tell which unit held a lock, not which of its threads waited meanwhile. So a holder's wait
 * is a link only if it is trouble for the holder, and fills a good part of the same slices.
 */
#include "query/chain.h"

#include <math.h>

#include "query/shares.h"

/* A link lasts at least this share of the time for which the holder kept the waiter waiting. */
#define LINK_OF_WAIT 0.25
/* A unit takes turns with the holder if the waiter waits for it, too, this share as long. */
#define TURNS_OF_WAIT 0.1
/* A wait that was this share as long before another doubled is older than that. */
#define OLDER_OF_WAIT 0.8
/* From this share of the wait on, the holder has hardly run. */
#define STARVED_OF_WAIT 0.8

/* A wait for a holder. */
struct waiter {
	const struct unit_set *units;
	const struct wait_share *share;
};

/* The time for which some thread of the waiter waited in a frame, at most. */
static double held_seconds(const struct waiter *waiter, const struct frame *frame)
{
	return fmin(share_seconds_in(waiter->share, waiter->units, frame), frame_seconds(frame));
}

static bool is_in_chain(const struct diagnosis *diagnosis, const struct wait_share *share)
{
	if (share->culprit && unit_set_has(diagnosis->units, share->culprit))
		return true;
	for (size_t i = 0; i < diagnosis->chain_length; i++) {
		const struct wait_share *link = &diagnosis->chain[i];

		if (link->victim == share->culprit ||
		    (link->victim == share->victim && link->key == share->key))
			return true;
	}
	return false;
}

/* False if what is usual is not known. */
static bool is_older_than(const struct wait_share *wait, const struct wait_share *other)
{
	return wait->usual_seconds >= OLDER_OF_WAIT * wait->seconds &&
	       other->usual_seconds <= other->seconds / 2;
}

/* Whoever has always slowed the holder's unit a little is not why it now holds the lock. */
static bool is_bystander(const struct waiter *waiter, const struct wait_share *link)
{
	return (link->culprit || link->host) && is_older_than(link, waiter->share) &&
	       link->seconds < STARVED_OF_WAIT * held_seconds(waiter, waiter->units->frame);
}

static bool may_explain(const struct waiter *waiter, const struct wait_share *share)
{
	const struct wait_words *words = resource_words(share->resource);
	bool holds_itself = waiter->share->finding.cause == CAUSE_SELF;

	if (share->finding.is_stand_in || share->finding.takes_turns ||
	    is_older_than(waiter->share, share) || is_bystander(waiter, share))
		return false;
	/* Threads that crowd at a lock crowd at the CPUs and at other locks as a result. */
	if (holds_itself && share->finding.cause == CAUSE_SELF &&
	    (words->has_rivals || words->has_holder))
		return false;
	if (share->resource != waiter->share->resource)
		return true;
	/* Three units that take turns at one lock all wait for each other, and none is a root. */
	return (share->culprit || share->host) &&
	       share_seconds_in(share, waiter->units, waiter->units->frame) <
		       TURNS_OF_WAIT * waiter->share->seconds;
}

/* The slices have the waiter's rows. */
static bool fills_the_wait(const struct waiter *waiter, const struct frame_list *slices,
			   const struct diagnosis *holder, const struct wait_share *share)
{
	double costly = share->costly_seconds / share->seconds, held = 0, both = 0;

	if (slices->frames.count == 0)
		return share->costly_seconds >=
		       LINK_OF_WAIT * held_seconds(waiter, holder->evidence.sum);
	for (size_t at = 0; at < slices->frames.count; at++) {
		double seconds = held_seconds(waiter, slices->frames.items[at]);

		held += seconds;
		if (seconds > 0)
			both += fmin(seconds,
				     costly * share_seconds_in(share, holder->units,
							       holder->timeline.moments[at].slice));
	}
	return both >= LINK_OF_WAIT * held;
}

/* Returns 1 if it added a link, 0 if there is none, or -ENOMEM. */
static int add_link(struct diagnosis *diagnosis, const struct waiter *waiter,
		    const struct unit_set *holders)
{
	_cleanup_(diagnosis_done) struct diagnosis holder = {};
	_cleanup_(frame_list_done) struct frame_list slices = {};
	const struct evidence *evidence = &diagnosis->evidence;
	const struct wait_share *found = NULL;
	int err = diagnosis_make_alone(evidence, holders, &holder);

	if (err == 0)
		err = frame_list_unpack(&slices, evidence->slices, evidence->slice_count,
					waiter->units);
	if (err < 0)
		return err;
	array_for_each(share, &holder.shares) {
		if (!holder.resources[share->resource].in_trouble ||
		    (found && share->costly_seconds <= found->costly_seconds))
			continue;
		if (!is_in_chain(diagnosis, share) && may_explain(waiter, share) &&
		    fills_the_wait(waiter, &slices, &holder, share))
			found = share;
	}
	if (!found)
		return 0;
	array_for_each(reading, &holder.readings.frames)
		if (frame_list_add(&diagnosis->readings, *reading) < 0)
			return -ENOMEM;
	diagnosis->chain[diagnosis->chain_length++] = *found;
	return 1;
}

int chain_follow(struct diagnosis *diagnosis)
{
	const struct frame *sum = diagnosis->evidence.sum;
	struct waiter waiter = { diagnosis->units, diagnosis_verdict(diagnosis) };
	struct unit_set sets[CHAIN_LINKS_MAX];
	uint32_t numbers[CHAIN_LINKS_MAX];

	for (size_t at = 0; at < CHAIN_LINKS_MAX && waiter.share; at++) {
		const struct wait_share *share = waiter.share;
		int added;

		if (!resource_words(share->resource)->has_holder)
			break;
		if (share->culprit) {
			numbers[at] = share->culprit - sum->units.items;
			sets[at] = (struct unit_set){ sum, &numbers[at], 1 };
		} else if (share->finding.cause == CAUSE_SELF &&
			   share->victim->kind != UNIT_OTHER) {
			sets[at] = *waiter.units;
		} else {
			break;
		}
		added = add_link(diagnosis, &waiter, &sets[at]);
		if (added <= 0)
			return added;
		waiter = (struct waiter){ &sets[at], &diagnosis->chain[at] };
	}
	return 0;
}

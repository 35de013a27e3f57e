#include "query/hurts.h"

#include <math.h>

/*
 * Marks the units that noticeably wait for a marked one, and returns how many. After the first
 * round only waits for a holder count, as only those lead further along a chain.
 */
static int mark_waiters(const struct frame *frame, uint8_t *rounds, uint8_t round)
{
	_cleanup_free_ uint64_t *waited_ns = calloc(frame->units.count, sizeof(*waited_ns));
	int count = 0;

	if (!waited_ns)
		return -ENOMEM;
	array_for_each(row, &frame->waits)
		if (row->culprit != FRAME_NONE && rounds[row->culprit] == round &&
		    (round == 1 || resource_words(row->kind)->has_holder))
			waited_ns[row->link.unit] += row->ns;
	for (uint32_t number = 0; number < frame->units.count; number++) {
		if (rounds[number] == 0 &&
		    wait_is_noticeable(ns_to_seconds(waited_ns[number]), frame_seconds(frame))) {
			rounds[number] = round + 1;
			count++;
		}
	}
	return count;
}

static bool is_heavy(double waited, double seconds)
{
	return wait_is_heavy(waited, seconds, 0);
}

/* Flags, by their numbers in the sum, the units whose waiting for the culprits counts. */
static int flag_waiters_in(const struct frame *slice, const struct unit_set *culprits,
			   bool (*counts)(double waited, double seconds), bool *flags)
{
	_cleanup_free_ struct {
		bool is_culprit;
		uint64_t waited_ns;
	} *units = calloc(slice->units.count + 1, sizeof(*units));

	if (!units)
		return -ENOMEM;
	for (size_t i = 0; i < culprits->count; i++) {
		const struct frame_unit *culprit = unit_set_at_in(culprits, i, slice);

		if (culprit)
			units[culprit - slice->units.items].is_culprit = true;
	}
	array_for_each(row, &slice->waits)
		if (row->culprit != FRAME_NONE && units[row->culprit].is_culprit)
			units[row->link.unit].waited_ns += row->ns;
	for (uint32_t i = 0; i < slice->units.count; i++) {
		uint32_t number = FRAME_NONE;

		if (counts(ns_to_seconds(units[i].waited_ns), frame_seconds(slice)))
			number = frame_find_unit(culprits->frame, slice->units.items[i].key);
		if (number != FRAME_NONE)
			flags[number] = true;
	}
	return 0;
}

/* Over a long range, a large unit takes a little from everybody at all times. That is no harm. */
static int unmark_trickles(const struct evidence *evidence, const struct unit_set *culprits,
			   uint8_t *rounds)
{
	uint32_t count = culprits->frame->units.count;
	_cleanup_free_ bool *is_noticed = calloc(count, sizeof(*is_noticed));
	_cleanup_(unit_set_done) struct unit_set waiters = { culprits->frame,
							     calloc(count, sizeof(uint32_t)) };
	int err;

	if (!is_noticed || !waiters.numbers)
		return -ENOMEM;
	err = flag_waiters_in(culprits->frame, culprits, is_heavy, is_noticed);
	for (uint32_t number = 0; number < count; number++)
		if (rounds[number] > 1 && !is_noticed[number])
			waiters.numbers[waiters.count++] = number;
	for (size_t at = 0; at < evidence->slice_count && err == 0; at++) {
		_cleanup_(frame_unrefp) struct frame *slice =
			slice_unpack(evidence->slices[at], &waiters);

		if (!slice)
			return -ENOMEM;
		err = flag_waiters_in(slice, culprits, wait_is_noticeable, is_noticed);
	}
	for (uint32_t number = 0; number < count && err == 0; number++)
		if (rounds[number] > 1 && !is_noticed[number])
			rounds[number] = 0;
	return err;
}

/* Only these need a diagnosis, and on a large node they are few. */
static int find_candidates(const struct evidence *evidence, const struct unit_set *culprits,
			   struct unit_set *ret)
{
	const struct frame *frame = culprits->frame;
	_cleanup_free_ uint8_t *rounds = calloc(frame->units.count, sizeof(*rounds));
	int marked;

	*ret = (struct unit_set){ frame, calloc(frame->units.count, sizeof(*ret->numbers)) };
	if (!rounds || !ret->numbers)
		return -ENOMEM;
	for (size_t i = 0; i < culprits->count; i++)
		rounds[culprits->numbers[i]] = 1;
	marked = mark_waiters(frame, rounds, 1);
	if (marked > 0 && evidence->slice_count > 0 &&
	    unmark_trickles(evidence, culprits, rounds) < 0)
		return -ENOMEM;
	for (int round = 2; round <= 1 + CHAIN_LINKS_MAX && marked > 0; round++)
		marked = mark_waiters(frame, rounds, round);
	if (marked < 0)
		return marked;
	for (uint32_t number = 0; number < frame->units.count; number++) {
		enum unit_kind kind = frame->units.items[number].kind;

		if (rounds[number] > 1 && kind != UNIT_AGENT && kind != UNIT_OTHER)
			ret->numbers[ret->count++] = number;
	}
	return 0;
}

static bool blames(const struct wait_share *share, const struct unit_set *culprits)
{
	return share->culprit && unit_set_has(culprits, share->culprit);
}

/* The part of the victim's verdict that those units are behind, or a larger harm of theirs. */
static struct hurt harm_done(const struct diagnosis *victim, const struct unit_set *culprits)
{
	const struct wait_share *verdict = diagnosis_verdict(victim);
	struct hurt hurt;

	if (!verdict || diagnosis_may_be_hog(victim))
		return (struct hurt){};
	hurt = (struct hurt){ verdict->victim, verdict->resource };
	array_for_each(share, &victim->shares)
		if (share->is_verdict && blames(share, culprits))
			hurt.seconds += share->seconds;
	if (blames(diagnosis_root(victim), culprits))
		hurt.seconds = fmax(hurt.seconds, verdict->seconds);
	array_for_each(share, &victim->shares)
		if (blames(share, culprits) && share->resource != verdict->resource &&
		    victim->resources[share->resource].in_trouble &&
		    share->costly_seconds > fmax(hurt.seconds, victim->verdict_seconds))
			hurt = (struct hurt){ share->victim, share->resource, share->seconds };
	return hurt;
}

static int examine(struct diagnosis *diagnosis, const struct unit_set *units)
{
	_cleanup_(diagnosis_done) struct diagnosis victim = {};
	struct evidence evidence = diagnosis->evidence;
	struct hurt *hurt, found;
	int err;

	/* When its trouble began is not asked. */
	evidence.earlier_count = 0;
	err = diagnosis_make(&evidence, units, &victim);
	if (err < 0)
		return err;
	found = harm_done(&victim, diagnosis->units);
	if (found.seconds == 0)
		return 0;
	hurt = array_append(&diagnosis->hurts);
	if (!hurt)
		return -ENOMEM;
	*hurt = found;
	return 0;
}

static int compare_hurts(const void *left, const void *right)
{
	const struct hurt *a = left, *b = right;

	if (a->seconds != b->seconds)
		return a->seconds < b->seconds ? 1 : -1;
	return (a->unit > b->unit) - (a->unit < b->unit);
}

int hurts_find(struct diagnosis *diagnosis)
{
	_cleanup_(unit_set_done) struct unit_set candidates = {};
	_cleanup_(unit_groups_done) struct unit_groups groups = {};
	int err = find_candidates(&diagnosis->evidence, diagnosis->units, &candidates);

	if (err == 0)
		err = unit_groups_make(&candidates, &groups);
	for (size_t i = 0; i < groups.sets.count && err == 0; i++)
		err = examine(diagnosis, &groups.sets.items[i]);
	if (diagnosis->hurts.count > 0)
		qsort(diagnosis->hurts.items, diagnosis->hurts.count, sizeof(struct hurt),
		      compare_hurts);
	diagnosis->knows_hurts = err == 0;
	return err;
}

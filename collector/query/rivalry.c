/*
 * Four threads that share a CPU with one wait four times as long for it as it waits for them. So
 * the two sides are compared thread for thread, and by what they did before the trouble.
 */
#include "query/rivalry.h"

#include <math.h>

/* Below this share of what a thread of the units lost, the culprit's loss is no matter. */
#define MUTUAL_OF_LOSS 0.3
#define HARM_RATIO 2
#define THREADS_RATIO 2
/* A hog always wants to run, and so waits for at least this share of the time. */
#define GREEDY_OF_TIME 0.3
/* A side has got busy if it used less than this before, of what it takes from the other now. */
#define GROWN_OF_TAKEN 0.5

struct side {
	const struct unit_set *units;
	double waited, for_other; /* thread-seconds */
	double cpus_before;	  /* NAN if that is not known */
};

struct contest {
	int kind;
	double seconds;
	struct side own, other;
};

static void add_waits(struct side *side, const struct side *other, const struct frame *frame,
		      int kind)
{
	for (size_t i = 0; i < side->units->count; i++) {
		const struct frame_unit *unit = unit_set_at_in(side->units, i, frame);

		if (!unit)
			continue;
		frame_for_each_wait(row, frame, unit) {
			if (row->kind != kind)
				continue;
			side->waited += ns_to_seconds(row->ns);
			if (row->culprit != FRAME_NONE &&
			    unit_set_has(other->units, &frame->units.items[row->culprit]))
				side->for_other += ns_to_seconds(row->ns);
		}
	}
}

/* The frames are of the same time, and each has the rows of one side. */
static void add_frames(struct contest *contest, const struct frame *own, const struct frame *other)
{
	contest->seconds += frame_seconds(own);
	add_waits(&contest->own, &contest->other, own, contest->kind);
	add_waits(&contest->other, &contest->own, other, contest->kind);
}

/* Calm times would dilute the number of threads. */
static int add_worst_episode(struct contest *contest, const struct evidence *evidence,
			     const struct timeline *timeline)
{
	for (size_t at = 0; at < timeline->count && timeline->episode_count > 0; at++) {
		const struct frame *own = timeline->moments[at].slice;
		_cleanup_(frame_unrefp) struct frame *other = NULL;

		if (own->end_ms <= timeline->worst.began_ms ||
		    own->start_ms >= timeline->worst.ended_ms)
			continue;
		other = slice_unpack(evidence->slices[at], contest->other.units);
		if (!other)
			return -ENOMEM;
		add_frames(contest, own, other);
	}
	return 0;
}

static const struct slice *last_reading(struct slice *const *slices, size_t count, int64_t until_ms)
{
	while (count-- > 0) {
		const struct frame *coverage = slice_coverage(slices[count]);

		if (coverage->usage.measured_ns > 0 && coverage->end_ms <= until_ms)
			return slices[count];
	}
	return NULL;
}

static double cpus_in(const struct frame *frame, const struct unit_set *units)
{
	struct sums sums;

	if (!frame || frame->usage.measured_ns == 0)
		return NAN;
	sums_make(frame, units, &sums);
	return sums.unit_count > 0 ? sums_usage_rate(&sums, USAGE_CPU_NS) : 0;
}

/* Goes by the last reading before the trouble, or else by the usual. */
static int find_cpus_before(struct side *side, const struct evidence *evidence,
			    const struct timeline *timeline)
{
	int64_t began_ms = timeline->episode_count > 0 ? timeline->worst.began_ms : INT64_MIN;
	const struct slice *reading =
		last_reading(evidence->slices, evidence->slice_count, began_ms)
			?: last_reading(evidence->earlier, evidence->earlier_count, began_ms);
	_cleanup_(frame_unrefp) struct frame *frame =
		reading ? slice_unpack(reading, side->units) : NULL;

	if (reading && !frame)
		return -ENOMEM;
	side->cpus_before = cpus_in(frame ?: evidence->usual, side->units);
	return 0;
}

/* How many of its threads waited at once, or 1 if fewer did. */
static double threads(const struct contest *contest, const struct side *side)
{
	return fmax(side->waited / contest->seconds, 1);
}

/* The share of its time that each waiting thread lost to the other side. */
static double loss(const struct contest *contest, const struct side *side)
{
	return side->for_other / contest->seconds / threads(contest, side);
}

static enum suspicion suspect(const struct contest *contest)
{
	const struct side *own = &contest->own, *other = &contest->other;
	double own_loss = loss(contest, own), other_loss = loss(contest, other);
	bool has_grown = own->cpus_before < GROWN_OF_TAKEN * other_loss;
	bool other_has_grown = other->cpus_before < GROWN_OF_TAKEN * own_loss;

	if (other_loss < MUTUAL_OF_LOSS * own_loss || other_loss == 0)
		return SUSPICION_NONE;
	if (has_grown && !other_has_grown && own->waited >= GREEDY_OF_TIME * contest->seconds)
		return SUSPICION_NEWCOMER;
	if (other_has_grown && !has_grown)
		return SUSPICION_NONE;
	if (other_loss >= HARM_RATIO * own_loss)
		return SUSPICION_HARM;
	if (threads(contest, own) >= THREADS_RATIO * threads(contest, other))
		return SUSPICION_THREADS;
	return SUSPICION_NONE;
}

int rivalry_judge(const struct evidence *evidence, const struct unit_set *units,
		  const struct frame_unit *culprit, int kind, const struct timeline *timeline,
		  struct rivalry *ret)
{
	uint32_t number = culprit - evidence->sum->units.items;
	const struct unit_set culprits = { evidence->sum, &number, 1 };
	struct contest whole = { .kind = kind, .own = { units }, .other = { &culprits } }, worst;

	if (find_cpus_before(&whole.own, evidence, timeline) < 0 ||
	    find_cpus_before(&whole.other, evidence, timeline) < 0)
		return -ENOMEM;
	worst = whole;
	add_frames(&whole, evidence->sum, evidence->sum);
	if (add_worst_episode(&worst, evidence, timeline) < 0)
		return -ENOMEM;
	*ret = (struct rivalry){ suspect(worst.seconds > 0 ? &worst : &whole),
				 whole.other.for_other };
	return 0;
}

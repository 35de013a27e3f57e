/*
 * Each resource is judged by itself, over the range and in each slice. Among the shares of those in
 * trouble, the verdict is the largest of the cause that rose most, or if none rose, that weighs
 * most.
 */
#include "query/ranking.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "query/baseline.h"

/* A culprit takes turns with the unit if it has at least this share of its short waits. */
#define PARTNER_OF_WAITS 0.1
/* Only culprits of this much of the waiting are looked into, so they are few. */
#define PARTNER_OF_WAITED 0.02
#define ORDINARY_OF_SHARE_MAX 0.99
/* The CPU time may be from around the range, so the timed waits must show the limit too.
 */
#define LIMIT_OF_WAITED 0.1
/* Others join the first share in the headline from these parts of it: each, and together. */
#define ACCOMPLICE_OF_FIRST 0.1
#define ACCOMPLICES_OF_FIRST 0.5

static double short_waits(const struct wait_row *row, int number)
{
	const struct wait_kind *kind = wait_kinds[number];
	double count = 0;

	for (size_t i = 0; i < kind->bound_count; i++)
		if (kind->bounds_seconds[i] <= kind->words->long_wait_seconds)
			count += (double)row->buckets[i];
	return count;
}

static bool takes_turns(const struct diagnosis *diagnosis, const struct wait_share *share)
{
	const struct wait_row *total = &diagnosis->sums.waits[share->resource];
	double count = 0;

	if (share->finding.is_stand_in || share->finding.cause == CAUSE_QUOTA ||
	    share->seconds < PARTNER_OF_WAITED * ns_to_seconds(total->ns))
		return false;
	if (!share->culprit)
		return true;
	frame_for_each_wait(row, diagnosis->evidence.sum, share->culprit)
		if (row->kind == share->resource)
			count += short_waits(row, share->resource);
	return count >= PARTNER_OF_WAITS * short_waits(total, share->resource);
}

/*
 * The lengths of waits are not known by culprit. The short ones are taken out of the shares of
 * those who switch about as often as the unit, such as its client, and not out of a hog's.
 */
static void discount_ordinary(struct diagnosis *diagnosis, int kind)
{
	const struct wait_load *load = &diagnosis->resources[kind].load;
	double partners = 0, ordinary;

	array_for_each(share, &diagnosis->shares)
		if (share->resource == kind && takes_turns(diagnosis, share))
			partners += share->seconds;
	ordinary = fmin((load->waited - load->costly) / partners, ORDINARY_OF_SHARE_MAX);
	array_for_each(share, &diagnosis->shares) {
		if (share->resource != kind || !takes_turns(diagnosis, share))
			continue;
		share->costly_seconds *= 1 - ordinary;
		share->finding.takes_turns = share->costly_seconds < share->seconds / 2;
	}
}

/* A unit that gets all that its limit allows would get no more without the others. */
static void weigh_by_limit(struct diagnosis *diagnosis, struct wait_share *limit)
{
	struct resource_diagnosis *resource = &diagnosis->resources[limit->resource];
	const struct wait_words *words = resource_words(limit->resource);
	double cpus = (double)usage_figure(&limit->victim->usage, USAGE_CPU_NS) /
		      (double)MAX(diagnosis->evidence.sum->usage.measured_ns, 1);

	if (!words->uses_whole_limit || !words->uses_whole_limit(&limit->finding, cpus) ||
	    limit->seconds < LIMIT_OF_WAITED * resource->load.waited)
		return;
	resource->is_at_limit = true;
	array_for_each(share, &diagnosis->shares)
		if (share != limit && share->resource == limit->resource &&
		    share->victim == limit->victim) {
			limit->costly_seconds += TAKE(share->costly_seconds, 0);
			share->rise_seconds = 0;
		}
}

static int compare_shares(const void *left, const void *right)
{
	const struct wait_share *a = left, *b = right;

	return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static bool have_one_cause(const struct wait_share *a, const struct wait_share *b)
{
	return a->resource == b->resource && a->finding.cause == b->finding.cause;
}

/* Threads that may only be parked come first if that is new, or if nothing else is wrong. */
static double weight(const struct wait_share *share, bool by_rise)
{
	if (!by_rise && share->finding.is_endless &&
	    resource_words(share->resource)->may_be_parking)
		return DBL_EPSILON * share->costly_seconds;
	return by_rise ? share->rise_seconds : share->costly_seconds;
}

/* Five neighbours together can outweigh the unit's own threads, though none does alone. */
static struct wait_share *heaviest(const struct diagnosis *diagnosis, bool by_rise)
{
	double causes[WAIT_KINDS][CAUSES] = {}, most = 0;
	struct wait_share *found = NULL;

	array_for_each(share, &diagnosis->shares)
		if (diagnosis->resources[share->resource].in_trouble)
			causes[share->resource][share->finding.cause] += weight(share, by_rise);
	array_for_each(share, &diagnosis->shares) {
		double cause = causes[share->resource][share->finding.cause];

		if (cause > most || (found && have_one_cause(share, found) &&
				     weight(share, by_rise) > weight(found, by_rise))) {
			most = cause;
			found = share;
		}
	}
	return found;
}

/* Where the culprit of what rose does far more harm in another way, that comes first. */
static struct wait_share *worst_by_same_culprit(const struct diagnosis *diagnosis,
						struct wait_share *found)
{
	const struct frame_unit *culprit = found ? found->culprit : NULL;

	array_for_each(share, &diagnosis->shares)
		if (culprit && share->culprit == culprit &&
		    diagnosis->resources[share->resource].in_trouble &&
		    share->costly_seconds >= RISE_RATIO * found->costly_seconds &&
		    !(share->seconds < RISE_RATIO * share->usual_seconds))
			found = share;
	return found;
}

/* One culprit among several alike must not stand alone in the headline. */
static void find_accomplices(struct diagnosis *diagnosis)
{
	struct wait_share *first = diagnosis->shares.items;
	bool by_rise = first->rise_seconds > 0;
	double own = weight(first, by_rise), others = 0;

	first->is_verdict = true;
	diagnosis->verdict_seconds = first->seconds;
	array_for_each(share, &diagnosis->shares) {
		if (share != first && (first->culprit || first->host) &&
		    have_one_cause(share, first) &&
		    weight(share, by_rise) >= ACCOMPLICE_OF_FIRST * own) {
			share->is_verdict = true;
			others += weight(share, by_rise);
		}
	}
	array_for_each(share, &diagnosis->shares) {
		if (share == first || !share->is_verdict)
			continue;
		share->is_verdict = others >= ACCOMPLICES_OF_FIRST * own;
		if (share->is_verdict) {
			diagnosis->accomplices++;
			diagnosis->verdict_seconds += share->seconds;
		}
	}
}

static void add_if_verdict(struct wait_share *share, double seconds, void *sum)
{
	if (share->is_verdict)
		*(double *)sum += seconds;
}

static double verdict_seconds_at(struct share_index *index, const struct moment *moment)
{
	double sum = 0;

	shares_visit_moment(index, moment, add_if_verdict, &sum);
	return sum;
}

struct look_back {
	struct share_index *index;
	struct frame_list earlier;
};

static double verdict_seconds_in(size_t position, void *context)
{
	const struct look_back *back = context;
	const struct frame *frame = back->earlier.frames.items[position];
	struct share_index *index = back->index;
	int resource = index->diagnosis->shares.items[0].resource;
	struct moment moment = { frame };
	struct sums sums;

	sums_make(frame, index->diagnosis->units, &sums);
	moment.loads[resource] = wait_load_of(&sums, &sums, resource);
	return verdict_seconds_at(index, &moment);
}

struct share_sum {
	const struct wait_share *share;
	double seconds;
};

static void add_if_same(struct wait_share *share, double seconds, void *context)
{
	struct share_sum *sum = context;

	if (share == sum->share)
		sum->seconds += seconds;
}

/*
 * A sum has the levels of its end, when somebody may have raised the limit. Returns the slice whose
 * reading fell most surely within the share's waiting, or NULL if none did.
 */
static struct frame *reading_within(struct share_index *index, const struct wait_share *share)
{
	const struct timeline *timeline = &index->diagnosis->timeline;
	struct frame *found = NULL;
	double later = INFINITY, most = 0;

	for (size_t at = timeline->count; at-- > 0;) {
		const struct moment *moment = &timeline->moments[at];
		struct share_sum sum = { share };
		double rate;

		shares_visit_moment(index, moment, add_if_same, &sum);
		rate = sum.seconds / frame_seconds(moment->slice);
		if (moment->slice->usage.measured_ns > 0 && fmin(rate, later) > most) {
			most = fmin(rate, later);
			found = timeline->slices.frames.items[at];
		}
		later = rate;
	}
	return found;
}

static int recall_limit(struct share_index *index, struct wait_share *share)
{
	struct frame *reading = reading_within(index, share);
	const struct frame_unit *victim;
	struct sums sums;
	uint32_t number;

	if (!reading)
		return 0;
	number = frame_find_unit(reading, share->victim->key);
	victim = frame_row_at(reading->units, number);
	if (!victim)
		return 0;
	if (frame_list_add(&index->diagnosis->readings, reading) < 0)
		return -ENOMEM;
	share->finding.usage = &victim->usage;
	if (!share->finding.is_stand_in)
		return 0;
	sums_make(reading, index->diagnosis->units, &sums);
	share->finding.cause = sums.stand_ins[share->resource].cause;
	victim = sums.stand_ins[share->resource].unit ?: victim;
	share->finding.usage = &victim->usage;
	share->finding.path = labels_get(victim->labels, "id");
	return 0;
}

static int trace_verdict_back(struct share_index *index)
{
	struct diagnosis *diagnosis = index->diagnosis;
	const struct evidence *evidence = &diagnosis->evidence;
	struct look_back back = { index };
	int err = frame_list_unpack(&back.earlier, evidence->earlier, evidence->earlier_count,
				    diagnosis->units);

	if (err == 0)
		timeline_trace_back(&diagnosis->timeline, evidence,
				    diagnosis->shares.items[0].resource, diagnosis->verdict_seconds,
				    verdict_seconds_in, &back);
	frame_list_done(&back.earlier);
	return err;
}

static int date_verdict(struct share_index *index)
{
	struct diagnosis *diagnosis = index->diagnosis;
	struct timeline *timeline = &diagnosis->timeline;

	shares_reindex(index);
	if (timeline->count == 0)
		return diagnosis->evidence.earlier_count > 0 ? trace_verdict_back(index) : 0;
	for (size_t at = 0; at < timeline->count; at++)
		timeline->moments[at].main_seconds =
			verdict_seconds_at(index, &timeline->moments[at]);
	timeline_find_episodes(timeline, diagnosis->shares.items[0].resource);
	return 0;
}

static int rank(struct share_index *index, const struct baseline *baseline)
{
	struct diagnosis *diagnosis = index->diagnosis;
	struct wait_share *shares = diagnosis->shares.items, *verdict, first;

	if (!shares)
		return 0;
	array_for_each(share, &diagnosis->shares)
		share->costly_seconds = share->seconds;
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		struct resource_diagnosis *now = &diagnosis->resources[resource];

		now->in_trouble = wait_load_is_trouble(&now->load, resource) ||
				  diagnosis->timeline.in_trouble[resource] ||
				  baseline_shows_slowing(baseline, resource);
		if (now->in_trouble && now->load.costly < now->load.waited)
			discount_ordinary(diagnosis, resource);
	}
	for (int resource = 0; resource < WAIT_KINDS; resource++)
		if (diagnosis->resources[resource].in_trouble)
			baseline_find_rises(baseline, resource);
	array_for_each(share, &diagnosis->shares)
		if (share->finding.cause == CAUSE_QUOTA)
			weigh_by_limit(diagnosis, share);
	qsort(shares, diagnosis->shares.count, sizeof(*shares), compare_shares);
	verdict = worst_by_same_culprit(diagnosis, heaviest(diagnosis, true))
			  ?: heaviest(diagnosis, false);
	if (!verdict)
		return 0;
	first = *verdict;
	memmove(shares + 1, shares, (verdict - shares) * sizeof(*shares));
	shares[0] = first;
	diagnosis->in_trouble = true;
	find_accomplices(diagnosis);
	if (date_verdict(index) < 0)
		return -ENOMEM;
	if (!first.culprit || !resource_words(first.resource)->has_rivals)
		return 0;
	return rivalry_judge(&diagnosis->evidence, diagnosis->units, first.culprit, first.resource,
			     &diagnosis->timeline, &diagnosis->rivalry);
}

int shares_rank(struct share_index *index)
{
	struct baseline baseline;

	array_for_each(share, &index->diagnosis->shares)
		if ((share->finding.cause == CAUSE_QUOTA || share->finding.is_stand_in) &&
		    recall_limit(index, share) < 0)
			return -ENOMEM;
	baseline_make(index, &baseline);
	return rank(index, &baseline);
}

/*
 * Each resource is judged by itself, over the range and in each slice. Among the shares of those in
 * trouble, the verdict is the largest of the cause that rose most, or if none rose, that weighs
 * most.
 */
#include "query/ranking.h"

#include <math.h>
#include <string.h>

/* A share has risen if it has doubled, and by this much of the costly waits for each resource. */
#define RISE_RATIO 2
#define RISE_OF_RESOURCE 0.2
#define RISE_OF_OTHERS 0.1
/* In place of the last, for a resource that has no baseline and so may have risen too. */
#define RISE_OF_UNCOMPARED 0.5
/* The calm slices are a baseline if they are this much of the range. */
#define CALM_OF_RANGE 0.1
/* Less of the usual than this says nothing. */
#define USUAL_MIN_SECONDS 5
/* Ordinary waits that rose are trouble if the unit now gets less than this of its usual CPU time.
 */
#define SLOWED_OF_USUAL 0.8
/* A culprit takes turns with the unit if it has at least this share of its short waits. */
#define PARTNER_OF_WAITS 0.1
/* Only culprits of this much of the waiting are looked into, so they are few. */
#define PARTNER_OF_WAITED 0.02
#define ORDINARY_OF_SHARE_MAX 0.99
/* The count of throttles may be from around the range, so the timed waits must show the limit too.
 */
#define LIMIT_OF_WAITED 0.1
/* Others join the first share in the headline from these parts of it: each, and together. */
#define ACCOMPLICE_OF_FIRST 0.1
#define ACCOMPLICES_OF_FIRST 0.5

struct ranking {
	struct share_index *index;
	struct diagnosis *diagnosis;
	double usual_cpus;
	/* For each resource: how long the slices in trouble are, and their costly waiting. */
	double trouble_time[WAIT_KINDS], trouble_costly[WAIT_KINDS];
};

static void add_usual(struct wait_share *share, double seconds, void *context)
{
	const double *scales = context;

	share->usual_seconds += seconds * scales[share->resource];
}

/* The share of the usual's time in which the units existed. */
static double lifetime_share(const struct sums *usual)
{
	const struct event_row *started = &usual->events[EVENT_STARTED];
	const struct frame *frame = usual->frame;

	if (usual->unit_count == 0)
		return 0;
	if (started->count < usual->unit_count || usual->events[EVENT_ENDED].count > 0)
		return 1;
	return fmin(seconds_between(started->first_ms, frame->end_ms) / frame_seconds(frame), 1);
}

static void compare_with_usual(struct ranking *ranking)
{
	struct diagnosis *diagnosis = ranking->diagnosis;
	double scales[WAIT_KINDS], stand_ins[WAIT_KINDS], lived;
	struct sums usual;

	if (!diagnosis->evidence.usual)
		return;
	sums_make(diagnosis->evidence.usual, diagnosis->units, &usual);
	lived = lifetime_share(&usual);
	ranking->usual_cpus = sums_usage_rate(&usual, USAGE_CPU_NS) / lived;
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		struct resource_diagnosis *now = &diagnosis->resources[resource];
		struct wait_load load = wait_load_of(&usual, &usual, resource);
		bool is_timed = now->load.measured > 0;
		double seconds = lived * (is_timed ? load.measured
						   : ns_to_seconds(usual.frame->usage.measured_ns));

		scales[resource] = (is_timed ? now->load.measured : now->load.seconds) / seconds;
		if (seconds < USUAL_MIN_SECONDS ||
		    (!is_timed && !usual.stand_ins[resource].was_read))
			scales[resource] = NAN;
		stand_ins[resource] = is_timed ? NAN : ns_to_seconds(usual.stand_ins[resource].ns);
		now->usual_seconds =
			scales[resource] * (is_timed ? load.waited : stand_ins[resource]);
	}
	array_for_each(share, &diagnosis->shares)
		share->usual_seconds =
			scales[share->resource] *
			(share->finding.is_stand_in ? stand_ins[share->resource] : 0);
	shares_visit_rows(ranking->index, diagnosis->evidence.usual, add_usual, scales);
}

static void add_trouble_seconds(struct wait_share *share, double seconds, void *context)
{
	const struct moment *moment = context;

	if (moment->in_trouble[share->resource])
		share->trouble_seconds += seconds;
}

static void measure_trouble(struct ranking *ranking)
{
	const struct timeline *timeline = &ranking->diagnosis->timeline;

	for (struct moment *moment = timeline->moments;
	     moment < timeline->moments + timeline->count; moment++) {
		bool any = false;

		for (int resource = 0; resource < WAIT_KINDS; resource++) {
			const struct wait_load *load = &moment->loads[resource];

			if (!moment->in_trouble[resource])
				continue;
			any = true;
			ranking->trouble_time[resource] += load->seconds;
			ranking->trouble_costly[resource] += load->costly + load->stand_in;
		}
		if (any)
			shares_visit_moment(ranking->index, moment, add_trouble_seconds, moment);
	}
}

/* Short waits look the same beside a client and beside a rival, but only a rival slows the unit. */
static bool is_slowed(const struct ranking *ranking, int resource)
{
	const struct resource_diagnosis *now = &ranking->diagnosis->resources[resource];

	return now->load.cpus > 0 && now->load.cpus < SLOWED_OF_USUAL * ranking->usual_cpus &&
	       now->load.waited >= RISE_RATIO * now->usual_seconds &&
	       wait_is_heavy(now->load.waited - now->usual_seconds, now->load.measured,
			     ranking->usual_cpus);
}

static bool has_calm(const struct ranking *ranking, int resource)
{
	double seconds = ranking->diagnosis->resources[resource].load.seconds;

	return ranking->diagnosis->timeline.in_trouble[resource] &&
	       seconds - ranking->trouble_time[resource] >= CALM_OF_RANGE * seconds;
}

struct comparison {
	double seconds, expected;
};

/* The slices in trouble are compared with the calm ones if there are both, or else all with the
 * usual. */
static struct comparison compare(const struct ranking *ranking, const struct wait_share *share)
{
	double trouble_time = ranking->trouble_time[share->resource];
	double calm_time =
		ranking->diagnosis->resources[share->resource].load.seconds - trouble_time;
	double seconds = share->seconds, expected = share->usual_seconds;

	if (has_calm(ranking, share->resource)) {
		seconds = fmin(share->trouble_seconds, share->seconds);
		expected = (share->seconds - seconds) / calm_time * trouble_time;
	}
	return (struct comparison){ seconds, expected };
}

/* How far a share is above its baseline, or 0 if it has not doubled. */
static double find_rise(const struct ranking *ranking, const struct wait_share *share)
{
	struct comparison now = compare(ranking, share);

	return now.seconds >= RISE_RATIO * now.expected ? now.seconds - now.expected : 0;
}

/*
 * A unit that waits for others reaches its limit later, and so waits less for that. Returns the
 * part of the shares' rises that is left after this.
 */
static double net_of_limit(const struct ranking *ranking, int resource)
{
	double risen = 0, fallen = 0;

	array_for_each(share, &ranking->diagnosis->shares) {
		struct comparison now = compare(ranking, share);

		if (share->resource != resource)
			continue;
		risen += find_rise(ranking, share);
		if (share->finding.cause == CAUSE_QUOTA)
			fallen += fmax(now.expected - now.seconds, 0);
	}
	return risen > fallen ? 1 - fallen / risen : 0;
}

/* What rose must be a good part of the trouble, lest a small newcomer hide an old hog. */
static double least_rise(const struct ranking *ranking, int resource)
{
	const struct resource_diagnosis *all = ranking->diagnosis->resources;
	double costly = all[resource].load.costly + all[resource].load.stand_in, others = 0;

	for (int other = 0; other < WAIT_KINDS; other++) {
		bool has_baseline = has_calm(ranking, other) || !isnan(all[other].usual_seconds);

		if (other != resource && all[other].in_trouble)
			others += (has_baseline ? RISE_OF_OTHERS : RISE_OF_UNCOMPARED) *
				  (all[other].load.costly + all[other].load.stand_in);
	}
	if (has_calm(ranking, resource)) {
		costly = ranking->trouble_costly[resource];
		others *= ranking->trouble_time[resource] / all[resource].load.seconds;
	}
	return fmax(RISE_OF_RESOURCE * costly, others);
}

static void find_rises(struct ranking *ranking, int resource)
{
	struct diagnosis *diagnosis = ranking->diagnosis;
	double causes[CAUSES] = {}, least = least_rise(ranking, resource);
	double net = net_of_limit(ranking, resource);

	array_for_each(share, &diagnosis->shares) {
		if (share->resource != resource)
			continue;
		share->rise_seconds = net * find_rise(ranking, share);
		/* Without a baseline of real work, a client's short waits have risen too. */
		if (!is_slowed(ranking, resource))
			share->rise_seconds = fmin(share->rise_seconds, share->costly_seconds);
		causes[share->finding.cause] += share->rise_seconds;
	}
	array_for_each(share, &diagnosis->shares)
		if (share->resource == resource && causes[share->finding.cause] < least)
			share->rise_seconds = 0;
}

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

	if (!words->uses_whole_limit || !words->uses_whole_limit(&limit->victim->usage) ||
	    limit->seconds < LIMIT_OF_WAITED * resource->load.waited)
		return;
	resource->is_at_limit = true;
	array_for_each(share, &diagnosis->shares)
		if (share != limit && share->resource == limit->resource &&
		    share->victim == limit->victim)
			limit->costly_seconds += TAKE(share->costly_seconds, 0);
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

static double weight(const struct wait_share *share, bool by_rise)
{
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

static double verdict_seconds_at(const struct ranking *ranking, const struct moment *moment)
{
	double sum = 0;

	shares_visit_moment(ranking->index, moment, add_if_verdict, &sum);
	return sum;
}

static double verdict_seconds_in(const struct frame *frame, void *context)
{
	const struct ranking *ranking = context;
	int resource = ranking->diagnosis->shares.items[0].resource;
	struct moment moment = { frame };
	struct sums sums;

	sums_make(frame, ranking->diagnosis->units, &sums);
	moment.loads[resource] = wait_load_of(&sums, &sums, resource);
	return verdict_seconds_at(ranking, &moment);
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
static const struct frame *reading_within(const struct ranking *ranking,
					  const struct wait_share *share)
{
	const struct timeline *timeline = &ranking->diagnosis->timeline;
	const struct frame *found = NULL;
	double later = INFINITY, most = 0;

	for (size_t at = timeline->count; at-- > 0;) {
		const struct moment *moment = &timeline->moments[at];
		struct share_sum sum = { share };
		double rate;

		shares_visit_moment(ranking->index, moment, add_if_same, &sum);
		rate = sum.seconds / frame_seconds(moment->slice);
		if (moment->slice->usage.measured_ns > 0 && fmin(rate, later) > most) {
			most = fmin(rate, later);
			found = moment->slice;
		}
		later = rate;
	}
	return found;
}

static void recall_limit(const struct ranking *ranking, struct wait_share *share)
{
	const struct frame *reading = reading_within(ranking, share);
	const struct frame_unit *victim;
	struct sums sums;
	uint32_t number;

	if (!reading)
		return;
	number = frame_find_unit(reading, share->victim->key);
	victim = frame_row_at(reading->units, number);
	if (!victim)
		return;
	share->finding.usage = &victim->usage;
	if (!share->finding.is_stand_in)
		return;
	sums_make(reading, ranking->diagnosis->units, &sums);
	share->finding.cause = sums.stand_ins[share->resource].cause;
	victim = sums.stand_ins[share->resource].unit ?: victim;
	share->finding.usage = &victim->usage;
	share->finding.path = labels_get(victim->labels, "id");
}

static void date_verdict(struct ranking *ranking)
{
	struct diagnosis *diagnosis = ranking->diagnosis;
	const struct wait_share *verdict = diagnosis->shares.items;
	struct timeline *timeline = &diagnosis->timeline;

	shares_reindex(ranking->index);
	for (size_t at = 0; at < timeline->count; at++)
		timeline->moments[at].main_seconds =
			verdict_seconds_at(ranking, &timeline->moments[at]);
	if (timeline->count > 0)
		timeline_find_episodes(timeline, verdict->resource);
	else if (diagnosis->evidence.earlier_count > 0)
		timeline_trace_back(timeline, &diagnosis->evidence, verdict->resource,
				    diagnosis->verdict_seconds, verdict_seconds_in, ranking);
}

static void rank(struct ranking *ranking)
{
	struct diagnosis *diagnosis = ranking->diagnosis;
	struct wait_share *shares = diagnosis->shares.items, *verdict, first;

	if (!shares)
		return;
	array_for_each(share, &diagnosis->shares)
		share->costly_seconds = share->seconds;
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		struct resource_diagnosis *now = &diagnosis->resources[resource];

		now->in_trouble = wait_load_is_trouble(&now->load, resource) ||
				  diagnosis->timeline.in_trouble[resource] ||
				  is_slowed(ranking, resource);
		if (now->in_trouble && now->load.costly < now->load.waited)
			discount_ordinary(diagnosis, resource);
	}
	for (int resource = 0; resource < WAIT_KINDS; resource++)
		if (diagnosis->resources[resource].in_trouble)
			find_rises(ranking, resource);
	array_for_each(share, &diagnosis->shares)
		if (share->finding.cause == CAUSE_QUOTA)
			weigh_by_limit(diagnosis, share);
	qsort(shares, diagnosis->shares.count, sizeof(*shares), compare_shares);
	verdict = worst_by_same_culprit(diagnosis, heaviest(diagnosis, true))
			  ?: heaviest(diagnosis, false);
	if (!verdict)
		return;
	first = *verdict;
	memmove(shares + 1, shares, (verdict - shares) * sizeof(*shares));
	shares[0] = first;
	diagnosis->in_trouble = true;
	find_accomplices(diagnosis);
	date_verdict(ranking);
	if (first.culprit && resource_words(first.resource)->has_rivals)
		diagnosis->rivalry =
			rivalry_judge(&diagnosis->evidence, diagnosis->units, first.culprit,
				      first.resource, &diagnosis->timeline);
}

void shares_rank(struct share_index *index)
{
	struct ranking ranking = { index, index->diagnosis, .usual_cpus = NAN };

	array_for_each(share, &index->diagnosis->shares)
		if (share->finding.cause == CAUSE_QUOTA || share->finding.is_stand_in)
			recall_limit(&ranking, share);
	compare_with_usual(&ranking);
	measure_trouble(&ranking);
	rank(&ranking);
}

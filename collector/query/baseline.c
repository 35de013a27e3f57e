#include "query/baseline.h"

#include <math.h>

/* A rise must also be this much of the costly waits for each resource. */
#define RISE_OF_RESOURCE 0.2
#define RISE_OF_OTHERS 0.1
/* In place of the last, for a resource that has no baseline and so may have risen too. */
#define RISE_OF_UNCOMPARED 0.5
/* The calm slices are a baseline if they are this much of the range. */
#define CALM_OF_RANGE 0.1
/* Less of the usual than this says nothing. */
#define USUAL_MIN_SECONDS 5
/*
 * A shorter usual may hold the start of the trouble, and does not show that a wait is old. And a
 * shorter rise is weighed against this much of the other waits.
 */
#define TELLING_SECONDS 30
/* Ordinary waits that rose are trouble if the unit now gets less than this of its usual CPU time.
 */
#define SLOWED_OF_USUAL 0.8
#define UNSLOWED_OF_USUAL 0.95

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

static void compare_with_usual(struct baseline *baseline)
{
	struct diagnosis *diagnosis = baseline->diagnosis;
	double scales[WAIT_KINDS], stand_ins[WAIT_KINDS], lived;
	struct sums usual;

	if (!diagnosis->evidence.usual)
		return;
	sums_make(diagnosis->evidence.usual, diagnosis->units, &usual);
	lived = lifetime_share(&usual);
	baseline->usual_seconds = lived * frame_seconds(usual.frame);
	baseline->usual_cpus = sums_usage_rate(&usual, USAGE_CPU_NS) / lived;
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
	shares_visit_rows(baseline->index, diagnosis->evidence.usual, add_usual, scales);
}

static void add_trouble_seconds(struct wait_share *share, double seconds, void *context)
{
	const struct moment *moment = context;

	if (moment->in_trouble[share->resource])
		share->trouble_seconds += seconds;
}

static void measure_trouble(struct baseline *baseline)
{
	const struct timeline *timeline = &baseline->diagnosis->timeline;

	for (struct moment *moment = timeline->moments;
	     moment < timeline->moments + timeline->count; moment++) {
		bool any = false;

		for (int resource = 0; resource < WAIT_KINDS; resource++) {
			const struct wait_load *load = &moment->loads[resource];

			if (!moment->in_trouble[resource])
				continue;
			any = true;
			baseline->trouble_time[resource] += load->seconds;
			baseline->trouble_costly[resource] += load->costly + load->stand_in;
		}
		if (any)
			shares_visit_moment(baseline->index, moment, add_trouble_seconds, moment);
	}
}

bool baseline_shows_slowing(const struct baseline *baseline, int resource)
{
	const struct resource_diagnosis *now = &baseline->diagnosis->resources[resource];

	return now->load.cpus > 0 && now->load.cpus < SLOWED_OF_USUAL * baseline->usual_cpus &&
	       now->load.waited >= RISE_RATIO * now->usual_seconds &&
	       wait_is_heavy(now->load.waited - now->usual_seconds, now->load.measured,
			     baseline->usual_cpus);
}

static bool has_calm(const struct baseline *baseline, int resource)
{
	double seconds = baseline->diagnosis->resources[resource].load.seconds;

	return baseline->diagnosis->timeline.in_trouble[resource] &&
	       seconds - baseline->trouble_time[resource] >= CALM_OF_RANGE * seconds;
}

struct comparison {
	double seconds, expected;
};

/* The slices in trouble are compared with the calm ones if there are both, or else all with the
 * usual. */
static struct comparison compare(const struct baseline *baseline, const struct wait_share *share)
{
	double trouble_time = baseline->trouble_time[share->resource];
	double calm_time =
		baseline->diagnosis->resources[share->resource].load.seconds - trouble_time;
	double seconds = share->seconds, expected = share->usual_seconds;

	if (has_calm(baseline, share->resource)) {
		seconds = fmin(share->trouble_seconds, share->seconds);
		expected = (share->seconds - seconds) / calm_time * trouble_time;
	}
	return (struct comparison){ seconds, expected };
}

/* How far a share is above its baseline, or 0 if it has not doubled. */
static double rise_of(struct comparison now)
{
	return now.seconds >= RISE_RATIO * now.expected ? now.seconds - now.expected : 0;
}

/*
 * A unit that waits for others reaches its limit later, and so waits less for that. Returns the
 * part of the shares' rises that is left after this, if it still gets its usual CPU time.
 */
static double net_of_limit(const struct baseline *baseline, int resource)
{
	double risen = 0, fallen = 0;

	if (!(baseline->diagnosis->resources[resource].load.cpus >=
	      UNSLOWED_OF_USUAL * baseline->usual_cpus))
		return 1;
	array_for_each(share, &baseline->diagnosis->shares) {
		struct comparison now;

		if (share->resource != resource)
			continue;
		now = compare(baseline, share);
		risen += rise_of(now);
		if (share->finding.cause == CAUSE_QUOTA)
			fallen += fmax(now.expected - now.seconds, 0);
	}
	return risen > fallen ? 1 - fallen / risen : 0;
}

/* What rose must be a good part of the trouble, lest a small newcomer hide an old hog. */
static double least_rise(const struct baseline *baseline, int resource)
{
	const struct resource_diagnosis *all = baseline->diagnosis->resources;
	double costly = all[resource].load.costly + all[resource].load.stand_in, others = 0;

	for (int other = 0; other < WAIT_KINDS; other++) {
		bool has_baseline =
			has_calm(baseline, other) || (!isnan(all[other].usual_seconds) &&
						      baseline->usual_seconds >= TELLING_SECONDS);

		if (other != resource && all[other].in_trouble &&
		    !resource_words(other)->may_be_parking)
			others += (has_baseline ? RISE_OF_OTHERS : RISE_OF_UNCOMPARED) *
				  (all[other].load.costly + all[other].load.stand_in);
	}
	if (has_calm(baseline, resource)) {
		costly = baseline->trouble_costly[resource];
		others *= fmin(fmax(baseline->trouble_time[resource], TELLING_SECONDS) /
				       all[resource].load.seconds,
			       1);
	}
	return fmax(RISE_OF_RESOURCE * costly, others);
}

void baseline_find_rises(const struct baseline *baseline, int resource)
{
	struct diagnosis *diagnosis = baseline->diagnosis;
	double causes[CAUSES] = {}, least = least_rise(baseline, resource);
	double net = net_of_limit(baseline, resource);

	array_for_each(share, &diagnosis->shares) {
		if (share->resource != resource)
			continue;
		share->rise_seconds = net * rise_of(compare(baseline, share));
		/* Without a baseline of real work, a client's short waits have risen too. */
		if (!baseline_shows_slowing(baseline, resource))
			share->rise_seconds = fmin(share->rise_seconds, share->costly_seconds);
		causes[share->finding.cause] += share->rise_seconds;
	}
	array_for_each(share, &diagnosis->shares)
		if (share->resource == resource && causes[share->finding.cause] < least)
			share->rise_seconds = 0;
}

void baseline_make(struct share_index *index, struct baseline *ret)
{
	*ret = (struct baseline){ index, index->diagnosis, .usual_cpus = NAN };
	compare_with_usual(ret);
	measure_trouble(ret);
}

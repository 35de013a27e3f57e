#include "query/timeline.h"

#include <math.h>

#include "base/clock.h"

/* Slices in trouble matter in a range that is calm on average once this much was waited in a row.
 */
#define EPISODE_MIN_SECONDS 0.25
/*
 * A long slice dilutes an incident. It is in trouble, too, if it has this much waiting, which would
 * be heavy within one minute, and several times as much as the slices around it.
 */
#define BURST_SECONDS 60
#define BURST_MIN_WAIT_SECONDS 5
#define BURST_RATIO 4
/* A slice is part of an episode from this share of the worst one's rate, or of one thread. */
#define EPISODE_OF_PEAK 0.2
/* An episode outlasts this many calm slices. */
#define EPISODE_LULL 2
/* Less calm than this at an end of the range does not show that the trouble began or ended. */
#define EDGE_MS 500
/* Trouble is not followed back across a longer gap than the history takes to write. */
#define TRACE_GAP_SECONDS 15

static double cost(const struct moment *moment, int resource)
{
	return moment->loads[resource].costly + moment->loads[resource].stand_in;
}

static double rate(double waited, const struct moment *moment)
{
	return moment->slice->duration_ns ? waited / frame_seconds(moment->slice) : 0;
}

/* A burst can lie in two slices, so it is compared with the next but one on each side. */
static bool is_burst(const struct timeline *timeline, size_t at, int resource)
{
	const struct moment *moment = &timeline->moments[at];
	const struct wait_load *load = &moment->loads[resource];
	double around = NAN, excess;

	if (at >= 2)
		around = rate(cost(moment - 2, resource), moment - 2);
	if (at + 2 < timeline->count)
		around = fmax(around, rate(cost(moment + 2, resource), moment + 2));
	excess = cost(moment, resource) - around * load->seconds;
	return load->seconds > BURST_SECONDS && excess >= BURST_MIN_WAIT_SECONDS &&
	       cost(moment, resource) >= BURST_RATIO * around * load->seconds &&
	       wait_is_heavy(excess, BURST_SECONDS, load->cpus);
}

static void judge(struct timeline *timeline, int resource)
{
	double in_a_row = 0;

	for (size_t at = 0; at < timeline->count; at++) {
		struct moment *moment = &timeline->moments[at];

		moment->in_trouble[resource] =
			wait_load_is_trouble(&moment->loads[resource], resource) ||
			is_burst(timeline, at, resource);
		in_a_row = moment->in_trouble[resource] ? in_a_row + cost(moment, resource) : 0;
		if (in_a_row >= EPISODE_MIN_SECONDS)
			timeline->in_trouble[resource] = true;
	}
}

int timeline_make(const struct evidence *evidence, const struct unit_set *units,
		  struct timeline *ret)
{
	size_t last_read = evidence->slice_count - 1;
	struct sums waits, usage;
	struct frame **slices;

	*ret = (struct timeline){};
	if (evidence->slice_count == 0)
		return 0;
	ret->moments = calloc(evidence->slice_count, sizeof(*ret->moments));
	if (!ret->moments ||
	    frame_list_unpack(&ret->slices, evidence->slices, evidence->slice_count, units) < 0) {
		timeline_done(ret);
		return -ENOMEM;
	}
	ret->count = evidence->slice_count;
	slices = ret->slices.frames.items;
	/* A slice without a reading of the usage takes the next one, or at the end the last. */
	while (last_read > 0 && slices[last_read]->usage.measured_ns == 0)
		last_read--;
	sums_make(slices[last_read], units, &usage);
	for (size_t at = ret->count; at-- > 0;) {
		struct moment *moment = &ret->moments[at];

		moment->slice = slices[at];
		sums_make(moment->slice, units, &waits);
		if (moment->slice->usage.measured_ns > 0)
			usage = waits;
		for (int resource = 0; resource < WAIT_KINDS; resource++)
			moment->loads[resource] = wait_load_of(&waits, &usage, resource);
	}
	for (int resource = 0; resource < WAIT_KINDS; resource++)
		judge(ret, resource);
	return 0;
}

/* The time for which the trouble lasted in a slice at its edge, going by the slice inside. */
static int64_t lasted_ms(const struct moment *edge, const struct moment *inside)
{
	double length = (double)edge->slice->end_ms - (double)edge->slice->start_ms;
	double inside_rate = rate(inside->main_seconds, inside);

	return llround(inside_rate > 0 ? fmin(length, 1000 * edge->main_seconds / inside_rate)
				       : length);
}

static bool is_blind(const struct moment *moment, int resource)
{
	const struct wait_load *load = &moment->loads[resource];

	return load->measured == 0 && load->stand_in == 0 && !load->is_by_files;
}

/* Whether the time from one moment to the next was seen, so that a change between them is known. */
static bool is_seen_from(const struct moment *moment, int resource)
{
	return moment[1].slice->start_ms - moment->slice->end_ms < EDGE_MS &&
	       !is_blind(moment, resource) && !is_blind(moment + 1, resource);
}

static struct episode make_episode(const struct timeline *timeline, size_t from, size_t to,
				   int resource)
{
	const struct moment *first = &timeline->moments[from], *last = &timeline->moments[to];
	int64_t range_start_ms = timeline->moments[0].slice->start_ms;
	int64_t range_end_ms = timeline->moments[timeline->count - 1].slice->end_ms;
	struct episode episode = {
		.began_ms = first->slice->start_ms,
		.ended_ms = last->slice->end_ms,
		.goes_on = range_end_ms - last->slice->end_ms < EDGE_MS ||
			   !is_seen_from(last, resource),
	};
	/* A wait that was seen only at its end can have begun in an earlier slice. */
	double longest = fmin(first->loads[resource].longest, first->main_seconds);

	for (const struct moment *moment = first; moment <= last; moment++)
		episode.seconds += moment->main_seconds;
	if (to - from >= 2 && from > 0)
		episode.began_ms = first->slice->end_ms - lasted_ms(first, first + 1);
	if (to - from >= 2 && !episode.goes_on)
		episode.ended_ms = last->slice->start_ms + lasted_ms(last, last - 1);
	episode.began_ms = MIN(episode.began_ms, first->slice->end_ms - llround(1000 * longest));
	episode.began_earlier = episode.began_ms - range_start_ms < EDGE_MS;
	if (episode.began_earlier) {
		episode.began_ms = range_start_ms;
	} else if (from > 0 && !is_seen_from(first - 1, resource)) {
		episode.began_earlier = true;
		episode.began_ms = first->slice->start_ms;
	}
	return episode;
}

static void add_episode(struct timeline *timeline, struct episode episode, int64_t slack_ms)
{
	/* The slices within one long wait look calm. */
	if (timeline->episode_count > 0 && episode.began_ms - timeline->last.ended_ms <= slack_ms) {
		episode.began_earlier |= timeline->last.began_earlier;
		episode.began_ms = MIN(episode.began_ms, timeline->last.began_ms);
		episode.seconds += timeline->last.seconds;
		timeline->episode_count--;
	}
	if (timeline->episode_count++ == 0)
		timeline->first = episode;
	if (episode.seconds >= timeline->worst.seconds)
		timeline->worst = episode;
	timeline->last = episode;
}

static void end_episode(struct timeline *timeline, size_t from, size_t to, int resource)
{
	const struct frame *first = timeline->moments[from].slice;

	add_episode(timeline, make_episode(timeline, from, to, resource),
		    first->end_ms - first->start_ms);
}

void timeline_find_episodes(struct timeline *timeline, int resource)
{
	size_t from = SIZE_MAX, to = 0;
	double peak = 0;

	for (size_t at = 0; at < timeline->count; at++)
		peak = fmax(peak, rate(timeline->moments[at].main_seconds, &timeline->moments[at]));
	for (size_t at = 0; at < timeline->count && peak > 0; at++) {
		const struct moment *moment = &timeline->moments[at];

		if (rate(moment->main_seconds, moment) < EPISODE_OF_PEAK * fmin(peak, 1) ||
		    (timeline->in_trouble[resource] && !moment->in_trouble[resource]))
			continue;
		if (from != SIZE_MAX && at - to > EPISODE_LULL + 1)
			end_episode(timeline, TAKE(from, SIZE_MAX), to, resource);
		from = MIN(from, at);
		to = at;
	}
	if (from != SIZE_MAX)
		end_episode(timeline, from, to, resource);
}

/* Slices that follow each other. A command's reading can cut off a slice too short to judge. */
struct stretch {
	int64_t start_ms, end_ms;
	double seconds, waited;
	bool is_blind;
};

/* Takes the slices before `*at`, and moves that back. */
static struct stretch take_stretch(const struct evidence *evidence, size_t *at, int resource,
				   cause_seconds_fn *seconds_in, void *context)
{
	struct stretch stretch = { .end_ms = slice_coverage(evidence->earlier[*at - 1])->end_ms };
	bool is_timed = evidence->sum->kinds[resource].measured_ns > 0;
	uint64_t measured_ns = 0;

	do {
		const struct frame *slice = slice_coverage(evidence->earlier[--*at]);

		stretch.start_ms = slice->start_ms;
		stretch.seconds += frame_seconds(slice);
		stretch.waited += seconds_in(*at, context);
		measured_ns += (is_timed ? &slice->kinds[resource] : &slice->usage)->measured_ns;
	} while (*at > 0 && 1000 * stretch.seconds < EDGE_MS &&
		 stretch.start_ms - slice_coverage(evidence->earlier[*at - 1])->end_ms < EDGE_MS);
	stretch.is_blind = measured_ns < EDGE_MS * NS_PER_MS;
	return stretch;
}

void timeline_trace_back(struct timeline *timeline, const struct evidence *evidence, int resource,
			 double seconds, cause_seconds_fn *seconds_in, void *context)
{
	const struct frame *sum = evidence->sum;
	struct episode episode = { sum->start_ms, sum->end_ms, true, true, seconds };
	double now_rate = seconds / frame_seconds(sum), lasted;
	struct stretch later = { .end_ms = sum->start_ms };

	for (size_t at = evidence->earlier_count; at > 0 && episode.began_earlier;) {
		struct stretch stretch = take_stretch(evidence, &at, resource, seconds_in, context);

		if (seconds_between(stretch.end_ms, episode.began_ms) > TRACE_GAP_SECONDS)
			break;
		if (stretch.waited >= EPISODE_OF_PEAK * fmin(now_rate, 1) * stretch.seconds) {
			episode.began_ms = stretch.start_ms;
			later = stretch;
			continue;
		}
		/* It may have begun in the time that was not seen. */
		if (stretch.is_blind || episode.began_ms - stretch.end_ms >= EDGE_MS)
			break;
		/* It began within this stretch or the one after, and is taken to have been as bad.
		 */
		lasted = fmin((stretch.waited + later.waited) / now_rate,
			      seconds_between(stretch.start_ms, later.end_ms));
		episode.began_ms = later.end_ms - llround(1000 * lasted);
		episode.began_earlier = false;
	}
	add_episode(timeline, episode, 0);
}

void timeline_drop_moments(struct timeline *timeline)
{
	free(TAKE_PTR(timeline->moments));
	timeline->count = 0;
	frame_list_done(&timeline->slices);
}

void timeline_done(struct timeline *timeline)
{
	timeline_drop_moments(timeline);
	*timeline = (struct timeline){};
}

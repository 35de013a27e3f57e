#include "cli/proration.h"

#include <math.h>

#include "base/clock.h"
#include "wait/words.h"

/* The agent's readings are no further apart. */
#define READING_MAX_MS 12000
/* In a longer sum, the two ends weigh too little to read them. */
#define PRORATED_MAX_MS (20 * MS_PER_MINUTE)

/* What a unit's frames have said since the last reading. */
struct unit_span {
	int64_t started_ms, ended_ms;	    /* 0 if it has not */
	uint64_t changes;		    /* how often it did either */
	double waited_before_ns, waited_ns; /* for a CPU: before the edge, and in all */
};

struct edge {
	struct frame *sum;
	int64_t at_ms;
	int sign; /* what lies before the sum's start is taken out, and before its end added */
	int64_t read_ms; /* the last reading; 0 if none was seen */
	bool is_done;
	struct frame *before; /* the sum of the frames before the start, if it is needed */
	struct idmap spans;   /* by a unit's key */
	int64_t split_ms;     /* how much of the reading across the edge lies within the sum */
};

static bool drop_span(void *span, _unused_ void *context)
{
	free(span);
	return true;
}

static void follow_unit(const struct edge *edge, const struct frame *frame,
			const struct frame_unit *unit, struct unit_span *span)
{
	frame_for_each_event(event, frame, unit) {
		if (event->type == EVENT_STARTED)
			span->started_ms = event->last_ms;
		if (event->type == EVENT_ENDED)
			span->ended_ms = event->last_ms;
		if (event->type == EVENT_STARTED || event->type == EVENT_ENDED)
			span->changes += event->count;
	}
	frame_for_each_wait(row, frame, unit) {
		if (row->kind != WAIT_KIND_sched)
			continue;
		span->waited_ns += (double)row->ns;
		span->waited_before_ns += frame->end_ms <= edge->at_ms ? (double)row->ns : 0;
	}
}

static double share_before(const struct edge *edge, int64_t from_ms, int64_t to_ms)
{
	if (from_ms >= edge->at_ms)
		return 0;
	return to_ms <= edge->at_ms ? 1
				    : ((double)edge->at_ms - (double)from_ms) /
					      ((double)to_ms - (double)from_ms);
}

/* A path that was made again may have had work at any time. */
static double share_of_life(const struct edge *edge, const struct unit_span *span, int64_t from_ms,
			    int64_t to_ms)
{
	if (span->changes > 2 || (span->ended_ms && span->ended_ms < span->started_ms))
		return share_before(edge, from_ms, to_ms);
	return share_before(edge, MAX(from_ms, span->started_ms),
			    MIN(to_ms, span->ended_ms ?: to_ms));
}

/*
 * Throttling and CPU pressure go where the timed waits are, if those explain them. Otherwise they
 * would pass for a wait in progress in a time that had none.
 */
static double share_of_figure(const struct usage *usage, enum usage_figure figure,
			      const struct unit_span *span, double by_time)
{
	int64_t shown_ns = MAX(usage_figure(usage, USAGE_CPU_PRESSURE_NS),
			       usage_figure(usage, USAGE_THROTTLED_NS));
	bool is_of_waits = figure == USAGE_CPU_PRESSURE_NS || figure == USAGE_THROTTLED_NS ||
			   figure == USAGE_PERIODS || figure == USAGE_THROTTLED_PERIODS;

	if (is_of_waits && shown_ns > 0 && 2 * span->waited_ns >= (double)shown_ns)
		return span->waited_before_ns / span->waited_ns;
	return by_time;
}

/* Takes those of the figures from `first` to `last` that the usage lacks. */
static void fill_levels(struct usage *usage, const struct usage *from, enum usage_figure first,
			enum usage_figure last)
{
	for (enum usage_figure figure = first; figure <= last; figure++) {
		if (usage_has(usage, figure) || !usage_has(from, figure))
			continue;
		usage->has |= 1U << figure;
		usage->figures[figure] = from->figures[figure];
	}
}

/* In a sum without a reading, a unit is as frozen, empty or large as it was before. */
static void carry_levels(struct frame *sum, const struct frame *before)
{
	array_for_each(unit, &sum->units) {
		uint32_t number = frame_find_unit(before, unit->key);

		if (number != FRAME_NONE)
			fill_levels(&unit->usage, &before->units.items[number].usage, USAGE_AMOUNTS,
				    USAGE_FIGURES - 1);
	}
}

static void add_part(struct edge *edge, const struct frame *frame, const struct frame_unit *unit,
		     const struct unit_span *span, double share)
{
	uint32_t number = frame_find_unit(edge->sum, unit->key);
	struct frame_unit part = *(frame_row_at(edge->sum->units, number) ?: unit);
	double factor = edge->sign * share;

	part.usage = (struct usage){};
	for (int figure = 0; figure < USAGE_AMOUNTS; figure++) {
		if (!usage_has(&unit->usage, figure) || figure == USAGE_READ_BYTES ||
		    figure == USAGE_WRITTEN_BYTES)
			continue;
		part.usage.has |= 1U << figure;
		part.usage.figures[figure] =
			llround(edge->sign * (double)unit->usage.figures[figure] *
				share_of_figure(&unit->usage, figure, span, share));
	}
	number = frame_add_unit(edge->sum, &part);
	/* A limit is read after it has been reached. */
	if (edge->sign > 0 && number != FRAME_NONE)
		fill_levels(&edge->sum->units.items[number].usage, &unit->usage,
			    USAGE_MEMORY_LIMIT_BYTES, USAGE_CPU_LIMIT_LEVEL);
	frame_for_each_count(row, frame, unit) {
		struct count_row count = *row;

		count.link.unit = number;
		count.value = round(factor * row->value);
		count.enabled_ns = llround(factor * (double)row->enabled_ns);
		count.running_ns = llround(factor * (double)row->running_ns);
		frame_add_count(edge->sum, &count);
	}
}

static void add_coverage(struct edge *edge, const struct frame *reading, int64_t from_ms)
{
	double factor = edge->sign * share_before(edge, from_ms, reading->end_ms);
	struct frame *sum = edge->sum;

	if (factor == 0)
		return;
	sum->usage.measured_ns += llround(factor * (double)reading->usage.measured_ns);
	sum->counters.measured_ns += llround(factor * (double)reading->counters.measured_ns);
	sum->lists_all_units |= edge->sign > 0;
	edge->split_ms = edge->sign > 0 ? edge->at_ms - from_ms : reading->end_ms - edge->at_ms;
}

/* A unit is also read when it becomes empty or ends, in a frame that is no reading. */
static int take_frame(struct frame *frame, void *context)
{
	struct edge *edge = context;
	int64_t read_ms =
		(int64_t)(MAX(frame->usage.measured_ns, frame->counters.measured_ns) / NS_PER_MS);
	int64_t from_ms = frame->lists_all_units ? MAX(edge->read_ms, frame->end_ms - read_ms)
						 : edge->read_ms;
	bool is_after = frame->end_ms > edge->at_ms;

	if (edge->is_done)
		return 0;
	if (!is_after && edge->before && frame_add(edge->before, frame) < 0)
		return -ENOMEM;
	array_for_each(unit, &frame->units) {
		struct unit_span *span = idmap_ensure(&edge->spans, unit->key, sizeof(*span));
		double share;

		if (!span)
			return -ENOMEM;
		follow_unit(edge, frame, unit, span);
		share = share_of_life(edge, span, from_ms, frame->end_ms);
		if (is_after && from_ms > 0 && share > 0)
			add_part(edge, frame, unit, span, share);
	}
	if (!frame->lists_all_units)
		return 0;
	if (is_after)
		add_coverage(edge, frame, from_ms);
	edge->is_done = is_after;
	edge->read_ms = frame->end_ms;
	idmap_prune(&edge->spans, drop_span, NULL);
	return 0;
}

int prorate_readings(struct frame *sum, range_read_fn *read, void *source, struct error *error)
{
	_cleanup_(frame_unrefp) struct frame *before = frame_new();
	bool has_reading = sum->lists_all_units;
	struct edge edges[] = { { sum, sum->end_ms, 1 },
				{ sum, sum->start_ms, -1, .before = has_reading ? NULL : before } };
	int err = 0;

	if (!before)
		return error_no_memory(error);
	if (sum->end_ms - sum->start_ms > PRORATED_MAX_MS)
		return 0;
	for (struct edge *edge = edges; edge < edges + ARRAY_SIZE(edges) && err == 0; edge++) {
		err = read(source,
			   (struct time_range){ edge->at_ms - READING_MAX_MS,
						edge->at_ms + READING_MAX_MS },
			   take_frame, edge, error);
		idmap_prune(&edge->spans, drop_span, NULL);
		idmap_done(&edge->spans);
	}
	if (!has_reading)
		carry_levels(sum, before);
	sum->prorated_ns = MIN((uint64_t)(edges[0].split_ms + edges[1].split_ms) * NS_PER_MS,
			       sum->duration_ns);
	return err == 0 && sum->failed ? error_no_memory(error) : err;
}

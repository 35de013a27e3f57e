#include "cli/data_source.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/live_source.h"
#include "cli/past_source.h"
#include "cli/proration.h"

/* How much of the time before a range stands for a unit's usual. */
#define USUAL_MS MS_PER_HOUR
#define USUAL_MIN_MS MS_PER_MINUTE

void window_done(struct window *window)
{
	frame_unref(window->sum);
	frame_unref(window->usual);
	slices_done(&window->slices);
	*window = (struct window){};
}

struct evidence window_evidence(const struct window *window)
{
	return (struct evidence){ .sum = window->sum,
				  .slices = window->slices.list.items,
				  .slice_count = window->slices.list.count,
				  .usual = window->usual,
				  .is_past = window->is_past,
				  .since_ms = window->range.since_ms,
				  .until_ms = window->range.until_ms,
				  .now_ms = clock_wall_ms() };
}

static int add_slice(struct frame *frame, void *context)
{
	struct window *window = context;

	return frame_add(window->sum, frame) ?: slices_add_frame(frame, &window->slices);
}

static int sum_before(struct past_source *source, int64_t length_ms, struct window *window,
		      struct error *error)
{
	int64_t until_ms = window->range.since_ms;

	return past_source_sum(source, (struct time_range){ until_ms - length_ms, until_ms },
			       &window->usual, error);
}

/*
 * Without the usual, an old and harmless neighbour can be named in place of a new one, so it is
 * never left out in silence. Where containers come and go, a shorter time needs less memory.
 */
static int read_usual(struct past_source *source, struct window *window, struct error *error)
{
	int64_t length_ms = USUAL_MS;
	int err;

	while ((err = sum_before(source, length_ms, window, error)) == -ENOMEM &&
	       length_ms > USUAL_MIN_MS)
		length_ms = MAX(length_ms / 4, USUAL_MIN_MS);
	if (err == -ENOMEM)
		return err;
	if (err < 0)
		log_warning("cannot compare with the time before: %s", error->text);
	else if (window->usual->duration_ns == 0)
		frame_unref(TAKE_PTR(window->usual));
	else if (length_ms < USUAL_MS)
		log_warning(
			"the hour before does not fit in memory; comparing with its last %lld s",
			(long long)(length_ms / 1000));
	return 0;
}

/* An agent need not keep a history, and a new one has no frames in it yet. */
static int read_usual_from_agent(const struct config *config, const struct interrupt *interrupt,
				 struct window *window, struct error *error)
{
	_cleanup_(past_source_freep) struct past_source *history = NULL;
	int err = past_source_open(config, NULL, interrupt, &history, error);

	if (err < 0)
		return err == -ENOMEM ? err : 0;
	return read_usual(history, window, error);
}

static int read_frames(void *source, struct time_range range, frame_fn *each, void *context,
		       struct error *error)
{
	return past_source_read(source, range, 0, each, context, error);
}

static int read_past(const struct invocation *invocation, const struct range_flags *flags,
		     const struct window_request *request, struct window *window,
		     struct error *error)
{
	const struct interrupt never = { .fd = -1 };
	_cleanup_(past_source_freep) struct past_source *source = NULL;
	struct time_range kept;
	int err = past_source_open_range(invocation->config, flags, &never, &source, &window->range,
					 error);

	if (err < 0)
		return err;
	window->is_past = true;
	window->slices.drops_details = !request->wants_details_in_slices;
	kept = past_source_extent(source);
	kept.since_ms = MAX(kept.since_ms, window->range.since_ms);
	kept.until_ms = MIN(kept.until_ms, window->range.until_ms);
	if (request->slice_count > 0)
		err = past_source_read(source, window->range,
				       howmany(kept.until_ms - kept.since_ms, request->slice_count),
				       add_slice, window, error);
	else
		err = past_source_read(source, window->range, INT64_MAX, add_frame_to, window->sum,
				       error);
	if (err < 0)
		return err;
	if (window->sum->end_ms == 0)
		return past_source_fail_empty(source, window->range, error);
	frame_drop_row_index(window->sum);
	if (request->wants_usual)
		err = read_usual(source, window, error);
	return err ?: prorate_readings(window->sum, read_frames, source, error);
}

/*
 * The sum is made to span the whole measurement, so that frames which were missed at either end
 * count as a gap like those in between. Without a last reading, the first one names the units.
 */
static void span_gaps(struct frame *sum, const struct frame *first, bool missed_end)
{
	if (missed_end)
		sum->end_ms = MAX(sum->end_ms, clock_wall_ms());
	sum->start_ms = first->end_ms;
	if (sum->lists_all_units)
		return;
	array_for_each(unit, &first->units) {
		struct frame_unit named = *unit;

		named.usage = (struct usage){};
		if (frame_find_unit(sum, named.key) == FRAME_NONE)
			frame_add_unit(sum, &named);
	}
}

/* If no frame was missed, a longer span is a step of the wall clock, and must not pass for a gap.
 */
static void ignore_clock_step(struct frame *sum)
{
	sum->start_ms =
		MAX(sum->start_ms, sum->end_ms - (int64_t)howmany(sum->duration_ns, NS_PER_MS) - 1);
}

static int read_live(const struct invocation *invocation, uint64_t duration_ns,
		     const struct window_request *request, struct window *window,
		     struct error *error)
{
	_cleanup_(signal_loop_done) struct signal_loop signals = {};
	struct interrupt interrupt = { .grace_ns = INTERRUPT_GRACE_NS };
	_cleanup_(live_source_freep) struct live_source *source = NULL;
	_cleanup_(frame_unrefp) struct frame *first = NULL;
	int err = signal_loop_init(&signals, error);

	if (err < 0)
		return err;
	interrupt.fd = signals.signal_fd;
	err = live_source_open(invocation, signals.loop, &interrupt, &source, &first, error);
	if (err < 0)
		return err;
	if (request->check)
		err = request->check(first, request->context, error);
	if (err == 0)
		err = live_source_measure(source, &signals, duration_ns, add_frame_to, window->sum,
					  error);
	if (err < 0)
		return err;
	if (live_source_has_gap(source))
		span_gaps(window->sum, first, live_source_is_cut_off(source));
	else
		ignore_clock_step(window->sum);
	window->range = (struct time_range){ window->sum->start_ms, window->sum->end_ms };
	if (request->wants_usual && live_source_is_remote(source) &&
	    !live_source_is_cut_off(source))
		err = read_usual_from_agent(invocation->config, &interrupt, window, error);
	return window->sum->failed ? error_no_memory(error) : err;
}

int window_read(const struct invocation *invocation, const struct window_request *request,
		struct window *ret, struct error *error)
{
	_cleanup_(window_done) struct window window = { .sum = frame_new() };
	struct range_flags flags;
	int err = range_flags_read(invocation, &flags, error);

	if (err < 0)
		return err;
	if (!window.sum)
		return error_no_memory(error);
	if (range_is_past(&flags))
		err = read_past(invocation, &flags, request, &window, error);
	else
		err = read_live(invocation, flags.duration_ns ?: request->default_duration_ns,
				request, &window, error);
	if (err == 0)
		*ret = TAKE(window, (struct window){});
	return err;
}

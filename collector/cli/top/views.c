#include "cli/top/views.h"

#include <string.h>

#include "cli/proration.h"
#include "cli/times.h"

/* Beyond a trend's worth, refreshes are kept within both of these. */
#define RECENT_MAX 600
#define RECENT_BYTES_MAX (16UL * 1024 * 1024)

void view_source_done(struct view_source *source)
{
	past_source_free(source->past);
	array_for_each(frame, &source->recent)
		frame_unref(*frame);
	free(source->recent.items);
}

static int keep_recent(struct view_source *source, struct frame *frame)
{
	struct frame **slot = array_append(&source->recent);
	size_t size = 0;

	if (!slot)
		return -ENOMEM;
	*slot = frame_ref(frame);
	array_for_each(kept, &source->recent)
		size += frame_size(*kept);
	if (source->recent.count > TREND_STEPS &&
	    (source->recent.count > RECENT_MAX || size > RECENT_BYTES_MAX)) {
		frame_unref(source->recent.items[0]);
		memmove(source->recent.items, source->recent.items + 1,
			--source->recent.count * sizeof(*source->recent.items));
	}
	return 0;
}

static int read_recent(const struct view_source *source, struct time_range range, frame_fn *each,
		       void *context)
{
	int err = 0;

	array_for_each(frame, &source->recent) {
		int64_t middle_ms =
			(*frame)->start_ms + ((*frame)->end_ms - (*frame)->start_ms) / 2;

		if (err == 0 && middle_ms >= range.since_ms && middle_ms < range.until_ms)
			err = each(*frame, context);
	}
	return err;
}

static struct time_range trend_range(const struct frame *sum, int64_t step_ms)
{
	return (struct time_range){ sum->end_ms - TREND_STEPS * step_ms, sum->end_ms };
}

int view_source_refresh(struct view_source *source, struct frame *frame, int64_t step_ms,
			struct view *ret)
{
	_cleanup_(view_done) struct view view = { { .sum = frame_ref(frame) }, step_ms };

	view.window.range = (struct time_range){ frame->start_ms, frame->end_ms };
	if (keep_recent(source, frame) < 0 ||
	    read_recent(source, trend_range(frame, step_ms), window_keep_slice, &view.window) < 0)
		return -ENOMEM;
	*ret = TAKE(view, (struct view){});
	return 0;
}

static int64_t recent_since_ms(const struct view_source *source)
{
	return source->recent.count > 0 ? source->recent.items[0]->start_ms : INT64_MAX;
}

/* What is older than the refreshes comes from the past source, if that is open. */
static int read_range(struct view_source *source, struct time_range range, int64_t step_ms,
		      frame_fn *each, void *context, struct error *error)
{
	struct time_range older = { range.since_ms, MIN(range.until_ms, recent_since_ms(source)) };
	int err = 0;

	if (source->past && older.since_ms < older.until_ms)
		err = past_source_read(source->past, older, step_ms, each, context, error);
	if (err < 0) {
		past_source_free(TAKE_PTR(source->past));
		return err;
	}
	return read_recent(source, range, each, context) < 0 ? error_no_memory(error) : 0;
}

static struct time_range extent_of(const struct view_source *source)
{
	struct time_range extent = { INT64_MAX, 0 };

	if (source->past)
		extent = past_source_extent(source->past);
	extent.since_ms = MIN(extent.since_ms, recent_since_ms(source));
	if (source->recent.count > 0)
		extent.until_ms = source->recent.items[source->recent.count - 1]->end_ms;
	return extent;
}

/* Doubles the length until the range holds a frame. Leaves *ret NULL if none ever does. */
static int sum_nearest(struct view_source *source, const struct view_request *request,
		       struct frame **ret, struct error *error)
{
	struct time_range extent = extent_of(source);

	for (int64_t length_ms = request->step_ms;; length_ms *= 2) {
		int64_t to_ms = request->from_ms + request->direction * length_ms;
		struct time_range range = { MIN(request->from_ms, to_ms),
					    MAX(request->from_ms, to_ms) };
		_cleanup_(frame_unrefp) struct frame *sum = frame_new();
		int err;

		if (!sum)
			return error_no_memory(error);
		err = read_range(source, range, INT64_MAX, add_frame_to, sum, error);
		if (err < 0)
			return err;
		if (sum->end_ms != 0) {
			frame_unref(TAKE(*ret, frame_ref(sum)));
			return 0;
		}
		if (request->direction > 0 ? to_ms >= extent.until_ms : to_ms <= extent.since_ms)
			return 0;
	}
}

static int sum_step(struct view_source *source, const struct view_request *request,
		    struct frame **sum, struct error *error)
{
	struct view_request beyond_gap = *request;
	int err = sum_nearest(source, request, sum, error);

	if (err < 0 || !*sum)
		return err;
	beyond_gap.from_ms = request->direction > 0 ? (*sum)->start_ms : (*sum)->end_ms;
	if ((beyond_gap.from_ms - request->from_ms) * request->direction <= 0)
		return 0;
	return sum_nearest(source, &beyond_gap, sum, error);
}

static int read_frames(void *source, struct time_range range, frame_fn *each, void *context,
		       struct error *error)
{
	return read_range(source, range, 0, each, context, error);
}

static int nothing_further(const struct view_source *source, int direction, struct error *error)
{
	struct time_range extent = extent_of(source);
	char time[TIME_TEXT_SIZE];

	if (direction > 0)
		return error_set(error, -ERANGE, "nothing is kept after %s",
				 time_text(time, extent.until_ms));
	return error_set(error, -ERANGE, "nothing is kept before %s",
			 time_text(time, extent.since_ms));
}

int view_source_find(struct view_source *source, const struct view_request *request,
		     struct view *ret, struct error *error)
{
	_cleanup_(view_done) struct view view = { { .is_past = true }, request->step_ms };
	struct window *window = &view.window;
	struct error past_error;
	int past_err = 0, err;

	/* The history grows, so its extent is asked for each time. */
	if (!source->input)
		past_source_free(TAKE_PTR(source->past));
	if (!source->past)
		past_err = past_source_open(source->config, source->input, source->interrupt,
					    &source->past, &past_error);
	err = sum_step(source, request, &window->sum, error);
	if (err < 0)
		return err;
	if (!window->sum && past_err < 0 && (request->direction < 0 || source->recent.count == 0))
		return error_set(error, past_err, "%s", past_error.text);
	if (!window->sum)
		return nothing_further(source, request->direction, error);

	window->range = (struct time_range){ window->sum->start_ms, window->sum->end_ms };
	err = prorate_readings(window->sum, read_frames, source, error);
	if (err == 0)
		err = read_range(source, trend_range(window->sum, view.step_ms), view.step_ms,
				 window_keep_slice, window, error);
	if (err == 0)
		*ret = TAKE(view, (struct view){});
	return err;
}

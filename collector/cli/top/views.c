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
	slices_done(&source->recent);
}

static int keep_recent(struct slices *recent, struct frame *frame)
{
	size_t size = 0;

	if (slices_add_frame(frame, recent) < 0)
		return -ENOMEM;
	array_for_each(kept, &recent->list)
		size += slice_size(*kept);
	if (recent->list.count > TREND_STEPS &&
	    (recent->list.count > RECENT_MAX || size > RECENT_BYTES_MAX))
		slices_drop_oldest(recent);
	return 0;
}

static bool is_within(const struct slice *slice, struct time_range range)
{
	const struct frame *times = slice_coverage(slice);
	int64_t middle_ms = times->start_ms + (times->end_ms - times->start_ms) / 2;

	return middle_ms >= range.since_ms && middle_ms < range.until_ms;
}

static int read_recent(const struct view_source *source, struct time_range range, frame_fn *each,
		       void *context)
{
	array_for_each(slice, &source->recent.list) {
		_cleanup_(frame_unrefp) struct frame *frame = NULL;

		if (!is_within(*slice, range))
			continue;
		frame = slice_unpack(*slice, NULL);
		if (!frame || each(frame, context) < 0)
			return -ENOMEM;
	}
	return 0;
}

static struct time_range trend_range(const struct frame *sum, int64_t step_ms)
{
	return (struct time_range){ sum->end_ms - TREND_STEPS * step_ms, sum->end_ms };
}

static int add_recent_trend(const struct view_source *source, struct view *view)
{
	array_for_each(slice, &source->recent.list)
		if (is_within(*slice, trend_range(view->window.sum, view->step_ms)) &&
		    slices_add(&view->window.slices, *slice) < 0)
			return -ENOMEM;
	return 0;
}

int view_source_refresh(struct view_source *source, struct frame *frame, int64_t step_ms,
			struct view *ret)
{
	_cleanup_(view_done) struct view view = { { .sum = frame_ref(frame) }, step_ms };

	view.window.range = (struct time_range){ frame->start_ms, frame->end_ms };
	if (keep_recent(&source->recent, frame) < 0 || add_recent_trend(source, &view) < 0)
		return -ENOMEM;
	*ret = TAKE(view, (struct view){});
	return 0;
}

static int64_t recent_since_ms(const struct view_source *source)
{
	if (source->recent.list.count == 0)
		return INT64_MAX;
	return slice_coverage(source->recent.list.items[0])->start_ms;
}

/* What is older than the refreshes comes from the past source, if that is open. */
static int read_older(struct view_source *source, struct time_range range, int64_t step_ms,
		      frame_fn *each, void *context, struct error *error)
{
	struct time_range older = { range.since_ms, MIN(range.until_ms, recent_since_ms(source)) };
	int err = 0;

	if (source->past && older.since_ms < older.until_ms)
		err = past_source_read(source->past, older, step_ms, each, context, error);
	if (err < 0)
		past_source_free(TAKE_PTR(source->past));
	return err;
}

static int read_range(struct view_source *source, struct time_range range, int64_t step_ms,
		      frame_fn *each, void *context, struct error *error)
{
	int err = read_older(source, range, step_ms, each, context, error);

	if (err < 0)
		return err;
	return read_recent(source, range, each, context) < 0 ? error_no_memory(error) : 0;
}

static struct time_range extent_of(const struct view_source *source)
{
	struct time_range extent = { INT64_MAX, 0 };
	size_t count = source->recent.list.count;

	if (source->past)
		extent = past_source_extent(source->past);
	extent.since_ms = MIN(extent.since_ms, recent_since_ms(source));
	if (count > 0)
		extent.until_ms = slice_coverage(source->recent.list.items[count - 1])->end_ms;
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
	if (!window->sum && past_err < 0 &&
	    (request->direction < 0 || source->recent.list.count == 0))
		return error_set(error, past_err, "%s", past_error.text);
	if (!window->sum)
		return nothing_further(source, request->direction, error);

	window->range = (struct time_range){ window->sum->start_ms, window->sum->end_ms };
	err = prorate_readings(window->sum, read_frames, source, error);
	if (err == 0)
		err = read_older(source, trend_range(window->sum, view.step_ms), view.step_ms,
				 slices_add_frame, &window->slices, error);
	if (err == 0 && add_recent_trend(source, &view) < 0)
		err = error_no_memory(error);
	if (err == 0)
		*ret = TAKE(view, (struct view){});
	return err;
}

#include "cli/slices.h"

#define SLICES_MIN 4

struct attempt {
	const struct slicing *slicing;
	struct window *window;
	int64_t step_ms, longest_step_ms;
	size_t bytes;
	int64_t next_step_ms; /* 0 unless these slices would take too much */
};

/* The slices to come are taken to be like this one, so a crowded range is given up at its start. */
static int add_slice(struct frame *frame, void *context)
{
	struct attempt *attempt = context;
	const struct slicing *slicing = attempt->slicing;
	int64_t step_ms = MAX(attempt->step_ms, frame->end_ms - frame->start_ms);
	int64_t to_come = MAX(slicing->kept.until_ms - frame->end_ms, 0) / MAX(step_ms, 1);
	size_t bytes;

	attempt->bytes += frame_size(frame);
	bytes = attempt->bytes + to_come * frame_size(frame);
	if (bytes > slicing->bytes_max && attempt->step_ms < attempt->longest_step_ms) {
		attempt->next_step_ms = step_ms * (int64_t)howmany(bytes, slicing->bytes_max);
		return -E2BIG;
	}
	return window_keep_slice(frame, attempt->window) ?: frame_add(attempt->window->sum, frame);
}

int slices_read(const struct slicing *slicing, struct window *window, struct error *error)
{
	int64_t span_ms = slicing->kept.until_ms - slicing->kept.since_ms;
	int64_t step_ms = howmany(span_ms, slicing->count);

	for (;;) {
		struct attempt attempt = { slicing, window, step_ms, span_ms / SLICES_MIN };
		int err = slicing->read(slicing->source, window->range, step_ms, add_slice,
					&attempt, error);

		if (attempt.next_step_ms == 0)
			return err;
		step_ms = MIN(attempt.next_step_ms, attempt.longest_step_ms);
		while (window->slices.count > 0)
			frame_unref(window->slices.items[--window->slices.count]);
		frame_unref(TAKE(window->sum, frame_new()));
		if (!window->sum)
			return error_no_memory(error);
	}
}

#include "cli/question.h"

#include "base/log.h"
#include "cli/past_source.h"

#define LOOK_BACK_MS (3600 * 1000LL)
#define LOOK_BACK_SLICES 60

int question_ask(const struct invocation *invocation, const struct window_request *request,
		 struct question *ret, struct error *error)
{
	struct window *window = &ret->window;
	int err;

	*ret = (struct question){ .earlier.drops_details = true };
	err = window_read(invocation, request, window, error);
	if (err < 0)
		return err;
	ret->evidence = window_evidence(window);
	return unit_lookup(window->sum, invocation->argument, &ret->units, error);
}

bool question_look_back(const struct invocation *invocation, struct question *question)
{
	const struct interrupt never = { .fd = -1 };
	_cleanup_(past_source_freep) struct past_source *source = NULL;
	struct time_range range = { .until_ms = question->window.sum->start_ms };
	struct error error = {};
	int err;

	/* The usual is the sum of that hour. */
	if (question->window.is_past || !question->window.usual)
		return false;
	range.since_ms = MAX(range.until_ms - LOOK_BACK_MS, question->window.usual->start_ms);
	err = past_source_open(invocation->config, NULL, &never, &source, &error);
	if (err == 0) {
		past_source_await(source, range.until_ms);
		err = past_source_read(source, range,
				       MAX((range.until_ms - range.since_ms) / LOOK_BACK_SLICES, 1),
				       slices_add_frame, &question->earlier, &error);
	}
	if (err < 0) {
		slices_done(&question->earlier);
		log_warning("cannot tell when the trouble began: %s", error.text);
		return false;
	}
	question->evidence.earlier = question->earlier.list.items;
	question->evidence.earlier_count = question->earlier.list.count;
	return question->earlier.list.count > 0;
}

void question_blind_spots(const struct question *question, struct blind_spots *ret)
{
	struct sums sums;

	sums_make(question->window.sum, &question->units, &sums);
	blind_spots_find(&question->evidence, &question->units, &sums, ret);
}

void question_done(struct question *question)
{
	slices_done(&question->earlier);
	unit_set_done(&question->units);
	window_done(&question->window);
}

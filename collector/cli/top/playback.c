#include "cli/top/playback.h"

#include "cli/times.h"

/* A refresh that is this much overdue is mentioned. */
#define LATE_NS (2 * NS_PER_SECOND)
#define STEPS_IN_RANGE_MIN 10

static const int64_t step_lengths_ms[] = { 1000, 10000, 60000, 600000, 3600000 };

void playback_done(struct playback *playback)
{
	view_done(&playback->home);
	view_done(&playback->away);
}

const struct view *playback_view(const struct playback *playback)
{
	return playback_is_home(playback) ? &playback->home : &playback->away;
}

const char *playback_notice(const struct playback *playback, struct error *out)
{
	uint64_t age_ns = clock_monotonic_ns() - playback->refreshed_ns;
	bool is_live = playback->delay_ns > 0 && playback_is_home(playback);

	out->text[0] = '\0';
	if (playback->step_error.text[0])
		error_format(out, "%s", playback->step_error.text);
	else if (is_live && playback->refresh_error.text[0])
		error_format(out, "No refresh for %llu s: %s", age_ns / NS_PER_SECOND,
			     playback->refresh_error.text);
	else if (is_live && age_ns > playback->delay_ns + LATE_NS)
		error_format(out, "No refresh for %llu s: waiting for the agent",
			     age_ns / NS_PER_SECOND);
	return out->text;
}

static void go_home(struct playback *playback)
{
	view_done(&playback->away);
	playback->steps_due = 0;
	playback->needs_new_length = false;
	playback->wants_answer = false;
}

/* Keeps the newest refresh on the screen, while later ones go on arriving at home. */
static void pause_live(struct playback *playback)
{
	struct window *from = &playback->home.window, *to = &playback->away.window;

	if (playback->delay_ns == 0 || !playback_is_home(playback) || !from->sum)
		return;
	playback->away = (struct view){ { .sum = frame_ref(from->sum), .range = from->range },
					playback->home.step_ms };
	array_for_each(slice, &from->slices.list)
		slices_add(&to->slices, *slice);
}

static void ask_next(struct playback *playback)
{
	const struct view *view = playback_view(playback);
	int direction = playback->steps_due > 0 ? 1 : -1;
	bool is_from_end = direction > 0;
	struct time_range range;

	if (playback->is_asking || !view->window.sum ||
	    (playback->steps_due == 0 && !playback->needs_new_length))
		return;
	if (TAKE(playback->needs_new_length, false)) {
		direction = -1;
		is_from_end = true;
	} else {
		playback->steps_due -= direction;
		if (view->step_ms == 0)
			is_from_end = !is_from_end;
	}
	range = view_range(view);
	playback->request = (struct view_request){ is_from_end ? range.until_ms : range.since_ms,
						   playback->step_ms, direction };
	playback->is_asking = playback->wants_answer = true;
	fetcher_ask(playback->fetcher, &playback->request);
}

static void take_refresh(struct playback *playback, struct fetched *refresh)
{
	if (refresh->err < 0) {
		playback->refresh_error = refresh->error;
		return;
	}
	playback->refresh_error.text[0] = '\0';
	playback->refreshed_ns = clock_monotonic_ns();
	view_done(&playback->home);
	playback->home = refresh->view;
}

static void note_gap(struct playback *playback)
{
	const struct view_request *request = &playback->request;
	struct time_range range = playback->away.window.range;
	struct time_range gap = { request->from_ms, range.since_ms };
	char text[RANGE_TEXT_SIZE];

	if (request->direction < 0)
		gap = (struct time_range){ range.until_ms, request->from_ms };
	if (gap.until_ms - gap.since_ms >= MAX(request->step_ms, step_lengths_ms[0]))
		error_format(&playback->step_error, "Skipped a gap: %s", range_text(text, gap));
}

static void take_answer(struct playback *playback, struct fetched *answer)
{
	playback->is_asking = false;
	if (!playback->wants_answer) {
		view_done(&answer->view);
	} else if (answer->err == -ERANGE && playback->request.direction > 0 &&
		   playback->delay_ns > 0) {
		go_home(playback);
	} else if (answer->err < 0) {
		error_format(&playback->step_error, "Cannot step: %s", answer->error.text);
		playback->steps_due = 0;
	} else {
		view_done(&playback->away);
		playback->away = answer->view;
		note_gap(playback);
	}
	ask_next(playback);
}

void playback_update(struct playback *playback)
{
	struct fetched refresh, answer;

	fetcher_take(playback->fetcher, &refresh, &answer);
	if (refresh.has_come)
		take_refresh(playback, &refresh);
	if (answer.has_come)
		take_answer(playback, &answer);
}

void playback_toggle_pause(struct playback *playback)
{
	playback->step_error.text[0] = '\0';
	if (playback_is_home(playback) && playback->delay_ns > 0)
		pause_live(playback);
	else
		go_home(playback);
}

void playback_step(struct playback *playback, int direction)
{
	bool is_live = playback->delay_ns > 0 && playback_is_home(playback);

	playback->step_error.text[0] = '\0';
	if (!playback->home.window.sum || (is_live && direction > 0))
		return;
	pause_live(playback);
	playback->steps_due += direction;
	ask_next(playback);
}

void playback_change_step(struct playback *playback, int direction)
{
	int count = ARRAY_SIZE(step_lengths_ms);

	playback->step_error.text[0] = '\0';
	for (int i = direction > 0 ? 0 : count - 1; i >= 0 && i < count; i += direction) {
		if ((step_lengths_ms[i] - playback->step_ms) * direction <= 0)
			continue;
		playback->step_ms = step_lengths_ms[i];
		playback->needs_new_length = !playback_is_home(playback);
		ask_next(playback);
		return;
	}
}

int64_t playback_step_for(struct time_range range)
{
	size_t i = ARRAY_SIZE(step_lengths_ms) - 1;

	while (i > 0 && step_lengths_ms[i] * STEPS_IN_RANGE_MIN > range.until_ms - range.since_ms)
		i--;
	return step_lengths_ms[i];
}

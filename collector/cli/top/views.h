/* The stretches of time that `top` shows, from its own last refreshes or from past frames. */
#pragma once

#include "cli/data_source.h"
#include "cli/past_source.h"

/* How many steps a trend shows at most. */
#define TREND_STEPS 16

struct view {
	struct window window; /* its slices are the trend, which may begin before the sum */
	int64_t step_ms;      /* 0: a range as a whole, whose slices do add up to the sum */
};

static inline void view_done(struct view *view)
{
	window_done(&view->window);
}

/* The time that its frames span, which for a whole range may be less than was asked for. */
static inline struct time_range view_range(const struct view *view)
{
	return (struct time_range){ view->window.sum->start_ms, view->window.sum->end_ms };
}

/* The step that starts (1) or ends (-1) at that time, or else the nearest one beyond a gap. */
struct view_request {
	int64_t from_ms, step_ms;
	int direction;
};

/* Set the first three and leave the rest zero. For one thread at a time. */
struct view_source {
	const struct config *config;
	const char *input;
	const struct interrupt *interrupt;

	struct past_source *past; /* NULL until it is needed, and after a failure */
	struct slices recent;	  /* the last refreshes */
};

void view_source_done(struct view_source *source);
/* Keeps a refresh, and makes its view. Fails only with -ENOMEM. */
int view_source_refresh(struct view_source *source, struct frame *frame, int64_t step_ms,
			struct view *ret);
/* -ERANGE if there is nothing further that way. */
int view_source_find(struct view_source *source, const struct view_request *request,
		     struct view *ret, struct error *error);

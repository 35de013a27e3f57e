/* What `why`, `stat` and `locks` begin with: the frames of a range, and the units asked about. */
#pragma once

#include "cli/data_source.h"
#include "query/blind_spots.h"

struct question {
	struct window window;
	struct evidence evidence; /* points into the window */
	struct unit_set units;	  /* those that the argument names, or all */
	struct slices earlier;
};

/* Errors are those of window_read() and unit_lookup(). Call question_done() after either. */
int question_ask(const struct invocation *invocation, const struct window_request *request,
		 struct question *ret, struct error *error);
/* Adds the history's last hour to a live question's evidence. Returns whether there is any. */
bool question_look_back(const struct invocation *invocation, struct question *question);
void question_blind_spots(const struct question *question, struct blind_spots *ret);
void question_done(struct question *question);

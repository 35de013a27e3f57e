#pragma once

#include "query/slice.h"

/* The frames that a question is answered from. All but the sum is optional. */
struct evidence {
	const struct frame *sum;
	struct slice *const *slices; /* in the order of time; they add up to the sum */
	size_t slice_count;
	const struct frame *usual;  /* some time before */
	bool is_past;		    /* it comes from the history or a recording */
	int64_t since_ms, until_ms; /* if so: the range that was asked for */
	int64_t now_ms;		    /* and when, which tells how coarse its frames may be */
	/* Slices that lead up to a sum without any, to tell when its trouble began. */
	struct slice *const *earlier;
	size_t earlier_count;
};

static inline double seconds_between(int64_t from_ms, int64_t to_ms)
{
	return ((double)to_ms - (double)from_ms) / 1000;
}

static inline double ns_to_seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

/* The time that the agent saw. */
static inline double frame_seconds(const struct frame *frame)
{
	return ns_to_seconds(frame->duration_ns);
}

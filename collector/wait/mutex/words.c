#include "wait/words.h"

static void advise(const struct wait_finding *finding, struct buf *out)
{
	if (finding->is_endless)
		buf_add_text(out, "No thread got the mutex. That is a deadlock, or else the "
				  "program parks idle "
				  "threads this way, as Redis does its I/O threads, and is well.");
	else if (finding->cause == CAUSE_SELF)
		buf_add_text(out, "Its threads queue for a mutex, so more CPUs will not help. Make "
				  "them hold it for less time, split it, or run fewer threads.");
	else
		buf_add_text(
			out,
			"The mutex is robust or in shared memory, so any process that maps that "
			"memory may hold it.");
}

const struct wait_words mutex_words = {
	.object = "a mutex",
	.column = "mutex",
	.column_order = 60,
	.has_holder = true,
	.may_be_parking = true,
	.stall_seconds = 1,
	.advise = advise,
};

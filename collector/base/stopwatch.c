#include "base/stopwatch.h"

#include "base/clock.h"

static struct stopwatch *running;
static uint64_t since_ns; /* 0 while timing is off */

void stopwatches_enable(bool enabled)
{
	since_ns = enabled ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
}

struct stopwatch *stopwatch_run(struct stopwatch *stopwatch)
{
	if (since_ns && stopwatch != running) {
		uint64_t now_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

		if (running)
			running->ns += now_ns - since_ns;
		since_ns = now_ns;
	}
	return TAKE(running, stopwatch);
}

struct stopwatch *stopwatch_running(void)
{
	return running;
}

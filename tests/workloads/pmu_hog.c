/* pmu_hog COUNT: pin up to that many hardware counters of CPU 0, print "ready" and wait to be
 * killed. */
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = 1,
	};

	if (argc != 2)
		errx(2, "usage: pmu_hog COUNT");
	for (unsigned long left = strtoul(argv[1], NULL, 10); left > 0; left--)
		if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
			err(1, "perf_event_open");
	puts("ready");
	fflush(stdout);
	pause();
	return 0;
}

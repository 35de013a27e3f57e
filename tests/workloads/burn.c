/*
 * burn [-s SECONDS] [-c CPU_SECONDS] [-b BUSY_US -i IDLE_US] [-m MIB] [-w]: use the CPU until
 * either limit or SIGTERM, then print as JSON what the kernel counted for this task.
 *   -b, -i  alternate work and sleep
 *   -m      hold that much memory
 *   -w      print a line when ready, and wait for one before starting and before exiting
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct plan {
	double seconds, cpu_seconds, busy, idle;
	size_t memory;
	bool waits;
};

static volatile sig_atomic_t stopped;

static void stop(int signal)
{
	stopped = signal;
}

static double now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double run_queue_wait(void)
{
	FILE *file = fopen("/proc/self/schedstat", "r");
	char line[128], *rest;

	if (!file || !fgets(line, sizeof(line), file))
		return 0;
	fclose(file);
	strtod(line, &rest);
	return strtod(rest, NULL) / 1e9;
}

static struct plan read_plan(int argc, char **argv)
{
	struct plan plan = { .seconds = 600, .cpu_seconds = 600, .busy = 0.0005 };

	for (int option; (option = getopt(argc, argv, "s:c:b:i:m:w")) != -1;) {
		double value = optarg ? strtod(optarg, NULL) : 0;

		switch (option) {
		case 's':
			plan.seconds = value;
			break;
		case 'c':
			plan.cpu_seconds = value;
			break;
		case 'b':
			plan.busy = value / 1e6;
			break;
		case 'i':
			plan.idle = value / 1e6;
			break;
		case 'm':
			plan.memory = (size_t)value << 20;
			break;
		case 'w':
			plan.waits = true;
			break;
		default:
			exit(2);
		}
	}
	return plan;
}

int main(int argc, char **argv)
{
	struct plan plan = read_plan(argc, argv);
	double start, first_wait, first_cpu;

	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop, .sa_flags = SA_RESTART }, NULL);
	if (plan.memory && mmap(NULL, plan.memory, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
		err(1, "mmap");
	if (plan.waits) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	start = now(CLOCK_MONOTONIC);
	first_wait = run_queue_wait();
	first_cpu = now(CLOCK_THREAD_CPUTIME_ID);
	while (!stopped && now(CLOCK_MONOTONIC) - start < plan.seconds &&
	       now(CLOCK_THREAD_CPUTIME_ID) - first_cpu < plan.cpu_seconds) {
		for (double until = now(CLOCK_MONOTONIC) + plan.busy; now(CLOCK_MONOTONIC) < until;)
			;
		if (plan.idle > 0)
			usleep((useconds_t)(plan.idle * 1e6));
	}
	printf("{\"cpu\": %.9f, \"wait\": %.9f, \"elapsed\": %.9f}\n",
	       now(CLOCK_THREAD_CPUTIME_ID) - first_cpu, run_queue_wait() - first_wait,
	       now(CLOCK_MONOTONIC) - start);
	fflush(stdout);
	/* Stay, so that our exit is no part of what is compared. */
	if (plan.waits)
		getchar();
	return 0;
}

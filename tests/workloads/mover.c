/* mover PID: move a task between CPUs 0 and 1 again and again; at SIGTERM print how often. */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t stopped;

static void stop(int signal)
{
	stopped = signal;
}

int main(int argc, char **argv)
{
	int moves = 0;

	if (argc != 2)
		errx(2, "usage: mover PID");
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop }, NULL);
	for (; !stopped; moves++) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(moves % 2, &cpus);
		if (sched_setaffinity((pid_t)strtol(argv[1], NULL, 10), sizeof(cpus), &cpus) < 0)
			err(1, "sched_setaffinity");
		usleep(5000);
	}
	printf("%d\n", moves);
	return 0;
}

/*
 * pingpong ROUNDS CGROUP_DIR: pass a byte back and forth with a child in that cgroup. On one CPU
 * each round is two switches between cgroups. Prints the median time of a switch over blocks of
 * rounds, which leaves out the blocks that something else interrupted.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BLOCKS 101

static double now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void echo(const char *cgroup, int in, int out)
{
	char path[PATH_MAX], byte;
	int fd;

	snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
	fd = open(path, O_WRONLY);
	if (fd < 0 || write(fd, "0", 1) != 1)
		err(1, "%s", path);
	while (read(in, &byte, 1) == 1 && write(out, &byte, 1) == 1)
		continue;
	_exit(0);
}

int main(int argc, char **argv)
{
	long rounds = argc == 3 ? strtol(argv[1], NULL, 10) / BLOCKS : 0;
	double blocks[BLOCKS];
	int ping[2], pong[2];
	char byte = 0;
	pid_t child;

	if (rounds < 1)
		errx(2, "usage: pingpong ROUNDS CGROUP_DIR, with at least %d rounds", BLOCKS);
	if (pipe(ping) < 0 || pipe(pong) < 0 || (child = fork()) < 0)
		err(1, "cannot start the child");
	close(child ? ping[0] : ping[1]);
	close(child ? pong[1] : pong[0]);
	if (child == 0)
		echo(argv[2], ping[0], pong[1]);
	for (int block = 0; block < BLOCKS; block++) {
		double start_ns = now_ns();

		for (long i = 0; i < rounds; i++)
			if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1)
				errx(1, "the child has left");
		blocks[block] = (now_ns() - start_ns) / (double)rounds / 2;
	}
	close(ping[1]);
	waitpid(child, NULL, 0);
	qsort(blocks, BLOCKS, sizeof(blocks[0]), compare);
	printf("{\"switch_ns\": %.1f}\n", blocks[BLOCKS / 2]);
	return 0;
}

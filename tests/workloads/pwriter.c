/*
 * pwriter FILE BYTES SECONDS [PAUSE_US]: overwrites the start of a file, BYTES at a time. Writers
 * of one file take turns at its inode's lock. Prints how long it spent in the call. Unless told
 * otherwise, one that writes less than a page pauses for 1 ms between calls.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double in_call = 0, longest = 0, started, seconds;
	unsigned long calls = 0, pause_us;
	size_t size;
	char *data;
	int fd;

	if (argc < 4 || argc > 5)
		errx(2, "usage: pwriter FILE BYTES SECONDS [PAUSE_US]");
	size = strtoul(argv[2], NULL, 10);
	seconds = strtod(argv[3], NULL);
	/* Without a pause a small writer's calls are mostly its own CPU time, and no wait. */
	pause_us = argc > 4 ? strtoul(argv[4], NULL, 10) : size < 4096 ? 1000 : 0;
	data = malloc(size);
	fd = open(argv[1], O_WRONLY | O_CREAT, 0600);
	if (!data || fd < 0)
		err(1, "%s", argv[1]);
	memset(data, 'x', size);
	for (started = now(); now() - started < seconds; calls++) {
		double before = now(), took;

		if (pwrite(fd, data, size, 0) != (ssize_t)size)
			err(1, "pwrite");
		took = now() - before;
		in_call += took;
		longest = took > longest ? took : longest;
		if (pause_us)
			usleep(pause_us);
	}
	printf("{\"calls\": %lu, \"seconds_in_call\": %.6f, \"longest_call_seconds\": %.6f}\n",
	       calls, in_call, longest);
	return 0;
}

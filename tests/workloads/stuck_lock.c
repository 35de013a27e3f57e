/*
 * stuck_lock [COUNT]: one thread holds a pipe's mutex while it sleeps, and another waits for that
 * mutex, with COUNT more. Prints "ready", lets go after a line on standard input, and prints the
 * seconds that the first has waited.
 *
 * A splice from a socket to a pipe keeps the pipe locked while the socket has no data.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static int pipe_fds[2], sockets[2];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *hold(void *unused)
{
	if (splice(sockets[0], NULL, pipe_fds[1], NULL, 1, 0) < 0)
		err(1, "splice");
	return unused;
}

/* Asks again for as long as the other thread has yet to take the mutex. */
static void *ask(void *seconds)
{
	for (int queued = 0; queued == 0; usleep(10000)) {
		double start = now();

		if (ioctl(pipe_fds[0], FIONREAD, &queued) < 0)
			err(1, "ioctl");
		if (seconds)
			*(double *)seconds += now() - start;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t holder, asker, other;
	double seconds = 0;

	if (pipe(pipe_fds) < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0)
		err(1, "cannot make a pipe and a socket");
	if (pthread_create(&holder, NULL, hold, NULL) ||
	    pthread_create(&asker, NULL, ask, &seconds))
		errx(1, "cannot start a thread");
	for (long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--)
		if (pthread_create(&other, NULL, ask, NULL))
			errx(1, "cannot start a thread");
	puts("ready");
	fflush(stdout);
	getchar();
	if (write(sockets[1], "x", 1) < 0)
		err(1, "write");
	pthread_join(holder, NULL);
	pthread_join(asker, NULL);
	printf("%f\n", seconds);
	return 0;
}

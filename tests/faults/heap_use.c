/*
 * Preloaded into the agent, this tells whoever opens the pipe $HEAP_USE how many bytes it has
 * allocated and not freed. Unlike resident memory, that leaves out what malloc keeps for later.
 */
#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void *answer(void *path)
{
	/* A new pipe for each reader, or the next open could meet the last one again. */
	while (mkfifo(path, 0600) == 0) {
		int fd = open(path, O_WRONLY | O_CLOEXEC);
		struct mallinfo2 info = mallinfo2();

		unlink(path);
		dprintf(fd, "%zu\n", info.uordblks + info.hblkhd);
		close(fd);
	}
	err(1, "$HEAP_USE");
}

__attribute__((constructor)) static void start(void)
{
	sigset_t all, before;
	pthread_t thread;

	unsetenv("LD_PRELOAD");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, answer, getenv("HEAP_USE") ?: "") != 0)
		errx(1, "cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

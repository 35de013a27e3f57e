/*
 * leaves MODE SECONDS: uses that much CPU time in call stacks that are known.
 *   split    main > outer > middle > heavy and light, which take 3:1
 *   deep     the same below 60 calls of descend(), with 60 KiB of stack
 *   signal   the same below a signal handler
 *   thread   the same in a second thread, named worker
 *   mangled  the same below functions with names of C++ and of Rust
 *   kernel   in read(), from /dev/zero
 *   vdso     in clock_gettime()
 *   jit      in generated code, which /tmp/perf-PID.map names as a third argument says
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FUNCTION static __attribute__((noinline))
#else
#define FUNCTION static __attribute__((noipa))
#endif
/* After a call, so that it is no tail call, which leaves no frame. */
#define KEEP_FRAME() __asm__ volatile("")
#define STEPS 100000

static double seconds;
static long rounds;

static int has_time(void)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): the signal comes from raise() */
	return (double)clock() / CLOCKS_PER_SEC < seconds;
}

/* A chain of multiplications takes the same time wherever the loop happens to lie. */
static inline __attribute__((always_inline)) void spin(long steps)
{
	for (unsigned long value = 3; steps > 0; steps--) {
		value *= value;
		value *= value;
		__asm__ volatile("" : "+r"(value));
	}
}

FUNCTION void heavy(long steps)
{
	spin(3 * steps);
}

FUNCTION void light(long steps)
{
	spin(steps);
}

FUNCTION void middle(void)
{
	/* Rounds of one length would fall into step with the sampling. */
	long steps = STEPS / 2 + rounds * 61803 % STEPS;

	heavy(steps);
	light(steps);
	KEEP_FRAME();
}

FUNCTION void outer(void)
{
	for (; has_time(); rounds++)
		middle();
}

FUNCTION void descend(int levels)
{
	char room[1024];

	if (levels > 1)
		descend(levels - 1);
	else
		outer();
	__asm__ volatile("" : : "r"(room) : "memory");
}

FUNCTION void on_signal(int number)
{
	(void)number;
	outer();
	KEEP_FRAME();
}

FUNCTION void *work(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	outer();
	return unused;
}

FUNCTION void in_rust(void) __asm__("_RNvNtCs1234_4shop4cart5price");
FUNCTION void in_old_rust(void) __asm__("_ZN4shop4cart3sum17h0123456789abcdefE");
FUNCTION void in_cpp(void) __asm__("_ZN4shop4CartIiE5totalEv");

static void in_rust(void)
{
	outer();
	KEEP_FRAME();
}

static void in_old_rust(void)
{
	in_rust();
	KEEP_FRAME();
}

static void in_cpp(void)
{
	in_old_rust();
	KEEP_FRAME();
}

FUNCTION void read_zeros(void)
{
	static char block[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	while (has_time())
		if (read(fd, block, sizeof(block)) < 0)
			err(1, "/dev/zero");
}

FUNCTION void read_clock(void)
{
	struct timespec now;

	while (has_time())
		for (int i = 0; i < STEPS; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

FUNCTION void run_generated(const char *name)
{
	/* Makes a frame record, counts its argument down, and returns. */
#ifdef __x86_64__
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
					      0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#else
	static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
					     0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif
	char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = name ? fopen(path, "w") : NULL;
	if (page == MAP_FAILED || (name && !map))
		err(1, "cannot generate code");
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	if (map) {
		fprintf(map, "%p 100 replaced\nno entry\n%lx %zx %s\n", page, (long)page,
			sizeof(code), name);
		fclose(map);
	}
	while (has_time())
		((void (*)(long))page)(10 * STEPS);
}

int main(int argc, char **argv)
{
	const char *mode = argc >= 3 ? argv[1] : "";
	pthread_t thread;

	seconds = argc >= 3 ? strtod(argv[2], NULL) : 0;
	signal(SIGUSR1, on_signal);
	if (strcmp(mode, "split") == 0)
		outer();
	else if (strcmp(mode, "deep") == 0)
		descend(60);
	else if (strcmp(mode, "signal") == 0)
		raise(SIGUSR1);
	else if (strcmp(mode, "thread") == 0 && pthread_create(&thread, NULL, work, NULL) == 0)
		pthread_join(thread, NULL);
	else if (strcmp(mode, "mangled") == 0)
		in_cpp();
	else if (strcmp(mode, "kernel") == 0)
		read_zeros();
	else if (strcmp(mode, "vdso") == 0)
		read_clock();
	else if (strcmp(mode, "jit") == 0)
		run_generated(argv[3]);
	else
		errx(2, "usage: leaves MODE SECONDS");
	printf("{\"cpu_seconds\": %f, \"rounds\": %ld}\n", (double)clock() / CLOCKS_PER_SEC,
	       rounds);
	return 0;
}

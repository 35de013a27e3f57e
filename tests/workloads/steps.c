/*
 * steps STEP...: do work whose amount is known, then print the pages touched as JSON.
 *   touch=N     fault in N fresh pages
 *   loop=N      run N instructions
 *   sleep=N     go to sleep N times
 *   until=MS    spin until the process is that old
 *   cpu=N       move to that CPU
 *   join=DIR    move to that cgroup
 *   wait        print "ready" and sleep until a line comes
 *   spin        the same, without leaving the CPU
 *   flow        the same, touching pages all the while
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WINDOW_PAGES 64

static unsigned long touched;

static void touch(unsigned long count)
{
	static volatile char *window;
	size_t page = sysconf(_SC_PAGESIZE), size = WINDOW_PAGES * page;

	if (!window) {
		window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
		if (window == MAP_FAILED)
			err(1, "mmap");
		madvise((void *)window, size, MADV_NOHUGEPAGE);
	}
	while (count--) {
		window[touched++ % WINDOW_PAGES * page] = 1;
		if (touched % WINDOW_PAGES == 0)
			madvise((void *)window, size, MADV_DONTNEED);
	}
}

static void loop(unsigned long instructions)
{
	unsigned long turns = instructions / 2;

#if defined(__x86_64__)
	__asm__ volatile("1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#elif defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(turns) : : "cc");
#else
	errx(2, "no loop of %lu turns for this architecture", turns);
#endif
}

static unsigned long now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void move_to_cpu(unsigned long cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "CPU %lu", cpu);
}

static void join(const char *directory)
{
	int folder = open(directory, O_RDONLY), fd = openat(folder, "cgroup.procs", O_WRONLY);

	if (write(fd, "0", 1) != 1)
		err(1, "%s", directory);
	close(fd);
	close(folder);
}

static void await_line(int timeout_ms, unsigned long pages_per_turn)
{
	char letter = 0;

	puts("ready");
	fflush(stdout);
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, timeout_ms) == 0)
		touch(pages_per_turn);
	while (letter != '\n' && read(STDIN_FILENO, &letter, 1) == 1)
		;
}

static bool is_step(const char *word, const char *name)
{
	return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

static void take_step(const char *word, unsigned long start_ms)
{
	const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
	unsigned long number = strtoul(value, NULL, 10);

	if (is_step(word, "touch"))
		touch(number);
	else if (is_step(word, "loop"))
		loop(number);
	else if (is_step(word, "sleep"))
		while (number--)
			usleep(200);
	else if (is_step(word, "until"))
		while (now_ms() - start_ms < number)
			;
	else if (is_step(word, "cpu"))
		move_to_cpu(number);
	else if (is_step(word, "join"))
		join(value);
	else if (is_step(word, "wait"))
		await_line(-1, 0);
	else if (is_step(word, "spin"))
		await_line(0, 0);
	else if (is_step(word, "flow"))
		await_line(0, WINDOW_PAGES);
	else
		errx(2, "unknown step %s", word);
}

int main(int argc, char **argv)
{
	unsigned long start_ms = now_ms();

	for (int i = 1; i < argc; i++)
		take_step(argv[i], start_ms);
	printf("{\"pages\": %lu}\n", touched);
	return 0;
}

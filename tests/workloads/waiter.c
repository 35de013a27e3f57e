/*
 * waiter [OPTION]... STEP [HELD_STEP]: repeat a step until killed, and time the waits in it.
 * A step that takes a lock does HELD_STEP before it lets go.
 *
 *   sleep, spin    for -u microseconds; spin waits whenever it is off the CPU
 *   gaps           spin, and count the jumps of the clock while it has the CPU: interrupts
 *   direct, cached read a random block of -f, past the page cache or through it
 *   write, fsync   overwrite the first block of -f; append a block and sync it
 *   touch          write to a random page of -m MiB
 *   vfork          wait for a child that sleeps for -u microseconds
 *   flock, fcntl   lock -l; fcntl locks 100 bytes at -o
 *   mutex          lock a pthread mutex that all threads share
 *   robust         the same with a robust one
 *   idle           wait on a condition variable for ever
 *
 *   -b BYTES  a block (4096)    -t N  threads (1)    -p MICROSECONDS  pause between steps (0)
 *   -n N      do HELD_STEP that many times (1)
 *   -c FILE   keep a struct account for each thread there, for another process to read
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define THREADS_MAX 64
#define RANGE_BYTES 100
#define APPEND_MAX (16 << 20)
/* A jump is this many times the quickest reading of the clock. */
#define JUMP_READINGS 30

struct account {
	/*
	 * Twice the nanoseconds waited. During a step it is odd, and twice the step's start on
	 * CLOCK_MONOTONIC is taken off, so that one load gives a wait in progress too. If there is
	 * a sleeper, that clock runs less the run delay in the thread's schedstat.
	 */
	_Atomic int64_t waited;
	_Atomic int64_t running_ns, steps; /* on the CPU within steps */
	_Atomic int64_t sleeper;	   /* the thread's id, if only its sleep is a wait */
};

struct thread {
	struct account *account;
	int file, lock, schedstat;
	off_t size, appended;
	char *block;
	unsigned int seed;
	int64_t spun_ns; /* without the jumps */
	int64_t reading_ns;
};

enum wait {
	ASLEEP,
	OFF_CPU,
	GAPS
};

struct step {
	const char *name;
	void (*run)(struct thread *thread);
	void (*release)(struct thread *thread);
	enum wait wait;
	int open_flags;
};

static struct {
	struct step step, held; /* held.run may be NULL */
	const char *file, *lock, *clock;
	long block, threads, pause_us, length_us, repeats, offset, memory;
} plan = { .block = PAGE, .threads = 1, .length_us = 1000, .repeats = 1 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *memory;

static void check(bool ok, const char *what)
{
	if (!ok)
		err(1, "%s", what);
}

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t queued_ns(const struct thread *thread)
{
	char line[128] = "", *rest;

	check(pread(thread->schedstat, line, sizeof(line) - 1, 0) > 0, "schedstat");
	strtoll(line, &rest, 10);
	return strtoll(rest, NULL, 10);
}

static void do_sleep(struct thread *thread)
{
	(void)thread;
	usleep(plan.length_us);
}

static void do_spin(struct thread *thread)
{
	int64_t last = now(CLOCK_MONOTONIC), end = last + plan.length_us * 1000;

	while (last < end) {
		int64_t passed = now(CLOCK_MONOTONIC) - last;

		if (passed > 0 && passed < thread->reading_ns)
			thread->reading_ns = passed;
		if (passed <= JUMP_READINGS * thread->reading_ns)
			thread->spun_ns += passed;
		last += passed;
	}
}

static void do_read(struct thread *thread)
{
	off_t at = rand_r(&thread->seed) % (thread->size / plan.block) * plan.block;

	check(pread(thread->file, thread->block, plan.block, at) == plan.block, "read");
}

static void do_write(struct thread *thread)
{
	check(pwrite(thread->file, thread->block, plan.block, thread->appended) == plan.block,
	      "write");
}

static void do_fsync(struct thread *thread)
{
	do_write(thread);
	check(fsync(thread->file) == 0, "fsync");
	thread->appended = (thread->appended + plan.block) % APPEND_MAX;
}

static void do_touch(struct thread *thread)
{
	memory[rand_r(&thread->seed) % (plan.memory / PAGE) * PAGE]++;
}

static int sleep_in_child(void *thread)
{
	do_sleep(thread);
	return 0;
}

static void do_vfork(struct thread *thread)
{
	_Alignas(16) char stack[16 * PAGE];
	pid_t child = clone(sleep_in_child, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD,
			    thread);

	check(child > 0 && waitpid(child, NULL, 0) == child, "vfork");
}

static void take_flock(struct thread *thread)
{
	check(flock(thread->lock, LOCK_EX) == 0, "flock");
}

static void release_flock(struct thread *thread)
{
	check(flock(thread->lock, LOCK_UN) == 0, "flock");
}

static void set_range(const struct thread *thread, short type)
{
	struct flock range = { .l_type = type, .l_start = plan.offset, .l_len = RANGE_BYTES };

	check(fcntl(thread->lock, F_SETLKW, &range) == 0, "fcntl");
}

static void take_range(struct thread *thread)
{
	set_range(thread, F_WRLCK);
}

static void release_range(struct thread *thread)
{
	set_range(thread, F_UNLCK);
}

static void take_mutex(struct thread *thread)
{
	(void)thread;
	pthread_mutex_lock(&mutex);
}

static void release_mutex(struct thread *thread)
{
	(void)thread;
	pthread_mutex_unlock(&mutex);
}

static void make_robust(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&mutex, &attributes);
}

static void take_robust(struct thread *thread)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_robust);
	take_mutex(thread);
}

static void do_idle(struct thread *thread)
{
	static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

	take_mutex(thread);
	for (;;)
		pthread_cond_wait(&work, &mutex);
}

static const struct step steps[] = {
	{ "sleep", do_sleep },
	{ "spin", do_spin, .wait = OFF_CPU },
	{ "gaps", do_spin, .wait = GAPS },
	{ "direct", do_read, .open_flags = O_DIRECT },
	{ "cached", do_read },
	{ "write", do_write, .open_flags = O_WRONLY | O_CREAT },
	{ "fsync", do_fsync, .open_flags = O_WRONLY | O_CREAT },
	{ "touch", do_touch },
	{ "vfork", do_vfork },
	{ "flock", take_flock, release_flock },
	{ "fcntl", take_range, release_range },
	{ "mutex", take_mutex, release_mutex },
	{ "robust", take_robust, release_mutex },
	{ "idle", do_idle },
};

static const struct step *find_step(const char *name)
{
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (strcmp(steps[i].name, name) == 0)
			return &steps[i];
	errx(2, "no step is called %s", name);
}

/* The one that -f and -m are for. */
static const struct step *last_step(void)
{
	return plan.held.run ? &plan.held : &plan.step;
}

static void time_step(struct thread *thread)
{
	struct account *account = thread->account;
	int64_t total = account->waited / 2, spun = thread->spun_ns;
	/* In this order, or the reading of schedstat would pass for a wait. */
	int64_t queued = queued_ns(thread), start = now(CLOCK_MONOTONIC);
	int64_t running = now(CLOCK_THREAD_CPUTIME_ID), waited;

	account->waited = 2 * (total - start + (account->sleeper ? queued : 0)) + 1;
	plan.step.run(thread);
	running = now(CLOCK_THREAD_CPUTIME_ID) - running;
	waited = now(CLOCK_MONOTONIC) - start - running;
	queued = queued_ns(thread) - queued;
	if (plan.step.wait == GAPS)
		waited += running - (thread->spun_ns - spun);
	if (plan.step.wait != OFF_CPU)
		waited = waited > queued ? waited - queued : 0;
	account->waited = 2 * (total + waited);
	account->running_ns += running;
	account->steps++;
}

/* The step never ends, so the clock also runs if the thread loses its CPU between two rounds. */
static _Noreturn void spin_for_ever(struct thread *thread)
{
	struct account *account = thread->account;
	int64_t start = now(CLOCK_MONOTONIC), first = now(CLOCK_THREAD_CPUTIME_ID);

	for (;; account->steps++) {
		account->running_ns = now(CLOCK_THREAD_CPUTIME_ID) - first;
		account->waited = 2 * -(start + account->running_ns) + 1;
		do_spin(thread);
	}
}

static int open_or_exit(const char *path, int flags)
{
	int fd = open(path, flags, 0600);

	check(fd >= 0, path);
	return fd;
}

static void *map(size_t size, int flags, int fd)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_POPULATE, fd, 0);

	check(start != MAP_FAILED, "mmap");
	return start;
}

static void *work(void *account)
{
	struct thread thread = {
		.account = account,
		.schedstat = open_or_exit("/proc/thread-self/schedstat", O_RDONLY),
		.block = map(plan.block, MAP_PRIVATE | MAP_ANONYMOUS, -1),
		.seed = gettid(),
		.reading_ns = 1000000,
	};

	if (plan.step.wait == ASLEEP)
		thread.account->sleeper = gettid();
	if (plan.file) {
		thread.file = open_or_exit(plan.file, last_step()->open_flags);
		thread.size = lseek(thread.file, 0, SEEK_END);
		posix_fadvise(thread.file, 0, 0, POSIX_FADV_RANDOM);
	}
	if (plan.lock)
		thread.lock = open_or_exit(plan.lock, O_RDWR | O_CREAT);
	if (last_step()->run == do_read && thread.size < plan.block)
		errx(2, "-f must name a file of at least one block");
	if (plan.step.wait == OFF_CPU && !plan.held.run && !plan.pause_us)
		spin_for_ever(&thread);
	for (;;) {
		time_step(&thread);
		for (long i = 0; plan.held.run && i < plan.repeats; i++)
			plan.held.run(&thread);
		if (plan.step.release)
			plan.step.release(&thread);
		if (plan.pause_us)
			usleep(plan.pause_us);
	}
}

static void read_plan(int argc, char **argv)
{
	const char **texts[128] = { ['f'] = &plan.file, ['l'] = &plan.lock, ['c'] = &plan.clock };
	long *numbers[128] = {
		['b'] = &plan.block,	 ['t'] = &plan.threads, ['p'] = &plan.pause_us,
		['u'] = &plan.length_us, ['n'] = &plan.repeats, ['o'] = &plan.offset,
		['m'] = &plan.memory,
	};

	for (int option; (option = getopt(argc, argv, "f:l:c:b:t:p:u:n:o:m:")) != -1;) {
		if (texts[option])
			*texts[option] = optarg;
		else if (numbers[option])
			*numbers[option] = strtol(optarg, NULL, 10);
		else
			exit(2);
	}
	if (optind == argc || plan.block < 1 || plan.threads < 1 || plan.threads > THREADS_MAX)
		errx(2, "usage: waiter [OPTION]... STEP [HELD_STEP]");
	plan.step = *find_step(argv[optind]);
	if (optind + 1 < argc)
		plan.held = *find_step(argv[optind + 1]);
	plan.memory <<= 20;
	if (last_step()->run == do_touch && plan.memory <= 0)
		errx(2, "touch needs -m");
}

int main(int argc, char **argv)
{
	static struct account unread[THREADS_MAX];
	struct account *accounts = unread;
	pthread_t id;

	read_plan(argc, argv);
	if (plan.clock) {
		int fd = open_or_exit(plan.clock, O_RDWR | O_CREAT);

		check(ftruncate(fd, sizeof(unread)) == 0, plan.clock);
		accounts = map(sizeof(unread), MAP_SHARED, fd);
	}
	if (plan.memory) {
		memory = map(plan.memory, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		/* A page of zeros is swapped out without any I/O. */
		memset(memory, 1, plan.memory);
	}
	for (long i = 1; i < plan.threads; i++)
		if (pthread_create(&id, NULL, work, &accounts[i]) != 0)
			errx(1, "cannot start a thread");
	work(accounts);
}

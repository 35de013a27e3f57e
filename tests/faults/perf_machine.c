/*
 * Preloaded into the agent, this gives the profiler the sample rings of another machine.
 *   PERF_RECORDS=FILE  Any sampling event opens, and samples nothing. The ring of CPU 0 holds the
 *                      records in FILE instead, and the event's attributes are written to
 * FILE.attr. PERF_ON_CPU=N      The events of all CPUs open on CPU N, for a sysfs that lists more
 * CPUs than there are. Records about tasks come once, from the real CPUs.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSCALL_ARGUMENTS 6

static int replaced_fd = -1;

static void save_attr(const struct perf_event_attr *attr)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s.attr", getenv("PERF_RECORDS"));
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || write(fd, attr, sizeof(*attr)) < 0)
		err(1, "%s", path);
	close(fd);
}

static struct perf_event_attr silent(const struct perf_event_attr *attr)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(*attr),
					 .config = PERF_COUNT_SW_DUMMY,
					 .read_format = attr->read_format };
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	const char *on_cpu = getenv("PERF_ON_CPU");
	long args[SYSCALL_ARGUMENTS], fd;
	struct perf_event_attr attr;
	va_list list;
	int cpu;

	va_start(list, number);
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_perf_event_open || args[0] == -1 ||
	    !((struct perf_event_attr *)args[0])->sample_regs_user)
		return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	attr = *(struct perf_event_attr *)args[0];
	cpu = (int)args[2];
	if (getenv("PERF_RECORDS") && !attr.task) {
		save_attr(&attr);
		attr = silent(&attr);
		fd = real(number, &attr, args[1], args[2], args[3], args[4]);
		replaced_fd = cpu == 0 ? (int)fd : replaced_fd;
		return fd;
	}
	if (on_cpu && (!attr.task || cpu >= sysconf(_SC_NPROCESSORS_ONLN))) {
		args[2] = strtol(on_cpu, NULL, 10);
		attr = attr.task ? silent(&attr) : attr;
	}
	return real(number, &attr, args[1], args[2], args[3], args[4]);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *(*real)(void *, size_t, int, int, int, off_t) = dlsym(RTLD_NEXT, "mmap");
	struct perf_event_mmap_page *page;
	size_t room = size - getpagesize();
	ssize_t length;

	if (fd < 0 || fd != replaced_fd)
		return real(address, size, protection, flags, fd, offset);
	page = real(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fd = open(getenv("PERF_RECORDS") ?: "", O_RDONLY | O_CLOEXEC);
	length = fd < 0 || page == MAP_FAILED ? -1 : read(fd, (char *)page + getpagesize(), room);
	if (length < 0 || (size_t)length == room)
		errx(1, "the records do not fit the ring");
	close(fd);
	page->data_head = length;
	return page;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

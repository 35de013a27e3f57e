/* enter CPUS [CGROUP_DIR]... -- COMMAND...: run a command in cgroups, on CPUS ("0,1", or "" for
 * all). */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void pin(const cpu_set_t *cpus)
{
	if (CPU_COUNT(cpus) > 0 && sched_setaffinity(0, sizeof(*cpus), cpus) < 0)
		err(1, "sched_setaffinity");
}

static void join(const char *directory)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/cgroup.procs", directory);
	fd = open(path, O_WRONLY);
	if (fd < 0 || write(fd, "0", 1) != 1)
		err(1, "%s", path);
	close(fd);
}

int main(int argc, char **argv)
{
	cpu_set_t cpus = {};
	int at = 2;

	if (argc < 4)
		errx(2, "usage: enter CPUS [CGROUP_DIR]... -- COMMAND...");
	for (char *cpu = strtok(argv[1], ","); cpu; cpu = strtok(NULL, ","))
		CPU_SET(strtoul(cpu, NULL, 10), &cpus);
	pin(&cpus);
	for (; at < argc - 2 && strcmp(argv[at], "--") != 0; at++)
		join(argv[at]);
	/* Before Linux 6.2, joining a cpuset undoes it. */
	pin(&cpus);
	execvp(argv[at + 1], argv + at + 1);
	err(127, "%s", argv[at + 1]);
}

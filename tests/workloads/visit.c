/*
 * visit PAGES [-r]: for each cgroup v2 directory on stdin, run a process there that faults in that
 * many pages. With -r the cgroup is made first and removed afterwards. Needs Linux 5.7.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int touch(size_t pages)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, pages * page_size, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return 1;
	for (size_t i = 0; i < pages; i++)
		memory[i * page_size] = 1;
	return 0;
}

/* Writing to cgroup.procs would take a hundred times as long. */
static void run_in(const char *directory, size_t pages)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY), status;
	struct clone_args args = { .flags = CLONE_INTO_CGROUP,
				   .exit_signal = SIGCHLD,
				   .cgroup = fd };
	long pid = fd < 0 ? -1 : syscall(SYS_clone3, &args, sizeof(args));

	if (pid == 0)
		_exit(touch(pages));
	if (pid < 0 || waitpid((pid_t)pid, &status, 0) < 0 || status != 0)
		err(1, "running in %s", directory);
	close(fd);
}

int main(int argc, char **argv)
{
	bool is_brief = argc == 3 && strcmp(argv[2], "-r") == 0;
	char directory[PATH_MAX];

	if (argc != 2 && !is_brief)
		errx(2, "usage: visit PAGES [-r] <DIRECTORIES");
	while (fgets(directory, sizeof(directory), stdin)) {
		*strchrnul(directory, '\n') = '\0';
		if (is_brief && mkdir(directory, 0755) < 0)
			err(1, "mkdir %s", directory);
		run_in(directory, strtoul(argv[1], NULL, 10));
		if (is_brief && rmdir(directory) < 0)
			err(1, "rmdir %s", directory);
	}
	return 0;
}

/* with_pid PID COMMAND...: run a command as the process with that id. Needs Linux 5.5. */
#include <err.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)&pid,
				   .set_tid_size = 1 };
	long child;

	if (pid < 1)
		errx(2, "usage: with_pid PID COMMAND...");
	child = syscall(SYS_clone3, &args, sizeof(args));
	if (child == 0) {
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	if (child < 0 || waitpid(pid, NULL, 0) < 0)
		err(1, "running as process %d", pid);
	return 0;
}

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "profile/parser/child.h"

#define NOBODY 65534
#define DESCRIPTORS_MAX 2048

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Nothing here opens a file, makes a socket or a process, or signals one. */
static int restrict_system_calls(void)
{
	/* clang-format off */
	struct sock_filter filter[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(recvmsg), ALLOW(write), ALLOW(setitimer), ALLOW(pread64), ALLOW(lseek),
		ALLOW(fstat), ALLOW(newfstatat), ALLOW(close),
		ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
		ALLOW(futex), ALLOW(getrandom), ALLOW(sysinfo), ALLOW(clock_gettime),
		ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(restart_syscall),
		ALLOW(exit_group),
		/* libelf asks whether a descriptor is open. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 4),
		LOAD(args[1]),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_GETFD, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_GETFL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	/* clang-format on */

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(filter), filter });
}

static int lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit);
}

static int drop_privileges(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	/* A user other than root, who was only granted capabilities, cannot become nobody. */
	if ((setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
	     setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
	    (geteuid() == 0 || getuid() == 0))
		return -1;
	return (int)syscall(SYS_capset, &header, none);
}

int sandbox_enter(uint64_t memory_max)
{
#ifdef __SANITIZE_ADDRESS__
	memory_max = RLIM_INFINITY; /* its shadow memory counts */
#endif
	/* Not dumpable: other processes of nobody's must not get at the tenants' files through us.
	 */
	if (lower_limit(RLIMIT_DATA, memory_max) < 0 || lower_limit(RLIMIT_CORE, 0) < 0 ||
	    lower_limit(RLIMIT_FSIZE, 0) < 0 || lower_limit(RLIMIT_NOFILE, DESCRIPTORS_MAX) < 0 ||
	    drop_privileges() < 0 || lower_limit(RLIMIT_NPROC, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || restrict_system_calls() < 0)
		return -errno;
	return 0;
}

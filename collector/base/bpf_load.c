#include "base/bpf_load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/log.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

DEFINE_CLEANUP(struct btf *, btf__free)

bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(capability)].effective & (1U << (capability % 32)));
}

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	_cleanup_free_ char *text = NULL;
	char *rest;

	if (level == LIBBPF_DEBUG || vasprintf(&text, format, args) < 0)
		return 0;
	rest = text;
	for (char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

int bpf_load_prepare(const char *const *tracepoints, struct error *error)
{
	_cleanup_(btf__freep) struct btf *btf = NULL;

	libbpf_set_print(log_libbpf);
	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_set(error, -EPERM,
				 "no permission to load BPF programs; run as root, or with CAP_BPF "
				 "and CAP_PERFMON");
	btf = btf__parse_raw(KERNEL_BTF);
	if (!btf)
		return error_set(error, -ENOENT,
				 "cannot read the kernel's BTF from " KERNEL_BTF
				 "; use a kernel built with CONFIG_DEBUG_INFO_BTF=y");
	for (; *tracepoints; tracepoints++) {
		char name[96];

		snprintf(name, sizeof(name), "btf_trace_%s", *tracepoints);
		if (btf__find_by_name_kind(btf, name, BTF_KIND_TYPEDEF) < 0)
			return error_set(error, -EOPNOTSUPP, "this kernel has no tracepoint %s",
					 *tracepoints);
	}
	return 0;
}

int bpf_own_tgid(void)
{
	static const struct bpf_insn program[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid },
		{ .code = BPF_ALU64 | BPF_RSH | BPF_K, .dst_reg = BPF_REG_0, .imm = 32 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	_cleanup_close_ int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "cgmeter_tgid",
					       "Dual BSD/GPL", program, ARRAY_SIZE(program), NULL);
	struct bpf_test_run_opts run = { .sz = sizeof(run) };

	return fd >= 0 && bpf_prog_test_run_opts(fd, &run) == 0 ? (int)run.retval : -1;
}

int bpf_load_failed(int err, const char *step, struct error *error)
{
	const char *hint = "--verbose shows the details";

	if (err == -EPERM)
		hint = "a user namespace, seccomp profile, security module or kernel lockdown "
		       "forbids it; before Linux 5.11, so does a low `ulimit -l` without "
		       "CAP_SYS_RESOURCE";
	else if (err == -ENOMEM || err == -E2BIG)
		hint = "make the maps smaller or raise the memory limit";
	return error_set(error, err, "cannot %s: %s; %s", step, strerror(-err), hint);
}

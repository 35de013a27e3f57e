#include "base/bpf_load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/diagnose.h"
#include "base/log.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
/* libbpf takes a probe that finds no descriptor for a feature that is missing, and remembers it. */
#define DESCRIPTORS_TO_LOAD 16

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

static int load_program(const char *name, const struct bpf_insn *program, size_t length)
{
	return bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, name, "Dual BSD/GPL", program, length,
			     NULL);
}

static int load_tgid_program(void)
{
	static const struct bpf_insn program[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid },
		{ .code = BPF_ALU64 | BPF_RSH | BPF_K, .dst_reg = BPF_REG_0, .imm = 32 },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return load_program("cgmeter_tgid", program, ARRAY_SIZE(program));
}

/*
 * The file that tells the mode is not mounted in a container. Under lockdown the verifier does not
 * know this helper, and answers EINVAL.
 */
bool kernel_is_locked_down(void)
{
	static const struct bpf_insn program[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_1 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	_cleanup_close_ int plain_fd = load_tgid_program();
	_cleanup_close_ int fd = load_program("cgmeter_read", program, ARRAY_SIZE(program));

	/* A kernel without the helper is older than BTF in sysfs. */
	return plain_fd >= 0 && fd == -EINVAL && access(KERNEL_BTF, F_OK) == 0;
}

/* A program that no verifier rejects shows whether we may load any. */
static int check_permission(struct error *error)
{
	_cleanup_close_ int fd = -1;
	struct error cause;

	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_set(error, -EPERM,
				 "no permission to load BPF programs; run as root, or with CAP_BPF "
				 "and CAP_PERFMON");
	fd = load_tgid_program();
	if (fd >= 0)
		return 0;
	if (diagnose_seccomp(SYS_bpf, &cause) ||
	    (fd == -EPERM && diagnose_user_namespace(&cause)) ||
	    ((fd == -EPERM || fd == -EACCES) && diagnose_security_module(&cause)))
		return error_set(error, -EPERM, "no permission to load BPF programs: %s",
				 cause.text);
	if (fd == -ENOSYS)
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no BPF; use one built with CONFIG_BPF_SYSCALL=y");
	return bpf_load_failed(fd, "load BPF programs", error);
}

static bool has_tracepoint(const struct btf *btf, const char *tracepoint)
{
	char name[96];

	snprintf(name, sizeof(name), "btf_trace_%s", tracepoint);
	return btf__find_by_name_kind(btf, name, BTF_KIND_TYPEDEF) >= 0;
}

int bpf_load_prepare(const char *const *tracepoints, struct error *error)
{
	_cleanup_(btf__freep) struct btf *btf = NULL;
	int err;

	libbpf_set_print(log_libbpf);
	if (descriptors_spare(DESCRIPTORS_TO_LOAD) < DESCRIPTORS_TO_LOAD)
		return bpf_load_failed(-EMFILE, "load BPF programs", error);
	err = check_permission(error);
	if (err < 0)
		return err;
	btf = btf__parse_raw(KERNEL_BTF);
	if (!btf && errno == ENOENT)
		return error_set(error, -ENOENT,
				 "cannot read the kernel's BTF from " KERNEL_BTF
				 "; use a kernel built with CONFIG_DEBUG_INFO_BTF=y");
	if (!btf)
		return bpf_load_failed(-errno, "read " KERNEL_BTF, error);
	for (; *tracepoints; tracepoints++)
		if (!has_tracepoint(btf, *tracepoints))
			return error_set(error, -EOPNOTSUPP, "this kernel has no tracepoint %s",
					 *tracepoints);
	return 0;
}

int bpf_skip_missing_tracepoints(struct bpf_object *object)
{
	_cleanup_(btf__freep) struct btf *btf = btf__parse_raw(KERNEL_BTF);
	struct bpf_program *program;

	if (!btf)
		return -errno;
	bpf_object__for_each_program(program, object) {
		const char *slash = strchr(bpf_program__section_name(program), '/');

		if (slash && !has_tracepoint(btf, slash + 1))
			bpf_program__set_autoload(program, false);
	}
	return 0;
}

int bpf_run(const struct bpf_program *program, uint64_t argument)
{
	struct bpf_test_run_opts run = { .sz = sizeof(run),
					 .ctx_in = &argument,
					 .ctx_size_in = sizeof(argument) };
	int err = bpf_prog_test_run_opts(bpf_program__fd(program), &run);

	return err < 0 ? err : (int)run.retval;
}

int bpf_own_tgid(void)
{
	_cleanup_close_ int fd = load_tgid_program();
	struct bpf_test_run_opts run = { .sz = sizeof(run) };

	return fd >= 0 && bpf_prog_test_run_opts(fd, &run) == 0 ? (int)run.retval : -1;
}

int bpf_load_failed(int err, const char *step, struct error *error)
{
	const char *hint = "--verbose shows the details";
	struct error cause;

	/* libbpf reports some of its failures to open a file as another error. */
	if (descriptors_spare(DESCRIPTORS_TO_LOAD) < DESCRIPTORS_TO_LOAD)
		err = -EMFILE;
	if (err == -EMFILE || err == -ENFILE)
		return error_set(error, err, "cannot %s: %s", step, ERRNO_TEXT(err));
	if ((err == -EINVAL || err == -EPERM) && kernel_is_locked_down())
		return error_set(error, -ELOCKDOWN,
				 "cannot %s: kernel lockdown keeps BPF from reading kernel memory; "
				 "boot with lockdown=integrity, not lockdown=confidentiality",
				 step);
	if ((err == -EPERM || err == -EACCES) && diagnose_security_module(&cause))
		hint = cause.text;
	else if (err == -EPERM)
		hint = "a security module forbids it; before Linux 5.11, so does a low `ulimit -l` "
		       "without CAP_SYS_RESOURCE";
	else if (err == -ENOMEM)
		hint = "make the maps smaller or raise the memory limit";
	else if (err == -E2BIG)
		hint = "a map is too large, or a program too complex for this kernel; --verbose "
		       "shows which";
	return error_set(error, err, "cannot %s: %s; %s", step, strerror(-err), hint);
}

int bpf_mapping_init(struct bpf_mapping *mapping, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (data == MAP_FAILED)
		return -errno;
	*mapping = (struct bpf_mapping){ data, size };
	return 0;
}

void bpf_mapping_done(const struct bpf_mapping *mapping)
{
	if (mapping->data)
		munmap(mapping->data, mapping->size);
}

/* Callers and lock names, from a made-up kallsyms. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "wait/locks/naming.h"

#define TEXT 0xffffffff81000000
#define MODULE 0xffffffffc0000000
#define PROGRAM (MODULE + 0x500000)

#define KERNEL_TEXT                                       \
	"0000000000000000 A fixed_percpu_data\n"          \
	"ffffffff81000000 T _stext\n"                     \
	"ffffffff81000100 T bpf_trace_run2\n"             \
	"ffffffff81000200 T __traceiter_contention_end\n" \
	"ffffffff81000300 t rwsem_down_write_slowpath\n"  \
	"ffffffff810003f0 t __pfx_file_write.isra.0\n"    \
	"ffffffff81000400 t file_write.isra.0\n"          \
	"ffffffff81000500 T vfs_write\n"                  \
	"ffffffff81000600 T bpf_map_update\n"             \
	"ffffffff81001000 T __sched_text_start\n"         \
	"ffffffff81001000 T down_write\n"                 \
	"ffffffff81001100 T __sched_text_end\n"           \
	"ffffffff81002000 T _etext\n"                     \
	"ffffffff82000000 D __start_rodata\n"
#define KERNEL_DATA                                \
	"ffffffff82000100 D tasklist_lock\n"       \
	"ffffffff82000200 d print_fmt_something\n" \
	"ffffffff82000300 B __kexec_lock\n"        \
	"ffffffff82000400 B _end\n"
#define MODULE_SYMBOLS(name)                              \
	"ffffffffc0001000 d " name "_mutex\t[" name "]\n" \
	"ffffffffc0000000 t " name "_write\t[" name "]\n"

static char proc[PATH_MAX / 2];
static struct kernel_symbols *naming;
static struct error error;

static void put(const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", proc, name);
	if (!text) {
		unlink(path);
		return;
	}
	file = fopen(path, "w");
	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

static int set_up(_unused_ void **state)
{
	snprintf(proc, sizeof(proc), "%s/cgmeter-naming-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return mkdtemp(proc) ? 0 : -1;
}

static int tear_down(_unused_ void **state)
{
	kernel_symbols_put(TAKE_PTR(naming));
	put("kallsyms", NULL);
	put("modules", NULL);
	return rmdir(proc);
}

static int load(const char *kallsyms)
{
	put("kallsyms", kallsyms);
	kernel_symbols_put(naming);
	assert_int_equal(kernel_symbols_get(proc, &naming, &error), 0);
	return kernel_symbols_await(naming, &error);
}

/* A wait for the global lock at an address, with a stack that ends with 0. */
static const struct lock_names *describe(uint64_t lock, const uint64_t *stack)
{
	static struct lock_names names;
	uint64_t anchor = kernel_symbols_refresh(naming)->anchor;
	struct lock_caller caller = {
		.entry.flags = LOCK_WRITE,
		.site = { .name = LOCK_GLOBAL, .global = (int32_t)(lock - anchor) },
	};

	for (int i = 0; i < LOCK_STACK_DEPTH; i++, stack += *stack != 0)
		caller.site.frames[i] = (int32_t)(*stack - anchor);
	naming_describe(naming, &caller, &names);
	return &names;
}

#define STACK(...) ((const uint64_t[]){ __VA_ARGS__, 0 })
#define FROM_MODULE STACK(PROGRAM, TEXT + 0x110, TEXT + 0x1010, MODULE + 0x10, TEXT + 0x510)

static void test_the_caller_is_the_first_frame_outside_the_lock(_unused_ void **state)
{
	const uint64_t *stacks[] = {
		STACK(TEXT + 0x1010, TEXT + 0x410, TEXT + 0x510),
		STACK(PROGRAM, PROGRAM + 8, TEXT + 0x110, TEXT + 0x210, TEXT + 0x310, TEXT + 0x1010,
		      TEXT + 0x410, TEXT + 0x510),
		/* The call was the function's last instruction. */
		STACK(PROGRAM, TEXT + 0x1100, TEXT + 0x500, TEXT + 0x510),
	};

	assert_int_equal(load(KERNEL_TEXT), 0);
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		const struct lock_names *names = describe(TEXT + 0x1000010, stacks[i]);

		assert_string_equal(names->type, "rwsem:W");
		assert_string_equal(names->caller, "file_write");
		assert_string_equal(names->stack, "file_write;vfs_write");
		assert_null(names->lock);
	}
	assert_string_equal(describe(0, STACK(PROGRAM, TEXT + 0x1010, TEXT + 0x610))->caller,
			    "bpf_map_update");
	assert_null(describe(0, STACK(PROGRAM, TEXT + 0x1010))->caller);
	assert_null(describe(0, FROM_MODULE)->caller);
}

static void test_global_locks_have_their_variables_names(_unused_ void **state)
{
	assert_int_equal(load(KERNEL_TEXT KERNEL_DATA MODULE_SYMBOLS("xfs")), 0);
	assert_string_equal(describe(TEXT + 0x1000104, FROM_MODULE)->lock, "tasklist_lock");
	assert_string_equal(describe(TEXT + 0x1000300, FROM_MODULE)->lock, "__kexec_lock");
	assert_string_equal(describe(MODULE + 0x1000, FROM_MODULE)->lock, "xfs_mutex");
	assert_null(describe(TEXT + 0x1000208, FROM_MODULE)->lock);
	assert_null(describe(TEXT + 0x1000500, FROM_MODULE)->lock);
	assert_null(describe(MODULE + 0x9000, FROM_MODULE)->lock);
}

static void test_a_module_in_anothers_place_never_has_its_names(_unused_ void **state)
{
	const struct lock_names *names;
	int patience_ms = 60000;

	put("modules", "xfs 8192 1 - Live 0xffffffffc0000000\n");
	assert_int_equal(load(KERNEL_TEXT MODULE_SYMBOLS("xfs")), 0);
	put("modules", "xfs 8192 2 other, Live 0xffffffffc0000000\n");
	assert_string_equal(describe(0, FROM_MODULE)->caller, "xfs_write");

	put("kallsyms", KERNEL_TEXT MODULE_SYMBOLS("zfs"));
	put("modules", "zfs 8192 1 - Live 0xffffffffc0000000\n");
	/* The list of modules is read once in a drain. */
	usleep(KERNEL_SYMBOLS_DRAIN_NS / NS_PER_US);
	while (!(names = describe(MODULE + 0x1000, FROM_MODULE))->caller && patience_ms-- > 0) {
		assert_null(names->lock);
		usleep(1000);
	}
	assert_string_equal(names->stack, "zfs_write;vfs_write");
	assert_string_equal(names->lock, "zfs_mutex");
}

static void test_missing_symbols_are_explained(_unused_ void **state)
{
	assert_int_equal(load("0000000000000000 T _stext\n0000000000000000 T vfs_write\n"), -EPERM);
	assert_non_null(strstr(error.text, "CAP_SYSLOG"));
	assert_int_equal(load("junk\n\nffff\n"), -ENODATA);
	assert_int_equal(load(NULL), -ENOENT);
	assert_non_null(strstr(error.text, "CONFIG_KALLSYMS"));
}

static void test_flags_of_a_later_kernel_have_a_name(_unused_ void **state)
{
	assert_string_equal(lock_type_name(LOCK_READ | LOCK_WRITE), "unknown");
	assert_string_equal(lock_type_name(1 << 9), "unknown");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(test_the_caller_is_the_first_frame_outside_the_lock),
		TEST(test_global_locks_have_their_variables_names),
		TEST(test_a_module_in_anothers_place_never_has_its_names),
		TEST(test_missing_symbols_are_explained),
		TEST(test_flags_of_a_later_kernel_have_a_name),
	};

	return cmocka_run_group_tests_name("lock naming", tests, NULL, NULL);
}

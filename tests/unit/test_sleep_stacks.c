/* What a stack says about a sleep, with a made-up kallsyms. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macros.h"
#include "config_helpers.h"
#include "wait/stalls/stack.h"

enum function {
	BALANCE = 0x100,
	READ = 0x200,
	NFS = 0x300,
	JOURNAL = 0x400,
	SWAP = 0x500,
	SCHEDULE = 0x1000,
	MUTEX = 0x1100,
};

static const char kallsyms[] = "ffffffff81000000 T _stext\n"
			       "ffffffff81000100 t balance_dirty_pages\n"
			       "ffffffff81000200 T filemap_read\n"
			       "ffffffff81000300 T nfs_wb_all\n"
			       "ffffffff81000400 T jbd2_log_wait_commit\n"
			       "ffffffff81000500 T do_swap_page\n"
			       "ffffffff81001000 T __sched_text_start\n"
			       "ffffffff81001000 T schedule\n"
			       "ffffffff81001100 t __mutex_lock.constprop.0\n"
			       "ffffffff81001200 T __sched_text_end\n"
			       "ffffffff81002000 T _etext\n";

static void test_the_stack_corrects_the_programs_guess(_unused_ void **state)
{
	static const struct {
		enum function caller, its_caller;
		enum stall_reason guess, right;
	} cases[] = {
		{ BALANCE, READ, STALL_DISK_DIRTY, STALL_DISK_DIRTY },
		{ READ, READ, STALL_DISK_DIRTY, STALL_OTHER_IO },
		{ BALANCE, NFS, STALL_DISK_DIRTY, STALL_OTHER_IO },
		{ READ, NFS, STALL_DISK, STALL_OTHER_IO },
		{ READ, READ, STALL_DISK_READ, STALL_DISK_READ },
		{ READ, SWAP, STALL_DISK_READ, STALL_SWAP_IN },
		{ JOURNAL, READ, STALL_UNINTERRUPTIBLE, STALL_JOURNAL },
		{ MUTEX, JOURNAL, STALL_UNINTERRUPTIBLE, STALL_KERNEL_LOCK },
		{ READ, NFS, STALL_UNINTERRUPTIBLE, STALL_UNINTERRUPTIBLE },
	};
	const uint32_t inside = 0x81000010;
	struct kernel_symbols *symbols;
	struct error error = {};
	const char *function;

	write_text("kallsyms", kallsyms);
	assert_int_equal(kernel_symbols_get(".", &symbols, &error), 0);
	assert_int_equal(kernel_symbols_await(symbols, &error), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const union stall_place place = { { inside + SCHEDULE, inside + cases[i].caller,
						    inside + cases[i].its_caller } };

		assert_int_equal(stack_classify(symbols, &place, cases[i].guess, true, &function),
				 cases[i].right);
	}
	kernel_symbols_put(symbols);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_stack_corrects_the_programs_guess),
	};

	return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}

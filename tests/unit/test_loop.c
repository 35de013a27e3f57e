/* The event loop's timers. Nothing here depends on how late one is. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/eventfd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/macros.h"

#define HOUR_NS (3600 * NS_PER_SECOND)

struct counted {
	struct watch watch;
	int calls;
	struct watch *ends; /* may be NULL */
};

static void count(void *context)
{
	struct counted *counted = context;

	counted->calls++;
	if (counted->ends)
		watch_done(counted->ends);
}

static void a_timer_is_due_once_and_not_early(_unused_ void **state)
{
	_cleanup_(loop_freep) struct loop *loop = loop_new();
	uint64_t start_ns = clock_monotonic_ns(), delay_ns = 2500 * NS_PER_US;
	struct counted soon = {}, late = {}, stopped = {};

	watch_timer(&soon.watch, loop, count, &soon);
	watch_timer(&late.watch, loop, count, &late);
	watch_timer(&stopped.watch, loop, count, &stopped);
	watch_set_timer(&soon.watch, delay_ns, 0);
	watch_set_timer(&late.watch, HOUR_NS, 0);
	watch_set_timer(&stopped.watch, 1, 1);
	watch_set_timer(&stopped.watch, 0, 1);

	assert_int_equal(loop_step(loop, -1), 1);
	assert_true(clock_monotonic_ns() - start_ns >= delay_ns);
	assert_int_equal(loop_step(loop, 5), 0);
	assert_int_equal(soon.calls, 1);
	assert_int_equal(late.calls + stopped.calls, 0);
}

static void a_callback_may_end_a_timer_that_is_due(_unused_ void **state)
{
	_cleanup_(loop_freep) struct loop *loop = loop_new();
	struct counted second = {}, first = { .ends = &second.watch };

	watch_timer(&first.watch, loop, count, &first);
	watch_timer(&second.watch, loop, count, &second);
	watch_set_timer(&first.watch, 1, 0);
	watch_set_timer(&second.watch, 2, 0);

	assert_int_equal(loop_step(loop, -1), 1);
	assert_int_equal(loop_step(loop, 0), 0);
	assert_int_equal(first.calls, 1);
	assert_int_equal(second.calls, 0);
}

static void a_busy_timer_and_a_busy_descriptor_take_turns(_unused_ void **state)
{
	_cleanup_(loop_freep) struct loop *loop = loop_new();
	_cleanup_close_ int fd = eventfd(1, EFD_CLOEXEC);
	struct counted timer = {}, reader = {};

	assert_int_equal(watch_fd(&reader.watch, loop, fd, count, &reader), 0);
	watch_timer(&timer.watch, loop, count, &timer);
	watch_set_timer(&timer.watch, 1, 1);
	for (int i = 0; i < 100; i++)
		assert_int_equal(loop_step(loop, -1), 1);

	assert_in_range(timer.calls, 1, reader.calls);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_timer_is_due_once_and_not_early),
		cmocka_unit_test(a_callback_may_end_a_timer_that_is_due),
		cmocka_unit_test(a_busy_timer_and_a_busy_descriptor_take_turns),
	};

	return cmocka_run_group_tests_name("loop", tests, NULL, NULL);
}

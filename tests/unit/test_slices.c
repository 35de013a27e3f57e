/* How many slices a command gets of a history that is crowded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "cli/slices.h"
#include "history/writer.h"
#include "tests/unit/history_helpers.h"

#define DIR_PATH test_dir_path("history")
#define SPAN_MS (10 * MS_PER_MINUTE)
#define STEP_MS (SPAN_MS / 60)

static int read_in_steps(void *reader, struct time_range range, int64_t step_ms, frame_fn *each,
			 void *context, struct error *error)
{
	return history_read(reader, range, step_ms, each, context, error);
}

static void write_crowd(int64_t from_ms)
{
	_cleanup_(history_writer_freep) struct history_writer *writer = history_writer_new(
		DIR_PATH, (struct history_limits){ 256 << 20, 24 * MS_PER_HOUR });

	for (int64_t at_ms = 0; at_ms < SPAN_MS; at_ms += STEP_MS) {
		struct frame *frame = frame_between(EPOCH_MS + at_ms, EPOCH_MS + at_ms + STEP_MS);
		char name[24];

		for (int i = 0; i < (at_ms < from_ms ? 1 : 200); i++) {
			struct wait_row row = { .cause = CAUSE_SELF,
						.culprit = FRAME_NONE,
						.ns = 1 };

			snprintf(name, sizeof(name), "crowd%d", i);
			row.link.unit = put_container(frame, name, name);
			frame_add_wait(frame, &row);
		}
		assert_int_equal(history_writer_add(writer, frame), 0);
		frame_unref(frame);
	}
}

/* Returns how many slices there are, and the memory that they take. */
static size_t read_slices(size_t bytes_max, size_t *ret_bytes)
{
	_cleanup_(history_reader_freep) struct history_reader *reader = NULL;
	_cleanup_(window_done) struct window window = { frame_new(),
							.range = { EPOCH_MS, EPOCH_MS + SPAN_MS } };
	_cleanup_(frame_unrefp) struct frame *sum = frame_new();
	struct error error;

	assert_int_equal(history_reader_open(DIR_PATH, &reader, &error), 0);
	assert_int_equal(
		slices_read(&(struct slicing){ read_in_steps, reader, window.range, 60, bytes_max },
			    &window, &error),
		0);
	*ret_bytes = 0;
	array_for_each(slice, &window.slices) {
		*ret_bytes += frame_size(*slice);
		frame_add(sum, *slice);
	}
	assert_frames_equal(sum, window.sum);
	assert_int_equal(sum->duration_ns, SPAN_MS * NS_PER_MS);
	return window.slices.count;
}

static void expect_fewer_slices_in_less_memory(void)
{
	size_t all, bytes;

	assert_int_equal(read_slices(SIZE_MAX / 2, &all), 60);
	assert_in_range(read_slices(all / 4, &bytes), 5, 15);
	assert_true(bytes <= all / 4);
	assert_in_range(read_slices(1, &bytes), 3, 5);
}

static void test_a_crowd_makes_the_slices_longer(_unused_ void **state)
{
	write_crowd(0);
	expect_fewer_slices_in_less_memory();
}

static void test_so_does_one_that_comes_late(_unused_ void **state)
{
	write_crowd(SPAN_MS * 2 / 5);
	expect_fewer_slices_in_less_memory();
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, test_dir_make, test_dir_remove)
	const struct CMUnitTest tests[] = {
		TEST(test_a_crowd_makes_the_slices_longer),
		TEST(test_so_does_one_that_comes_late),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What the writer makes must expand, with the library, to what it was given. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "encode/compress.h"

static size_t expect_text(struct snappy_writer *writer, const struct buf *text)
{
	_cleanup_(buf_done) struct buf expanded = {};
	struct request request = { ENCODING_REMOTE_WRITE };

	request.body = snappy_writer_finish(writer, &request.size);
	assert_int_equal(body_expand(&request, &expanded), 0);
	assert_int_equal(expanded.size, text->size);
	assert_memory_equal(expanded.data, text->data, text->size);
	return request.size;
}

/* The sizes lie around each step of the format, and put some repeats out of a copy's reach. */
static void test_pieces_of_any_size_in_any_order(_unused_ void **state)
{
	static const uint32_t sizes[] = { 1, 2, 59, 60, 61, 64, 65, 256, 257, 9000, 65535, 65537 };
	static char noise[70000];
	struct snappy_writer writer = {};
	unsigned int seed = 1;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (char)rand_r(&seed);
	for (size_t kinds = 1; kinds <= ARRAY_SIZE(sizes); kinds++) {
		_cleanup_(buf_done) struct buf text = {};
		uint32_t ends[ARRAY_SIZE(sizes)] = {};

		for (int i = 0; i < 300; i++) {
			size_t kind = rand_r(&seed) % kinds;

			snappy_writer_repeat(&writer, noise + kind, sizes[kind], &ends[kind]);
			buf_add(&text, noise + kind, sizes[kind]);
		}
		expect_text(&writer, &text);
	}
	buf_done(&writer.out);
}

static void test_repeats_in_the_same_order_become_one_copy(_unused_ void **state)
{
	_cleanup_(buf_done) struct buf text = {};
	struct snappy_writer writer = {};
	uint32_t ends[2] = {};

	for (int i = 0; i < 8; i++) {
		snappy_writer_repeat(&writer, "abc", 3, &ends[0]);
		snappy_writer_repeat(&writer, "defgh", 5, &ends[1]);
		buf_add_text(&text, "abcdefgh");
	}
	assert_int_equal(expect_text(&writer, &text), 1 + (1 + 3) + (1 + 5) + 3);
	buf_done(&writer.out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pieces_of_any_size_in_any_order),
		cmocka_unit_test(test_repeats_in_the_same_order_become_one_copy),
	};

	return cmocka_run_group_tests_name("snappy_writer", tests, NULL, NULL);
}

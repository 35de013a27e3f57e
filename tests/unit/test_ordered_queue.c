/* Records, and the queue that puts them in order. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/macros.h"
#include "profile/ordered_queue.h"
#include "profile/registers.h"

struct seen {
	uint64_t count, last_ns;
	uint32_t last_tid;
};

static void expect_in_order(const struct record *record, void *context)
{
	struct seen *seen = context;

	assert_true(record->time_ns > seen->last_ns ||
		    (record->time_ns == seen->last_ns && record->tid > seen->last_tid));
	assert_string_equal(record->text, "name");
	*seen = (struct seen){ seen->count + 1, record->time_ns, record->tid };
}

static int add(struct ordered_queue *queue, uint64_t time_ns, uint32_t tid)
{
	char text[] = "name";

	return ordered_queue_add(queue,
				 &(struct record){ PERF_RECORD_COMM, 1, tid, time_ns, text });
}

/* Each ring is read a little later than the one before, so their records overlap across rounds. */
static void rings_are_merged_in_steady_memory(_unused_ void **state)
{
	_cleanup_(ordered_queue_done) struct ordered_queue queue = { 1 << 20 };
	uint64_t next_ns[4] = { 1, 1, 1, 1 };
	struct seen seen = {};
	uint32_t added = 0;

	for (uint64_t round = 1; round <= 200; round++) {
		for (size_t cpu = 0; cpu < ARRAY_SIZE(next_ns); cpu++)
			for (; next_ns[cpu] < round * 1000 + cpu * 200; next_ns[cpu] += 5 + cpu)
				assert_int_equal(add(&queue, next_ns[cpu], ++added), 0);
		ordered_queue_end_round(&queue, expect_in_order, &seen);
		assert_true(round == 1 ? seen.count == 0 : seen.last_ns > (round - 1) * 1000);
	}
	ordered_queue_flush(&queue, expect_in_order, &seen);
	assert_int_equal(seen.count, added);
	assert_int_equal(queue.late, 0);
	assert_int_equal(queue.block_count, 0);
	assert_in_range(pool_use(queue.pool).idle, 1, 4);
	ordered_queue_trim(&queue);
	ordered_queue_trim(&queue);
	assert_int_equal(pool_use(queue.pool).chunks, 0);
	add(&queue, 1, 1);
	assert_int_equal(queue.late, 1);
}

static void only_records_that_can_leave_crowd_it(_unused_ void **state)
{
	_cleanup_(ordered_queue_done) struct ordered_queue queue = { 16UL * POOL_CHUNK_SIZE };

	while (queue.block_count <= 4) {
		assert_false(ordered_queue_is_crowded(&queue, UINT64_MAX));
		add(&queue, 100, 1);
	}
	assert_true(ordered_queue_is_crowded(&queue, 101));
	assert_false(ordered_queue_is_crowded(&queue, 100));
}

static void a_full_queue_keeps_room_for_mappings(_unused_ void **state)
{
	static const char stack[8192];
	struct record sample = { PERF_RECORD_SAMPLE,
				 .sample = { .stack = stack, .stack_size = sizeof(stack) } };
	_cleanup_(ordered_queue_done) struct ordered_queue queue = { 16UL * POOL_CHUNK_SIZE };

	while (ordered_queue_add(&queue, &sample) == 0)
		;
	assert_int_equal(queue.block_count, 12);
	while (ordered_queue_add(&queue, &(struct record){ PERF_RECORD_SAMPLE }) == 0)
		;
	assert_int_equal(queue.block_count, 14);
	while (add(&queue, 1, 1) == 0)
		;
	assert_int_equal(queue.block_count, 16);
	ordered_queue_flush(&queue, NULL, NULL);
	assert_int_equal(ordered_queue_add(&queue, &sample), 0);
}

static void a_sample_is_parsed_whole_or_not_at_all(_unused_ void **state)
{
	struct {
		struct perf_event_header header;
		uint64_t ip;
		uint32_t pid, tid;
		uint64_t time, period, length, chain[2], abi, registers[REGISTER_COUNT];
		uint64_t size, stack[4], filled, cgroup;
	} raw = { { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_GUEST_KERNEL, sizeof(raw) },
		  .tid = 8,
		  .length = 2,
		  .abi = PERF_SAMPLE_REGS_ABI_64,
		  .size = 32,
		  .filled = 16,
		  .cgroup = 77 };
	struct record record;

	assert_true(record_parse(&raw.header, false, &record));
	assert_int_equal(record.tid, 8);
	assert_int_equal(record.sample.cgroup_id, 77);
	assert_int_equal(record.sample.stack_size, 16);
	assert_true(record.sample.in_guest);
	raw.size = 28;
	assert_false(record_parse(&raw.header, false, &record));
	raw.size = 32;
	while ((raw.header.size -= 8) > 0)
		assert_false(record_parse(&raw.header, false, &record));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_are_merged_in_steady_memory),
		cmocka_unit_test(only_records_that_can_leave_crowd_it),
		cmocka_unit_test(a_full_queue_keeps_room_for_mappings),
		cmocka_unit_test(a_sample_is_parsed_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The leaf frames of an off-CPU profile, from made-up samples and blame. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "bpf/stalls.h"
#include "encode/flame.h"
#include "model/profile_waits.h"

#define DISK_KEY wait_key(WAIT_GROUP_STALL, 7, 0, 1)

static struct sample_blames *blames;

static int set_up(_unused_ void **state)
{
	blames = sample_blames_new();
	return blames ? 0 : -1;
}

static int tear_down(_unused_ void **state)
{
	sample_blames_free(blames);
	return 0;
}

static void blame(uint64_t key, const char *resource, enum cause cause, const char *culprit,
		  uint64_t ms)
{
	sample_blames_add(blames, key, resource,
			  &(struct wait_row){ .cause = cause, .ns = ms * NS_PER_MS }, NULL,
			  culprit);
}

/* Of one sample of 100 ms with that key. */
static void assert_folded(uint64_t key, const char *expected)
{
	static struct call_chain chain = { .thread_name = "db",
					   .weight = 100 * NS_PER_MS,
					   .depth = 2 };
	_cleanup_(profile_unrefp) struct profile *sampled = profile_new(NULL, 99, 1 << 20);
	_cleanup_(profile_unrefp) struct profile *named = NULL;
	_cleanup_(buf_done) struct buf text = {};

	sampled->type = PROFILE_OFF_CPU;
	chain.frames[0] = (struct stack_frame){ CODE_WAIT, .offset = key, .function = "[wait]" };
	chain.frames[1] = (struct stack_frame){ CODE_USER, "/bin/db", .function = "read_page" };
	assert_int_equal(profile_add(sampled, &chain), 0);
	named = profile_name_waits(sampled, blames);
	for (size_t i = 0; i < profile_count(named, owners); i++) {
		profile_owners(named)[i].labels = labels_new(NULL, 0);
		profile_owners(named)[i].name = profile_intern(named, "unit");
	}
	assert_int_equal(folded_encode(named, &text), 0);
	assert_string_equal(text.data ?: "", expected);
}

static void a_sample_is_split_as_its_sum_was(_unused_ void **state)
{
	blame(DISK_KEY, "io", CAUSE_SYSTEM, "back;up\n", 500);
	blame(DISK_KEY, "io", CAUSE_SELF, NULL, 100);
	blame(DISK_KEY, "memory", CAUSE_QUOTA, NULL, 200);
	blame(DISK_KEY, "io", CAUSE_SYSTEM, "back;up\n", 200);
	assert_folded(DISK_KEY, "unit;db;read_page;[wait io];[self] 10000\n"
				"unit;db;read_page;[wait io];[system back:up\\x0a] 70000\n"
				"unit;db;read_page;[wait memory];[quota] 20000\n");
}

static void time_that_was_no_wait_is_dropped(_unused_ void **state)
{
	sample_blames_add_total(blames, DISK_KEY, 400 * NS_PER_MS);
	assert_folded(DISK_KEY, "");
	blame(DISK_KEY, "io", CAUSE_SELF, NULL, 100);
	assert_folded(DISK_KEY, "unit;db;read_page;[wait io];[self] 25000\n");
}

static void a_pair_without_room_keeps_its_cause(_unused_ void **state)
{
	blame(WAIT_GROUP_CPU_CLASS, "cpu", CAUSE_NEIGHBOUR, NULL, 1);
	assert_folded(wait_key(WAIT_GROUP_CPU_CLASS, 7, 8, 0),
		      "unit;db;read_page;[wait cpu];[neighbour] 100000\n");
}

static void a_culprit_is_not_blamed_for_the_next_interval(_unused_ void **state)
{
	blame(DISK_KEY, "io", CAUSE_SYSTEM, "backup", 900);
	sample_blames_turn(blames, NS_PER_SECOND);
	/* A sample may be a little late. */
	assert_folded(DISK_KEY, "unit;db;read_page;[wait io];[system backup] 100000\n");
	blame(DISK_KEY, "io", CAUSE_SELF, NULL, 1);
	assert_folded(DISK_KEY, "unit;db;read_page;[wait io];[self] 100000\n");
	sample_blames_turn(blames, 0);
	sample_blames_turn(blames, 0);
	assert_folded(DISK_KEY, "");
}

static void a_heavy_key_finds_room_in_a_crowd(_unused_ void **state)
{
	for (uint64_t culprit = 0; culprit < 100000; culprit++)
		sample_blames_add(blames, wait_key(WAIT_GROUP_CPU_CLASS, 7, culprit, 0), "cpu",
				  &(struct wait_row){ .cause = CAUSE_NEIGHBOUR, .ns = 5000 }, NULL,
				  NULL);
	blame(DISK_KEY, "io", CAUSE_SELF, NULL, 5);
	assert_folded(DISK_KEY, "unit;db;read_page;[wait io];[self] 100000\n");
}

/* The programs also tell their sums apart by this key. */
static void small_numbers_in_different_fields_make_different_keys(_unused_ void **state)
{
	_cleanup_(idmap_done) struct idmap seen = {};

	for (uint32_t number = 0; number < 1 << 18; number++) {
		struct stall_key key = { .victim = number & 3,
					 .culprit = number >> 2 & 3,
					 .place = number >> 4 & 127,
					 .disk = number >> 11 & 1,
					 .reason = number >> 12 & 31,
					 .is_on_cpu = number >> 17 };

		assert_int_equal(idmap_put(&seen, stall_sample_key(&key), &seen), 0);
	}
	assert_int_equal(seen.count, 1 << 18);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_numbers_in_different_fields_make_different_keys),
		cmocka_unit_test_setup_teardown(a_sample_is_split_as_its_sum_was, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(time_that_was_no_wait_is_dropped, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_pair_without_room_keeps_its_cause, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_culprit_is_not_blamed_for_the_next_interval,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_heavy_key_finds_room_in_a_crowd, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

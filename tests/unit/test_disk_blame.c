/* How a wait for a disk is split, given the requests of one second. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "wait/io/disk.h"

#define SMALL 4096
#define LARGE (1 << 20)
#define IDLE_US 100
#define EPSILON 1e-6

static struct unit victim = { .id = 1, .key = 1, .kind = UNIT_CONTAINER };
static struct unit hog = { .id = 2, .key = 2, .kind = UNIT_CONTAINER };
static struct unit other = { .id = 3, .key = 3, .kind = UNIT_CONTAINER };

/* That many requests, which each took `us`. */
static struct request_row requests(struct unit *owner, enum request_class class, uint64_t count,
				   uint64_t us)
{
	bool is_small = class == REQUEST_SMALL_READ || class == REQUEST_SMALL_WRITE;
	uint64_t ns = us * NS_PER_US;

	return (struct request_row){ { .owner = owner->id, .class = class },
				     { count, count * (is_small ? SMALL : LARGE), count * ns, ns,
				       ns },
				     owner };
}

static void take(struct disk_model *disk, const struct request_row *rows, size_t count)
{
	disk_model_start_batch(disk);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(disk_model_add(disk, &rows[i]), 0);
	disk_model_end_batch(disk, NS_PER_SECOND);
}

#define TAKE_SECOND(disk, ...)                            \
	take(disk, (struct request_row[]){ __VA_ARGS__ }, \
	     ARRAY_SIZE(((struct request_row[]){ __VA_ARGS__ })))
#define DISK(name) _cleanup_(disk_model_done) struct disk_model name = {}

static void run_alone(struct disk_model *disk)
{
	struct request_row row = requests(&victim, REQUEST_SMALL_READ, 100, IDLE_US);

	row.sum.alone_count = row.sum.count;
	row.sum.alone_ns = row.sum.ns;
	TAKE_SECOND(disk, row);
}

static struct disk_blame blame_of(const struct disk_model *disk, enum stall_reason reason)
{
	return disk_model_blame(disk, &(struct stall_row){ .key = { victim.id, .reason = reason },
							   .victim = &victim });
}

static void test_a_hog_that_slows_nobody_is_not_blamed(_unused_ void **state)
{
	DISK(disk);

	run_alone(&disk);
	TAKE_SECOND(&disk, requests(&victim, REQUEST_SMALL_READ, 100, IDLE_US + 20),
		    requests(&hog, REQUEST_LARGE_READ, 1000, 5000));
	assert_int_equal(blame_of(&disk, STALL_DISK_READ).count, 0);
	assert_true(blame_of(&disk, STALL_DISK_READ).unknown == 0);
}

static void test_only_the_rise_of_latency_is_split(_unused_ void **state)
{
	const double lights = 600.0 * (SMALL + 32768), hogs = 1000.0 * (LARGE + 32768);
	struct disk_blame blame;
	DISK(disk);

	run_alone(&disk);
	TAKE_SECOND(&disk, requests(&victim, REQUEST_SMALL_READ, 100, 4ULL * IDLE_US),
		    requests(&hog, REQUEST_LARGE_READ, 1000, 5000),
		    requests(&other, REQUEST_SMALL_WRITE, 500, 4ULL * IDLE_US));
	blame = blame_of(&disk, STALL_DISK_READ);
	assert_int_equal(blame.count, 1);
	assert_int_equal(blame.culprits[0].id, hog.id);
	assert_float_equal(blame.culprits[0].share, 0.75 * hogs / (lights + hogs), EPSILON);
}

static void test_a_slow_disk_is_not_the_fault_of_a_light_user(_unused_ void **state)
{
	struct disk_blame blame;
	DISK(disk);

	run_alone(&disk);
	TAKE_SECOND(&disk, requests(&victim, REQUEST_SMALL_READ, 10, 1000ULL * IDLE_US),
		    requests(&other, REQUEST_SMALL_READ, 50, 1000ULL * IDLE_US));
	blame = blame_of(&disk, STALL_DISK_READ);
	assert_int_equal(blame.count, 0);
	assert_float_equal(blame.unknown, 0.999, EPSILON);
}

static void test_who_saturates_a_disk_waits_for_itself(_unused_ void **state)
{
	struct disk_blame blame;
	DISK(disk);

	run_alone(&disk);
	TAKE_SECOND(&disk, requests(&victim, REQUEST_SMALL_READ, 20000, 16ULL * IDLE_US),
		    requests(&other, REQUEST_SMALL_READ, 50, 16ULL * IDLE_US));
	blame = blame_of(&disk, STALL_DISK_READ);
	assert_int_equal(blame.count, 0);
	assert_true(blame.unknown < 0.003);
}

static void test_load_without_an_owner_is_not_handed_on(_unused_ void **state)
{
	struct request_row raid_check = requests(&other, REQUEST_LARGE_READ, 900, 20000);
	struct disk_blame blame;
	DISK(disk);

	raid_check.key.owner = 0;
	raid_check.owner = NULL;
	run_alone(&disk);
	TAKE_SECOND(&disk, requests(&victim, REQUEST_SMALL_READ, 10, 100ULL * IDLE_US),
		    requests(&hog, REQUEST_LARGE_READ, 100, 20000), raid_check);
	blame = blame_of(&disk, STALL_DISK_READ);
	assert_float_equal(blame.others, 0.099, 0.001);
	assert_float_equal(blame.unknown, 0.891, 0.001);
}

static void test_dirty_pages_are_blamed_on_writers_only(_unused_ void **state)
{
	struct disk_blame blame;
	DISK(disk);

	TAKE_SECOND(&disk, requests(&hog, REQUEST_LARGE_WRITE, 500, 8000),
		    requests(&other, REQUEST_LARGE_READ, 1000, 8000));
	blame = blame_of(&disk, STALL_DISK_DIRTY);
	assert_int_equal(blame.count, 1);
	assert_int_equal(blame.culprits[0].id, hog.id);
	assert_float_equal(blame.others, 1, EPSILON);
}

static void test_a_long_incident_does_not_become_normal(_unused_ void **state)
{
	struct request_row queued = requests(&victim, REQUEST_SMALL_READ, 30, 200ULL * IDLE_US);
	DISK(disk);

	/* They fall between two of the hog's completions, and so seem to be alone. */
	queued.sum.alone_count = queued.sum.count;
	queued.sum.alone_ns = queued.sum.ns;
	run_alone(&disk);
	for (int i = 0; i < 3600; i++)
		TAKE_SECOND(&disk, queued, requests(&hog, REQUEST_LARGE_READ, 40, 200000));
	assert_true(blame_of(&disk, STALL_DISK_READ).others > 0.96);
}

/* A rate-limited volume passes the hog's 30 MiB quickly, and delays the victim for them. */
static size_t culprits_after_burst(struct disk_model *disk)
{
	TAKE_SECOND(disk, requests(&victim, REQUEST_SMALL_READ, 3, 3000ULL * IDLE_US),
		    requests(&hog, REQUEST_LARGE_WRITE, 30, 2000));
	return blame_of(disk, STALL_DISK_READ).count;
}

static void test_a_hog_stays_one_while_its_bursts_pass_quickly(_unused_ void **state)
{
	DISK(disk);

	run_alone(&disk);
	assert_int_equal(culprits_after_burst(&disk), 0);
	TAKE_SECOND(&disk, requests(&hog, REQUEST_LARGE_WRITE, 30, 50000));
	for (int second = 0; second < 5; second++)
		assert_int_equal(culprits_after_burst(&disk), 1);
	assert_int_equal(culprits_after_burst(&disk), 0);
}

static void test_one_request_in_a_short_batch_makes_no_hog(_unused_ void **state)
{
	struct request_row row = requests(&hog, REQUEST_LARGE_WRITE, 1, 900);
	DISK(disk);

	run_alone(&disk);
	disk_model_start_batch(&disk);
	assert_int_equal(disk_model_add(&disk, &row), 0);
	disk_model_end_batch(&disk, NS_PER_MS);
	assert_int_equal(culprits_after_burst(&disk), 0);
}

static void test_a_stall_is_not_the_victims_own_at_either_end(_unused_ void **state)
{
	struct request_row after = requests(&victim, REQUEST_SMALL_READ, 300, IDLE_US);
	struct stall_row stall = { .key = { victim.id, .reason = STALL_DISK_READ },
				   .sum = { 910 * NS_PER_MS, 900 * NS_PER_MS },
				   .victim = &victim };
	DISK(disk);

	run_alone(&disk);
	run_alone(&disk);
	assert_float_equal(disk_model_blame(&disk, &stall).unknown, 0.99, 0.002);

	after.sum.max_ns = 2700 * NS_PER_MS;
	after.sum.ns += after.sum.max_ns;
	TAKE_SECOND(&disk, after);
	assert_float_equal(blame_of(&disk, STALL_DISK_READ).unknown, 0.99, 0.002);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_hog_that_slows_nobody_is_not_blamed),
		cmocka_unit_test(test_only_the_rise_of_latency_is_split),
		cmocka_unit_test(test_a_slow_disk_is_not_the_fault_of_a_light_user),
		cmocka_unit_test(test_who_saturates_a_disk_waits_for_itself),
		cmocka_unit_test(test_load_without_an_owner_is_not_handed_on),
		cmocka_unit_test(test_dirty_pages_are_blamed_on_writers_only),
		cmocka_unit_test(test_a_long_incident_does_not_become_normal),
		cmocka_unit_test(test_a_hog_stays_one_while_its_bursts_pass_quickly),
		cmocka_unit_test(test_one_request_in_a_short_batch_makes_no_hog),
		cmocka_unit_test(test_a_stall_is_not_the_victims_own_at_either_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

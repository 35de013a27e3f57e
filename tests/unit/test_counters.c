/* Readings, rules and lists of CPUs. A pipe stands in for a perf event. */
#include "config_helpers.h"

#include <fcntl.h>

#include "source/counters/counter.h"
#include "source/counters/rules.h"

struct fake {
	struct counter *counter;
	int feeds[2];
	struct reading gains[GROUP_MAX];
};

static int fake_open(void **state)
{
	struct fake *fake = *state = calloc(1, sizeof(*fake));

	fake->counter = calloc(1, sizeof(struct counter) + 2 * sizeof(struct member));
	for (; fake->counter->count < 2; fake->counter->count++) {
		int ends[2];

		if (pipe2(ends, O_NONBLOCK) < 0)
			return -1;
		fake->counter->members[fake->counter->count].fd = ends[0];
		fake->feeds[fake->counter->count] = ends[1];
	}
	return 0;
}

static int fake_close(void **state)
{
	struct fake *fake = *state;

	close(fake->feeds[0]);
	close(fake->feeds[1]);
	counter_free(fake->counter);
	free(fake);
	return 0;
}

#define FEED(fd, ...)                                            \
	assert_true(write(fd, (const uint64_t[]){ __VA_ARGS__ }, \
			  sizeof((const uint64_t[]){ __VA_ARGS__ })) > 0)

/* The first member's estimate for the interval that ends with this reading. */
static uint64_t gain_after(struct fake *fake, uint64_t count, uint64_t enabled, uint64_t running)
{
	FEED(fake->feeds[0], 2, enabled, running, count, 0);
	assert_int_equal(counter_read(fake->counter, fake->gains), 0);
	return (uint64_t)reading_estimate(&fake->gains[0]);
}

static void each_interval_is_scaled_by_its_own_ratio(void **state)
{
	assert_int_equal(gain_after(*state, 1000, 100, 10), 10000);
	assert_int_equal(gain_after(*state, 1100, 200, 110), 100);
}

static void a_group_that_did_not_run_adds_nothing(void **state)
{
	assert_int_equal(gain_after(*state, 0, 0, 0), 0);
	assert_int_equal(gain_after(*state, 0, 100, 0), 0);
	assert_int_equal(gain_after(*state, 50, 200, 100), 50);
}

static void odd_readings_make_no_spike(void **state)
{
	assert_int_equal(gain_after(*state, 1000, 100, 101), 1000);
	assert_int_equal(gain_after(*state, 900, 90, 90), 0);
	assert_int_equal(gain_after(*state, 1010, 200, 201), 10);
	assert_int_equal(
		gain_after(*state, 1010 + (1ULL << 50), 200 + (1ULL << 40), 201 + (1ULL << 39)),
		1ULL << 51);
}

static void a_failed_read_changes_nothing(void **state)
{
	struct fake *fake = *state;

	gain_after(fake, 1000, 100, 100);
	assert_int_equal(counter_read(fake->counter, fake->gains), -EAGAIN);
	FEED(fake->feeds[0], 2, 150, 150, 1200);
	assert_int_equal(counter_read(fake->counter, fake->gains), -EIO);
	assert_int_equal(gain_after(fake, 1500, 200, 200), 500);
}

static void a_dissolved_group_is_read_member_by_member(void **state)
{
	struct fake *fake = *state;

	FEED(fake->feeds[0], 1, 100, 100, 7);
	FEED(fake->feeds[1], 1, 100, 100, 9);
	assert_int_equal(counter_read(fake->counter, fake->gains), 0);
	assert_int_equal(fake->gains[0].count, 7);
	assert_int_equal(fake->gains[1].count, 9);
}

CONFIG_TEST(all_globs_of_a_rule_must_match)
{
	_cleanup_(labels_unrefp) struct labels *labels =
		labels_new(&(struct label){ "tier", "hot" }, 1);
	struct unit pod = { .path = "/kubepods/a",
			    .kind = UNIT_CONTAINER,
			    .identity = { .namespace = "shop",
					  .pod = "db-0",
					  .container = "main",
					  .pod_labels = labels } };
	struct unit service = { .path = "/a.service", .kind = UNIT_SERVICE, .identity.name = "a" };
	struct rule_match match = {
		"shop", "db-*", "m*", "/kubepods/*", { &(struct pair){ "tier", "h?t" }, 1 }
	};

	assert_true(rule_matches(&match, &pod));
	match.labels.items->name = "zone";
	assert_false(rule_matches(&match, &pod));
	assert_false(rule_matches(&(struct rule_match){ "shop", "web-*" }, &pod));
	assert_false(rule_matches(&(struct rule_match){ "*" }, &service));
	assert_true(rule_matches(&(struct rule_match){ .container = "a" }, &service));
	assert_true(rule_matches(&(struct rule_match){}, &service));
	assert_false(rule_matches(&(struct rule_match){}, &(struct unit){ .kind = UNIT_OTHER }));
	pod.identity.is_sandbox = true;
	assert_false(rule_matches(&(struct rule_match){ "shop" }, &pod));
}

CONFIG_TEST(lists_of_cpus_are_read_and_written)
{
	static const char *const junk[] = {
		"a", "1-", "-1", "3-2", "1,,2", "8192", "0-99999999999", "1 2"
	};
	_cleanup_(buf_done) struct buf text = {};
	struct cpus cpus;

	assert_int_equal(cpus_parse("0-2,5,63-64,8191\n", &cpus), 0);
	assert_int_equal(cpus_count(&cpus), 7);
	assert_false(cpus_has(&cpus, 3));
	cpus_format(&cpus, &text);
	assert_string_equal(text.data, "0-2,5,63-64,8191");
	for (size_t i = 0; i < ARRAY_SIZE(junk); i++)
		assert_int_equal(cpus_parse(junk[i], &cpus), -EINVAL);
	assert_int_equal(cpus_parse("\n", &cpus), 0);
	assert_int_equal(cpus_count(&cpus), 0);
}

#define FAKE_TEST(name) cmocka_unit_test_setup_teardown(name, fake_open, fake_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(each_interval_is_scaled_by_its_own_ratio),
		FAKE_TEST(a_group_that_did_not_run_adds_nothing),
		FAKE_TEST(odd_readings_make_no_spike),
		FAKE_TEST(a_failed_read_changes_nothing),
		FAKE_TEST(a_dissolved_group_is_read_member_by_member),
		cmocka_unit_test(all_globs_of_a_rule_must_match),
		cmocka_unit_test(lists_of_cpus_are_read_and_written),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "sink/push/settings.h"
#include "sink/push/timeline.h"
#include "sink/push/verdict.h"

#define HOUR_MS (3600 * 1000LL)
#define INTERVAL_NS (10 * NS_PER_SECOND)

static enum verdict judge(int status, const char *body, struct attempt attempt)
{
	return verdict_of(&(struct http_response){ .status = status,
						   .body = body,
						   .body_size = strlen(body) },
			  &attempt);
}

static void test_each_protocol_has_its_own_retries(_unused_ void **state)
{
	static const struct {
		int status;
		enum verdict remote_write, otlp;
	} cases[] = {
		{ 200, VERDICT_DELIVERED, VERDICT_DELIVERED },
		{ 204, VERDICT_DELIVERED, VERDICT_DELIVERED },
		{ 308, VERDICT_RETRY_SLOWLY, VERDICT_RETRY_SLOWLY },
		{ 400, VERDICT_REFUSED, VERDICT_REFUSED },
		{ 401, VERDICT_RETRY_SLOWLY, VERDICT_RETRY_SLOWLY },
		{ 403, VERDICT_RETRY_SLOWLY, VERDICT_RETRY_SLOWLY },
		{ 404, VERDICT_REFUSED, VERDICT_REFUSED },
		{ 413, VERDICT_SPLIT, VERDICT_SPLIT },
		{ 429, VERDICT_RETRY, VERDICT_RETRY },
		{ 500, VERDICT_RETRY, VERDICT_REFUSED },
		{ 502, VERDICT_RETRY, VERDICT_RETRY },
		{ 503, VERDICT_RETRY, VERDICT_RETRY },
		{ 504, VERDICT_RETRY, VERDICT_RETRY },
		{ 529, VERDICT_RETRY, VERDICT_REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(
			judge(cases[i].status, "", (struct attempt){ ENCODING_REMOTE_WRITE }),
			cases[i].remote_write);
		assert_int_equal(judge(cases[i].status, "", (struct attempt){ ENCODING_OTLP_GZIP }),
				 cases[i].otlp);
	}
}

static void test_a_500_is_not_retried_for_ever(_unused_ void **state)
{
	const struct attempt fresh = { ENCODING_REMOTE_WRITE, 1000, 100 };
	const struct attempt old = { ENCODING_REMOTE_WRITE, 2 * HOUR_MS, 3 };
	const struct attempt old_at_first = { ENCODING_REMOTE_WRITE, 2 * HOUR_MS, 1 };

	assert_int_equal(judge(500, "too old sample\n", fresh), VERDICT_TOO_OLD);
	assert_int_equal(judge(500, "disk full", fresh), VERDICT_RETRY);
	assert_int_equal(judge(500, "disk full", old_at_first), VERDICT_RETRY);
	assert_int_equal(judge(500, "disk full", old), VERDICT_TOO_OLD);
	assert_int_equal(judge(503, "disk full", old), VERDICT_RETRY);
}

static uint64_t delay_ms(enum verdict verdict, unsigned int failures, uint64_t retry_after_s,
			 double chance)
{
	return retry_delay_ns(verdict, failures, retry_after_s, INTERVAL_NS, chance) / NS_PER_MS;
}

static void test_delays_grow_with_jitter_up_to_a_limit(_unused_ void **state)
{
	assert_int_equal(delay_ms(VERDICT_RETRY, 1, 0, 0), 125);
	assert_int_equal(delay_ms(VERDICT_RETRY, 1, 0, 1), 250);
	assert_int_equal(delay_ms(VERDICT_RETRY, 4, 0, 1), 2000);
	assert_int_equal(delay_ms(VERDICT_RETRY, 1000000, 0, 1), 30000);
	assert_int_equal(delay_ms(VERDICT_RETRY_SLOWLY, 1, 0, 0), 30000);
	assert_int_equal(delay_ms(VERDICT_RETRY, 1, 120, 0), 120000);
	assert_int_equal(delay_ms(VERDICT_RETRY, 1, UINT64_MAX, 0), 900000);
}

static void test_nodes_spread_over_the_interval(_unused_ void **state)
{
	int per_second[10] = {};
	char node[32];

	for (int i = 0; i < 4500; i++) {
		snprintf(node, sizeof(node), "worker-%d", i);
		per_second[push_spread_ns(node, INTERVAL_NS) / NS_PER_SECOND]++;
	}
	for (int second = 0; second < 9; second++)
		assert_in_range(per_second[second], 425, 575);
}

static void test_time_creeps_on_after_a_step_back(_unused_ void **state)
{
	const int64_t now = 100 * HOUR_MS;

	assert_int_equal(timeline_next(0, now), now);
	assert_int_equal(timeline_next(now - 10000, now), now);
	assert_int_equal(timeline_next(now, now), now + 2);
	assert_int_equal(timeline_next(now + HOUR_MS, now), now + HOUR_MS + 2);
	assert_int_equal(timeline_next(now + 24 * HOUR_MS, now), now);
}

static void load(struct push_config *entries, size_t count, struct push_settings_list *list)
{
	struct config config = { .node = "n", .push = { entries, count } };
	struct error error;

	assert_int_equal(push_settings_load(&config, list, &error), 0);
}

static bool has_known_name(char *url, char *tenant)
{
	_cleanup_(push_settings_list_done) struct push_settings_list list = {};
	struct pair header = { "x-scope-orgid", tenant };

	load(&(struct push_config){ .url = url, .headers = { &header, 1 } }, 1, &list);
	assert_true(push_is_spool_name(list.items[0]->name));
	assert_null(strstr(list.items[0]->label, "hush"));
	/* Spools of earlier releases are found by this name. */
	return strcmp(list.items[0]->name, "remote-write_metrics.example_33fa0df0") == 0;
}

static void test_a_spools_name_follows_the_owner_of_the_data(_unused_ void **state)
{
	assert_true(has_known_name("https://metrics.example/api/v1/write", "team-a"));
	assert_true(has_known_name("https://me:hush@metrics.example:443/api/v1/write", "team-a"));
	assert_true(has_known_name("https://metrics.example/api/v1/write?api_key=hush", "team-a"));
	assert_false(has_known_name("https://metrics.example/api/v1/write?db=hush", "team-a"));
	assert_false(has_known_name("https://metrics.example/api/v1/write", "team-b"));
	assert_false(has_known_name("https://metrics.example/api/v1/push", "team-a"));
	assert_false(push_is_spool_name("lost+found"));
}

static void test_entries_that_differ_in_credentials_alone_stay_apart(_unused_ void **state)
{
	_cleanup_(push_settings_list_done) struct push_settings_list list = {};
	struct push_config entries[] = { { .url = "http://a:1@[::1]/" },
					 { .url = "http://b:2@[::1]/" },
					 { .url = "http://c:3@[::1]/" } };

	load(entries, ARRAY_SIZE(entries), &list);
	assert_string_equal(list.items[2]->label, "http://[::1]/ #3");
	assert_string_not_equal(list.items[0]->name, list.items[1]->name);
	assert_string_not_equal(list.items[1]->name, list.items[2]->name);
	assert_true(push_is_spool_name(list.items[2]->name));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_protocol_has_its_own_retries),
		cmocka_unit_test(test_a_500_is_not_retried_for_ever),
		cmocka_unit_test(test_delays_grow_with_jitter_up_to_a_limit),
		cmocka_unit_test(test_nodes_spread_over_the_interval),
		cmocka_unit_test(test_time_creeps_on_after_a_step_back),
		cmocka_unit_test(test_a_spools_name_follows_the_owner_of_the_data),
		cmocka_unit_test(test_entries_that_differ_in_credentials_alone_stay_apart),
	};

	return cmocka_run_group_tests_name("push policy", tests, NULL, NULL);
}

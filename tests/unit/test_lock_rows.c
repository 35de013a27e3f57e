/* From a source's sites, through snapshots and a window, to the rows of `cgmeter locks`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cli/lock_rows.h"
#include "cli/window.h"
#include "source/locks/metrics.h"
#include "source/locks/sites.h"

static struct {
	struct pool *pool;
	struct config config;
	struct units units;
	struct source_env env;
	struct sites sites;
	struct window *window;
	struct batch *closed;
	struct unit_views views;
	struct lock_rows rows;
} world;

static int set_up(_unused_ void **state)
{
	_cleanup_(labels_unrefp) struct labels *node =
		labels_new(&(struct label){ "node", "n" }, 1);
	_cleanup_(labels_unrefp) struct labels *id =
		labels_new(&(struct label){ "id", "other" }, 1);

	world = (typeof(world)){ .pool = pool_new() };
	world.env = (struct source_env){ .config = &world.config,
					 .units = &world.units,
					 .tally = tally_new(world.pool, node) };
	return units_init(&world.units) ?: tally_tag(world.env.tally, world.units.other, id);
}

static int tear_down(_unused_ void **state)
{
	lock_rows_done(&world.rows);
	views_done(&world.views);
	batch_unref(world.closed);
	window_free(world.window);
	sites_done(&world.sites, &world.env);
	tally_free(world.env.tally);
	units_done(&world.units);
	pool_free(world.pool);
	return 0;
}

static void add_total(uint64_t ms, double count)
{
	tally_add(world.env.tally, world.units.other, &metric_lock_wait, VALUES("mutex"),
		  (double)(ms * NS_PER_MS));
	tally_add(world.env.tally, world.units.other, &metric_lock_contentions, VALUES("mutex"),
		  count);
}

static void add_site(const char *caller, uint64_t ms, double certain, double estimated)
{
	struct lock_names names = { .type = "mutex", .caller = caller };

	snprintf(names.stack, sizeof(names.stack), "%s", caller);
	sites_add(&world.sites, &world.env, world.units.other, &names,
		  &(struct site_gain){ ms * NS_PER_MS, certain, estimated, ms * NS_PER_MS });
}

/* A drain of its own with one wait. */
static void wait_once(uint64_t ms)
{
	add_total(ms, 1);
	add_site("f", ms, 1, 0);
	sites_export(&world.sites, &world.env);
}

static void look(void)
{
	_cleanup_(batch_unrefp) struct batch *snapshot = NULL;

	sites_export(&world.sites, &world.env);
	snapshot = tally_snapshot(world.env.tally, 0);
	if (world.window)
		assert_int_equal(window_add(world.window, snapshot), 0);
	else
		world.window = window_new(snapshot);
}

static const struct lock_row *finish(void)
{
	struct error error;

	look();
	world.closed = window_close(world.window, world.pool);
	assert_int_equal(views_find(world.closed, NULL, &world.views, &error), 0);
	assert_int_equal(
		lock_rows_make(world.closed, &world.views, BY_CALLER, ORDER_TOTAL, &world.rows), 0);
	return world.rows.items;
}

static void test_the_longest_wait_is_the_windows_own(_unused_ void **state)
{
	for (uint64_t ms = 900; ms > 800; ms--)
		wait_once(ms);
	look();
	wait_once(20);
	wait_once(70);
	for (uint64_t ms = 30; ms > 0; ms--)
		wait_once(ms);
	assert_float_equal(finish()->max_seconds, 0.070, 1e-6);
	assert_int_equal(world.rows.count, 1);
	assert_float_equal(world.rows.items[0].contended, 32, 1e-6);
}

static void test_the_longest_wait_is_no_difference_of_two(_unused_ void **state)
{
	wait_once(50);
	look();
	wait_once(40);
	look();
	wait_once(70);
	look();
	wait_once(10);
	assert_float_equal(finish()->max_seconds, 0.070, 1e-6);
}

static void test_the_longest_wait_outlasts_its_site(_unused_ void **state)
{
	look();
	wait_once(70);
	look();
	sites_done(&world.sites, &world.env);
	world.sites = (struct sites){};
	wait_once(10);
	assert_float_equal(finish()->max_seconds, 0.070, 1e-6);
}

static void test_estimated_counts_are_held_to_the_exact_one(_unused_ void **state)
{
	const struct lock_row *rows;

	look();
	add_total(100, 120);
	add_site("f", 60, 50, 0);
	add_site("g", 30, 1, 9000);
	rows = finish();
	assert_int_equal(world.rows.count, 3);
	assert_float_equal(rows[0].contended, 50, 1e-6);
	assert_float_equal(rows[1].contended, 70, 1e-6);
	assert_true(rows[2].is_rest && isnan(rows[2].max_seconds));
	assert_float_equal(rows[2].contended, 0, 1e-6);
	assert_float_equal(rows[2].seconds, 0.010, 1e-6);
}

static void test_sites_are_bounded_and_the_heaviest_get_in(_unused_ void **state)
{
	const struct lock_row *rows;

	look();
	for (int i = 0; i < 3000; i++) {
		char caller[16];

		snprintf(caller, sizeof(caller), "f%d", i);
		add_site(caller, 1, 1, 0);
	}
	add_site("heavy", 9000, 1, 0);
	add_total(12000, 3001);
	rows = finish();
	assert_int_equal(world.sites.by_key.count, 1024);
	assert_string_equal(rows[0].caller, "heavy");
	assert_true(rows[1].is_rest);
	assert_float_equal(rows[1].seconds, (3000 - 1024) / 1000.0, 1e-6);
}

static struct unit *job_that_waited(void)
{
	struct unit *unit =
		units_add(&world.units, 7, "/job", UNIT_CONTAINER, &(struct identity){});
	struct lock_names names = { .type = "mutex", .caller = "f", .stack = "f" };

	assert_int_equal(idmap_put(&world.units.by_cgroup, unit->id, unit), 0);
	sites_add(&world.sites, &world.env, unit, &names, &(struct site_gain){ 5, 1, 0, 5 });
	return unit;
}

static void assert_no_site_outlives(struct unit *unit)
{
	tally_release(world.env.tally, unit);
	idmap_remove(&world.units.by_cgroup, unit->id);
	units_remove(&world.units, unit);
	sites_export(&world.sites, &world.env);
	batch_unref(tally_batch(world.env.tally, 1000));
	world.closed = tally_snapshot(world.env.tally, 2000);
	assert_null(world.closed->families[metric_index(&metric_lock_site_wait)].first);
}

static void test_a_folded_unit_leaves_no_series_behind(_unused_ void **state)
{
	struct unit *unit = job_that_waited();

	tally_fold(world.env.tally, unit, world.units.other);
	assert_no_site_outlives(unit);
}

static void test_a_restarted_unit_inherits_no_idle_site(_unused_ void **state)
{
	_cleanup_(labels_unrefp) struct labels *id = labels_new(&(struct label){ "id", "/job" }, 1);
	struct unit *first = job_that_waited();
	struct unit *second =
		units_add(&world.units, 8, "/job", UNIT_CONTAINER, &(struct identity){});

	assert_int_equal(tally_tag(world.env.tally, first, id), 0);
	sites_export(&world.sites, &world.env);
	assert_int_equal(tally_tag(world.env.tally, second, id), 0);
	assert_no_site_outlives(first);
}

/* A window takes a counter's increase, and promtool never sees these metrics. */
static void test_only_totals_are_counters(_unused_ void **state)
{
	metrics_for_each(metric)
		if ((metric->type == METRIC_COUNTER) != (strstr(metric->name, "_total") != NULL))
			fail_msg("%s has the wrong type", metric->name);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(test_the_longest_wait_is_the_windows_own),
		TEST(test_the_longest_wait_is_no_difference_of_two),
		TEST(test_the_longest_wait_outlasts_its_site),
		TEST(test_estimated_counts_are_held_to_the_exact_one),
		TEST(test_sites_are_bounded_and_the_heaviest_get_in),
		TEST(test_a_folded_unit_leaves_no_series_behind),
		TEST(test_a_restarted_unit_inherits_no_idle_site),
		TEST(test_only_totals_are_counters),
	};

	return cmocka_run_group_tests_name("lock rows", tests, NULL, NULL);
}

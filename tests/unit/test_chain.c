/* From a lock's waiter to the root, and from a culprit to its victims. */
#include "tests/unit/scene.h"

#include <stdio.h>

#include "cli/print/triage_text.h"

#define VDA LABELS("device", "vda")
#define LOCK_FILE LABELS("file", "data/lock")

enum {
	WEB,
	DB,
	FIO,
	CRON
};

/* web waits for a file lock that db holds, for that share of the time. */
static struct frame *lock_frame(double from, double seconds, double share)
{
	struct frame *frame = scene_frame(from, seconds);

	scene_container(frame, "web", 0.05);
	scene_container(frame, "db", 0.1);
	scene_container(frame, "fio", 0.1);
	scene_container(frame, "cron", 0.1);
	if (share > 0)
		scene_blame(frame, WEB, WAIT_KIND_file_lock, DB, LOCK_FILE, share * seconds);
	return frame;
}

static size_t links(const struct evidence *evidence, const char *name)
{
	return scene_diagnose(evidence, name)->chain_length;
}

static void test_the_holder_waits_for_a_disk(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0.95);

	assert_string_equal(scene_json(LIVE(frame), "web", "chain"), "[]");
	scene_blame(frame, DB, WAIT_KIND_io, FIO, VDA, 2.7);
	assert_starts_with(
		scene_why(LIVE(frame), "web"),
		"web waits for a file lock on data/lock because of neighbour db. The holder itself "
		"waited 2.70 s for disk I/O on vda because of neighbour fio, which is the root.");
	assert_contains(scene_why(LIVE(frame), "web"),
			"What to try: For the holder, db: Give the culprit an I/O limit");
	assert_starts_with(
		scene_json(LIVE(frame), "web", "chain"),
		"[{'unit':'db','resource':'io','cause':'neighbour','seconds':2.7,'culprit':'fio'");
}

static void test_the_holder_is_its_own_throttled_thread(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0);

	scene_blame(frame, DB, WAIT_KIND_mutex, DB, NULL, 18);
	scene_blame(frame, DB, WAIT_KIND_sched, DB, NULL, 2);
	assert_int_equal(links(LIVE(frame), "db"), 0);
	scene_usage(frame, DB, USAGE_CPU_LIMIT_MILLI, 100);
	scene_waits(
		frame,
		(struct wait_row){ { DB }, WAIT_KIND_sched, CAUSE_QUOTA, .culprit = FRAME_NONE },
		1.9, 30);
	assert_contains(
		scene_why(LIVE(frame), "db"),
		"1.90 s for a CPU because of its CPU limit of 0.1 CPUs, which is the root.");
	assert_contains(scene_why(LIVE(frame), "db"), "What to try: Raise or remove its CPU limit");
}

static void test_triage_names_the_root(_unused_ void **state)
{
	_cleanup_(triage_done) struct triage triage = {};
	_cleanup_(buf_done) struct buf text = {};
	struct frame *frame = lock_frame(0, 3, 0.95);

	scene_blame(frame, DB, WAIT_KIND_io, FIO, VDA, 2.7);
	assert_int_equal(
		triage_make(LIVE(frame), scene_diagnose(LIVE(frame), NULL)->units, &triage), 0);
	write_triage(&triage, 200, &text);
	assert_contains(text.data, "neighbour db. The holder itself waited 2.70 s for disk I/O");
}

static void test_small_and_ordinary_waits_are_no_link(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0.95);

	scene_blame(frame, DB, WAIT_KIND_io, FIO, VDA, 0.3);
	scene_waits(frame,
		    (struct wait_row){ { DB }, WAIT_KIND_sched, CAUSE_NEIGHBOUR, .culprit = CRON },
		    2, 50000);
	assert_int_equal(links(LIVE(frame), "web"), 0);
}

static void test_a_wait_that_was_as_long_before_the_link_has_no_root(_unused_ void **state)
{
	struct evidence evidence = { lock_frame(0, 3, 0.95), .usual = lock_frame(-60, 60, 0.1) };
	struct frame *usual = lock_frame(-60, 60, 0.95);

	scene_blame((struct frame *)evidence.sum, DB, WAIT_KIND_io, FIO, VDA, 2.7);
	assert_int_equal(links(&evidence, "web"), 1);
	evidence.usual = usual;
	assert_int_equal(links(&evidence, "web"), 0);
	assert_lacks(scene_why(&evidence, "fio"), "web");
	scene_blame(usual, DB, WAIT_KIND_io, FIO, VDA, 54);
	assert_int_equal(links(&evidence, "web"), 1);
}

static void test_who_slowed_the_holder_before_is_no_root(_unused_ void **state)
{
	struct frame *sum = lock_frame(0, 3, 1), *usual = lock_frame(-60, 60, 0);
	struct evidence evidence = { sum, .usual = usual };

	scene_wait_for_cpu(sum, DB, CRON, 1.5, 3e-3);
	assert_int_equal(links(&evidence, "web"), 1);
	scene_wait_for_cpu(usual, DB, CRON, 30, 3e-3);
	assert_int_equal(links(&evidence, "web"), 0);
	assert_lacks(scene_why(&evidence, "cron"), "web");
}

static void test_a_wait_at_another_time_is_no_link(_unused_ void **state)
{
	struct evidence *range = NULL;

	for (int at = 0; at < 20; at++) {
		struct frame *slice = lock_frame(at, 1, at < 10 ? 0.9 : 0);

		if (at >= 10)
			scene_blame(slice, DB, WAIT_KIND_io, FIO, VDA, 0.9);
		else
			scene_blame(slice, DB, WAIT_KIND_memory, CRON, NULL, 0.5);
		range = scene_add_slice(slice);
	}
	assert_contains(scene_why(range, "web"), "for memory because of neighbour cron, which is");
	assert_lacks(scene_why(range, "web"), "fio");
}

static void test_a_cycle_ends(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0.95);

	scene_blame(frame, DB, WAIT_KIND_file_lock, CRON, LABELS("file", "b"), 2.9);
	scene_blame(frame, CRON, WAIT_KIND_file_lock, WEB, LABELS("file", "c"), 2.9);
	assert_int_equal(links(LIVE(frame), "web"), 1);
	scene_blame(frame, CRON, WAIT_KIND_io, FIO, VDA, 2);
	assert_int_equal(links(LIVE(frame), "web"), 2);
	assert_contains(
		scene_why(LIVE(frame), "web"),
		"on b because of neighbour cron. That holder in turn waited 2.00 s for disk");
}

static void test_units_that_take_turns_have_no_root(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0.4);

	scene_blame(frame, WEB, WAIT_KIND_file_lock, CRON, LOCK_FILE, 0.9);
	scene_blame(frame, DB, WAIT_KIND_file_lock, CRON, LOCK_FILE, 1);
	assert_int_equal(links(LIVE(frame), "web"), 0);
}

static void test_a_culprit_says_whom_it_hurts(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0.95);

	scene_blame(frame, DB, WAIT_KIND_io, FIO, VDA, 2.7);
	/* This one's trouble is its own. */
	scene_blame(frame, CRON, WAIT_KIND_io, FIO, VDA, 0.3);
	scene_blame(frame, CRON, WAIT_KIND_io, CRON, VDA, 2.5);
	assert_starts_with(scene_why(LIVE(frame), "fio"),
			   "Nothing is wrong with fio: it hardly waits. But fio hurts web (2.85 s "
			   "waiting for a file lock) and db (2.70 s waiting for disk I/O). ");
	assert_starts_with(
		scene_json(LIVE(frame), "fio", "hurts"),
		"[{'unit':'web','id':'/box/web.scope','resource':'file_lock','seconds':2.85}");
	assert_string_equal(scene_json(LIVE(frame), "cron", "hurts"), "[]");
}

static void test_many_victims_are_counted(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0);
	char name[16];

	for (int i = 0; i < 3000; i++) {
		snprintf(name, sizeof(name), "u%d", i);
		scene_blame(frame, scene_container(frame, name, 0.01), WAIT_KIND_io, FIO, VDA,
			    i % 100 ? 0.01 : 1);
	}
	assert_contains(scene_why(LIVE(frame), "fio"),
			"u200 (1.00 s waiting for disk I/O) and 27 more.");
}

/* In each of 30 slices, db waits a little for small and that long for big. */
static const char *hurts_of_big(double each_seconds, double once_seconds)
{
	struct evidence *evidence = NULL;

	for (int i = 0; i < 30; i++) {
		struct frame *slice = scene_frame(10 * i, 10);
		uint32_t db = scene_container(slice, "db", 0.1),
			 big = scene_container(slice, "big", 8);
		uint32_t small = scene_container(slice, "small", 1);

		scene_blame(slice, db, wait_kind_find("cpu"), small, NULL, 0.1);
		scene_blame(slice, db, wait_kind_find("cpu"), big, NULL,
			    i == 7 ? once_seconds : each_seconds);
		evidence = scene_add_slice(slice);
	}
	return scene_json(evidence, "big", "hurts");
}

static void test_a_trickle_over_a_long_range_is_no_harm(_unused_ void **state)
{
	assert_string_equal(hurts_of_big(0.08, 0.08), "[]");
}

static void test_a_short_burst_in_a_long_range_is_harm(_unused_ void **state)
{
	assert_contains(hurts_of_big(0.08, 5), "'db'");
}

static void test_steady_harm_counts_in_slices_too_short_to_show_it(_unused_ void **state)
{
	struct evidence *evidence = NULL;

	for (int i = 0; i < 32; i++) {
		struct frame *slice = scene_frame(0.125 * i, 0.125);
		uint32_t db = scene_container(slice, "db", 0.1),
			 big = scene_container(slice, "big", 8);

		scene_blame(slice, db, wait_kind_find("cpu"), big, NULL, 0.015);
		evidence = scene_add_slice(slice);
	}
	assert_contains(scene_json(evidence, "big", "hurts"), "'db'");
}

static void test_a_victim_does_not_hurt_its_hog(_unused_ void **state)
{
	struct frame *frame = lock_frame(0, 3, 0);

	scene_blame(frame, WEB, WAIT_KIND_sched, DB, NULL, 1.35);
	scene_blame(frame, DB, WAIT_KIND_sched, WEB, NULL, 6);
	scene_blame(frame, DB, WAIT_KIND_sched, DB, NULL, 4.5);
	assert_lacks(scene_why(LIVE(frame), "web"), "hurts");
	assert_contains(scene_why(LIVE(frame), "db"), "db also hurts web");
}

static void test_a_disk_hog_is_no_victim_and_comes_last(_unused_ void **state)
{
	_cleanup_(triage_done) struct triage triage = {};
	struct frame *frame = lock_frame(0, 3, 0);

	scene_blame(frame, DB, WAIT_KIND_io, FIO, VDA, 0.2);
	scene_blame(frame, FIO, WAIT_KIND_io, DB, VDA, 9);
	scene_blame(frame, FIO, WAIT_KIND_io, FIO, VDA, 40);
	scene_blame(frame, CRON, WAIT_KIND_mutex, CRON, NULL, 5);
	assert_lacks(scene_why(LIVE(frame), "db"), "real victim");
	assert_int_equal(
		triage_make(LIVE(frame), scene_diagnose(LIVE(frame), NULL)->units, &triage), 0);
	assert_int_equal(triage.victims.count, 3);
	assert_string_equal(triage.victims.items[0].name, "db");
	assert_string_equal(triage.victims.items[2].name, "fio");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_the_holder_waits_for_a_disk),
		SCENE_TEST(test_the_holder_is_its_own_throttled_thread),
		SCENE_TEST(test_triage_names_the_root),
		SCENE_TEST(test_small_and_ordinary_waits_are_no_link),
		SCENE_TEST(test_a_wait_that_was_as_long_before_the_link_has_no_root),
		SCENE_TEST(test_who_slowed_the_holder_before_is_no_root),
		SCENE_TEST(test_a_wait_at_another_time_is_no_link),
		SCENE_TEST(test_a_cycle_ends),
		SCENE_TEST(test_units_that_take_turns_have_no_root),
		SCENE_TEST(test_a_culprit_says_whom_it_hurts),
		SCENE_TEST(test_a_trickle_over_a_long_range_is_no_harm),
		SCENE_TEST(test_a_short_burst_in_a_long_range_is_harm),
		SCENE_TEST(test_steady_harm_counts_in_slices_too_short_to_show_it),
		SCENE_TEST(test_many_victims_are_counted),
		SCENE_TEST(test_a_victim_does_not_hurt_its_hog),
		SCENE_TEST(test_a_disk_hog_is_no_victim_and_comes_last),
	};

	return cmocka_run_group_tests_name("chain", tests, NULL, NULL);
}

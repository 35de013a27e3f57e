/* A history.dir, written and read with made-up frames and times. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "history/segment.h"
#include "history/writer.h"
#include "tests/unit/history_helpers.h"

#define DIR_PATH test_dir_path("history")
#define SECOND 1000LL
#define MINUTE MS_PER_MINUTE
#define HOUR MS_PER_HOUR
#define DAY (24 * HOUR)
#define RANGE(since, until) ((struct time_range){ EPOCH_MS + (since), EPOCH_MS + (until) })
#define WRITER(name) _cleanup_(history_writer_freep) struct history_writer *name

static const struct history_limits roomy = { 256 << 20, 7 * DAY };

static void write_frame(struct history_writer *writer, struct frame *frame)
{
	assert_int_equal(history_writer_add(writer, frame), 0);
	frame_unref(frame);
}

/* "web" waits behind the culprit for 1 ns in each ms. */
static struct frame *waiting(int64_t from_ms, int64_t to_ms, const char *culprit)
{
	struct frame *frame = frame_between(EPOCH_MS + from_ms, EPOCH_MS + to_ms);
	struct wait_row row = { .cause = CAUSE_NEIGHBOUR, .ns = to_ms - from_ms };

	row.link.unit = put_container(frame, "web", "web-1");
	row.culprit = put_container(frame, culprit, culprit);
	frame_add_wait(frame, &row);
	return frame;
}

static void write_span(struct history_writer *writer, int64_t from_ms, int64_t to_ms,
		       int64_t step_ms, const char *culprit)
{
	for (int64_t at_ms = from_ms; at_ms < to_ms; at_ms += step_ms)
		write_frame(writer, waiting(at_ms, at_ms + step_ms, culprit));
}

struct answer {
	int64_t seen_ms, longest_ms;
	unsigned int slices;
	char culprits[64], damage[768];
};

static struct answer ask(struct time_range range, int64_t step_ms)
{
	struct read_back read = read_back(DIR_PATH, range, step_ms);
	struct answer answer = { 0, read.longest_ms, read.slices };
	int length = 0;

	array_for_each(row, &read.sum->waits) {
		answer.seen_ms += (int64_t)row->ns;
		length +=
			snprintf(answer.culprits + length, sizeof(answer.culprits) - length, "%s ",
				 labels_get(read.sum->units.items[row->culprit].labels, "pod"));
	}
	assert_int_equal(answer.seen_ms * NS_PER_MS, read.sum->duration_ns);
	memcpy(answer.damage, read.damage, sizeof(answer.damage));
	frame_unref(read.sum);
	return answer;
}

static void for_files(const char *pattern, void (*each)(const char *path))
{
	glob_t found;

	assert_int_equal(glob(test_dir_path(pattern), 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++)
		each(found.gl_pathv[i]);
	globfree(&found);
}

static void remove_file(const char *path)
{
	assert_int_equal(unlink(path), 0);
}

static void test_any_range_and_step_give_the_exact_sum(_unused_ void **state)
{
	static const int64_t steps[] = { 0, 3 * SECOND, 15 * SECOND, MINUTE, INT64_MAX };
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);
	struct frame *frames[200];

	/* Over a whole hour of the clock. Some end between the seconds, and one has no length. */
	for (int64_t i = 0, at_ms = EPOCH_MS - 70 * SECOND; i < 200; i++) {
		int64_t end_ms = i % 7 == 3 ? at_ms + 300 : at_ms / SECOND * SECOND + SECOND + 1;

		frames[i] = frame_with_everything(at_ms, i == 30 ? at_ms : end_ms);
		at_ms = frames[i]->end_ms;
		assert_int_equal(history_writer_add(writer, frames[i]), 0);
	}
	for (int first = 0; first < 200; first += 43)
		for (int last = 199; last >= first; last -= 51) {
			struct time_range range = { frames[first]->start_ms, frames[last]->end_ms };
			_cleanup_(frame_unrefp) struct frame *sum = frame_new();

			for (int i = first; i <= last; i++)
				frame_add(sum, frames[i]);
			for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
				struct read_back read = read_back(DIR_PATH, range, steps[i]);

				assert_frames_equal(sum, read.sum);
				frame_unref(read.sum);
			}
		}
	for (int i = 0; i < 200; i++)
		frame_unref(frames[i]);
}

static void test_a_range_with_very_many_units_comes_in_parts(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);
	struct read_back read;
	char name[32];

	for (int minute = 0; minute < 30; minute++) {
		struct frame *frame = waiting(minute * MINUTE, (minute + 1) * MINUTE, "hog");

		for (int job = 0; job < 1000; job++) {
			snprintf(name, sizeof(name), "job-%d-%d", minute, job);
			put_container(frame, name, name);
		}
		write_frame(writer, frame);
	}
	read = read_back(DIR_PATH, ALL_TIME, INT64_MAX);
	assert_in_range(read.slices, 2, 4);
	assert_int_equal(read.sum->units.count, 30 * 1000 + 2);
	assert_int_equal(read.sum->waits.items[0].ns, 30 * MINUTE);
	frame_unref(read.sum);
}

static void test_resolution_falls_with_age(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);
	const int64_t now = 8 * DAY;
	struct answer answer;

	write_span(writer, 0, MINUTE, SECOND, "forgotten");
	write_span(writer, DAY + HOUR, DAY + HOUR + 3 * MINUTE, SECOND, "ended");
	write_span(writer, now - 23 * HOUR, now - 23 * HOUR + MINUTE, SECOND, "batch");
	write_span(writer, now - 3 * HOUR, now - HOUR, 10 * SECOND, "batch");
	write_span(writer, now - HOUR, now - HOUR + MINUTE, SECOND, "batch");
	write_span(writer, now - HOUR + MINUTE, now, 10 * SECOND, "batch");

	assert_int_equal(ask(RANGE(now - HOUR, now - HOUR + MINUTE), 0).slices, 60);
	assert_int_equal(ask(RANGE(now - DAY, now - 22 * HOUR), 0).slices, 6);
	answer = ask(RANGE(0, 2 * DAY), 0);
	assert_int_equal(answer.slices, 3);
	assert_string_equal(answer.culprits, "ended ");
	/* A range within one frame gives that frame, and one in a gap gives nothing. */
	assert_int_equal(ask(RANGE(DAY + HOUR + SECOND, DAY + HOUR + 3 * SECOND), 0).seen_ms,
			 MINUTE);
	assert_int_equal(ask(RANGE(DAY + HOUR + 4 * MINUTE, 3 * DAY), INT64_MAX).slices, 0);
	answer = ask(RANGE(now - 10 * MINUTE, now), 15 * SECOND);
	assert_int_equal(answer.slices, 30);
	assert_int_equal(answer.longest_ms, 20 * SECOND);
}

static void spoil(const char *path)
{
	_cleanup_close_ int fd = open(path, O_WRONLY);

	assert_int_equal(write(fd, "rubbish", 7), 7);
}

static void test_a_long_range_is_read_from_the_coarsest_frames(_unused_ void **state)
{
	struct history_writer *writer = history_writer_new(DIR_PATH, roomy);
	sqlite3 *db;
	glob_t found;

	write_span(writer, 0, 2 * HOUR, MINUTE, "batch");
	history_writer_free(writer);
	assert_int_equal(glob(test_dir_path("history/1m-*"), 0, NULL, &found), 0);
	sqlite3_open(found.gl_pathv[0], &db);
	sqlite3_exec(db, "UPDATE frames SET data = 'x' WHERE id > 60", NULL, NULL, NULL);
	sqlite3_close(db);
	globfree(&found);
	assert_string_equal(ask(RANGE(30 * MINUTE, 2 * HOUR), INT64_MAX).damage, "");
	assert_int_equal(ask(RANGE(30 * MINUTE, 2 * HOUR), INT64_MAX).seen_ms, 90 * MINUTE);
	/* Finer frames stand in for damaged ones. */
	assert_string_not_equal(ask(RANGE(30 * MINUTE, 2 * HOUR), MINUTE).damage, "");
	assert_int_equal(ask(RANGE(30 * MINUTE, 2 * HOUR), MINUTE).seen_ms, 90 * MINUTE);
}

static uint64_t dir_size;

static void add_size(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	dir_size += status.st_size;
}

static struct frame *large_frame(int64_t from_ms, int64_t to_ms, int units)
{
	struct frame *frame = waiting(from_ms, to_ms, "batch");

	for (int i = 0; i < units; i++) {
		char name[32];
		uint32_t unit;

		snprintf(name, sizeof(name), "c%d", i);
		unit = put_container(frame, name, name);
		frame->units.items[unit].usage =
			(struct usage){ 7, { lrand48(), lrand48(), lrand48() } };
	}
	return frame;
}

static void write_within(struct history_writer *writer, int64_t from_ms, int64_t to_ms,
			 uint64_t max_size)
{
	for (int64_t at_ms = from_ms; at_ms < to_ms; at_ms += 30 * SECOND) {
		write_frame(writer, large_frame(at_ms, at_ms + 30 * SECOND, 300));
		dir_size = 0;
		for_files("history/*", add_size);
		assert_in_range(dir_size, 1, max_size);
	}
}

static void test_the_size_limit_is_hard_and_old_hours_stay(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, (struct history_limits){ 2 << 20, 7 * DAY });
	struct frame *huge = large_frame(4 * HOUR, 4 * HOUR + SECOND, 40000);
	sqlite3 *db;
	glob_t found;

	write_within(writer, 0, MINUTE, 2 << 20);
	/* A reader that never ends its transaction keeps the log from being reused. */
	assert_int_equal(glob(test_dir_path("history/1s-*.db"), 0, NULL, &found), 0);
	sqlite3_open(found.gl_pathv[0], &db);
	globfree(&found);
	assert_int_equal(sqlite3_exec(db, "BEGIN; SELECT * FROM frames", NULL, NULL, NULL), 0);
	write_within(writer, MINUTE, 3 * HOUR, 2 << 20);
	sqlite3_close(db);
	assert_true(dir_size > 1 << 20);
	history_writer_set_limits(writer, (struct history_limits){ 1 << 20, 7 * DAY });
	write_within(writer, 3 * HOUR, 4 * HOUR, 1 << 20);
	assert_int_equal(ask(ALL_TIME, 0).seen_ms, 4 * HOUR);
	assert_int_equal(ask(RANGE(0, HOUR), 0).slices, 1);
	assert_int_equal(ask(RANGE(4 * HOUR - 30 * SECOND, 4 * HOUR), 0).seen_ms, 30 * SECOND);

	assert_int_equal(history_writer_add(writer, huge), -EFBIG);
	frame_unref(huge);
	assert_int_equal(ask(ALL_TIME, 0).seen_ms, 4 * HOUR);
}

static void test_a_kill_loses_no_frame_and_no_sum(_unused_ void **state)
{
	WRITER(writer) = NULL;
	pid_t child = fork();
	int status;

	if (child == 0) {
		write_span(history_writer_new(DIR_PATH, roomy), 0, 75 * SECOND, SECOND, "batch");
		raise(SIGKILL);
	}
	assert_true(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
	assert_int_equal(ask(ALL_TIME, 0).slices, 75);
	writer = history_writer_new(DIR_PATH, roomy);
	assert_int_equal(history_writer_open(writer), 0);
	assert_int_equal(ask(ALL_TIME, INT64_MAX).seen_ms, 75 * SECOND);
	for_files("history/1*s-*", remove_file);
	for_files("history/1m-*", remove_file);
	assert_int_equal(ask(ALL_TIME, 0).seen_ms, 75 * SECOND);
	assert_string_equal(ask(ALL_TIME, 0).damage, "");
}

static void test_a_second_writer_waits_its_turn(_unused_ void **state)
{
	struct history_writer *first = history_writer_new(DIR_PATH, roomy);
	WRITER(second) = history_writer_new(DIR_PATH, roomy);

	write_span(first, 0, 25 * SECOND, SECOND, "before");
	assert_int_equal(history_writer_open(second), -EBUSY);
	history_writer_free(first);
	write_span(second, 30 * SECOND, 65 * SECOND, SECOND, "after");
	assert_int_equal(ask(ALL_TIME, INT64_MAX).seen_ms, MINUTE);
	assert_int_equal(ask(RANGE(25 * SECOND, 30 * SECOND), INT64_MAX).slices, 0);
}

static void test_a_step_back_costs_the_time_that_comes_twice(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);

	write_span(writer, 0, 3 * MINUTE, SECOND, "before");
	write_span(writer, 65 * SECOND, 85 * SECOND, SECOND, "after");
	assert_int_equal(history_writer_stats(writer).clock_steps, 1);
	assert_int_equal(history_writer_stats(writer).last_step_ms, -115 * SECOND);
	assert_int_equal(ask(ALL_TIME, INT64_MAX).seen_ms, 3 * MINUTE);
	assert_int_equal(ask(ALL_TIME, 0).slices, 180);
	assert_string_equal(ask(RANGE(65 * SECOND, 85 * SECOND), MINUTE).culprits, "after ");
}

static void test_a_wrong_year_erases_nothing(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);

	write_span(writer, 0, MINUTE, SECOND, "batch");
	write_span(writer, 3650 * DAY, 3650 * DAY + MINUTE, SECOND, "future");
	write_span(writer, 2 * MINUTE, 3 * MINUTE, SECOND, "batch");
	write_span(writer, -3650 * DAY, -3650 * DAY + MINUTE, SECOND, "past");
	write_span(writer, 4 * MINUTE, 5 * MINUTE, SECOND, "batch");
	assert_int_equal(history_writer_stats(writer).clock_steps, 4);
	assert_int_equal(ask(RANGE(0, DAY), 0).slices, 180);
	assert_int_equal(ask(RANGE(0, DAY), INT64_MAX).seen_ms, 3 * MINUTE);
}

static void test_a_short_max_age_holds(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, (struct history_limits){ 1 << 24, MINUTE });

	write_span(writer, 0, 3 * MINUTE, SECOND, "batch");
	assert_in_range(ask(ALL_TIME, INT64_MAX).seen_ms, MINUTE, 80 * SECOND);
}

static void test_a_damaged_file_costs_only_itself(_unused_ void **state)
{
	struct history_writer *writer = history_writer_new(DIR_PATH, roomy);

	write_span(writer, 0, MINUTE, SECOND, "batch");
	history_writer_free(writer);
	for_files("history/1s-*", spoil);
	writer = history_writer_new(DIR_PATH, roomy);
	write_span(writer, MINUTE, 2 * MINUTE, SECOND, "batch");
	assert_int_equal(history_writer_stats(writer).store.damaged_files, 1);
	assert_int_equal(ask(ALL_TIME, 0).slices, 6 + 60);
	assert_non_null(strstr(ask(ALL_TIME, 0).damage, "history/1s-000001-"));

	for_files("history/*", remove_file);
	write_span(writer, 2 * MINUTE, 2 * MINUTE + 5 * SECOND, SECOND, "batch");
	assert_int_equal(ask(ALL_TIME, 0).slices, 5);
	history_writer_free(writer);
}

static void test_a_damaged_page_costs_its_frames(_unused_ void **state)
{
	static const char rubbish[SEGMENT_PAGE_SIZE] = "rubbish";
	struct history_writer *writer = history_writer_new(DIR_PATH, roomy);
	_cleanup_close_ int fd = -1;
	char page[SEGMENT_PAGE_SIZE];
	unsigned int fatal = 0, pages = 0;

	write_span(writer, 0, 2 * MINUTE, SECOND, "batch");
	history_writer_free(writer);
	for_files("history/1[0mh]*", remove_file);
	fd = open(test_dir_path("history/1s-000001-1767225600000.db"), O_RDWR);
	for (off_t at = 0; pread(fd, page, sizeof(page), at) > 0; at += sizeof(page), pages++) {
		struct answer answer;

		assert_true(pwrite(fd, rubbish, sizeof(page), at) > 0);
		answer = ask(ALL_TIME, 0);
		assert_string_not_equal(answer.damage, "");
		fatal += answer.slices < 100;
		assert_true(pwrite(fd, page, sizeof(page), at) > 0);
	}
	assert_true(pages > 10);
	assert_int_equal(fatal, 3); /* the header, the names and the root of the frames */
}

static void test_a_unit_gets_its_later_names(_unused_ void **state)
{
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);
	const int64_t file_ms = tiers[0].file_span_ms;

	for (int64_t at_ms = 0; at_ms < file_ms + 20 * SECOND; at_ms += 10 * SECOND) {
		struct frame *frame =
			frame_between(EPOCH_MS + at_ms, EPOCH_MS + at_ms + 10 * SECOND);

		put_container(frame, "soon", at_ms > 0 ? "soon-1" : NULL);
		put_container(frame, "late", at_ms >= file_ms ? "late-1" : NULL);
		write_frame(writer, frame);
	}
	struct read_back read = read_back(DIR_PATH, RANGE(0, 10 * SECOND), 0);

	assert_string_equal(labels_get(read.sum->units.items[0].labels, "pod"), "soon-1");
	assert_string_equal(labels_get(read.sum->units.items[1].labels, "pod"), "late-1");
	assert_string_equal(labels_get(read.sum->units.items[1].info, "image"), "shop:1");
	frame_unref(read.sum);
}

/* "web" stays, and waits for 1 ns behind each of ten jobs that live for this second. */
static struct frame *second_of_jobs(int second)
{
	struct frame *frame =
		frame_between(EPOCH_MS + second * SECOND, EPOCH_MS + (second + 1) * SECOND);
	struct wait_row row = { .cause = CAUSE_NEIGHBOUR, .ns = 1 };
	char name[32];

	frame->lists_all_units = true;
	row.link.unit = put_container(frame, "web", "web-1");
	for (int i = 0; i < 10; i++) {
		snprintf(name, sizeof(name), "job-%d", 10 * second + i);
		row.culprit = put_container(frame, name, name);
		frame_add_wait(frame, &row);
	}
	return frame;
}

static void test_units_that_have_gone_leave_memory_and_stay_on_disk(_unused_ void **state)
{
	static const int64_t steps[] = { 0, MINUTE, INT64_MAX };
	WRITER(writer) = history_writer_new(DIR_PATH, roomy);
	_cleanup_(frame_unrefp) struct frame *first = second_of_jobs(0);
	const int seconds = 1800;
	glob_t found;

	assert_int_equal(history_writer_add(writer, first), 0);
	for (int second = 1; second < seconds; second++) {
		write_frame(writer, second_of_jobs(second));
		if (second == 20)
			assert_int_equal(first->units.items[1].labels->references, 1);
	}
	/* One file could take all of this time, but not all of these names. */
	assert_int_equal(glob(test_dir_path("history/1h-*.db"), 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 2);
	globfree(&found);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct read_back read = read_back(DIR_PATH, ALL_TIME, steps[i]);

		assert_int_equal(read.sum->duration_ns, seconds * NS_PER_SECOND);
		assert_int_equal(read.sum->units.count, 1 + 10 * seconds);
		assert_int_equal(read.sum->waits.count, 10 * seconds);
		array_for_each(row, &read.sum->waits)
			assert_int_equal(row->ns, 1);
		frame_unref(read.sum);
	}
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, test_dir_make, test_dir_remove)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_any_range_and_step_give_the_exact_sum),
		TEST(test_a_range_with_very_many_units_comes_in_parts),
		TEST(test_resolution_falls_with_age),
		TEST(test_a_long_range_is_read_from_the_coarsest_frames),
		TEST(test_the_size_limit_is_hard_and_old_hours_stay),
		TEST(test_a_kill_loses_no_frame_and_no_sum),
		TEST(test_a_second_writer_waits_its_turn),
		TEST(test_a_step_back_costs_the_time_that_comes_twice),
		TEST(test_a_wrong_year_erases_nothing),
		TEST(test_a_short_max_age_holds),
		TEST(test_a_damaged_file_costs_only_itself),
		TEST(test_a_damaged_page_costs_its_frames),
		TEST(test_a_unit_gets_its_later_names),
		TEST(test_units_that_have_gone_leave_memory_and_stay_on_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

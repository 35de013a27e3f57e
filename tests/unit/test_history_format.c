/* The forms of a frame: on the wire, thinned, and in a recording. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "history/codec.h"
#include "history/segment.h"
#include "history/thin.h"
#include "history/wire.h"
#include "tests/unit/history_helpers.h"
#include "wait/kind.h"

#define FIXTURE "tests/unit/fixtures/history-v1/"
#define FRAME(name) _cleanup_(frame_unrefp) struct frame *name

static void test_a_frame_crosses_the_wire_whole(_unused_ void **state)
{
	FRAME(frame) = frame_with_everything(EPOCH_MS, EPOCH_MS + 1000);
	FRAME(decoded) = NULL;
	_cleanup_(buf_done) struct buf bytes = {};
	size_t size;

	frame_encode(frame, &bytes);
	size = bytes.size;
	frame_encode(frame, &bytes);
	for (size_t part = 0; part < size; part++)
		assert_int_equal(frame_decode(bytes.data, part, &decoded), 0);
	assert_int_equal(frame_decode(bytes.data, bytes.size, &decoded), size);
	assert_frames_equal(frame, decoded);
	assert_int_equal(frame_decode("HTTP/1.1", 8, &decoded), -EBADMSG);
}

static void rename_text(struct buf *bytes, const char *text)
{
	char *at;

	while ((at = memmem(bytes->data, bytes->size, text, strlen(text))))
		at[1] = '~';
}

static void test_what_a_later_version_adds_is_passed_over(_unused_ void **state)
{
	FRAME(frame) = frame_with_everything(EPOCH_MS, EPOCH_MS + 1000);
	FRAME(decoded) = NULL;
	_cleanup_(buf_done) struct buf bytes = {}, text = {};

	frame_encode(frame, &bytes);
	rename_text(&bytes, "lock");
	rename_text(&bytes, "system");
	rename_text(&bytes, "oom_kill");
	rename_text(&bytes, "memory_bytes");
	assert_int_equal(frame_decode(bytes.data, bytes.size, &decoded), bytes.size);
	frame_dump(decoded, &text);
	assert_null(strstr(text.data, "lock"));
	assert_int_equal(decoded->events.count, EVENT_TYPES - 1);
	assert_false(usage_has(&decoded->units.items[0].usage, USAGE_MEMORY_BYTES));
	assert_non_null(strstr(text.data, "wait /web cpu unknown - 5 5 70"));
}

static struct wait_row total_of(const struct frame *frame, uint32_t unit, uint32_t culprit)
{
	struct wait_row sum = {};

	frame_for_each_wait(row, frame, &frame->units.items[unit])
		if (culprit == FRAME_NONE || row->culprit == culprit)
			wait_row_add(&sum, row);
	return sum;
}

/* Each of 100 waits behind every other and at five sites. The first suffers most, the last least.
 */
static struct frame *crowded_frame(void)
{
	struct frame *frame = frame_between(EPOCH_MS, EPOCH_MS + 1000);
	char name[16];

	for (int i = 0; i < 100; i++) {
		snprintf(name, sizeof(name), "c%d", i);
		put_container(frame, name, name);
	}
	for (uint32_t victim = 0; victim < 100; victim++) {
		uint64_t scale = victim == 0 ? 1000003 : 10007 - 100 * victim;

		for (uint32_t i = 1; i < 100; i++) {
			uint64_t ns = scale * (i <= 2 ? 400 : 200 / i);

			frame_add_wait(frame, &(struct wait_row){ { victim },
								  0,
								  CAUSE_NEIGHBOUR,
								  .culprit = (victim + i) % 100,
								  NULL,
								  ns,
								  ns + 7,
								  ns / 2,
								  { 1, i } });
		}
		for (int i = 0; i < 5; i++) {
			const struct label site[] = { { "caller", "f" }, { "stack", name } };
			const struct label event[] = { { "event", "cycles" }, { "cpu", name } };
			_cleanup_(labels_unrefp) struct labels *labels = NULL, *cpu = NULL;

			snprintf(name, sizeof(name), "%d", i);
			labels = labels_new(site, 2);
			cpu = labels_new(event, 2);
			frame_add_site(frame,
				       &(struct site_row){ { victim }, 0, labels, scale, 1, 1 });
			frame_add_count(frame,
					&(struct count_row){ { victim }, cpu, 1 + i, 10, 5 });
		}
	}
	return frame;
}

static void test_thinning_keeps_totals_and_heavy_culprits(_unused_ void **state)
{
	FRAME(frame) = crowded_frame();
	FRAME(thin) = frame_thin(frame);
	unsigned int stacks = 0;

	assert_in_range(thin->waits.count, 300, 356);
	for (uint32_t victim = 0; victim < 100; victim++) {
		struct wait_row before = total_of(frame, victim, FRAME_NONE);
		struct wait_row after = total_of(thin, victim, FRAME_NONE);

		assert_int_equal(after.ns, before.ns);
		assert_int_equal(after.span_ns, before.span_ns);
		assert_int_equal(after.max_ns, before.max_ns);
		assert_memory_equal(after.buckets, before.buckets, sizeof(after.buckets));
		for (uint32_t i = 1; i <= 2; i++)
			assert_int_equal(total_of(thin, victim, (victim + i) % 100).ns,
					 total_of(frame, victim, (victim + i) % 100).ns / 1000 *
						 1000);
	}
	assert_true(total_of(thin, 0, 10).ns > 0);
	assert_int_equal(total_of(thin, 99, 9).ns, 0);

	assert_in_range(thin->sites.count, 32, 64);
	frame_for_each_site(row, thin, &thin->units.items[0])
		stacks += labels_get(row->site, "stack") != NULL;
	assert_int_equal(stacks, 5);
	assert_int_equal(thin->counts.count, 100);
	assert_true(thin->counts.items[0].value == 15);
	assert_null(labels_get(thin->counts.items[0].labels, "cpu"));
}

static void test_of_many_processes_and_files_the_heavy_keep_their_names(_unused_ void **state)
{
	FRAME(frame) = frame_between(EPOCH_MS, EPOCH_MS + 1000);
	FRAME(thin) = NULL;
	char name[16];

	put_container(frame, "web", "web");
	for (int i = 0; i < 100; i++) {
		const struct label site[] = { { SITE_HOST, name },
					      { SITE_HOST_KIND, "process" },
					      { SITE_FILE, name } };
		_cleanup_(labels_unrefp) struct labels *labels = NULL;

		snprintf(name, sizeof(name), "job%d", i);
		labels = labels_new(site, ARRAY_SIZE(site));
		frame_add_wait(frame, &(struct wait_row){ .cause = CAUSE_SYSTEM,
							  .culprit = FRAME_NONE,
							  .site = labels,
							  .ns = i == 0 ? 1000 : 10 });
	}
	thin = frame_thin(frame);
	assert_int_equal(thin->waits.count, 2);
	array_for_each(row, &thin->waits) {
		const char *host = labels_get(row->site, SITE_HOST);

		assert_string_equal(host ?: "", row->ns == 1000 ? "job0" : "");
		assert_int_equal(row->ns, host ? 1000 : 990);
	}
}

static void test_a_crowded_frame_has_its_memory_rounded(_unused_ void **state)
{
	static const int64_t bytes[][2] = {
		{ 0, 0 }, { 127, 127 }, { 1000003, 999424 }, { (1 << 30) - 1, 1 << 30 }
	};
	FRAME(frame) = crowded_frame();
	FRAME(thin) = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
		struct usage *usage = &frame->units.items[i].usage;

		usage->has |= 1U << USAGE_MEMORY_BYTES | 1U << USAGE_MEMORY_LIMIT_BYTES;
		usage->figures[USAGE_MEMORY_BYTES] = bytes[i][0];
		usage->figures[USAGE_MEMORY_LIMIT_BYTES] = bytes[i][0];
	}
	thin = frame_thin(frame);
	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
		const struct usage *usage = &thin->units.items[i].usage;

		assert_int_equal(usage->figures[USAGE_MEMORY_BYTES], bytes[i][1]);
		assert_int_equal(usage->figures[USAGE_MEMORY_LIMIT_BYTES], bytes[i][0]);
	}
}

static void test_a_small_frame_is_not_thinned(_unused_ void **state)
{
	FRAME(frame) = frame_with_everything(EPOCH_MS, EPOCH_MS + 1000);
	FRAME(thin) = frame_thin(frame);

	assert_frames_equal(frame, thin);
}

/* Three seconds, with a gap before the last. Returns their sum. */
static struct frame *record(const char *path)
{
	_cleanup_(recording_freep) struct recording *recording = NULL;
	struct frame *sum = frame_new();
	struct error error;

	assert_int_equal(recording_new(path, &recording, &error), 0);
	for (int64_t i = 0; i < 3; i++) {
		FRAME(frame) = frame_with_everything(EPOCH_MS + i * i * 1000,
						     EPOCH_MS + i * i * 1000 + 1000);

		assert_int_equal(recording_add(recording, frame, &error), 0);
		frame_add(sum, frame);
	}
	assert_int_equal(recording_finish(recording, &error), 0);
	return sum;
}

static void test_a_recording_gives_back_its_frames(_unused_ void **state)
{
	const char *path = test_dir_path("odd ?name#%41"), *link = test_dir_path("link");
	FRAME(sum) = record(path);
	struct read_back read = read_back(path, ALL_TIME, 0);

	assert_int_equal(read.slices, 3);
	assert_frames_equal(sum, read.sum);
	frame_unref(read.sum);

	/* This one is copied from a temporary file, as for a pipe. */
	assert_int_equal(truncate(path, 1 << 20) | symlink(path, link), 0);
	frame_unref(record(link));
	read = read_back(path, ALL_TIME, INT64_MAX);
	assert_int_equal(read.slices, 1);
	assert_frames_equal(sum, read.sum);
	frame_unref(read.sum);
}

static void test_an_unfinished_recording_leaves_nothing(_unused_ void **state)
{
	struct recording *recording;
	struct error error;

	assert_int_equal(file_make_directories(test_dir_path("empty")), 0);
	assert_int_equal(recording_new(test_dir_path("empty/file"), &recording, &error), 0);
	recording_free(recording);
	assert_int_equal(rmdir(test_dir_path("empty")), 0);
	assert_int_equal(recording_new(test_dir_path("empty/file"), &recording, &error), -ENOENT);
}

static void assert_refused(const char *path, const char *reason)
{
	struct history_reader *reader;
	struct error error;

	assert_true(history_reader_open(path, &reader, &error) < 0);
	if (!strstr(error.text, path) || !strstr(error.text, reason))
		fail_msg("%s", error.text);
}

static const char *altered_recording(const char *sql)
{
	const char *path = test_dir_path("altered");
	sqlite3 *db;

	frame_unref(record(path));
	assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
	assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(db);
	return path;
}

static void test_what_is_no_recording_is_refused(_unused_ void **state)
{
	const char *path;

	assert_refused("Makefile", "not a file of `cgmeter record`");
	assert_refused("/dev/null", "not a file of `cgmeter record`");
	assert_refused(test_dir_path("missing"), "No such file");
	assert_refused(altered_recording("PRAGMA application_id = 0"), "not a file of");
	assert_refused(altered_recording("PRAGMA user_version = 2"), "a later version");
	assert_refused(altered_recording("DROP TABLE names; CREATE VIEW names AS SELECT 1, 2"),
		       "damaged");
	path = altered_recording("");
	assert_int_equal(truncate(path, 3L * SEGMENT_PAGE_SIZE), 0);
	assert_refused(path, "damaged or incomplete");
}

static void test_a_damaged_row_costs_its_frame(_unused_ void **state)
{
	static const char *const changes[] = {
		"UPDATE frames SET data = substr(data, 1, length(data) - 1) || 'x' WHERE id = 2",
		"UPDATE frames SET data = NULL WHERE id = 2",
		"UPDATE frames SET start_ms = 5, end_ms = 6 WHERE id = 2",
		"DELETE FROM frames WHERE id = 2",
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct read_back read = read_back(altered_recording(changes[i]), ALL_TIME, 0);

		assert_int_equal(read.slices, 2);
		assert_non_null(strstr(read.damage, "damaged"));
		frame_unref(read.sum);
	}
}

/* These files are never made again: every release must read them so. */
static void test_format_1_is_read(_unused_ void **state)
{
	_cleanup_(buf_done) struct buf expected = {};

	assert_int_equal(file_read_all(AT_FDCWD, FIXTURE "sum.txt", 1 << 20, &expected), 0);
	for (int i = 0; i < 4; i++) {
		struct read_back read = read_back(i < 2 ? FIXTURE "recording" : FIXTURE "history",
						  ALL_TIME, i % 2 ? 0 : INT64_MAX);
		_cleanup_(buf_done) struct buf text = {};

		frame_dump(read.sum, &text);
		assert_string_equal(text.data, expected.data);
		assert_string_equal(read.damage, "");
		assert_int_equal(read.slices, i % 2 ? 3 : 1);
		frame_unref(read.sum);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_frame_crosses_the_wire_whole),
		cmocka_unit_test(test_what_a_later_version_adds_is_passed_over),
		cmocka_unit_test(test_thinning_keeps_totals_and_heavy_culprits),
		cmocka_unit_test(test_of_many_processes_and_files_the_heavy_keep_their_names),
		cmocka_unit_test(test_a_crowded_frame_has_its_memory_rounded),
		cmocka_unit_test(test_a_small_frame_is_not_thinned),
		cmocka_unit_test(test_a_recording_gives_back_its_frames),
		cmocka_unit_test(test_an_unfinished_recording_leaves_nothing),
		cmocka_unit_test(test_what_is_no_recording_is_refused),
		cmocka_unit_test(test_a_damaged_row_costs_its_frame),
		cmocka_unit_test(test_format_1_is_read),
	};

	return cmocka_run_group_tests(tests, test_dir_make, test_dir_remove);
}

/*
 * A spool as a crash or a bad disk leaves it. Random bytes would never pass a checksum, so the
 * input says which records to write and how to damage them. Just the unharmed ones must come back,
 * in order, and the spool must work on.
 */
#include "support.h"

#include <stdio.h>

#include "io/spool.h"

#define SEGMENTS 3
#define RECORDS_MAX 16 /* in a segment */

struct expectation {
	struct spool_record records[SEGMENTS * RECORDS_MAX + 1];
	size_t count;
	bool has_loss;
};

static struct spool_record choose_record(struct choices *choices)
{
	struct spool_record record = { .size = choose(choices, 1) % 64 };

	record.time_ms = (int64_t)choose(choices, 8);
	record.samples = 1 + choose(choices, 1);
	record.encoding = choose(choices, 1);
	record.body = (const char *)choose_bytes(choices, &record.size);
	return record;
}

/* Returns the size that is left. */
static size_t damage(struct choices *choices, struct buf *file)
{
	for (size_t count = choose(choices, 1) % 4; count > 0; count--) {
		size_t at = choose(choices, 2) % file->size, length = choose(choices, 1) % 48;
		const uint8_t *bytes = choose_bytes(choices, &length);

		memcpy(file->data + at, bytes, MIN(length, file->size - at));
	}
	return file->size - choose(choices, 1) % 4 / 3 * (choose(choices, 2) % (file->size + 1));
}

static void write_segment(struct choices *choices, unsigned int number,
			  const struct spool_cursor *cursor, struct expectation *expected)
{
	_cleanup_(buf_done) struct buf sound = {}, file = {};
	size_t count = choose(choices, 1) % RECORDS_MAX, starts[RECORDS_MAX + 1] = {}, size;
	struct spool_record records[RECORDS_MAX] = {};
	uint8_t header[SPOOL_RECORD_HEADER_SIZE];
	char path[64];

	spool_pack_segment_header(header);
	buf_add(&sound, header, SPOOL_SEGMENT_HEADER_SIZE);
	for (size_t i = 0; i < count; i++) {
		records[i] = choose_record(choices);
		starts[i] = sound.size;
		spool_pack_record_header(header, &records[i], sound.size);
		buf_add(&sound, header, sizeof(header));
		buf_add(&sound, records[i].body, records[i].size);
	}
	starts[count] = sound.size;
	buf_add(&file, sound.data, sound.size);
	size = damage(choices, &file);
	snprintf(path, sizeof(path), "spool/%016x.seg", number);
	scratch_write(path, file.data, size);

	for (size_t i = 0; i < count; i++) {
		size_t start = starts[i], end = starts[i + 1];

		if (number < cursor->segment ||
		    (number == cursor->segment && start < cursor->offset))
			continue;
		if (end <= size && memcmp(file.data + start, sound.data + start, end - start) == 0)
			expected->records[expected->count++] = records[i];
		else /* A file that was cut between two records shows no sign of it. */
			expected->has_loss |= start < size;
	}
}

static struct spool_cursor write_cursor(struct choices *choices)
{
	struct spool_cursor cursor = { .segment = choose(choices, 1) % (SEGMENTS + 2) };
	uint8_t bytes[SPOOL_CURSOR_SIZE];
	size_t flipped = choose(choices, 1);

	cursor.offset = choose(choices, 2) % 1024;
	spool_pack_cursor(bytes, &cursor);
	if (flipped < sizeof(bytes))
		bytes[flipped] ^= 1;
	scratch_write("spool/cursor", bytes, sizeof(bytes));
	return flipped < sizeof(bytes) ? (struct spool_cursor){} : cursor;
}

static struct spool *restart(struct spool *old)
{
	struct spool *spool;

	spool_free(old);
	spool = spool_new("spool", &(struct spool_limits){ 1 << 20, 1000 });
	CHECK(spool && spool_recover(spool) == 0);
	return spool;
}

static void deliver(struct spool *spool, const struct spool_record *expected)
{
	_cleanup_(buf_done) struct buf storage = {};
	struct spool_record record;

	CHECK(spool_peek(spool, &record, &storage) == 0);
	CHECK(record.time_ms == expected->time_ms && record.samples == expected->samples);
	CHECK(record.encoding == expected->encoding && record.size == expected->size);
	CHECK(memcmp(record.body, expected->body, record.size) == 0);
	spool_remove(spool, spool_first(spool));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct spool_record fresh = { 1, 1, 1, "new", 3 };
	struct choices choices = { data, size };
	size_t restart_at = choose(&choices, 1) % 8;
	struct spool_cursor cursor = write_cursor(&choices);
	struct expectation expected = {};
	struct spool_record record;
	struct spool *spool;

	for (unsigned int number = 1; number <= SEGMENTS; number++)
		write_segment(&choices, number, &cursor, &expected);
	spool = restart(NULL);
	CHECK(!expected.has_loss || spool_stats(spool)->lost[SPOOL_LOSS_DAMAGED] > 0);
	spool_append(spool, &fresh);
	expected.records[expected.count++] = fresh;
	for (size_t i = 0; i < expected.count; i++) {
		if (i == restart_at)
			spool = restart(spool);
		deliver(spool, &expected.records[i]);
	}
	CHECK(!spool_first(spool) && !spool_stats(spool)->samples &&
	      !spool_stats(spool)->disk_bytes);
	spool_free(spool);
	scratch_remove("spool");

	/* And the bytes as they are. */
	spool_segment_version((const char *)data, size);
	spool_parse_cursor((const char *)data, size, &cursor);
	spool_parse_record((const char *)data, size, 0, &record);
	return 0;
}

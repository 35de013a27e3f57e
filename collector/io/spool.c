/*
 * One list holds every waiting record in order: first those on disk, then those in memory. A
 * segment is written by one run only, so a torn end is never written over, and it is unlinked with
 * its last record. While the backend keeps up, files thus go before the kernel writes them out.
 */
#include "io/spool_state.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

/* Space comes back a segment at a time. */
#define SEGMENTS_WHEN_FULL 16
#define SEGMENT_FULL_MAX (4 * 1024 * 1024ULL)
#define AHEAD_TO_REMEMBER_MS 1000

void spool_note_oldest(struct spool *spool)
{
	const struct entry *first = first_entry(spool);

	spool->stats.oldest_ms = first ? first->record.time_ms : 0;
}

struct entry *spool_entry_new(struct spool *spool, const struct spool_record *record)
{
	struct entry *entry = spool->spare_count ? spool->spare_entries[--spool->spare_count]
						 : malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = (struct entry){ .number = ++spool->last_entry, .record = *record };
	entry->record.body = NULL;
	spool->stats.samples += record->samples;
	return entry;
}

static void entry_free(struct spool *spool, struct entry *entry)
{
	spool->stats.samples -= entry->record.samples;
	if (spool->spare_count < SPARE_ENTRIES)
		spool->spare_entries[spool->spare_count++] = entry;
	else
		free(entry);
}

void spool_place_on_disk(struct spool *spool, struct entry *entry, struct segment *segment,
			 uint64_t offset)
{
	entry->segment = segment;
	entry->offset = offset;
	if (segment->entry_count++ == 0)
		spool->stats.disk_bytes += segment->size;
	TAILQ_INSERT_TAIL(&spool->on_disk, entry, link);
}

static void take_from_memory(struct spool *spool, struct entry *entry)
{
	TAILQ_REMOVE(&spool->in_memory, entry, link);
	spool->stats.memory_samples -= entry->record.samples;
	spool->stats.memory_bytes -= stored_size(&entry->record);
	free((char *)TAKE_PTR(entry->record.body));
}

/* Takes the entry out of the lists, and leaves the files alone. */
static void forget(struct spool *spool, struct entry *entry)
{
	struct segment *segment = entry->segment;

	if (segment)
		TAILQ_REMOVE(&spool->on_disk, entry, link);
	else
		take_from_memory(spool, entry);
	if (segment && --segment->entry_count == 0) {
		spool->stats.disk_bytes -= segment->size;
		if (spool->writing == segment)
			spool->writing = NULL;
		free(TAKE(spool->spare_segment, segment));
	}
	entry_free(spool, entry);
	spool_note_oldest(spool);
}

/* For the first entry of either list. */
static void discard(struct spool *spool, struct entry *entry)
{
	if (entry->segment) {
		spool->cursor = (struct spool_cursor){ entry->segment->number,
						       entry->offset + stored_size(&entry->record),
						       spool->stats.accepted_ms };
		/* If this fails, the next run sends again what was delivered. */
		spool_dir_write_cursor(&spool->dir, &spool->cursor);
		if (entry->segment->entry_count == 1)
			spool_dir_unlink(&spool->dir, entry->segment->number);
	}
	forget(spool, entry);
}

static void lose(struct spool *spool, struct entry *entry, enum spool_loss loss)
{
	if (loss == SPOOL_LOSS_FULL && entry->number == spool->peeked)
		spool->peeked_samples_lost = entry->record.samples;
	else
		spool->stats.lost[loss] += entry->record.samples;
	discard(spool, entry);
}

static void settle_peeked(struct spool *spool)
{
	spool->stats.lost[SPOOL_LOSS_FULL] += TAKE(spool->peeked_samples_lost, 0);
}

void spool_forget_disk(struct spool *spool)
{
	while (!TAILQ_EMPTY(&spool->on_disk))
		forget(spool, TAILQ_FIRST(&spool->on_disk));
	spool->loaded = false;
}

struct spool *spool_new(const char *path, const struct spool_limits *limits)
{
	struct spool *spool = calloc(1, sizeof(*spool));

	if (!spool || (path && !(spool->path = strdup(path)))) {
		free(spool);
		return NULL;
	}
	spool->limits = *limits;
	spool->dir = SPOOL_DIR_CLOSED;
	TAILQ_INIT(&spool->on_disk);
	TAILQ_INIT(&spool->in_memory);
	return spool;
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	while (first_entry(spool))
		forget(spool, first_entry(spool));
	/* After the clock has stepped back, the next run needs the cursor's time. */
	if (spool->cursor.time_ms < clock_wall_ms() + AHEAD_TO_REMEMBER_MS)
		spool_dir_remove_if_empty(&spool->dir, spool->path);
	spool_dir_close(&spool->dir);
	while (spool->spare_count)
		free(spool->spare_entries[--spool->spare_count]);
	for (size_t i = 0; i < ARRAY_SIZE(spool->fresh); i++)
		buf_done(&spool->fresh[i].data);
	free(spool->spare_segment);
	free(spool->path);
	free(spool);
}

const char *spool_path(const struct spool *spool)
{
	return spool->path;
}

void spool_set_limits(struct spool *spool, const struct spool_limits *limits)
{
	spool->limits = *limits;
}

const struct spool_stats *spool_stats(const struct spool *spool)
{
	return &spool->stats;
}

int spool_lock(struct spool *spool)
{
	if (spool->path && spool->dir.fd < 0)
		spool->stats.disk_error = spool_dir_open(&spool->dir, spool->path);
	return spool->dir.fd < 0 ? spool->stats.disk_error : 0;
}

/* The segment to append to: the open one, or a new one that has no file yet. */
static struct segment *choose_segment(struct spool *spool)
{
	uint64_t full = MIN(spool->limits.max_size / SEGMENTS_WHEN_FULL, SEGMENT_FULL_MAX);
	struct segment *segment;

	if (spool->writing && spool->writing->size < full && spool->dir.append_fd >= 0)
		return spool->writing;
	spool->writing = NULL;
	segment = TAKE_PTR(spool->spare_segment) ?: malloc(sizeof(*segment));
	if (segment)
		*segment = (struct segment){ ++spool->last_segment, SPOOL_SEGMENT_HEADER_SIZE };
	return segment;
}

/* The entry is in memory, or else new and in no list. */
static int write_entry(struct spool *spool, struct entry *entry, const struct spool_record *record)
{
	uint64_t size = stored_size(record);
	struct segment *segment;
	struct entry *oldest;
	int err;

	while ((oldest = TAILQ_FIRST(&spool->on_disk)) &&
	       spool->stats.disk_bytes + SPOOL_SEGMENT_HEADER_SIZE + size > spool->limits.max_size)
		lose(spool, oldest, SPOOL_LOSS_FULL);
	segment = choose_segment(spool);
	if (!segment)
		return -ENOMEM;
	err = spool_dir_append(&spool->dir, segment->number,
			       segment->entry_count ? segment->size : 0, record);
	if (err < 0) {
		if (segment->entry_count == 0)
			free(segment);
		return err;
	}
	if (entry->record.body)
		take_from_memory(spool, entry);
	spool_place_on_disk(spool, entry, segment, segment->size);
	spool->writing = segment;
	segment->size += size;
	spool->stats.disk_bytes += size;
	spool->has_unlisted_shift |= has_shift(&entry->record);
	return 0;
}

static int write_memory(struct spool *spool)
{
	bool had_memory = !TAILQ_EMPTY(&spool->in_memory);
	struct entry *entry;

	while (spool->loaded && (entry = TAILQ_FIRST(&spool->in_memory))) {
		spool->stats.disk_error = write_entry(spool, entry, &entry->record);
		if (spool->stats.disk_error < 0)
			break;
	}
	if (had_memory && spool->has_unlisted_shift)
		spool_write_clock(spool);
	return spool->stats.disk_error;
}

int spool_recover(struct spool *spool)
{
	if (spool->dir.fd >= 0 && spool_dir_is_deleted(&spool->dir)) {
		while (!TAILQ_EMPTY(&spool->on_disk))
			lose(spool, TAILQ_FIRST(&spool->on_disk), SPOOL_LOSS_DAMAGED);
		spool->loaded = false;
		spool_dir_close(&spool->dir);
	}
	if (spool->path && spool_lock(spool) == 0 && !spool->loaded)
		spool->stats.disk_error = spool_load(spool);
	return write_memory(spool);
}

static void keep_in_memory(struct spool *spool, struct entry *entry, const char *body)
{
	char *copy = malloc(entry->record.size + 1);
	struct entry *oldest;

	if (!copy) {
		spool->stats.lost[SPOOL_LOSS_FULL] += entry->record.samples;
		entry_free(spool, entry);
		return;
	}
	entry->record.body = memcpy(copy, body, entry->record.size);
	TAILQ_INSERT_TAIL(&spool->in_memory, entry, link);
	spool->stats.memory_samples += entry->record.samples;
	spool->stats.memory_bytes += stored_size(&entry->record);
	while (spool->stats.memory_bytes > MIN(spool->limits.max_size, SPOOL_MEMORY_MAX) &&
	       (oldest = TAILQ_FIRST(&spool->in_memory)) && oldest != entry)
		lose(spool, oldest, SPOOL_LOSS_FULL);
}

static void keep_fresh(struct spool *spool, const struct entry *entry,
		       const struct spool_record *record)
{
	struct fresh_body *fresh = &spool->fresh[entry->number % ARRAY_SIZE(spool->fresh)];

	buf_clear(&fresh->data);
	buf_add(&fresh->data, record->body, record->size);
	fresh->entry = fresh->data.failed ? 0 : entry->number;
}

void spool_append(struct spool *spool, const struct spool_record *record)
{
	struct entry *entry = spool_entry_new(spool, record);

	if (!entry) {
		spool->stats.lost[SPOOL_LOSS_FULL] += record->samples;
		return;
	}
	spool->stats.newest_ms = record->time_ms;
	write_memory(spool);
	if (!spool->loaded || !TAILQ_EMPTY(&spool->in_memory) ||
	    (spool->stats.disk_error = write_entry(spool, entry, record)) < 0)
		keep_in_memory(spool, entry, record->body);
	else if (entry->number - first_entry(spool)->number < ARRAY_SIZE(spool->fresh))
		keep_fresh(spool, entry, record);
	spool_note_oldest(spool);
}

void spool_expire(struct spool *spool, int64_t now_ms)
{
	struct entry *first;

	settle_peeked(spool);
	spool_expire_later_versions(spool, now_ms);
	while ((first = first_entry(spool)) &&
	       first->record.time_ms < now_ms - (int64_t)spool->limits.max_age_ms)
		lose(spool, first, SPOOL_LOSS_EXPIRED);
}

uint64_t spool_first(const struct spool *spool)
{
	const struct entry *first = first_entry(spool);

	return first ? first->number : 0;
}

static int read_entry(struct spool *spool, const struct entry *entry, struct spool_record *record,
		      struct buf *storage)
{
	struct fresh_body *fresh = &spool->fresh[entry->number % ARRAY_SIZE(spool->fresh)];
	int err;

	if (entry->number == fresh->entry) {
		fresh->entry = 0;
		*storage = TAKE(fresh->data, *storage);
		*record = entry->record;
		record->body = storage->data;
		return 0;
	}
	if (!entry->segment) {
		buf_clear(storage);
		buf_add(storage, entry->record.body, entry->record.size);
		*record = entry->record;
		record->body = storage->data;
		return storage->failed ? -ENOMEM : 0;
	}
	err = spool_dir_read(&spool->dir, entry->segment->number, entry->offset,
			     stored_size(&entry->record), storage);
	if (err == 0 && spool_parse_record(storage->data, storage->size, entry->offset, record) !=
				SPOOL_PARSE_OK)
		return -EBADMSG;
	record->time_ms = entry->record.time_ms;
	record->shift = entry->record.shift;
	return err;
}

int spool_peek(struct spool *spool, struct spool_record *record, struct buf *storage)
{
	struct entry *first;

	settle_peeked(spool);
	while ((first = first_entry(spool))) {
		int err = read_entry(spool, first, record, storage);

		spool->peeked = first->number;
		/* A shortage passes, and says nothing about the record. */
		if (err == 0 || err == -ENOMEM || err == -EMFILE || err == -ENFILE)
			return err;
		lose(spool, first, SPOOL_LOSS_DAMAGED);
	}
	return -ENODATA;
}

int spool_peek_ahead(struct spool *spool, size_t distance, struct spool_record *record,
		     struct buf *storage, uint64_t *ret_number)
{
	const struct entry *entry = first_entry(spool);

	for (; entry && distance > 0 && next_entry(spool, entry); distance--)
		entry = next_entry(spool, entry);
	if (entry == first_entry(spool))
		return -ENODATA;
	*ret_number = entry->number;
	return read_entry(spool, entry, record, storage);
}

uint64_t spool_remove_until(struct spool *spool, int64_t time_ms)
{
	uint64_t samples = 0;
	struct entry *first;

	while ((first = first_entry(spool)) && first->record.time_ms <= time_ms) {
		samples += first->record.samples;
		discard(spool, first);
	}
	return samples;
}

void spool_remove(struct spool *spool, uint64_t number)
{
	struct entry *on_disk = TAILQ_FIRST(&spool->on_disk);
	struct entry *in_memory = TAILQ_FIRST(&spool->in_memory);

	if (on_disk && on_disk->number == number)
		discard(spool, on_disk);
	else if (in_memory && in_memory->number == number)
		discard(spool, in_memory);
	else if (number == spool->peeked)
		spool->peeked_samples_lost = 0;
}

void spool_move(struct spool *from, struct spool *to)
{
	_cleanup_(buf_done) struct buf storage = {};
	struct spool_record record;

	if (from->has_clock)
		spool_set_clock(to, &from->clock);
	to->stats.accepted_ms = from->stats.accepted_ms;
	while (spool_peek(from, &record, &storage) == 0) {
		spool_append(to, &record);
		spool_remove(from, spool_first(from));
	}
	spool_write_clock(to);
	to->stats.newest_ms = from->stats.newest_ms;
	for (size_t i = 0; i < SPOOL_LOSS_COUNT; i++)
		to->stats.lost[i] += TAKE(from->stats.lost[i], 0);
}

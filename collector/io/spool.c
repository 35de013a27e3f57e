/*
 * One list holds every waiting record in order: first those on disk, then those in memory. A
 * segment is written by one run only, so a torn end is never written over, and it is unlinked with
 * its last record. While the backend keeps up, files thus go before the kernel writes them out.
 */
#include "io/spool.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "io/spool_dir.h"

/* Space comes back a segment at a time. */
#define SEGMENTS_WHEN_FULL 16
#define SEGMENT_FULL_MAX (4 * 1024 * 1024ULL)
#define SEGMENT_READ_MAX (64 * 1024 * 1024LL)
#define AHEAD_TO_REMEMBER_MS 1000
/* With these, a backend that keeps up costs no allocation. */
#define SPARE_ENTRIES 256

struct segment {
	uint64_t number;
	uint64_t size;
	size_t entry_count;
};

struct entry {
	TAILQ_ENTRY(entry) link;
	uint64_t number;
	struct spool_record record; /* has a body, its own, only while in memory */
	struct segment *segment;    /* NULL while in memory */
	uint64_t offset;
};

TAILQ_HEAD(entry_list, entry);

struct spool {
	char *path;
	struct spool_limits limits;
	struct spool_dir dir;
	bool loaded;
	struct entry_list on_disk, in_memory;
	struct segment *writing;
	struct entry *spare_entries[SPARE_ENTRIES];
	size_t spare_count;
	struct segment *spare_segment;
	struct spool_cursor cursor;
	uint64_t last_segment, last_entry;
	/* The record that was peeked at may be on its way, so its loss is counted only later. */
	uint64_t peeked, peeked_samples_lost;
	struct spool_stats stats;
};

static struct entry *first_entry(const struct spool *spool)
{
	return TAILQ_FIRST(&spool->on_disk) ?: TAILQ_FIRST(&spool->in_memory);
}

static void note_oldest(struct spool *spool)
{
	const struct entry *first = first_entry(spool);

	spool->stats.oldest_ms = first ? first->record.time_ms : 0;
}

static uint64_t stored_size(const struct spool_record *record)
{
	return SPOOL_RECORD_HEADER_SIZE + record->size;
}

static struct entry *entry_new(struct spool *spool, const struct spool_record *record)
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

static void place_on_disk(struct spool *spool, struct entry *entry, struct segment *segment,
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
	note_oldest(spool);
}

/* For the first entry of either list. */
static void discard(struct spool *spool, struct entry *entry)
{
	if (entry->segment) {
		spool->cursor = (struct spool_cursor){ entry->segment->number,
						       entry->offset + stored_size(&entry->record),
						       entry->record.time_ms };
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

static void forget_disk(struct spool *spool)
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

/* Lists the sound records from `at` on. After damage it looks for the next header, byte by byte. */
static int load_records(struct spool *spool, struct segment *segment, const struct buf *content,
			uint64_t at)
{
	bool in_damage = false;

	while (at < content->size) {
		struct spool_record record;
		struct entry *entry;

		switch (spool_parse_record(content->data + at, content->size - at, at, &record)) {
		case SPOOL_PARSE_NO_RECORD:
			spool->stats.lost[SPOOL_LOSS_DAMAGED] += !in_damage;
			in_damage = true;
			at++;
			continue;
		case SPOOL_PARSE_BAD_BODY:
			spool->stats.lost[SPOOL_LOSS_DAMAGED] += record.samples;
			break;
		case SPOOL_PARSE_OK:
			entry = entry_new(spool, &record);
			if (!entry)
				return -ENOMEM;
			place_on_disk(spool, entry, segment, at);
			if (TAILQ_EMPTY(&spool->in_memory))
				spool->stats.newest_ms = record.time_ms;
			break;
		}
		in_damage = false;
		at += stored_size(&record);
	}
	return 0;
}

static int load_segment(uint64_t number, const struct stat *status, void *context)
{
	_cleanup_(buf_done) struct buf content = {};
	struct spool *spool = context;
	const struct spool_cursor *cursor = &spool->cursor;
	int err = spool_dir_read(&spool->dir, number, 0, MIN(status->st_size, SEGMENT_READ_MAX),
				 &content);
	uint64_t start = number == cursor->segment ? cursor->offset : 0;
	struct segment *segment;

	if (err < 0 && err != -EIO)
		return err;
	spool->stats.lost[SPOOL_LOSS_DAMAGED] += err < 0;
	spool->last_segment = MAX(spool->last_segment, number);
	if (spool_segment_version(content.data, content.size) > SPOOL_VERSION) {
		if (clock_wall_ms() - status->st_mtime * 1000 <=
		    (int64_t)spool->limits.max_age_ms) {
			spool->stats.newer_segments++;
			return 0;
		}
		spool->stats.lost[SPOOL_LOSS_EXPIRED]++;
		start = content.size;
	}
	segment = malloc(sizeof(*segment));
	if (!segment)
		return -ENOMEM;
	*segment = (struct segment){ .number = number, .size = status->st_size };
	err = number < cursor->segment ? 0
				       : load_records(spool, segment, &content,
						      MAX(start, SPOOL_SEGMENT_HEADER_SIZE));
	if (segment->entry_count > 0)
		return err;
	if (err == 0)
		spool_dir_unlink(&spool->dir, number);
	free(segment);
	return err;
}

static int load(struct spool *spool)
{
	int err;

	spool->cursor = spool_dir_read_cursor(&spool->dir);
	spool->last_segment = spool->cursor.segment;
	spool->stats.newest_ms = spool->stats.newest_ms ?: spool->cursor.time_ms;
	spool->stats.newer_segments = 0;
	err = spool_dir_list(&spool->dir, load_segment, spool);
	if (err < 0) {
		forget_disk(spool);
		return err;
	}
	spool->loaded = true;
	note_oldest(spool);
	/* Takes the cursor's block while there is room, and shows at once if nothing can be
	 * written. */
	return spool_dir_write_cursor(&spool->dir, &spool->cursor);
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
	int err;

	while (!TAILQ_EMPTY(&spool->on_disk) &&
	       spool->stats.disk_bytes + SPOOL_SEGMENT_HEADER_SIZE + size > spool->limits.max_size)
		lose(spool, TAILQ_FIRST(&spool->on_disk), SPOOL_LOSS_FULL);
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
	place_on_disk(spool, entry, segment, segment->size);
	spool->writing = segment;
	segment->size += size;
	spool->stats.disk_bytes += size;
	return 0;
}

static int write_memory(struct spool *spool)
{
	struct entry *entry;

	while (spool->loaded && (entry = TAILQ_FIRST(&spool->in_memory))) {
		spool->stats.disk_error = write_entry(spool, entry, &entry->record);
		if (spool->stats.disk_error < 0)
			break;
	}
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
		spool->stats.disk_error = load(spool);
	return write_memory(spool);
}

static void keep_in_memory(struct spool *spool, struct entry *entry, const char *body)
{
	char *copy = malloc(entry->record.size + 1);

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
	       TAILQ_FIRST(&spool->in_memory) != entry)
		lose(spool, TAILQ_FIRST(&spool->in_memory), SPOOL_LOSS_FULL);
}

void spool_append(struct spool *spool, const struct spool_record *record)
{
	struct entry *entry = entry_new(spool, record);

	if (!entry) {
		spool->stats.lost[SPOOL_LOSS_FULL] += record->samples;
		return;
	}
	spool->stats.newest_ms = record->time_ms;
	write_memory(spool);
	if (!spool->loaded || !TAILQ_EMPTY(&spool->in_memory) ||
	    (spool->stats.disk_error = write_entry(spool, entry, record)) < 0)
		keep_in_memory(spool, entry, record->body);
	note_oldest(spool);
}

void spool_expire(struct spool *spool, int64_t now_ms)
{
	struct entry *first;

	settle_peeked(spool);
	while ((first = first_entry(spool)) &&
	       first->record.time_ms < now_ms - (int64_t)spool->limits.max_age_ms)
		lose(spool, first, SPOOL_LOSS_EXPIRED);
}

uint64_t spool_first(const struct spool *spool)
{
	const struct entry *first = first_entry(spool);

	return first ? first->number : 0;
}

static int read_entry(const struct spool *spool, const struct entry *entry,
		      struct spool_record *record, struct buf *storage)
{
	int err;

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

	while (spool_peek(from, &record, &storage) == 0) {
		spool_append(to, &record);
		spool_remove(from, spool_first(from));
	}
	to->stats.newest_ms = from->stats.newest_ms;
	for (size_t i = 0; i < SPOOL_LOSS_COUNT; i++)
		to->stats.lost[i] += TAKE(from->stats.lost[i], 0);
}

/* What the files of the spool share. */
#pragma once

#include <sys/queue.h>

#include "io/spool.h"
#include "io/spool_dir.h"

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
	/* Of the first two entries, so that a collection's zeros and values need not be read back.
	 */
	struct fresh_body {
		struct buf data;
		uint64_t entry; /* 0 once it has been taken */
	} fresh[2];
	struct spool_cursor cursor;
	uint64_t last_segment, last_entry;
	/* The record that was peeked at may be on its way, so its loss is counted only later. */
	uint64_t peeked, peeked_samples_lost;
	struct spool_clock clock;
	bool has_clock;
	bool has_unlisted_shift;  /* of a record on disk, which the clock file lacks */
	int64_t later_written_ms; /* when the oldest segment of a later version was written */
	struct spool_stats stats;
};

static inline struct entry *first_entry(const struct spool *spool)
{
	return TAILQ_FIRST(&spool->on_disk) ?: TAILQ_FIRST(&spool->in_memory);
}

static inline struct entry *next_entry(const struct spool *spool, const struct entry *entry)
{
	if (entry->segment && !TAILQ_NEXT(entry, link))
		return TAILQ_FIRST(&spool->in_memory);
	return TAILQ_NEXT(entry, link);
}

static inline uint64_t stored_size(const struct spool_record *record)
{
	return SPOOL_RECORD_HEADER_SIZE + record->size;
}

static inline bool has_shift(const struct spool_record *record)
{
	return record->shift.time_ms != 0 || record->shift.start_ms != 0;
}

/* spool.c */
struct entry *spool_entry_new(struct spool *spool, const struct spool_record *record);
void spool_place_on_disk(struct spool *spool, struct entry *entry, struct segment *segment,
			 uint64_t offset);
void spool_forget_disk(struct spool *spool);
void spool_note_oldest(struct spool *spool);

/* spool_load.c */
int spool_load(struct spool *spool);
void spool_expire_later_versions(struct spool *spool, int64_t now_ms);

/* spool_time.c */
void spool_read_clock(struct spool *spool);
void spool_write_clock(struct spool *spool);

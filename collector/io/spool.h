/*
 * A bounded queue of records that outlives the process. When the disk fails it goes on in memory,
 * and moves back when it can. For one thread.
 */
#pragma once

#include "base/buf.h"
#include "io/spool_format.h"

/* The most that waits in memory, if max_size is not less. */
#define SPOOL_MEMORY_MAX (16 * 1024 * 1024ULL)

enum spool_loss {
	SPOOL_LOSS_FULL,
	SPOOL_LOSS_EXPIRED,
	SPOOL_LOSS_DAMAGED,
	SPOOL_LOSS_COUNT,
};

struct spool_limits {
	uint64_t max_size;
	uint64_t max_age_ms;
};

struct spool_stats {
	uint64_t samples;
	uint64_t memory_samples; /* those of them that are not on disk */
	uint64_t disk_bytes;
	uint64_t memory_bytes;
	int64_t oldest_ms; /* of the next record; 0 if there is none */
	int64_t newest_ms; /* of the last record that came in, in this run or the one before */
	uint64_t lost[SPOOL_LOSS_COUNT]; /* samples; one for a stretch that tells no number */
	uint64_t newer_segments;	 /* left alone, because a later release wrote them */
	int disk_error;			 /* why records stay in memory, or 0 */
};

struct spool;

/* Touches no file. With a path of NULL the queue is in memory. */
struct spool *spool_new(const char *path, const struct spool_limits *limits);
/* What is on disk stays there; a directory without records is removed. */
void spool_free(struct spool *spool);
DEFINE_CLEANUP(struct spool *, spool_free)
const char *spool_path(const struct spool *spool);
void spool_set_limits(struct spool *spool, const struct spool_limits *limits);
const struct spool_stats *spool_stats(const struct spool *spool);

/* Makes and locks the directory; -EBUSY if another process has it. */
int spool_lock(struct spool *spool);
/* Locks, reads what an earlier run left, and moves to the disk what waits in memory. Call it at
 * first, and again from time to time. On failure the spool works all the same. */
int spool_recover(struct spool *spool);

/* Drops the oldest records if it has to. */
void spool_append(struct spool *spool, const struct spool_record *record);
/* Drops the first records while they are older than the limit. */
void spool_expire(struct spool *spool, int64_t now_ms);
/* The number of the first record, never used for another; 0 if the spool is empty. */
uint64_t spool_first(const struct spool *spool);
/* Copies out the first sound record; its body is in `storage`. -ENODATA if there is none. */
int spool_peek(struct spool *spool, struct spool_record *record, struct buf *storage);
/* Done with the record of this number. If it was pushed out meanwhile, it is not counted as lost.
 */
void spool_remove(struct spool *spool, uint64_t number);
/* Moves every record to the end of another spool. */
void spool_move(struct spool *from, struct spool *to);

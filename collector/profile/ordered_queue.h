/*
 * Merges the rings' records by time. A round is one pass over all rings. Whatever is older than the
 * newest record of one round was in its ring before the next round began, so after that next round
 * it can be handed on: nothing older is still to come.
 */
#pragma once

#include "base/pool.h"
#include "profile/record.h"

/* Start one as { .size_max = BYTES }. */
struct ordered_queue {
	size_t size_max;
	struct pool *pool;
	struct block *block; /* which takes the next record */
	size_t block_count;
	struct queue_slot *heap;
	size_t count, capacity;
	uint64_t arrivals;
	uint64_t newest_ns, round_limit_ns, delivered_ns;
	uint64_t late; /* records that came after a newer one had been handed on */
};

/* It may call ordered_queue_add(). The record lasts until it returns. */
typedef void ordered_queue_deliver(const struct record *record, void *context);

/*
 * Copies a record in; -ENOBUFS if there is no room. A sample with a copy of its stack may fill
 * three quarters of the queue and one without seven eighths: one lost mapping spoils many samples.
 */
int ordered_queue_add(struct ordered_queue *queue, const struct record *record);
/*
 * Whether records had better wait in their rings, where the oldest is of that time. Not if the
 * queue holds only newer ones, which cannot leave before it.
 */
bool ordered_queue_is_crowded(const struct ordered_queue *queue, uint64_t unread_ns);
/* A record of that time is still in a ring, so this round hands on only older ones. */
void ordered_queue_hold_from(struct ordered_queue *queue, uint64_t time_ns);
void ordered_queue_end_round(struct ordered_queue *queue, ordered_queue_deliver *deliver,
			     void *context);
/* Hands on everything, when no more will come. */
void ordered_queue_flush(struct ordered_queue *queue, ordered_queue_deliver *deliver,
			 void *context);
/* Frees the memory that the queue has not needed since the last call. */
void ordered_queue_trim(struct ordered_queue *queue);
void ordered_queue_done(struct ordered_queue *queue);

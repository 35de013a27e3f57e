/*
 * Merges the rings' records by time. A round is one pass over all rings. Whatever is older than the
 * newest record of one round was in its ring before the next round began, so after that next round
 * it can be handed on: nothing older is still to come.
 */
#pragma once

#include "profile/record.h"
#include "profile/store.h"

/* Start one as { .size_max = BYTES }. */
struct order {
	size_t size_max;
	struct store store;
	struct order_slot *heap;
	size_t count, capacity;
	uint64_t arrivals;
	uint64_t newest_ns, round_limit_ns, delivered_ns;
	uint64_t late; /* records that came after a newer one had been handed on */
};

/* It may call order_add(). The record lasts until it returns. */
typedef void order_deliver(const struct record *record, void *context);

/*
 * Copies a record in; -ENOBUFS if there is no room. A sample with a copy of its stack may fill
 * three quarters of the queue and one without seven eighths: one lost mapping spoils many samples.
 */
int order_add(struct order *order, const struct record *record);
void order_end_round(struct order *order, order_deliver *deliver, void *context);
/* Hands on everything, when no more will come. */
void order_flush(struct order *order, order_deliver *deliver, void *context);
void order_done(struct order *order);

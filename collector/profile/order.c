#include "profile/order.h"

#include <errno.h>

#include "base/macros.h"

struct order_slot {
	uint64_t time_ns;
	uint64_t arrival; /* keeps records of the same time in their ring's order */
	struct record *record;
};

static bool comes_before(const struct order_slot *a, const struct order_slot *b)
{
	return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->arrival < b->arrival;
}

static bool make_room(struct order *order)
{
	size_t capacity = MAX(2 * order->capacity, 256);
	struct order_slot *heap;

	if (order->count < order->capacity)
		return true;
	heap = reallocarray(order->heap, capacity, sizeof(*heap));
	if (!heap)
		return false;
	order->heap = heap;
	order->capacity = capacity;
	return true;
}

static size_t room_for(const struct order *order, const struct record *record)
{
	if (record->type != PERF_RECORD_SAMPLE)
		return order->size_max;
	return order->size_max / 8 * (record->sample.stack_size > 0 ? 6 : 7);
}

int order_add(struct order *order, const struct record *record)
{
	struct order_slot slot = { record->time_ns, order->arrivals++ };
	size_t at;

	if (make_room(order))
		slot.record =
			store_take(&order->store, record_size(record), room_for(order, record));
	if (!slot.record)
		return -ENOBUFS;
	record_copy(slot.record, record);
	for (at = order->count++; at > 0 && comes_before(&slot, &order->heap[(at - 1) / 2]);
	     at = (at - 1) / 2)
		order->heap[at] = order->heap[(at - 1) / 2];
	order->heap[at] = slot;
	order->newest_ns = MAX(order->newest_ns, slot.time_ns);
	order->late += slot.time_ns < order->delivered_ns;
	return 0;
}

static struct record *take_oldest(struct order *order)
{
	struct order_slot *heap = order->heap, last = heap[--order->count];
	struct record *oldest = heap[0].record;
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < order->count; at = child) {
		child += child + 1 < order->count && comes_before(&heap[child + 1], &heap[child]);
		if (!comes_before(&heap[child], &last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return oldest;
}

static void deliver_until(struct order *order, uint64_t limit_ns, order_deliver *deliver,
			  void *context)
{
	while (order->count > 0 && order->heap[0].time_ns <= limit_ns) {
		struct record *record = take_oldest(order);

		order->delivered_ns = MAX(order->delivered_ns, record->time_ns);
		if (deliver)
			deliver(record, context);
		store_give_back(&order->store, record);
	}
}

void order_end_round(struct order *order, order_deliver *deliver, void *context)
{
	deliver_until(order, TAKE(order->round_limit_ns, order->newest_ns), deliver, context);
}

void order_flush(struct order *order, order_deliver *deliver, void *context)
{
	deliver_until(order, UINT64_MAX, deliver, context);
}

void order_done(struct order *order)
{
	order_flush(order, NULL, NULL);
	store_trim(&order->store, 0);
	free(order->heap);
	*order = (struct order){};
}

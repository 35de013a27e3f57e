#include "profile/ordered_queue.h"

#include <errno.h>

#include "base/macros.h"

/*
 * An arena of one chunk, which lies in that chunk. Records leave in about the order in which they
 * came, so a chunk is soon empty and goes back to the pool.
 */
struct block {
	struct arena arena;
	size_t record_count;
};

struct queue_slot {
	uint64_t time_ns;
	uint64_t arrival; /* keeps records of the same time in their ring's queue */
	struct record *record;
	struct block *block;
};

static bool comes_before(const struct queue_slot *a, const struct queue_slot *b)
{
	return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->arrival < b->arrival;
}

static bool make_room(struct ordered_queue *queue)
{
	size_t capacity = MAX(2 * queue->capacity, 256);
	struct queue_slot *heap;

	if (queue->count < queue->capacity)
		return true;
	heap = reallocarray(queue->heap, capacity, sizeof(*heap));
	if (!heap)
		return false;
	queue->heap = heap;
	queue->capacity = capacity;
	return true;
}

static size_t room_for(const struct ordered_queue *queue, const struct record *record)
{
	if (record->type != PERF_RECORD_SAMPLE)
		return queue->size_max;
	return queue->size_max / 8 * (record->sample.stack_size > 0 ? 6 : 7);
}

/* A block with room for size bytes; NULL if the blocks would take more than size_max in all. */
static struct block *find_block(struct ordered_queue *queue, size_t size, size_t size_max)
{
	struct arena arena = { 0 };
	struct block *block;

	if (queue->block && arena_has_room(&queue->block->arena, size))
		return queue->block;
	if ((queue->block_count + 1) * POOL_CHUNK_SIZE > size_max)
		return NULL;
	if (!queue->pool)
		queue->pool = pool_new();
	arena.pool = queue->pool;
	block = arena.pool ? arena_alloc(&arena, sizeof(*block)) : NULL;
	if (!block || !arena_has_room(&arena, size)) {
		arena_done(&arena);
		return NULL;
	}
	block->arena = arena;
	queue->block_count++;
	queue->block = block;
	return block;
}

static void release_record(struct ordered_queue *queue, struct block *block)
{
	if (--block->record_count > 0)
		return;
	if (block == queue->block)
		queue->block = NULL;
	queue->block_count--;
	arena_done(&block->arena);
}

int ordered_queue_add(struct ordered_queue *queue, const struct record *record)
{
	struct queue_slot slot = { record->time_ns, queue->arrivals++ };
	size_t size = record_size(record), at;

	if (make_room(queue))
		slot.block = find_block(queue, size, room_for(queue, record));
	if (!slot.block)
		return -ENOBUFS;
	slot.block->record_count++;
	slot.record = arena_alloc_raw(&slot.block->arena, size);
	record_copy(slot.record, record);
	for (at = queue->count++; at > 0 && comes_before(&slot, &queue->heap[(at - 1) / 2]);
	     at = (at - 1) / 2)
		queue->heap[at] = queue->heap[(at - 1) / 2];
	queue->heap[at] = slot;
	queue->newest_ns = MAX(queue->newest_ns, slot.time_ns);
	queue->late += slot.time_ns < queue->delivered_ns;
	return 0;
}

static struct queue_slot take_oldest(struct ordered_queue *queue)
{
	struct queue_slot *heap = queue->heap, last = heap[--queue->count];
	struct queue_slot oldest = heap[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
		child += child + 1 < queue->count && comes_before(&heap[child + 1], &heap[child]);
		if (!comes_before(&heap[child], &last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return oldest;
}

static void deliver_until(struct ordered_queue *queue, uint64_t limit_ns,
			  ordered_queue_deliver *deliver, void *context)
{
	while (queue->count > 0 && queue->heap[0].time_ns <= limit_ns) {
		struct queue_slot slot = take_oldest(queue);

		queue->delivered_ns = MAX(queue->delivered_ns, slot.time_ns);
		if (deliver)
			deliver(slot.record, context);
		release_record(queue, slot.block);
	}
}

bool ordered_queue_is_crowded(const struct ordered_queue *queue, uint64_t unread_ns)
{
	return queue->block_count * POOL_CHUNK_SIZE > queue->size_max / 4 && queue->count > 0 &&
	       queue->heap[0].time_ns < unread_ns;
}

void ordered_queue_hold_from(struct ordered_queue *queue, uint64_t time_ns)
{
	queue->round_limit_ns = MIN(queue->round_limit_ns, time_ns - 1);
}

void ordered_queue_end_round(struct ordered_queue *queue, ordered_queue_deliver *deliver,
			     void *context)
{
	deliver_until(queue, TAKE(queue->round_limit_ns, queue->newest_ns), deliver, context);
}

void ordered_queue_flush(struct ordered_queue *queue, ordered_queue_deliver *deliver, void *context)
{
	deliver_until(queue, UINT64_MAX, deliver, context);
}

void ordered_queue_trim(struct ordered_queue *queue)
{
	if (queue->pool)
		pool_trim(queue->pool);
}

void ordered_queue_done(struct ordered_queue *queue)
{
	ordered_queue_flush(queue, NULL, NULL);
	pool_free(queue->pool);
	free(queue->heap);
	*queue = (struct ordered_queue){};
}

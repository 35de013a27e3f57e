#include "profile/store.h"

#include <stdint.h>

#include "base/macros.h"

struct store_chunk {
	struct store_chunk *next; /* on the free list */
	uint32_t used, entries;
	char data[];
};

struct entry {
	struct store_chunk *chunk;
	char data[];
};

#define CHUNK_ROOM (STORE_CHUNK_SIZE - sizeof(struct store_chunk))

static struct store_chunk *take_chunk(struct store *store)
{
	struct store_chunk *chunk = store->free ?: malloc(STORE_CHUNK_SIZE);

	if (!chunk)
		return NULL;
	if (store->free) {
		store->free = chunk->next;
		store->chunks_free--;
	}
	store->chunks_in_use++;
	*chunk = (struct store_chunk){};
	return chunk;
}

void *store_take(struct store *store, size_t size, size_t size_max)
{
	struct store_chunk *chunk = store->current;
	struct entry *entry;

	size = roundup(sizeof(*entry) + size, sizeof(uint64_t));
	if (!chunk || chunk->used + size > CHUNK_ROOM) {
		if (size > CHUNK_ROOM || (store->chunks_in_use + 1) * STORE_CHUNK_SIZE > size_max)
			return NULL;
		chunk = take_chunk(store);
		if (!chunk)
			return NULL;
		store->current = chunk;
	}
	entry = (struct entry *)(chunk->data + chunk->used);
	entry->chunk = chunk;
	chunk->used += size;
	chunk->entries++;
	return entry->data;
}

void store_give_back(struct store *store, void *entry)
{
	struct store_chunk *chunk = ((struct entry *)entry - 1)->chunk;

	if (--chunk->entries > 0)
		return;
	if (chunk == store->current)
		store->current = NULL;
	chunk->next = TAKE(store->free, chunk);
	store->chunks_in_use--;
	store->chunks_free++;
}

void store_trim(struct store *store, size_t keep)
{
	for (; store->chunks_free > keep; store->chunks_free--)
		free(TAKE(store->free, store->free->next));
}

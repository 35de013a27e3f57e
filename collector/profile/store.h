/*
 * Memory for queued records, which leave in about the order in which they came. Entries are cut
 * from 64 KiB chunks, and a chunk whose last entry has left goes on a free list.
 */
#pragma once

#include <stddef.h>

#define STORE_CHUNK_SIZE (64 * 1024UL)

struct store_chunk;

/* All zeros is an empty one. */
struct store {
	struct store_chunk *current, *free;
	size_t chunks_in_use, chunks_free;
};

/* NULL if that needs more than size_max bytes of chunks in all, or if there is no memory. */
void *store_take(struct store *store, size_t size, size_t size_max);
void store_give_back(struct store *store, void *entry);
/* Frees the free chunks, but for that many. With every entry back, 0 frees all memory. */
void store_trim(struct store *store, size_t keep);

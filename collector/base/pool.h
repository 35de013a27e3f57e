/*
 * Memory in chunks of 64 KiB. A pool keeps the chunks that come back, so that steady work allocates
 * nothing. An arena cuts small objects from a pool's chunks and gives them all back at once.
 */
#pragma once

#include <stddef.h>

#include "base/macros.h"

#define POOL_CHUNK_SIZE (64 * 1024)

struct pool;
struct chunk;

struct pool *pool_new(void);
/* Every arena must be done by now. */
void pool_free(struct pool *pool);
DEFINE_CLEANUP(struct pool *, pool_free)
/* Frees the chunks that nobody has needed since the last call. */
void pool_trim(struct pool *pool);

struct pool_use {
	size_t chunks; /* in use or not */
	size_t idle;
};

struct pool_use pool_use(struct pool *pool);

/* Start one as { .pool = pool }. Arenas of one pool may live on different threads. */
struct arena {
	struct pool *pool;
	struct chunk *chunks;
	size_t used; /* bytes of the first chunk */
};

/* Zeroed memory, aligned to 8 bytes. NULL if there is none or the size does not fit a chunk. */
void *arena_alloc(struct arena *arena, size_t size);
/* The arena may itself lie in one of its chunks. */
void arena_done(struct arena *arena);

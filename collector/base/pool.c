#include "base/pool.h"

#include <pthread.h>
#include <string.h>

struct chunk {
	struct chunk *next;
	char data[POOL_CHUNK_SIZE - sizeof(struct chunk *)];
};

struct pool {
	pthread_mutex_t lock;
	struct chunk *idle;
	size_t idle_count;
	size_t fewest_idle; /* since the last trim */
	size_t chunk_count;
};

struct pool *pool_new(void)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (pool)
		pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

static struct chunk *pop_idle(struct pool *pool)
{
	struct chunk *chunk = pool->idle;

	pool->idle = chunk->next;
	pool->idle_count--;
	return chunk;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	while (pool->idle)
		free(pop_idle(pool));
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

void pool_trim(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	for (size_t i = 0; i < pool->fewest_idle; i++)
		free(pop_idle(pool));
	pool->chunk_count -= pool->fewest_idle;
	pool->fewest_idle = pool->idle_count;
	pthread_mutex_unlock(&pool->lock);
}

struct pool_use pool_use(struct pool *pool)
{
	struct pool_use use;

	pthread_mutex_lock(&pool->lock);
	use = (struct pool_use){ pool->chunk_count, pool->idle_count };
	pthread_mutex_unlock(&pool->lock);
	return use;
}

static struct chunk *pool_take(struct pool *pool)
{
	struct chunk *chunk;

	pthread_mutex_lock(&pool->lock);
	if (pool->idle) {
		chunk = pop_idle(pool);
		pool->fewest_idle = MIN(pool->fewest_idle, pool->idle_count);
	} else {
		chunk = malloc(sizeof(*chunk));
		pool->chunk_count += chunk != NULL;
	}
	pthread_mutex_unlock(&pool->lock);
	return chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	const size_t room = sizeof(arena->chunks->data);

	if (size > room)
		return NULL;
	size = roundup(size, 8);
	if (!arena->chunks || size > room - arena->used) {
		struct chunk *chunk = pool_take(arena->pool);

		if (!chunk)
			return NULL;
		chunk->next = arena->chunks;
		arena->chunks = chunk;
		arena->used = 0;
	}
	arena->used += size;
	return memset(arena->chunks->data + arena->used - size, 0, size);
}

void arena_done(struct arena *arena)
{
	struct pool *pool = arena->pool;
	struct chunk *chunk = TAKE_PTR(arena->chunks);

	pthread_mutex_lock(&pool->lock);
	while (chunk) {
		struct chunk *next = chunk->next;

		chunk->next = pool->idle;
		pool->idle = chunk;
		pool->idle_count++;
		chunk = next;
	}
	pthread_mutex_unlock(&pool->lock);
}

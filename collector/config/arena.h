/* Allocations that are freed together. A NULL pointer is an empty arena. */
#pragma once

#include "base/macros.h"

struct arena;

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena **arena, size_t count, size_t size);
char *arena_printf(struct arena **arena, const char *format, ...) _printf_(2);
void arena_free(struct arena *arena);
DEFINE_CLEANUP(struct arena *, arena_free)

static inline char *arena_copy(struct arena **arena, const char *text)
{
	return arena_printf(arena, "%s", text);
}

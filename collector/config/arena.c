#include "config/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

struct arena {
	struct arena *next;
	max_align_t data[];
};

void *arena_alloc(struct arena **arena, size_t count, size_t size)
{
	struct arena *block;

	if (size && count > (SIZE_MAX - sizeof(*block)) / size)
		return NULL;
	block = calloc(1, sizeof(*block) + count * size);
	if (!block)
		return NULL;
	block->next = *arena;
	*arena = block;
	return block->data;
}

char *arena_printf(struct arena **arena, const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1, 1);
	if (!text)
		return NULL;
	va_start(args, format);
	vsnprintf(text, (size_t)length + 1, format, args);
	va_end(args);
	return text;
}

void arena_free(struct arena *arena)
{
	while (arena)
		free(TAKE(arena, arena->next));
}

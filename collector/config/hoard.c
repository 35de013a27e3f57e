#include "config/hoard.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

struct hoard {
	struct hoard *next;
	max_align_t data[];
};

void *hoard_alloc(struct hoard **hoard, size_t count, size_t size)
{
	struct hoard *block;

	if (size && count > (SIZE_MAX - sizeof(*block)) / size)
		return NULL;
	block = calloc(1, sizeof(*block) + count * size);
	if (!block)
		return NULL;
	block->next = *hoard;
	*hoard = block;
	return block->data;
}

char *hoard_printf(struct hoard **hoard, const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	text = length < 0 ? NULL : hoard_alloc(hoard, (size_t)length + 1, 1);
	if (!text)
		return NULL;
	va_start(args, format);
	vsnprintf(text, (size_t)length + 1, format, args);
	va_end(args);
	return text;
}

void hoard_free(struct hoard *hoard)
{
	while (hoard)
		free(TAKE(hoard, hoard->next));
}

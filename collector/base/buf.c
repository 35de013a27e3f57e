#include "base/buf.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void buf_done(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){};
}

void buf_clear(struct buf *buf)
{
	buf->size = 0;
	buf->failed = false;
	if (buf->data)
		buf->data[0] = '\0';
}

char *buf_reserve(struct buf *buf, size_t size)
{
	if (size > SIZE_MAX / 4 - buf->size)
		buf->failed = true;
	if (buf->failed)
		return NULL;
	if (buf->size + size >= buf->capacity) {
		size_t capacity = MAX(buf->size + size + 64, buf->capacity * 2);
		char *data = realloc(buf->data, capacity);

		if (!data) {
			buf->failed = true;
			return NULL;
		}
		buf->data = data;
		buf->capacity = capacity;
	}
	return buf->data + buf->size;
}

void buf_commit(struct buf *buf, size_t size)
{
	buf->size += size;
	buf->data[buf->size] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
	char *room = buf_reserve(buf, size);

	if (!room)
		return;
	if (size > 0)
		memcpy(room, data, size);
	buf_commit(buf, size);
}

void buf_add_text(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	size_t size = 64;
	char *room;

	while ((room = buf_reserve(buf, size))) {
		va_list args;
		int length;

		va_start(args, format);
		length = vsnprintf(room, size + 1, format, args);
		va_end(args);
		if (length < 0) {
			buf->failed = true;
		} else if ((size_t)length <= size) {
			buf_commit(buf, length);
			return;
		}
		size = length;
	}
}

/*
 * A growing byte buffer; all zeros is an empty one. Running out of memory is sticky, so a writer
 * appends freely and looks at `failed` once. The data is always followed by a NUL.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct buf {
	char *data; /* NULL until something is added */
	size_t size;
	size_t capacity;
	bool failed;
};

void buf_done(struct buf *buf);
/* Empties the buffer and keeps its memory. */
void buf_clear(struct buf *buf);
/* Room for size more bytes, or NULL. Call buf_commit() with the number that was written. */
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *data, size_t size);
void buf_add_text(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) _printf_(2);

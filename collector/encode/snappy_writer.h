/*
 * Writes Snappy's block format for an encoder that knows which of its bytes repeat earlier ones.
 * The plain message is never built and nothing is searched for, which is a compressor's whole work.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/buf.h"
#include "base/varint.h"

/* The lowest two bits of an element's first byte. The others have its size, less one. */
enum snappy_element {
	SNAPPY_LITERAL = 0,
	SNAPPY_COPY_11_BITS = 1, /* has three bits of its distance there, and its size less four */
	SNAPPY_COPY_16_BITS = 2,
	SNAPPY_COPY_32_BITS = 3,
};

#define SNAPPY_COPY_SIZE_MAX 64
/* Above this size, a literal's first byte only says how many bytes its size has. */
#define SNAPPY_SHORT_LITERAL_MAX 60
#define SNAPPY_HEAD_BYTES_MAX 5

/*
 * A store through `at` may alias any memory. A writer stays in registers only if it is a local
 * variable whose address reaches no real call, which saves a fifth of the encoding.
 */
#define SNAPPY_INLINE static inline __attribute__((always_inline))

struct snappy_writer {
	struct buf *out;
	uint8_t *at, *end;		   /* the room that is left in it */
	uint32_t position;		   /* in the plain message */
	uint32_t copy_distance, copy_size; /* not written yet, as the next copy may continue it */
};

/* Empties the buffer for a new block. That starts with its plain size, for which room is left. */
static inline void snappy_writer_start(struct snappy_writer *writer, struct buf *out)
{
	buf_clear(out);
	buf_add(out, (char[VARINT32_BYTES_MAX]){}, VARINT32_BYTES_MAX);
	*writer = (struct snappy_writer){ out };
}

/* Makes room for that many literals and copies, which stand for `size` bytes in all. */
SNAPPY_INLINE bool snappy_writer_reserve(struct snappy_writer *writer, size_t parts, size_t size)
{
	struct buf *out = writer->out;
	uint8_t *room;

	size += parts * SNAPPY_HEAD_BYTES_MAX + sizeof(uint64_t);
	if (writer->at && size <= (size_t)(writer->end - writer->at))
		return true;
	if (writer->at)
		out->size = (char *)writer->at - out->data;
	room = (uint8_t *)buf_reserve(out, size);
	if (!room)
		return false;
	writer->at = room;
	writer->end = (uint8_t *)out->data + out->capacity;
	return true;
}

/* An element's first byte, and the lowest bytes of a number. */
SNAPPY_INLINE void snappy_put_head(struct snappy_writer *writer, uint8_t first, uint32_t number,
				   unsigned int bytes)
{
	number = htole32(number);
	writer->at[0] = first;
	memcpy(writer->at + 1, &number, sizeof(number));
	writer->at += 1 + bytes;
}

/* Writes the copy that is held back. Call it before the room that was made for it ends. */
SNAPPY_INLINE void snappy_writer_flush(struct snappy_writer *writer)
{
	uint32_t size = TAKE(writer->copy_size, 0), distance = writer->copy_distance;
	unsigned int element = distance <= UINT16_MAX ? SNAPPY_COPY_16_BITS : SNAPPY_COPY_32_BITS;
	unsigned int bytes = distance <= UINT16_MAX ? 2 : 4;

	if (size == 0)
		return;
	for (; size > SNAPPY_COPY_SIZE_MAX; size -= SNAPPY_COPY_SIZE_MAX)
		snappy_put_head(writer, (SNAPPY_COPY_SIZE_MAX - 1) << 2 | element, distance, bytes);
	if (size >= 4 && size < 12 && distance < 1 << 11)
		snappy_put_head(writer, distance >> 8 << 5 | (size - 4) << 2 | SNAPPY_COPY_11_BITS,
				distance, 1);
	else
		snappy_put_head(writer, (size - 1) << 2 | element, distance, bytes);
}

/* A literal of the number's lowest bytes, of which there is at least one. */
SNAPPY_INLINE void snappy_writer_bytes(struct snappy_writer *writer, uint64_t number, uint32_t size)
{
	number = htole64(number);
	snappy_writer_flush(writer);
	writer->at[0] = (size - 1) << 2 | SNAPPY_LITERAL;
	memcpy(writer->at + 1, &number, sizeof(number));
	writer->at += 1 + size;
	writer->position += size;
}

/* The size is not 0. */
SNAPPY_INLINE void snappy_writer_literal(struct snappy_writer *writer, const void *data,
					 uint32_t size)
{
	unsigned int bytes = 0, code = size - 1;

	if (size > SNAPPY_SHORT_LITERAL_MAX) {
		bytes = howmany(32 - __builtin_clz(size - 1), 8);
		code = SNAPPY_SHORT_LITERAL_MAX - 1 + bytes;
	}
	snappy_writer_flush(writer);
	snappy_put_head(writer, code << 2 | SNAPPY_LITERAL, size - 1, bytes);
	writer->at = mempcpy(writer->at, data, size);
	writer->position += size;
}

/* Repeats the bytes at an earlier position. */
SNAPPY_INLINE void snappy_writer_copy(struct snappy_writer *writer, uint32_t from, uint32_t size)
{
	if (writer->position - from != writer->copy_distance)
		snappy_writer_flush(writer);
	writer->copy_distance = writer->position - from;
	writer->copy_size += size;
	writer->position += size;
}

/* Returns the block, which is in the buffer, after a flush. */
static inline const char *snappy_writer_finish(struct snappy_writer *writer, size_t *ret_size)
{
	uint8_t head[VARINT32_BYTES_MAX];
	size_t size = varint_put(head, writer->position);

	*ret_size = (char *)writer->at - writer->out->data - VARINT32_BYTES_MAX + size;
	return memcpy(writer->out->data + VARINT32_BYTES_MAX - size, head, size);
}

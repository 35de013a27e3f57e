/*
 * Writes Snappy's block format for an encoder that knows which of its bytes repeat earlier ones.
 * The plain message is never built and nothing is searched for, which is a compressor's whole work.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/buf.h"
#include "encode/varint.h"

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

struct snappy_writer {
	struct buf *out;
	uint8_t *at;
	uint32_t position;		   /* in the plain message */
	uint32_t copy_distance, copy_size; /* not written yet, as the next copy may continue it */
};

/* Empties the buffer for a new block. That starts with its plain size, for which room is left. */
static inline void snappy_writer_start(struct snappy_writer *writer, struct buf *out)
{
	*writer = (struct snappy_writer){ out };
	buf_clear(out);
	buf_add(out, (char[VARINT_BYTES_MAX]){}, VARINT_BYTES_MAX);
}

/*
 * Makes room for that many literals and copies, which stand for `size` bytes in all.
 * snappy_writer_commit() follows them. False if there is no memory.
 */
static inline bool snappy_writer_reserve(struct snappy_writer *writer, size_t parts, size_t size)
{
	writer->at = (uint8_t *)buf_reserve(writer->out, size + parts * SNAPPY_HEAD_BYTES_MAX);
	return writer->at;
}

/* An element's first byte, and the lowest bytes of a number. */
static inline void snappy_put_head(struct snappy_writer *writer, uint8_t first, uint32_t number,
				   unsigned int bytes)
{
	number = htole32(number);
	writer->at[0] = first;
	memcpy(writer->at + 1, &number, sizeof(number));
	writer->at += 1 + bytes;
}

static inline void snappy_put_copy(struct snappy_writer *writer)
{
	bool is_near = writer->copy_distance <= UINT16_MAX;

	if (writer->copy_size >= 4 && writer->copy_size < 12 && writer->copy_distance < 1 << 11)
		snappy_put_head(writer,
				writer->copy_distance >> 8 << 5 |
					(TAKE(writer->copy_size, 0) - 4) << 2 | SNAPPY_COPY_11_BITS,
				writer->copy_distance, 1);
	while (writer->copy_size > 0) {
		uint32_t size = MIN(writer->copy_size, SNAPPY_COPY_SIZE_MAX);

		snappy_put_head(writer,
				(size - 1) << 2 |
					(is_near ? SNAPPY_COPY_16_BITS : SNAPPY_COPY_32_BITS),
				writer->copy_distance, is_near ? 2 : 4);
		writer->copy_size -= size;
	}
}

/* The size is not 0. */
static inline void snappy_writer_literal(struct snappy_writer *writer, const void *data,
					 uint32_t size)
{
	unsigned int bytes = 0, code = size - 1;

	if (size > SNAPPY_SHORT_LITERAL_MAX) {
		bytes = howmany(32 - __builtin_clz(size - 1), 8);
		code = SNAPPY_SHORT_LITERAL_MAX - 1 + bytes;
	}
	snappy_put_copy(writer);
	snappy_put_head(writer, code << 2 | SNAPPY_LITERAL, size - 1, bytes);
	writer->at = mempcpy(writer->at, data, size);
	writer->position += size;
}

/* Repeats the bytes at an earlier position. */
static inline void snappy_writer_copy(struct snappy_writer *writer, uint32_t from, uint32_t size)
{
	if (writer->position - from != writer->copy_distance)
		snappy_put_copy(writer);
	writer->copy_distance = writer->position - from;
	writer->copy_size += size;
	writer->position += size;
}

static inline void snappy_writer_commit(struct snappy_writer *writer)
{
	snappy_put_copy(writer);
	buf_commit(writer->out, (char *)writer->at - writer->out->data - writer->out->size);
}

/* Returns the block, which is in the buffer, after at least one commit. */
static inline const char *snappy_writer_finish(struct snappy_writer *writer, size_t *ret_size)
{
	uint8_t head[VARINT_BYTES_MAX];
	size_t size = varint_put(head, writer->position);

	*ret_size = writer->out->size - VARINT_BYTES_MAX + size;
	return memcpy(writer->out->data + VARINT_BYTES_MAX - size, head, size);
}

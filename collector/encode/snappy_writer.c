#include "encode/snappy_writer.h"

#include <string.h>

/* A block starts with its uncompressed size, which is known last. This much is left for it. */
#define PREAMBLE_MAX 5
#define TAG_COPY 2
#define COPY_BYTES 3
#define COPY_SIZE_MAX 64
/* From this on, a literal's tag tells in how many more bytes its size is. */
#define LONG_LITERAL 60
#define LITERAL_HEAD_MAX 5

size_t varint_write(uint8_t *out, uint64_t value)
{
	size_t length = 0;

	for (; value >= 0x80; value >>= 7)
		out[length++] = value | 0x80;
	out[length] = value;
	return length + 1;
}

static uint8_t *reserve(struct buf *out, size_t size)
{
	return (uint8_t *)(out->size + size < out->capacity ? out->data + out->size
							    : buf_reserve(out, size));
}

void snappy_writer_flush_copy(struct snappy_writer *writer)
{
	uint32_t left = TAKE(writer->copy_size, 0), distance = writer->copy_distance;
	uint8_t *at = left ? reserve(&writer->out, (left / COPY_SIZE_MAX + 1) * COPY_BYTES) : NULL;

	for (; at && left > 0; at += COPY_BYTES) {
		uint32_t size = MIN(left, COPY_SIZE_MAX);

		at[0] = (size - 1) << 2 | TAG_COPY;
		at[1] = distance;
		at[2] = distance >> 8;
		left -= size;
		writer->out.size += COPY_BYTES;
	}
}

void snappy_writer_add(struct snappy_writer *writer, const void *data, size_t size)
{
	size_t head = 1, rest = size - 1;
	uint8_t *at;

	/* A block begins with a literal, as there is nothing to copy yet. */
	if (writer->position == 0) {
		buf_clear(&writer->out);
		buf_add(&writer->out, (const char[PREAMBLE_MAX]){}, PREAMBLE_MAX);
	}
	snappy_writer_flush_copy(writer);
	writer->position += size;
	at = reserve(&writer->out, LITERAL_HEAD_MAX + size);
	if (!at)
		return;
	if (rest < LONG_LITERAL) {
		at[0] = rest << 2;
	} else {
		for (; rest > 0; rest >>= 8)
			at[head++] = rest;
		at[0] = (LONG_LITERAL + head - 2) << 2;
	}
	memcpy(at + head, data, size);
	writer->out.size += head + size;
}

const char *snappy_writer_finish(struct snappy_writer *writer, size_t *ret_size)
{
	uint8_t preamble[PREAMBLE_MAX];
	size_t length = varint_write(preamble, TAKE(writer->position, 0));

	snappy_writer_flush_copy(writer);
	if (writer->out.failed)
		return NULL;
	*ret_size = writer->out.size - PREAMBLE_MAX + length;
	return memcpy(writer->out.data + PREAMBLE_MAX - length, preamble, length);
}

/*
 * Writes Snappy's block format for a caller that knows where its bytes repeat, which spares both
 * the uncompressed text and the search in it.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* All zeros is a new one. Running out of memory shows in out.failed. */
struct snappy_writer {
	struct buf out;
	uint32_t position;		   /* in the uncompressed text */
	uint32_t copy_distance, copy_size; /* of a copy that is not written yet, as it may grow */
};

/* The size is not 0. */
void snappy_writer_add(struct snappy_writer *writer, const void *data, size_t size);
void snappy_writer_flush_copy(struct snappy_writer *writer);

/* The furthest that a copy with an offset of two bytes reaches. */
#define SNAPPY_DISTANCE_MAX UINT16_MAX

/*
 * Adds bytes that were last added to this block ending at *end, or never if that is 0. Sets *end
 * for the next time.
 */
static inline void snappy_writer_repeat(struct snappy_writer *writer, const void *data,
					uint32_t size, uint32_t *end)
{
	uint32_t distance = writer->position + size - *end;

	if (*end == 0 || distance > SNAPPY_DISTANCE_MAX) {
		snappy_writer_add(writer, data, size);
	} else {
		if (writer->copy_distance != distance)
			snappy_writer_flush_copy(writer);
		writer->copy_distance = distance;
		writer->copy_size += size;
		writer->position += size;
	}
	*end = writer->position;
}

/* Ends the block, and returns it; NULL without memory. It lasts until the next one is begun. */
const char *snappy_writer_finish(struct snappy_writer *writer, size_t *ret_size);

#define VARINT_BYTES_MAX 10

/* Writes a number as protobuf and Snappy do, and returns its length. */
size_t varint_write(uint8_t *out, uint64_t value);

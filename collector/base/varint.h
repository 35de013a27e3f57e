/* The numbers of protobuf and Snappy: seven bits a byte, the lowest first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define VARINT32_BYTES_MAX 5
#define VARINT64_BYTES_MAX 10

/* Returns how many bytes it has written. */
static inline size_t varint_put(uint8_t *out, uint64_t number)
{
	size_t size = 0;

	for (; number >= 0x80; number >>= 7)
		out[size++] = number | 0x80;
	out[size++] = number;
	return size;
}

/* Reads one and moves past it. It checks no bounds, so it is only for what varint_put() wrote. */
static inline uint64_t varint_take(const uint8_t **at)
{
	uint64_t number = 0;

	for (int shift = 0;; shift += 7) {
		uint8_t byte = *(*at)++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
}

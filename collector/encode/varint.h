/* The lengths of protobuf and Snappy: seven bits a byte, the lowest first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define VARINT_BYTES_MAX 5

/* Returns how many bytes it has written. */
static inline size_t varint_put(uint8_t out[static VARINT_BYTES_MAX], uint32_t number)
{
	size_t size = 0;

	for (; number >= 0x80; number >>= 7)
		out[size++] = number | 0x80;
	out[size++] = number;
	return size;
}

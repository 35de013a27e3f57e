/* Tables whose items each begin with a 64-bit address, and are sorted by it. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* How many items start at or before the address. */
static inline size_t sorted_count_up_to(const struct buf *table, size_t item_size, uint64_t address)
{
	size_t low = 0, high = table->size / item_size;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (*(const uint64_t *)(table->data + middle * item_size) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The last of those, or NULL. */
static inline void *sorted_find(const struct buf *table, size_t item_size, uint64_t address)
{
	size_t count = sorted_count_up_to(table, item_size, address);

	return count ? table->data + (count - 1) * item_size : NULL;
}

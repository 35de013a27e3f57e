#include "base/array.h"

/* Room that is never used still counts against RLIMIT_DATA, so large arrays grow in small steps. */
#define DOUBLED_BYTES_MAX (4UL << 20)

bool array_set_capacity(void *items, uint32_t *capacity, uint32_t wanted, size_t item_size)
{
	void *moved = reallocarray(*(void **)items, wanted, item_size);

	if (!moved)
		return false;
	*(void **)items = moved;
	*capacity = wanted;
	return true;
}

bool array_make_room(void *items, uint32_t count, uint32_t *capacity, size_t item_size)
{
	uint32_t step = *capacity * item_size < DOUBLED_BYTES_MAX ? *capacity : *capacity / 8;
	uint32_t larger = MAX(*capacity + step, 16);

	return count < *capacity ||
	       (larger > count && array_set_capacity(items, capacity, larger, item_size));
}

/* perf's portable names: hardware, software and cache events. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct generic_event {
	char name[40]; /* the canonical one */
	uint32_t type;
	uint64_t config;
};

/* Takes any case and any of perf's aliases. */
bool generic_find(const char *name, struct generic_event *ret);
/* Steps through all of them, from index 0 until it returns false. */
bool generic_at(unsigned int index, struct generic_event *ret);

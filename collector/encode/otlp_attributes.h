/* Lists of OTLP attributes, built in an arena. Strings are borrowed. */
#pragma once

#include <otlp.pb-c.h>

#include "model/batch.h"

/* Running out of memory is sticky, as in a buf. */
struct attributes {
	struct arena *arena;
	Otlp__KeyValue **items;
	size_t count, capacity;
	bool failed;
};

/* The labels that the sample has in Remote-Write. */
struct attributes otlp_point_attributes(struct arena *arena, const struct sample *sample);
/*
 * A unit in the words of the semantic conventions. `info` are the own labels of its
 * cgmeter_container_info, and `extra` the user's attributes; either may be NULL.
 */
struct attributes otlp_resource_attributes(struct arena *arena, const struct labels *unit,
					   const struct labels *info, const struct labels *extra);

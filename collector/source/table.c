#include "source/source.h"

extern const struct source_ops usage_source;
extern const struct source_ops counters_source;
extern const struct source_ops locks_source;
extern const struct source_ops sched_source;

/* clang-format off */
const struct source_ops *const source_table[] = {
	&usage_source,
	&counters_source,
	&locks_source,
	&sched_source, /* last: see switch_hook_get() */
	NULL,
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(source_table) - 1 <= UNIT_SLOTS,
	       "each source needs a slot in struct unit");

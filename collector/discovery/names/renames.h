/* Follows `docker rename` and `podman rename`, by reading the runtimes' files again now and then.
 */
#pragma once

#include "discovery/names/runtime_read.h"

/* All zeros but the first four members at first. */
struct renames {
	struct worker *worker;
	const struct units *units;
	void (*renamed)(void *context, struct unit *unit);
	void *context;
	unsigned int collections;
	LIST_HEAD(, rename_check) checks;
};

/* Call at each collection. */
void renames_check(struct renames *renames, const char *root);
void renames_done(struct renames *renames);

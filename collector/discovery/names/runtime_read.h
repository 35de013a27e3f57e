/* runtime_files_read() as a job for a worker, on a copy of what it needs of a unit. */
#pragma once

#include "base/worker.h"
#include "model/unit.h"

struct runtime_read;

/* Calls back on the loop, with the read still to be taken. NULL if there is no memory. */
struct runtime_read *runtime_read_start(struct worker *worker, const char *root,
					const struct unit *unit, void (*finished)(void *context),
					void *context);
/*
 * Frees a finished read, and does to the identity what runtime_files_read() would have done.
 * -ESTALE if the identity has changed meanwhile in what the search depends on.
 */
int runtime_read_take(struct runtime_read *read, struct identity *identity);
/* Likewise for a container that has a name, or with NULL for none. Returns whether it has been
 * renamed. */
bool runtime_read_take_new_name(struct runtime_read *read, struct identity *identity);
void runtime_read_cancel(struct worker *worker, struct runtime_read *read);

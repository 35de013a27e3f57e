/*
 * Some programs copy their code onto huge pages, and put those in the place of the file's. The
 * kernel then reports anonymous memory, in the middle of what is left of the file's mappings.
 */
#pragma once

#include "profile/tasks.h"

/* If the mapping is such a copy, makes it one of the file again. Looks only once at each. */
bool moved_text_restore(struct tasks *tasks, const struct process *process,
			struct mapping *mapping);

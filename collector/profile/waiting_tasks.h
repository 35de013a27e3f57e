/*
 * Takes the stacks of tasks whose wait has been sampled and has not ended: see
 * bpf/wait_sample.bpf.h. A task that gets a CPU meanwhile gives its stack itself.
 */
#pragma once

#include "profile/record.h"

/* Calls back with a sample for each, until that returns false. */
void waiting_tasks_read(const struct wait_descriptors *descriptors, const char *proc,
			uint32_t stack_size, bool (*each)(struct record *record, void *context),
			void *context);
/* The same for the time of samples whose ring was full. These have no task and no stack. */
void waiting_tasks_read_stackless(const struct wait_descriptors *descriptors,
				  bool (*each)(struct record *record, void *context),
				  void *context);

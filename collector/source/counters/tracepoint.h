/* Tracepoints as events: "sched:sched_wakeup". */
#pragma once

#include <stdint.h>

/* Opens the `events` folder of tracefs, even where it is not mounted if privileges allow. */
int tracepoints_open(const char *sys);
int tracepoint_find(int events_fd, const char *name, uint64_t *ret_id);
void tracepoints_list(int events_fd, void (*each)(const char *name, void *context), void *context);

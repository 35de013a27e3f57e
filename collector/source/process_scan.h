/*
 * Finds the oldest process of some units by a scan of /proc, for an agent in another PID namespace:
 * there, cgroup.procs lists only zeros. The scan has a thread, since reading a process's cgroups
 * can wait for the kernel's cgroup_mutex.
 */
#pragma once

#include "base/loop.h"
#include "model/unit.h"

struct process_scan;

/* Is called on the loop's thread, for each unit that has a process. */
typedef void process_found_fn(void *context, uint64_t unit_id, pid_t pid);

int process_scan_new(const char *proc, struct loop *loop, process_found_fn *found, void *context,
		     struct process_scan **ret);
void process_scan_free(struct process_scan *scan);
/* While it is, neither of the next two may be called. */
bool process_scan_is_running(const struct process_scan *scan);
void process_scan_add(struct process_scan *scan, const struct unit *unit);
/* For the units that have been added. It returns after a tenth of a second, done or not. */
void process_scan_run(struct process_scan *scan);

/* Whether a /proc/PID/cgroup names that cgroup or one below. Its paths may be relative. */
bool process_is_in_cgroup(const char *cgroups_text, const char *path);

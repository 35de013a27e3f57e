/*
 * Notices CPUs that go and come. A CPU that goes offline stops its events for good, and their reads
 * freeze without an error, so each CPU has a sentinel event whose clock shows that.
 */
#pragma once

#include "base/cpus.h"
#include "base/error.h"
#include "base/loop.h"

struct hotplug;

/*
 * Call it before opening counters. suspect() is
 * called when the kernel announces a change; where it does not, regular checks find it later.
 */
int hotplug_new(const char *sys, struct loop *loop, void (*suspect)(void *context), void *context,
		struct hotplug **ret, struct error *error);
void hotplug_free(struct hotplug *hotplug);
DEFINE_CLEANUP(struct hotplug *, hotplug_free)
/* Whether anything changed since the last call. restarted gets the CPUs that came online. */
bool hotplug_check(struct hotplug *hotplug, const char *sys, struct cpus *restarted);

/* Groups containers by their pod, and tells which one is its sandbox. */
#pragma once

#include "model/cgroupfs.h"

struct pod_units {
	const struct unit *oldest; /* of those that live; may be NULL */
	const struct unit *named;  /* one that has the pod's names; may be NULL */
	void *network_owner;	   /* the caller's */
};

/* All zeros is none. */
struct pods {
	struct idmap by_uid; /* from its hash to a struct pod_units */
};

/* Replaces the grouping. It holds until a unit is freed. */
void pods_group(struct pods *pods, const struct units *units);
void pods_done(struct pods *pods);
/* NULL for a unit that is in no pod. */
struct pod_units *pods_find(const struct pods *pods, const struct unit *unit);
bool pods_is_sandbox(const struct pods *pods, const struct unit *unit);
/* False if the pod is not known to have a cgroup of its own. */
bool pod_cgroup_path(const struct pod_units *pod, char out[static PATH_MAX]);

static inline bool unit_is_reported(const struct unit *unit)
{
	return unit->tagged && !unit->folded;
}

#include "source/cadvisor/pods.h"

#include <string.h>

#include "base/hash.h"

static void add_container(struct pods *pods, const struct unit *unit)
{
	uint64_t key = hash_text(hash_seed(), unit->identity.pod_uid);
	struct pod_units *pod = idmap_ensure(&pods->by_uid, key, sizeof(*pod));

	if (!pod)
		return;
	if (!unit->ended && (!pod->oldest || unit->id < pod->oldest->id))
		pod->oldest = unit;
	if (unit_is_reported(unit) && unit->identity.pod)
		pod->named = unit;
}

static bool drop_pod(void *pod, _unused_ void *context)
{
	free(pod);
	return true;
}

void pods_group(struct pods *pods, const struct units *units)
{
	idmap_prune(&pods->by_uid, drop_pod, NULL);
	units_for_each(unit, units)
		if (unit->identity.pod_uid && unit->kind == UNIT_CONTAINER)
			add_container(pods, unit);
}

void pods_done(struct pods *pods)
{
	idmap_prune(&pods->by_uid, drop_pod, NULL);
	idmap_done(&pods->by_uid);
}

struct pod_units *pods_find(const struct pods *pods, const struct unit *unit)
{
	const char *uid = unit->identity.pod_uid;

	return uid ? idmap_get(&pods->by_uid, hash_text(hash_seed(), uid)) : NULL;
}

/* Nothing names a sandbox. It is made before its pod's containers, and outlives them. */
bool pods_is_sandbox(const struct pods *pods, const struct unit *unit)
{
	const struct pod_units *pod = pods_find(pods, unit);

	return pod && pod->oldest == unit && !unit->identity.container &&
	       (pod->named != unit || unit->identity.is_sandbox);
}

/*
 * Only a path that names its pod gives a QoS class. Where the runtime's cgroup driver is not the
 * kubelet's, the container's own name does, as SLICE:RUNTIME:ID, and the parent is the runtime's.
 */
bool pod_cgroup_path(const struct pod_units *pod, char out[static PATH_MAX])
{
	return pod->oldest && pod->oldest->identity.qos &&
	       !strchr(strrchr(pod->oldest->path, '/'), ':') &&
	       cgroup_parent_path(out, pod->oldest->path)[0];
}

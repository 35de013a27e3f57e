#include "model/unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "model/frame.h"

void identity_done(struct identity *identity)
{
	free(identity->container_id);
	free(identity->pod_uid);
	free(identity->runtime);
	free(identity->qos);
	free(identity->name);
	free(identity->namespace);
	free(identity->pod);
	free(identity->container);
	free(identity->image);
	free(identity->workload);
	free(identity->presets);
	labels_unref(identity->pod_labels);
	labels_unref(identity->runtime_labels);
	*identity = (struct identity){};
}

void identity_prefix(struct identity *identity, const char *owner)
{
	char *name;
	int length;

	if (identity->is_prefixed || (!identity->name && !identity->container_id))
		return;
	if (identity->name)
		length = asprintf(&name, "%s:%s", owner, identity->name);
	else
		length = asprintf(&name, "%s:%.*s", owner, SHORT_ID_LENGTH, identity->container_id);
	/* Without memory, no name is better than another's. */
	free(identity->name);
	identity->name = length < 0 ? NULL : name;
	identity->is_prefixed = true;
}

void identity_prefix_with_user(struct identity *identity)
{
	char owner[32];

	snprintf(owner, sizeof(owner), "user-%u", identity->user);
	identity_prefix(identity, owner);
}

int units_init(struct units *units)
{
	*units = (struct units){};
	TAILQ_INIT(&units->list);
	units->other = units_add(units, 0, "/", UNIT_OTHER, &(struct identity){});
	units->agent = units_add(units, UNIT_AGENT_ID, "cgmeter", UNIT_AGENT, &(struct identity){});
	if (!units->other || !units->agent)
		return -ENOMEM;
	return idmap_put(&units->by_cgroup, UNIT_AGENT_ID, units->agent);
}

void units_done(struct units *units)
{
	while (!TAILQ_EMPTY(&units->list))
		units_remove(units, TAILQ_FIRST(&units->list));
	idmap_done(&units->by_cgroup);
}

struct unit *units_add(struct units *units, uint64_t id, const char *path, enum unit_kind kind,
		       struct identity *identity)
{
	struct unit *unit = calloc(1, sizeof(*unit) + strlen(path) + 1);

	if (!unit)
		return NULL;
	unit->id_label =
		labels_new(&(struct label){ "id", kind == UNIT_OTHER ? "other" : path }, 1);
	if (!unit->id_label) {
		free(unit);
		return NULL;
	}
	unit->key = frame_unit_key(labels_get(unit->id_label, "id"));
	unit->id = id;
	unit->path = strcpy((char *)(unit + 1), path);
	unit->kind = kind;
	unit->identity = TAKE(*identity, (struct identity){});
	unit->born_ms = clock_wall_ms();
	TAILQ_INSERT_TAIL(&units->list, unit, link);
	units->count++;
	if (unit->identity.user) {
		LIST_INSERT_HEAD(&units->of_users, unit, user_link);
		units->user_count++;
	}
	return unit;
}

void units_remove(struct units *units, struct unit *unit)
{
	TAILQ_REMOVE(&units->list, unit, link);
	units->count--;
	if (unit->identity.user) {
		LIST_REMOVE(unit, user_link);
		units->user_count--;
	}
	identity_done(&unit->identity);
	labels_unref(unit->id_label);
	labels_unref(unit->info);
	free(unit);
}

struct unit *units_lookup(const struct units *units, uint64_t cgroup_id)
{
	struct unit *unit;

	if (cgroup_id_is_pair(cgroup_id)) {
		unit = idmap_get(&units->by_cgroup, cgroup_id & ~CGROUP_ID_LOW_BITS);
		if (unit && unit_is_v1_only(unit))
			return unit;
		cgroup_id &= CGROUP_ID_LOW_BITS;
	}
	return idmap_get(&units->by_cgroup, cgroup_id);
}

struct unit *units_find(const struct units *units, uint64_t cgroup_id)
{
	return units_lookup(units, cgroup_id) ?: units->other;
}

void unit_note_v2_cgroup(struct unit *unit, uint64_t cgroup_id)
{
	for (; unit && unit_is_v1_only(unit); unit = unit->parent)
		unit->v2_id = cgroup_id & CGROUP_ID_LOW_BITS;
}

/* Units, the things that are measured, and the table that finds the unit of any cgroup. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/idmap.h"
#include "bpf/cgroup_id.h"
#include "bpf/cgroup_stats.h"
#include "model/labels.h"

#define UNIT_SLOTS 11
/* Stands in for a cgroup id in the unit of the agent's own threads. */
#define UNIT_AGENT_ID AGENT_CGROUP_ID
/* An ended unit is in this many more batches. */
#define UNIT_LINGER_BATCHES 2
/* Of the hex id of a container: all of it, and the part that people know it by. */
#define LONG_ID_LENGTH 64
#define SHORT_ID_LENGTH 12

enum unit_kind {
	UNIT_NONE,  /* a cgroup that rolls up into the unit above it */
	UNIT_OTHER, /* the root: whatever belongs to no other unit */
	UNIT_AGENT, /* the agent's own threads, as the BPF sources and the profiler tell them */
	UNIT_CONTAINER,
	UNIT_MACHINE,
	UNIT_SERVICE,
	UNIT_INCLUDED, /* by cgroups.include */
};

enum unit_origin {
	UNIT_AT_START, /* was there when the agent started */
	UNIT_BORN,     /* its cgroup was made later */
	UNIT_ADOPTED,  /* an older cgroup that a reload, new room or a rename made a unit */
};

/* What a unit is. The strings are its own; NULL means unknown. */
struct identity {
	/* From the cgroup's path. */
	char *container_id;
	char *pod_uid;
	char *runtime;
	char *qos;
	char *name; /* of a service, a machine, or a container outside Kubernetes */
	bool is_sandbox;
	size_t outer_length; /* of the path of the container that a pod lies in; 0 if there is none
			      */
	uid_t user;	     /* who chose that path, in a delegated cgroup; 0 if root did */
	bool is_prefixed;    /* see identity_prefix() */
	/* From the node's files and the Kubernetes API. */
	char *namespace;
	char *pod;
	char *container;
	char *image;
	char *workload;
	struct labels *pod_labels;
	struct labels *runtime_labels; /* those that Docker keeps with the container */
	int64_t file_changed_ns; /* the modification time of the runtime's file; 0 if none was read
				  */
	char *presets;		 /* what the pod's annotation asks for; unchecked */
};

void identity_done(struct identity *identity);
/* Makes the name OWNER:NAME, once. Without a name, the short container id stands in. */
void identity_prefix(struct identity *identity, const char *owner);
/* The same with user-UID as the owner. */
void identity_prefix_with_user(struct identity *identity);

struct unit {
	uint64_t id;	/* of its cgroup; see bpf/cgroup_id.h */
	uint64_t v2_id; /* if it has v1 cgroups only: the v2 cgroup of its tasks; 0 if unknown */
	char *path;
	struct labels *id_label; /* just the label `id` */
	uint64_t key;		 /* the same for all units with that label; see frame.h */
	struct labels *info;	 /* as cgmeter_container_info last had them, or NULL */
	enum unit_kind kind;
	enum unit_origin origin;
	struct identity identity;
	struct unit *parent; /* the unit that encloses it; NULL for `other` and after its end */
	int64_t born_ms;
	bool ended;
	bool tagged;	       /* its labels are settled */
	bool folded;	       /* its work is counted as another unit's */
	bool hit_cpu_limit;    /* since its usage was last read; its own, or one above it */
	bool hit_memory_limit; /* likewise */
	uint64_t memory_bytes; /* as its usage was last read; 0 if it was not */
	uint64_t refaults;     /* of file pages, as of the last time that it lacked memory */
	/* Of its cgroups that were removed. That is all of its time, if it was born and has ended.
	 */
	struct cgroup_time removed;
	/* After its end: CPU time that is still in that of its v2 cgroup, which was not known then.
	 */
	uint64_t unclaimed_cpu_ns;
	uint64_t counted_oom_kills; /* as its cgroup's file last had them */
	uint64_t most_oom_kills;    /* that were counted: a memory cgroup can be made anew */
	uint64_t removed_oom_kills; /* of its v1 memory cgroup at its removal */
	uint64_t traced_oom_kills;  /* that BPF has seen, which may be after the file is gone */
	unsigned int batches_since_end;
	struct unit_series *unit_series; /* the series store's */
	void *slots[UNIT_SLOTS];	 /* one for each source */
	TAILQ_ENTRY(unit) link;
	LIST_ENTRY(unit) user_link;
};

struct units {
	TAILQ_HEAD(, unit) list; /* `other` first; has ended units until their last batch */
	size_t count;
	LIST_HEAD(, unit) of_users; /* those of them that have identity.user */
	size_t user_count;
	struct unit *other, *agent;
	struct idmap by_cgroup; /* every known cgroup, also lately removed ones, to its unit */
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define units_for_each(item, units) \
	for (struct unit *item = TAILQ_FIRST(&(units)->list); item; item = TAILQ_NEXT(item, link))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Starts a table that holds `other` and the agent's unit. */
int units_init(struct units *units);
void units_done(struct units *units);
/* Appends a unit, which takes over the identity. NULL if there is no memory. */
struct unit *units_add(struct units *units, uint64_t id, const char *path, enum unit_kind kind,
		       struct identity *identity);
void units_remove(struct units *units, struct unit *unit);

/* Whether it is blamed as the host, not as a neighbour. */
static inline bool unit_is_of_host(const struct unit *unit)
{
	return unit->kind == UNIT_OTHER || unit->kind == UNIT_AGENT || unit->kind == UNIT_SERVICE;
}

/* The unit that the work of a cgroup, or of a pair of cgroups, belongs to: never NULL. */
struct unit *units_find(const struct units *units, uint64_t cgroup_id);
/* The same, but NULL for a cgroup that is not known. */
struct unit *units_lookup(const struct units *units, uint64_t cgroup_id);

/* Whether it lacks a v2 cgroup, on a host that has both versions. */
static inline bool unit_is_v1_only(const struct unit *unit)
{
	return cgroup_id_is_pair(unit->id);
}

/* Learns v2_id from an id that units_find() gave this unit for. */
void unit_note_v2_cgroup(struct unit *unit, uint64_t cgroup_id);

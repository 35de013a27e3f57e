/*
 * Reads the traffic of containers' network namespaces, each once, through a process in it. The
 * node's own namespace is left out, so a container that shares it does not repeat its traffic.
 */
#pragma once

#include <net/if.h>

#include "source/source.h"

enum traffic_figure {
	TRAFFIC_BYTES,
	TRAFFIC_PACKETS,
	TRAFFIC_ERRORS,
	TRAFFIC_DROPPED,
	TRAFFIC_FIGURES,
};

struct interface {
	char name[IFNAMSIZ];
	uint64_t received[TRAFFIC_FIGURES], sent[TRAFFIC_FIGURES];
};

struct traffic {
	ARRAY(struct interface) interfaces; /* without loopback, veth and Docker's bridge */
	/* Over those, since the round before. 0 at first, unless the namespace was born since. */
	uint64_t received_bytes, sent_bytes;
};

/* Set env, and leave the rest zero. */
struct networks {
	const struct source_env *env;
	struct idmap processes;	   /* by the unit's id */
	struct idmap totals;	   /* by a hash of the namespace and its owner */
	struct idmap seen;	   /* the namespaces and pods of this round */
	struct process_scan *scan; /* NULL until it is needed */
	uint64_t round, scanned_at_ns;
	uint64_t node_inode; /* of its namespace; 0 while the agent does not see its processes */
	bool has_read_init;
	char *init_cgroups; /* as /proc has them for PID 1; may be NULL */
	struct traffic node_traffic;
	struct buf text;
};

/* Starts a round. */
void networks_read(struct networks *networks);
/* Calls back with the oldest container in each namespace. In a pod, that is its unnamed sandbox. */
void networks_for_each(const struct networks *networks,
		       void (*each)(void *context, struct unit *unit,
				    const struct traffic *traffic),
		       void *context);
/* The node's own interfaces. NULL if the agent does not see the node's processes. */
const struct traffic *networks_read_node(struct networks *networks);

static inline bool networks_see_node(const struct networks *networks)
{
	return networks->node_inode != 0;
}

/* A process of the unit as paths.proc has it, or 0. It may have ended since the last round. */
pid_t networks_find_process(const struct networks *networks, const struct unit *unit);
void networks_done(struct networks *networks);

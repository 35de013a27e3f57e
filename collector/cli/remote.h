/* Snapshots from the agent that runs on this node. */
#pragma once

#include "base/error.h"
#include "model/batch.h"

/* Has the agent at a listen address collect now. -ECONNREFUSED if there is no agent. */
int remote_snapshot(const char *listen, struct pool *pool, struct batch **ret,
		    uint64_t *ret_interval_ns, struct error *error);
/* The agent's last collection: what it exports, and nothing else. Makes it collect nothing. */
int remote_collection(const char *listen, struct pool *pool, struct batch **ret,
		      uint64_t *ret_interval_ns, struct error *error);

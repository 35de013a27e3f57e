/* Our copy of the cgroup tree. It decides which cgroups are units, and keeps the unit table. */
#pragma once

#include "config/config.h"
#include "model/unit.h"

/* Further units roll up into the one above them until there is room. */
#define TREE_UNITS_MAX 16384

struct cgroup_node {
	uint64_t id;
	struct cgroup_node *parent;
	LIST_HEAD(, cgroup_node) children;
	LIST_ENTRY(cgroup_node) link; /* among its siblings, or among the removed */
	struct unit *unit;	      /* that its work belongs to */
	bool is_unit;
	bool awaits_room; /* would be a unit, but for TREE_UNITS_MAX */
	bool listed;	  /* by the directory walk that is under way */
	int watch;	  /* inotify's; 0 for none */
	unsigned int batches_since_removal;
	char path[];
};

struct tree_listener {
	void (*unit_added)(void *context, struct unit *unit);
	void (*unit_ended)(void *context, struct unit *unit);
	void *context;
};

struct tree {
	const struct config *config;
	struct units *units;
	struct tree_listener listener;
	const char *root_path;
	int root_fd;
	struct cgroup_node *root;
	struct idmap nodes;		  /* the live ones */
	LIST_HEAD(, cgroup_node) removed; /* their ids still turn up in the sources' maps */
	enum unit_origin origin;	  /* of the units that are found now */
	uint64_t untracked;		  /* cgroups that could not be kept */
	uint64_t over_limit;		  /* cgroups that began to await room */
	size_t awaiting_room;		  /* those that do so now */

	/* Optional, for the notifier. A node is announced before its directory is read. */
	void (*node_added)(void *notifier, struct cgroup_node *node);
	void (*node_removed)(void *notifier, struct cgroup_node *node);
	void *notifier;
};

/* Needs config, units, listener, root_path and root_fd set, and the rest zero. */
int tree_init(struct tree *tree);
/* Tells nobody. */
void tree_done(struct tree *tree);
/* Returns the cgroup's node, new or known, or NULL if it cannot be kept. */
struct cgroup_node *tree_add(struct tree *tree, struct cgroup_node *parent, const char *name,
			     uint64_t id);
/* Removes the node and all below it. */
void tree_remove(struct tree *tree, struct cgroup_node *node);
/* Call after each batch: forgets the cgroups that were removed UNIT_LINGER_BATCHES ago. */
void tree_age(struct tree *tree);
/* Makes units of the cgroups that await room, as far as there is some. */
void tree_admit(struct tree *tree);
/* Decides anew which cgroups are units. */
void tree_reconfigure(struct tree *tree, const struct config *config);

/* The node's path for the *at() calls on root_fd. */
static inline const char *node_relative_path(const struct cgroup_node *node)
{
	return node->path[1] ? node->path + 1 : ".";
}

/* Reads the cgroup directories into the tree. */
#pragma once

#include "discovery/tree.h"

/* The first reading of the whole hierarchy. */
void walk_first(struct tree *tree);
/* Makes the tree below a node match the directories. What cannot be read stays as it is. */
void walk_below(struct tree *tree, struct cgroup_node *node);
/* Whether the node's directory is gone, or is another cgroup's now. */
bool walk_is_gone(const struct tree *tree, const struct cgroup_node *node);

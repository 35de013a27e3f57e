#include "discovery/tree.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "discovery/selection.h"

static struct cgroup_node *node_new(struct tree *tree, const char *path, uint64_t id,
				    struct unit *unit)
{
	_cleanup_free_ struct cgroup_node *node = calloc(1, sizeof(*node) + strlen(path) + 1);

	if (!node || idmap_put(&tree->nodes, id, node) < 0)
		return NULL;
	if (idmap_put(&tree->units->by_cgroup, id, unit) < 0) {
		idmap_remove(&tree->nodes, id);
		return NULL;
	}
	node->id = id;
	node->unit = unit;
	strcpy(node->path, path);
	return TAKE_PTR(node);
}

int tree_init(struct tree *tree)
{
	struct stat status;

	if (fstat(tree->root_fd, &status) < 0)
		return -errno;
	tree->units->other->id = status.st_ino;
	tree->root = node_new(tree, "/", status.st_ino, tree->units->other);
	return tree->root ? 0 : -ENOMEM;
}

void tree_done(struct tree *tree)
{
	struct cgroup_node *node, *next;

	idmap_for_each(node, &tree->nodes)
		free(node);
	idmap_done(&tree->nodes);
	for (node = LIST_FIRST(&tree->removed); node; node = next) {
		next = LIST_NEXT(node, link);
		free(node);
	}
}

static void end_unit(struct tree *tree, struct cgroup_node *node)
{
	tree->listener.unit_ended(tree->listener.context, node->unit);
	node->unit->ended = true;
	node->unit->parent = NULL;
	node->is_unit = false;
}

/* `other` and the agent's own unit are beyond the limit. */
static bool has_room(const struct tree *tree)
{
	return tree->units->count < TREE_UNITS_MAX + 2;
}

static void set_awaits_room(struct tree *tree, struct cgroup_node *node, bool awaits_room)
{
	tree->over_limit += awaits_room && !node->awaits_room;
	tree->awaiting_room += awaits_room - node->awaits_room;
	node->awaits_room = awaits_room;
}

static struct unit *start_unit(struct tree *tree, const struct cgroup_node *node,
			       enum unit_kind kind, struct identity *identity)
{
	struct unit *unit = units_add(tree->units, node->id, node->path, kind, identity);

	if (unit)
		unit->origin = tree->origin;
	else
		tree->untracked++;
	return unit;
}

/* Makes the node a unit, or none, as the configuration says. Its parent is settled already. */
static void classify(struct tree *tree, struct cgroup_node *node)
{
	_cleanup_(identity_done) struct identity identity = {};
	struct unit *enclosing = node->parent->unit, *started = NULL;
	int kind = selection_classify(tree->config, node->path, enclosing, &identity);
	bool is_due = kind > UNIT_NONE && !node->is_unit;

	set_awaits_room(tree, node, is_due && !has_room(tree));
	if (kind < 0)
		tree->untracked++;
	else if (kind == UNIT_NONE && node->is_unit)
		end_unit(tree, node);
	else if (is_due && !node->awaits_room)
		started = start_unit(tree, node, kind, &identity);

	node->is_unit |= started != NULL;
	if (node->is_unit) {
		node->unit = started ?: node->unit;
		node->unit->parent = enclosing;
	} else {
		node->unit = enclosing;
	}
	idmap_put(&tree->units->by_cgroup, node->id, node->unit);
	if (started)
		tree->listener.unit_added(tree->listener.context, started);
}

struct cgroup_node *tree_add(struct tree *tree, struct cgroup_node *parent, const char *name,
			     uint64_t id)
{
	struct cgroup_node *node = idmap_get(&tree->nodes, id);
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", parent == tree->root ? "" : parent->path, name) >=
	    (int)sizeof(path)) {
		tree->untracked++;
		return NULL;
	}
	if (node && strcmp(node->path, path) == 0)
		return node;
	/* Cgroup v1 can rename a cgroup, within its parent. Anything else is a mount inside the
	 * tree. */
	if (node && node->parent != parent)
		return NULL;
	if (node)
		tree_remove(tree, node);

	node = node_new(tree, path, id, parent->unit);
	if (!node) {
		tree->untracked++;
		return NULL;
	}
	node->parent = parent;
	LIST_INSERT_HEAD(&parent->children, node, link);
	if (tree->node_added)
		tree->node_added(tree->notifier, node);
	classify(tree, node);
	return node;
}

void tree_remove(struct tree *tree, struct cgroup_node *node)
{
	while (!LIST_EMPTY(&node->children))
		tree_remove(tree, LIST_FIRST(&node->children));
	if (tree->node_removed)
		tree->node_removed(tree->notifier, node);
	if (node->is_unit)
		end_unit(tree, node);
	set_awaits_room(tree, node, false);
	idmap_remove(&tree->nodes, node->id);
	LIST_REMOVE(node, link);
	LIST_INSERT_HEAD(&tree->removed, node, link);
}

void tree_age(struct tree *tree)
{
	struct cgroup_node *node, *next;

	for (node = LIST_FIRST(&tree->removed); node; node = next) {
		next = LIST_NEXT(node, link);
		if (++node->batches_since_removal < UNIT_LINGER_BATCHES)
			continue;
		/* A renamed cgroup lives on under the same id. */
		if (!idmap_get(&tree->nodes, node->id))
			idmap_remove(&tree->units->by_cgroup, node->id);
		LIST_REMOVE(node, link);
		free(node);
	}
}

static void classify_below(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *child;

	LIST_FOREACH(child, &node->children, link) {
		classify(tree, child);
		classify_below(tree, child);
	}
}

static void admit_below(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *child;

	LIST_FOREACH(child, &node->children, link) {
		if (tree->awaiting_room == 0 || !has_room(tree))
			return;
		if (child->awaits_room) {
			classify(tree, child);
			classify_below(tree, child);
		} else {
			admit_below(tree, child);
		}
	}
}

void tree_admit(struct tree *tree)
{
	enum unit_origin origin = TAKE(tree->origin, UNIT_ADOPTED);

	admit_below(tree, tree->root);
	tree->origin = origin;
}

void tree_reconfigure(struct tree *tree, const struct config *config)
{
	enum unit_origin origin = TAKE(tree->origin, UNIT_ADOPTED);

	tree->config = config;
	classify_below(tree, tree->root);
	tree->origin = origin;
}

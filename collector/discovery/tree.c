/*
 * On a hybrid host the tree has a second root, for the v1 cpuacct hierarchy. Most cgroups there
 * have a twin, the v2 cgroup of the same path, and are only followed. A container without one is a
 * unit by its v1 cgroup, until a twin appears and takes the unit over. If the same container turns
 * up in v2 under another path, as runc's relative paths make it, the unit ends instead.
 */
#include "discovery/tree.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "discovery/layout.h"
#include "discovery/selection.h"

static uint64_t path_key(const char *path, bool is_v1)
{
	return hash_u64(hash_text(hash_seed(), path), is_v1);
}

static struct cgroup_node *find_twin(const struct tree *tree, const struct cgroup_node *node)
{
	if (!tree->v1_hierarchy)
		return NULL;
	return idmap_get(&tree->by_key, path_key(node->path, !node_is_v1(node)));
}

static uint64_t container_key(const struct identity *identity, bool is_v1)
{
	uint64_t hash =
		hash_text(hash_text(hash_seed(), identity->container_id), identity->runtime);

	return hash_u64(hash_u64(hash, identity->user), is_v1);
}

/* Notes the node under its container, and finds that container's node in the other hierarchy. */
static struct cgroup_node *match_container(struct tree *tree, struct cgroup_node *node,
					   const struct identity *identity)
{
	if (!tree->v1_hierarchy || !identity->container_id)
		return NULL;
	node->container_key = container_key(identity, node_is_v1(node));
	idmap_put(&tree->by_key, node->container_key, node);
	return idmap_get(&tree->by_key, container_key(identity, !node_is_v1(node)));
}

/* A pair of ids has only the low bits of the v2 id. */
static uint64_t short_id(const struct cgroup_node *node)
{
	return node_is_v1(node) ? node->id : node->id & CGROUP_ID_LOW_BITS;
}

static void set_unit(struct tree *tree, struct cgroup_node *node, struct unit *unit)
{
	node->unit = unit;
	idmap_put(&tree->units->by_cgroup, node->id, unit);
	if (tree->v1_hierarchy && short_id(node) != node->id)
		idmap_put(&tree->units->by_cgroup, short_id(node), unit);
}

static void forget_keys(struct tree *tree, const struct cgroup_node *node)
{
	const uint64_t keys[] = { path_key(node->path, node_is_v1(node)), node->container_key };

	/* A newer cgroup may have the key by now. */
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (idmap_get(&tree->by_key, keys[i]) == node)
			idmap_remove(&tree->by_key, keys[i]);
}

static struct cgroup_node *node_new(struct tree *tree, const char *path, uint64_t id,
				    struct unit *unit)
{
	_cleanup_free_ struct cgroup_node *node = calloc(1, sizeof(*node) + strlen(path) + 1);

	if (!node || idmap_put(&tree->nodes, id, node) < 0)
		return NULL;
	node->id = id;
	node->unit = unit;
	strcpy(node->path, path);
	if ((tree->v1_hierarchy &&
	     idmap_put(&tree->by_key, path_key(path, node_is_v1(node)), node) < 0) ||
	    idmap_put(&tree->units->by_cgroup, id, unit) < 0) {
		idmap_remove(&tree->nodes, id);
		forget_keys(tree, node);
		return NULL;
	}
	return TAKE_PTR(node);
}

int tree_init(struct tree *tree)
{
	struct stat status;

	if (fstat(tree->hierarchy->fd, &status) < 0)
		return -errno;
	tree->trust = (struct trust){ .agent_uid = geteuid(), .root_owner = status.st_uid };
	tree->units->other->id = status.st_ino;
	tree->root = node_new(tree, "/", status.st_ino, tree->units->other);
	if (!tree->root)
		return -ENOMEM;
	if (!tree->v1_hierarchy)
		return 0;
	if (fstat(tree->v1_hierarchy->fd, &status) < 0)
		return -errno;
	tree->v1_root = node_new(tree, "/", cgroup_id_pair(status.st_ino, 0), tree->units->other);
	return tree->v1_root ? 0 : -ENOMEM;
}

void tree_done(struct tree *tree)
{
	struct cgroup_node *node, *next;

	idmap_for_each(node, &tree->nodes)
		free(node);
	idmap_done(&tree->nodes);
	idmap_done(&tree->by_key);
	for (node = LIST_FIRST(&tree->removed); node; node = next) {
		next = LIST_NEXT(node, link);
		free(node);
	}
	trust_done(&tree->trust);
}

void tree_note_error(struct tree *tree, const struct cgroup_node *node, int err)
{
	if (cgroup_is_gone(err) || tree->read_error)
		return;
	tree->read_error = err;
	snprintf(tree->unread_path, sizeof(tree->unread_path), "%s%s",
		 node_hierarchy(tree, node)->path, node->path);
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

static bool has_room_for(const struct tree *tree, const struct cgroup_node *node)
{
	return has_room(tree) && (!node->user || tree->units->user_count < TREE_USERS_UNITS_MAX);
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

/* What the node is, as far as its path is believed. A unit that was believed wrongly is ended. */
static int identify(struct tree *tree, struct cgroup_node *node, struct identity *ret)
{
	const struct unit *enclosing = node->parent->unit;
	int kind = selection_classify(tree->config, node->path, node->user, enclosing, ret);

	if (kind <= UNIT_NONE)
		return kind;
	if (node_is_v1(node) && kind == UNIT_SERVICE)
		return UNIT_NONE;
	ret->user = node->user;
	if (!ret->pod_uid) {
		if (node->user)
			trust_mark_users_unit(ret, kind);
		return kind;
	}
	if (!node->is_false_pod &&
	    !trust_believes_pod(&tree->trust, tree->units, node->path, ret)) {
		node->is_false_pod = true;
		if (node->is_unit)
			end_unit(tree, node);
	}
	if (node->is_false_pod)
		trust_strip_pod(ret, enclosing);
	return kind;
}

static void classify_below(struct tree *tree, struct cgroup_node *node);

/* Makes the node a unit, or none, as the configuration says. Its parent is settled already. */
static void classify(struct tree *tree, struct cgroup_node *node)
{
	_cleanup_(identity_done) struct identity identity = {};
	const struct cgroup_node *twin = node_is_v1(node) ? find_twin(tree, node) : NULL;
	struct unit *enclosing = node->parent->unit, *started = NULL;
	struct cgroup_node *same_container;
	int kind = UNIT_NONE;
	bool is_due;

	node->is_classified = true;
	node->had_twin |= twin != NULL;
	if (!node->had_twin)
		kind = identify(tree, node, &identity);
	same_container = match_container(tree, node, &identity);
	if (same_container && node_is_v1(node)) {
		node->had_twin = true;
		kind = UNIT_NONE;
	} else if (same_container && same_container->is_unit) {
		classify_below(tree, same_container->parent);
	}
	is_due = kind > UNIT_NONE && !node->is_unit;

	set_awaits_room(tree, node, is_due && !has_room_for(tree, node));
	if (kind < 0)
		tree->untracked++;
	else if (kind == UNIT_NONE && node->is_unit)
		end_unit(tree, node);
	else if (is_due && !node->awaits_room)
		started = start_unit(tree, node, kind, &identity);

	node->is_unit |= started != NULL;
	if (node->is_unit) {
		set_unit(tree, node, started ?: node->unit);
		node->unit->parent = enclosing;
	} else {
		set_unit(tree, node, twin ? twin->unit : enclosing);
	}
	if (started)
		tree->listener.unit_added(tree->listener.context, started);
}

static void classify_below(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *child;

	LIST_FOREACH(child, &node->children, link) {
		classify(tree, child);
		classify_below(tree, child);
	}
}

static void classify_all(struct tree *tree)
{
	enum unit_origin origin = TAKE(tree->origin, UNIT_ADOPTED);

	classify_below(tree, tree->root);
	if (tree->v1_root)
		classify_below(tree, tree->v1_root);
	tree->origin = origin;
}

/* The v1 twin of a v2 node follows it into another unit. */
static void update_v1_twin(struct tree *tree, const struct cgroup_node *node)
{
	struct cgroup_node *twin = node_is_v1(node) ? NULL : find_twin(tree, node);

	if (twin) {
		classify(tree, twin);
		classify_below(tree, twin);
	}
}

static void classify_new(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *twin = node_is_v1(node) ? NULL : find_twin(tree, node);
	bool takes_over = twin && twin->is_unit && twin->user == node->user;

	if (takes_over) {
		node->is_unit = TAKE(twin->is_unit, false);
		node->is_false_pod = twin->is_false_pod;
		node->unit = twin->unit;
		node->unit->id = node->id;
	}
	classify(tree, node);
	update_v1_twin(tree, node);
	if (takes_over && node->is_unit)
		tree->listener.unit_changed(tree->listener.context, node->unit);
	if (node->is_kubelet && tree->trust.kubelets == 1)
		classify_all(tree);
}

struct cgroup_node *tree_add(struct tree *tree, struct cgroup_node *parent, const char *name,
			     uint64_t id, const struct cgroup_owners *owners)
{
	struct cgroup_node *node = idmap_get(&tree->nodes, id);
	/* After a rename, its own or one above it, its past has been counted under the old path. */
	enum unit_origin origin =
		idmap_get(&tree->units->by_cgroup, id) ? UNIT_ADOPTED : tree->origin;
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", parent->parent ? parent->path : "", name) >=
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
		tree_note_error(tree, parent, -ENOMEM);
		return NULL;
	}
	node->parent = parent;
	node->user = parent->user ?: trust_find_user(&tree->trust, owners);
	node->is_kubelet = !node->user && layout_is_kubelet_root(path);
	tree->trust.kubelets += node->is_kubelet;
	LIST_INSERT_HEAD(&parent->children, node, link);
	if (tree->node_added)
		tree->node_added(tree->notifier, node);
	if (tree->is_loading)
		return node;
	origin = TAKE(tree->origin, origin);
	classify_new(tree, node);
	tree->origin = origin;
	return node;
}

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = (*(struct cgroup_node *const *)left)->id,
		 b = (*(struct cgroup_node *const *)right)->id;

	return (a > b) - (a < b);
}

static void classify_once(struct tree *tree, struct cgroup_node *node)
{
	if (!node->parent || node->is_classified)
		return;
	classify_once(tree, node->parent);
	classify(tree, node);
}

/* Ids grow, so this is the order in which the cgroups were made, with those of v1 last. */
int tree_finish_loading(struct tree *tree)
{
	_cleanup_free_ struct cgroup_node **nodes = calloc(tree->nodes.count, sizeof(*nodes));
	struct cgroup_node *node;
	size_t count = 0;

	if (!nodes)
		return -ENOMEM;
	idmap_for_each(node, &tree->nodes) {
		nodes[count++] = node;
		trust_find_own_pod(&tree->trust, node_hierarchy(tree, node)->fd, node->path,
				   node->user);
	}
	qsort(nodes, count, sizeof(*nodes), compare_ids);
	for (size_t i = 0; i < count; i++)
		classify_once(tree, nodes[i]);
	tree->is_loading = false;
	return 0;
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
	tree->trust.kubelets -= node->is_kubelet;
	idmap_remove(&tree->nodes, node->id);
	forget_keys(tree, node);
	if (!tree->is_loading)
		update_v1_twin(tree, node);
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
		if (!idmap_get(&tree->nodes, short_id(node)) && tree->v1_hierarchy)
			idmap_remove(&tree->units->by_cgroup, short_id(node));
		LIST_REMOVE(node, link);
		free(node);
	}
}

static void admit_below(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *child;

	LIST_FOREACH(child, &node->children, link) {
		if (tree->awaiting_room == 0 || !has_room(tree))
			return;
		if (child->awaits_room && has_room_for(tree, child)) {
			classify(tree, child);
			classify_below(tree, child);
			update_v1_twin(tree, child);
		} else {
			admit_below(tree, child);
		}
	}
}

void tree_admit(struct tree *tree)
{
	enum unit_origin origin = TAKE(tree->origin, UNIT_ADOPTED);

	admit_below(tree, tree->root);
	if (tree->v1_root)
		admit_below(tree, tree->v1_root);
	tree->origin = origin;
}

void tree_reconfigure(struct tree *tree, const struct config *config)
{
	tree->config = config;
	classify_all(tree);
}

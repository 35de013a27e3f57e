#include "discovery/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

/* The id of the directory with that inode, in the hierarchy of the given node. */
static uint64_t id_beside(const struct cgroup_node *node, ino_t inode)
{
	return node_is_v1(node) ? cgroup_id_pair(inode, 0) : inode;
}

/* -ENOENT also if the path is another cgroup's now. */
static int stat_node(const struct tree *tree, const struct cgroup_node *node, struct stat *ret)
{
	if (fstatat(node_hierarchy(tree, node)->fd, cgroup_relative_path(node->path), ret, 0) < 0)
		return -errno;
	return id_beside(node, ret->st_ino) == node->id ? 0 : -ENOENT;
}

bool walk_is_gone(const struct tree *tree, const struct cgroup_node *node)
{
	return cgroup_is_gone(stat_node(tree, node, &(struct stat){}));
}

/*
 * The parent is looked at after the child. It was handed to a user before the user could make the
 * child, and if its path was made again, the child is the newer cgroup's.
 */
struct cgroup_node *walk_add(struct tree *tree, struct cgroup_node *parent, const char *name)
{
	struct stat own = {}, above = {};
	char path[2 * PATH_MAX];
	int err;

	snprintf(path, sizeof(path), "%s/%s", cgroup_relative_path(parent->path), name);
	if (fstatat(node_hierarchy(tree, parent)->fd, path, &own, 0) < 0)
		err = -errno;
	else
		err = stat_node(tree, parent, &above);
	if (err == -ENAMETOOLONG)
		tree->untracked++;
	else if (err < 0)
		tree_note_error(tree, parent, err);
	if (err < 0)
		return NULL;
	return tree_add(
		tree, parent, name, id_beside(parent, own.st_ino),
		&(struct cgroup_owners){ own.st_uid, above.st_uid, above.st_gid, above.st_mode });
}

void walk_all(struct tree *tree)
{
	walk_below(tree, tree->root);
	if (tree->v1_root)
		walk_below(tree, tree->v1_root);
}

static int list_children(struct tree *tree, struct cgroup_node *node)
{
	_cleanup_(closedirp) DIR *directory = NULL;
	const struct dirent *entry;
	struct stat status = {};
	int err = stat_node(tree, node, &status);

	/* Two links mean no subdirectory, which spares most directories from being read. */
	if (err < 0 || status.st_nlink == 2)
		return err;
	directory = cgroup_open_directory(node_hierarchy(tree, node)->fd,
					  cgroup_relative_path(node->path));
	if (!directory)
		return -errno;
	while ((entry = cgroup_next_child(directory))) {
		struct cgroup_node *child = idmap_get(&tree->nodes, id_beside(node, entry->d_ino));

		if (!child || child->parent != node ||
		    strcmp(strrchr(child->path, '/') + 1, entry->d_name) != 0)
			child = walk_add(tree, node, entry->d_name);
		if (child)
			child->listed = true;
	}
	return -errno;
}

void walk_below(struct tree *tree, struct cgroup_node *node)
{
	int err = list_children(tree, node);
	struct cgroup_node *child, *next;

	if (err < 0)
		tree_note_error(tree, node, err);
	for (child = LIST_FIRST(&node->children); child; child = next) {
		next = LIST_NEXT(child, link);
		/* A listing can fail, or skip an entry while others come and go: ask before
		 * removing. */
		if (!TAKE(child->listed, false) && walk_is_gone(tree, child))
			tree_remove(tree, child);
		else
			walk_below(tree, child);
	}
}

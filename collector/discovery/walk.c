/*
 * libcgroup makes the first walk, where it knows the mount. It calls stat() on each file of each
 * cgroup, which is too slow to repeat between collections, so later walks read directories only.
 */
#include "discovery/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <libcgroup.h>
#include <sys/stat.h>

#include "base/text.h"

DEFINE_CLEANUP(DIR *, closedir)

/* Finds a controller that libcgroup knows to be mounted at the path. */
static bool find_controller(const char *path, struct cgroup_mount_point *ret)
{
	void *handle = NULL;
	int err = cgroup_get_controller_begin(&handle, ret);

	while (err == 0 && strcmp(ret->path, path) != 0)
		err = cgroup_get_controller_next(&handle, ret);
	if (handle)
		cgroup_get_controller_end(&handle);
	return err == 0;
}

/* Entries come parents first, so the parent is the last node or one above it. */
static struct cgroup_node *add_walked(struct tree *tree, struct cgroup_node *last,
				      const char *full_path)
{
	const char *path = full_path + strlen(tree->root_path) +
			   strspn(full_path + strlen(tree->root_path), "/") - 1;
	const char *slash = strrchr(path, '/');
	size_t length = slash - path;
	struct stat status;

	while (last != tree->root &&
	       (strlen(last->path) != length || strncmp(last->path, path, length) != 0))
		last = last->parent;
	if ((last == tree->root && length > 0) || stat(full_path, &status) < 0)
		return last;
	return tree_add(tree, last, slash + 1, status.st_ino) ?: last;
}

static bool walk_with_libcgroup(struct tree *tree)
{
	struct cgroup_node *last = tree->root;
	struct cgroup_mount_point mount;
	struct cgroup_file_info entry;
	void *handle = NULL;
	int level = 0, err;

	if (tree->config->paths.cgroup || !find_controller(tree->root_path, &mount))
		return false;
	err = cgroup_walk_tree_begin(mount.name, "/", 0, &handle, &entry, &level);
	for (; err == 0; err = cgroup_walk_tree_next(0, &handle, &entry, level))
		if (entry.type == CGROUP_FILE_TYPE_DIR && entry.depth > 0)
			last = add_walked(tree, last, entry.full_path);
	if (handle)
		cgroup_walk_tree_end(&handle);
	return err == ECGEOF;
}

void walk_first(struct tree *tree)
{
	if (!walk_with_libcgroup(tree))
		walk_below(tree, tree->root);
}

bool walk_is_gone(const struct tree *tree, const struct cgroup_node *node)
{
	struct stat status;

	if (fstatat(tree->root_fd, node_relative_path(node), &status, 0) < 0)
		return errno == ENOENT || errno == ENODEV || errno == ENOTDIR;
	return status.st_ino != node->id;
}

static void list_children(struct tree *tree, struct cgroup_node *node)
{
	_cleanup_(closedirp) DIR *directory = NULL;
	_cleanup_close_ int fd = -1;
	const struct dirent *entry;
	struct stat status;

	/* Two links mean no subdirectory, which spares most directories from being read. */
	if (fstatat(tree->root_fd, node_relative_path(node), &status, 0) < 0 ||
	    status.st_nlink == 2 || status.st_ino != node->id)
		return;
	fd = openat(tree->root_fd, node_relative_path(node), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	directory = fd < 0 ? NULL : fdopendir(fd);
	if (!directory)
		return;
	TAKE_FD(fd);
	while ((entry = readdir(directory))) {
		struct cgroup_node *child;

		if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".") ||
		    text_equal(entry->d_name, ".."))
			continue;
		child = tree_add(tree, node, entry->d_name, entry->d_ino);
		if (child)
			child->listed = true;
	}
}

void walk_below(struct tree *tree, struct cgroup_node *node)
{
	struct cgroup_node *child, *next;

	list_children(tree, node);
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

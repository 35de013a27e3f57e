#include "discovery/notifier.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/diagnose.h"
#include "discovery/walk.h"

/* So many buffers at a time, so that a storm of events cannot keep the loop from collecting. */
#define BUFFERS_PER_READ 64

struct notifier {
	struct tree *tree;
	int fd;
	struct idmap by_watch;
	size_t unwatched;
	struct notifier_losses losses;
};

static void watch_node(void *state, struct cgroup_node *node)
{
	struct notifier *notifier = state;
	char path[2 * PATH_MAX];
	int watch;

	snprintf(path, sizeof(path), "%s%s", node_hierarchy(notifier->tree, node)->path,
		 node->path);
	watch = inotify_add_watch(notifier->fd, path,
				  IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_MASK_CREATE);
	if (watch > 0 && idmap_put(&notifier->by_watch, watch, node) == 0) {
		node->watch = watch;
	} else if (watch > 0 || (errno != ENOENT && errno != EEXIST && errno != EACCES)) {
		node->watch = -1;
		notifier->unwatched++;
	}
}

static void unwatch_node(void *state, struct cgroup_node *node)
{
	struct notifier *notifier = state;

	/* The kernel keeps the watch of a removed cgroup, and its inode, until we let go. */
	if (node->watch > 0) {
		inotify_rm_watch(notifier->fd, node->watch);
		idmap_remove(&notifier->by_watch, node->watch);
	} else if (node->watch < 0) {
		notifier->unwatched--;
	}
}

static void remove_gone(struct tree *tree, struct cgroup_node *parent, const char *name)
{
	struct cgroup_node *child, *next;

	for (child = LIST_FIRST(&parent->children); child; child = next) {
		next = LIST_NEXT(child, link);
		if (strcmp(strrchr(child->path, '/') + 1, name) == 0 && walk_is_gone(tree, child))
			tree_remove(tree, child);
	}
}

static void add_made(struct notifier *notifier, struct cgroup_node *parent, const char *name)
{
	struct cgroup_node *child = walk_add(notifier->tree, parent, name);

	/* Its children may be older than its watch. */
	if (child)
		walk_below(notifier->tree, child);
	else
		notifier->losses.cgroups++;
}

static void apply_event(struct notifier *notifier, const struct inotify_event *event)
{
	struct cgroup_node *parent = idmap_get(&notifier->by_watch, event->wd);

	if (event->mask & IN_Q_OVERFLOW)
		notifier->losses.events++;
	else if (!parent || !(event->mask & IN_ISDIR) || event->len == 0)
		return;
	else if (event->mask & (IN_CREATE | IN_MOVED_TO))
		add_made(notifier, parent, event->name);
	else
		remove_gone(notifier->tree, parent, event->name);
}

static struct notifier_losses notifier_read(void *state)
{
	char buffer[4 * PATH_MAX] __attribute__((aligned(__alignof__(struct inotify_event))));
	struct notifier *notifier = state;
	ssize_t size;

	for (int i = 0;
	     i < BUFFERS_PER_READ && (size = read(notifier->fd, buffer, sizeof(buffer))) > 0; i++) {
		for (char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (void *)at;

			apply_event(notifier, event);
			at += sizeof(*event) + event->len;
		}
	}
	notifier->losses.blind = notifier->unwatched > 0;
	return TAKE(notifier->losses, (struct notifier_losses){});
}

static int notifier_start(struct tree *tree, _unused_ const struct cgroupfs *cgroupfs, void **ret,
			  struct error *error)
{
	_cleanup_free_ struct notifier *notifier = calloc(1, sizeof(*notifier));

	if (!notifier)
		return error_no_memory(error);
	notifier->tree = tree;
	notifier->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (notifier->fd < 0 && descriptors_spare(1) == 0)
		return error_set(error, -EMFILE, "cannot use inotify: %s", ERRNO_TEXT(-EMFILE));
	if (notifier->fd < 0)
		return error_set(error, -errno,
				 "cannot use inotify: %m; raise fs.inotify.max_user_instances");
	tree->node_added = watch_node;
	tree->node_removed = unwatch_node;
	tree->notifier = *ret = notifier;
	watch_node(notifier, tree->root);
	if (tree->v1_root)
		watch_node(notifier, tree->v1_root);
	return TAKE_PTR(notifier)->fd;
}

static void notifier_stop(void *state)
{
	struct notifier *notifier = state;

	notifier->tree->node_added = notifier->tree->node_removed = NULL;
	close(notifier->fd);
	idmap_done(&notifier->by_watch);
	free(notifier);
}

const struct notifier_ops inotify_notifier = {
	.name = "inotify",
	.start = notifier_start,
	.read = notifier_read,
	.stop = notifier_stop,
};

#include "discovery/names/log_links.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "base/hash.h"
#include "base/idmap.h"
#include "base/text.h"

#define SUFFIX ".log"
#define ID_LENGTH 64
/* With its pod's UID, this much of an id is enough to tell a container from its siblings. */
#define ID_LENGTH_MIN 4

struct log_links {
	char *path;
	int inotify_fd; /* -1 if there is none to be had: then each update reads the directory */
	int watch_id;	/* -1 while the directory is not watched */
	struct watch watch;
	struct idmap by_key; /* by id where that is whole, else by file name */
	size_t cut_count;    /* links whose id is not whole */
	bool has_news;
	void (*appeared)(void *context);
	void *context;
};

/* A link taken apart, in place. */
struct parts {
	char name[NAME_MAX + 1], target[PATH_MAX];
	char *pod, *namespace, *container, *id;
	const char *pod_uid;
};

/* Cuts the last component off a path. */
static char *cut_last(char *path, char separator)
{
	char *last = strrchr(path, separator);

	if (!last)
		return NULL;
	*last = '\0';
	return last + 1;
}

/* A name that fills a directory entry has lost its end; only the target tells where the id began.
 */
static bool split_cut_name(struct parts *parts, char *container)
{
	char *rest = parts->container;

	if (!container || !rest ||
	    strncmp(rest, container, MIN(strlen(rest), strlen(container))) != 0)
		return false;
	parts->id = rest + MIN(strlen(rest), strlen(container) + 1);
	parts->container = container;
	return true;
}

static bool split(struct parts *parts)
{
	size_t length = strlen(parts->name);
	char *rest = parts->name, *container = NULL;

	if (!text_ends_with(parts->name, SUFFIX))
		return false;
	parts->name[length - strlen(SUFFIX)] = '\0';
	parts->pod = strsep(&rest, "_");
	parts->namespace = strsep(&rest, "_");
	parts->container = rest;
	if (cut_last(parts->target, '/'))
		container = cut_last(parts->target, '/');
	parts->pod_uid = (container ? cut_last(parts->target, '_') : NULL) ?: "";
	if (!rest || !*parts->pod || !*parts->namespace)
		return false;
	if (length == NAME_MAX && split_cut_name(parts, container))
		return true;
	parts->id = cut_last(rest, '-');
	return parts->id && *rest && strlen(parts->id) == ID_LENGTH;
}

static uint64_t key_of(const char *file_name)
{
	const char *dash = strrchr(file_name, '-');
	char id[ID_LENGTH + 1];

	if (!dash || strlen(dash + 1) != ID_LENGTH + strlen(SUFFIX))
		return hash_text(hash_seed(), file_name);
	snprintf(id, sizeof(id), "%.*s", ID_LENGTH, dash + 1);
	return hash_text(hash_seed(), id);
}

static const char *store(char **space, const char *text)
{
	const char *copy = *space;

	*space = stpcpy(*space, text) + 1;
	return copy;
}

static struct log_link *link_new(const struct parts *parts)
{
	size_t size = strlen(parts->pod) + strlen(parts->namespace) + strlen(parts->container) +
		      strlen(parts->id) + strlen(parts->pod_uid) + 5;
	struct log_link *link = calloc(1, sizeof(*link) + size);
	char *space;

	if (!link)
		return NULL;
	space = (char *)(link + 1);
	link->pod = store(&space, parts->pod);
	link->namespace = store(&space, parts->namespace);
	link->container = store(&space, parts->container);
	link->id = store(&space, parts->id);
	link->pod_uid = store(&space, parts->pod_uid);
	link->seen_ns = clock_monotonic_ns();
	return link;
}

static bool is_cut(const struct log_link *link)
{
	return strlen(link->id) < ID_LENGTH;
}

static void add(struct log_links *links, const char *file_name)
{
	struct log_link *link = idmap_get(&links->by_key, key_of(file_name));
	struct parts parts = {};
	char path[PATH_MAX];

	if (link) {
		link->forget_ns = 0;
		return;
	}
	snprintf(parts.name, sizeof(parts.name), "%s", file_name);
	snprintf(path, sizeof(path), "%s/%s", links->path, file_name);
	if (readlink(path, parts.target, sizeof(parts.target) - 1) < 0)
		parts.target[0] = '\0';
	link = split(&parts) ? link_new(&parts) : NULL;
	if (!link || idmap_put(&links->by_key, key_of(file_name), link) < 0) {
		free(link);
		return;
	}
	links->cut_count += is_cut(link);
	links->has_news = true;
}

static void mark_gone(struct log_link *link)
{
	if (link && !link->forget_ns)
		link->forget_ns = clock_monotonic_ns() + LOG_LINKS_MEMORY_NS;
}

static void stop_watching(struct log_links *links)
{
	if (links->watch_id >= 0)
		inotify_rm_watch(links->inotify_fd, TAKE(links->watch_id, -1));
}

static int read_directory(struct log_links *links)
{
	const struct dirent *entry;
	struct log_link *link;
	DIR *directory;

	links->watch_id =
		inotify_add_watch(links->inotify_fd, links->path,
				  IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_ONLYDIR);
	idmap_for_each(link, &links->by_key)
		mark_gone(link);
	directory = opendir(links->path);
	if (!directory) {
		int err = -errno;

		stop_watching(links);
		return err;
	}
	while ((entry = readdir(directory)))
		add(links, entry->d_name);
	closedir(directory);
	return 0;
}

static void handle_event(struct log_links *links, const struct inotify_event *event)
{
	if (event->mask & (IN_CREATE | IN_MOVED_TO))
		add(links, event->name);
	else if (event->mask & (IN_DELETE | IN_MOVED_FROM))
		mark_gone(idmap_get(&links->by_key, key_of(event->name)));
	else if (event->mask & IN_Q_OVERFLOW || event->wd == links->watch_id)
		stop_watching(links);
}

int log_links_update(struct log_links *links)
{
	char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t size;

	while (links->inotify_fd >= 0 &&
	       (size = read(links->inotify_fd, events, sizeof(events))) > 0) {
		for (const char *at = events; at < events + size;) {
			const struct inotify_event *event = (const void *)at;

			handle_event(links, event);
			at += sizeof(*event) + event->len;
		}
	}
	return links->watch_id < 0 ? read_directory(links) : 0;
}

static void on_events(void *context)
{
	struct log_links *links = context;

	log_links_update(links);
	if (TAKE(links->has_news, false))
		links->appeared(links->context);
}

struct log_links *log_links_new(const char *root, struct loop *loop, void (*appeared)(void *),
				void *context)
{
	_cleanup_(log_links_freep) struct log_links *links = malloc(sizeof(*links));
	char *path;

	if (!links)
		return NULL;
	*links = (struct log_links){
		.inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
		.watch_id = -1,
		.appeared = appeared,
		.context = context,
	};
	if (asprintf(&path, "%s/" LOG_LINKS_DIRECTORY, root) < 0)
		return NULL;
	links->path = path;
	if (links->inotify_fd >= 0 &&
	    watch_fd(&links->watch, loop, links->inotify_fd, on_events, links) < 0)
		closep(&links->inotify_fd);
	return TAKE_PTR(links);
}

void log_links_free(struct log_links *links)
{
	struct log_link *link;

	if (!links)
		return;
	watch_done(&links->watch);
	closep(&links->inotify_fd);
	idmap_for_each(link, &links->by_key)
		free(link);
	idmap_done(&links->by_key);
	free(links->path);
	free(links);
}

struct expiry {
	struct log_links *links;
	uint64_t now_ns;
};

static bool drop_expired(void *value, void *context)
{
	const struct expiry *expiry = context;
	struct log_link *link = value;

	if (!link->forget_ns || link->forget_ns > expiry->now_ns)
		return false;
	expiry->links->cut_count -= is_cut(link);
	free(link);
	return true;
}

void log_links_expire(struct log_links *links, uint64_t now_ns)
{
	idmap_prune(&links->by_key, drop_expired, &(struct expiry){ links, now_ns });
}

const struct log_link *log_links_find(const struct log_links *links, const char *container_id,
				      const char *pod_uid)
{
	const struct log_link *link =
		idmap_get(&links->by_key, hash_text(hash_seed(), container_id));

	if (link || !links->cut_count)
		return link;
	idmap_for_each(link, &links->by_key)
		if (strlen(link->id) >= ID_LENGTH_MIN && text_after(container_id, link->id) &&
		    text_equal(link->pod_uid, pod_uid))
			return link;
	return NULL;
}

const struct log_link *log_links_find_pod(const struct log_links *links, const char *pod_uid)
{
	const struct log_link *link, *last = NULL;

	idmap_for_each(link, &links->by_key)
		if (text_equal(link->pod_uid, pod_uid) && (!last || link->seen_ns > last->seen_ns))
			last = link;
	return last;
}

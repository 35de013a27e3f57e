#include "profile/debug_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEBUG_DIR "/usr/lib/debug"

enum step {
	BY_ID_IN_CONTAINER,
	BY_ID_ON_NODE,
	BY_LINK,
};

/* The id and the link are the parser's word, so neither may lead to another directory. */
static int open_by_id(const struct debug_search *search, const struct file_user *user)
{
	const char *id = search->build_id;
	char path[PATH_MAX];

	if (strlen(id) < 4 || id[strspn(id, "0123456789abcdef")])
		return -ENOENT;
	snprintf(path, sizeof(path), DEBUG_DIR "/.build-id/%.2s/%s.debug", id, id + 2);
	return files_open_beside(search->files, user, path);
}

static int open_by_link(const struct debug_search *search, const char *before, const char *after)
{
	const char *name = strrchr(search->path, '/');
	char path[PATH_MAX];

	if (!name || !search->link[0] || strchr(search->link, '/') ||
	    (!before[0] && !after[0] && strcmp(name + 1, search->link) == 0))
		return -ENOENT;
	snprintf(path, sizeof(path), "%s%.*s%s/%s", before, (int)(name - search->path),
		 search->path, after, search->link);
	return files_open_beside(search->files, search->user, path);
}

int debug_search_next(struct debug_search *search)
{
	static const char *const around[][2] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIR, "" } };

	while (search->step < BY_LINK + sizeof(around) / sizeof(around[0])) {
		unsigned int step = search->step++;
		int fd;

		if (step == BY_ID_IN_CONTAINER)
			fd = open_by_id(search, search->user);
		else if (step == BY_ID_ON_NODE)
			fd = open_by_id(search, &(struct file_user){ getpid() });
		else
			fd = open_by_link(search, around[step - BY_LINK][0],
					  around[step - BY_LINK][1]);
		if (fd >= 0)
			return fd;
	}
	return -ENOENT;
}

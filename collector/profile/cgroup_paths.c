#include "profile/cgroup_paths.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/macros.h"

#define CGROUPS_MAX 65536
#define DEPTH_MAX 32

struct known {
	uint64_t id;
	bool was_missing;
	char path[];
};

void cgroup_paths_add(struct cgroup_paths *paths, uint64_t id, const char *path)
{
	struct known *known;

	if (paths->by_id.count >= CGROUPS_MAX || idmap_get(&paths->by_id, id))
		return;
	known = malloc(sizeof(*known) + strlen(path) + 1);
	if (!known || idmap_put(&paths->by_id, id, known) < 0) {
		free(known);
		return;
	}
	*known = (struct known){ id };
	strcpy(known->path, path);
}

const char *cgroup_paths_find(const struct cgroup_paths *paths, uint64_t id)
{
	const struct known *known = idmap_get(&paths->by_id, id);

	return known ? known->path : NULL;
}

static void scan_below(struct cgroup_paths *paths, char *path, size_t mount_length, int depth,
		       bool (*go_on)(void *context), void *context)
{
	_cleanup_(closedirp) DIR *dir = depth < DEPTH_MAX ? opendir(path) : NULL;
	size_t length = strlen(path);

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0 ||
		    length + 1 + strlen(entry->d_name) >= PATH_MAX)
			continue;
		snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name);
		cgroup_paths_add(paths, entry->d_ino, path + mount_length);
		if (!go_on(context))
			return;
		scan_below(paths, path, mount_length, depth + 1, go_on, context);
	}
}

void cgroup_paths_scan(struct cgroup_paths *paths, const char *mount, bool (*go_on)(void *context),
		       void *context)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", mount);
	scan_below(paths, path, strlen(path), 0, go_on, context);
}

static bool drop_if_gone(void *value, void *context)
{
	struct known *known = value;

	if (context && !known->was_missing)
		return false;
	free(known);
	return true;
}

void cgroup_paths_sweep(struct cgroup_paths *paths, const char *mount)
{
	struct known *known;

	idmap_prune(&paths->by_id, drop_if_gone, paths);
	idmap_for_each(known, &paths->by_id) {
		char path[PATH_MAX];
		struct stat status;

		snprintf(path, sizeof(path), "%s%s", mount, known->path);
		known->was_missing = stat(path, &status) < 0 || status.st_ino != known->id;
	}
}

void cgroup_paths_done(struct cgroup_paths *paths)
{
	idmap_prune(&paths->by_id, drop_if_gone, NULL);
	idmap_done(&paths->by_id);
}

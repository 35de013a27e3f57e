#include "profile/roots.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "profile/tenant_file.h"

struct root {
	int fd;
	uint32_t inner_pid;
	uint64_t until_ns;
};

/* 0 if it has ended. */
static uint32_t read_inner_pid(const char *proc, uint32_t pid)
{
	_cleanup_(buf_done) struct buf status = {};
	char path[PATH_MAX], *line;

	snprintf(path, sizeof(path), "%s/%u/status", proc, pid);
	if (file_read_all(AT_FDCWD, path, 1 << 20, &status) < 0 || !status.data)
		return 0;
	line = strstr(status.data, "\nNSpid:\t");
	if (!line)
		return pid;
	*strchrnul(line + 1, '\n') = '\0';
	return strtoul(strrchr(line, '\t'), NULL, 10);
}

void roots_hold(struct roots *roots, const char *proc, uint32_t pid, uint64_t until_ns,
		size_t count_max)
{
	struct root *root = idmap_get(&roots->by_pid, pid);
	_cleanup_close_ int fd = -1;

	if (!root && roots->by_pid.count >= count_max)
		return;
	fd = tenant_open_root(proc, pid);
	if (fd < 0)
		return;
	if (!root) {
		root = malloc(sizeof(*root));
		if (!root || idmap_put(&roots->by_pid, pid, root) < 0) {
			free(root);
			return;
		}
		*root = (struct root){ -1, read_inner_pid(proc, pid) };
	}
	closep(&root->fd);
	root->fd = TAKE_FD(fd);
	root->until_ns = until_ns;
}

int roots_open(const struct roots *roots, const char *proc, uint32_t pid, const char *path)
{
	const struct root *root = idmap_get(&roots->by_pid, pid);
	_cleanup_close_ int root_fd = tenant_open_root(proc, pid);

	if (root_fd < 0 && !root)
		return root_fd;
	return tenant_open_in(proc, root_fd >= 0 ? root_fd : root->fd, path);
}

int roots_open_perf_map(const struct roots *roots, const char *proc, uint32_t pid)
{
	const struct root *root = idmap_get(&roots->by_pid, pid);
	uint32_t inner_pid = read_inner_pid(proc, pid) ?: root ? root->inner_pid : 0;
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", inner_pid);
	return inner_pid ? roots_open(roots, proc, pid, path) : -ESRCH;
}

static bool drop_if_due(void *value, void *now_ns)
{
	struct root *root = value;

	if (*(uint64_t *)now_ns < root->until_ns)
		return false;
	close(root->fd);
	free(root);
	return true;
}

void roots_sweep(struct roots *roots, uint64_t now_ns)
{
	idmap_prune(&roots->by_pid, drop_if_due, &now_ns);
}

void roots_done(struct roots *roots)
{
	roots_sweep(roots, UINT64_MAX);
	idmap_done(&roots->by_pid);
}

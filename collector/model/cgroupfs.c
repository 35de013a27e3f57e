#include "model/cgroupfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

static bool may_have_directory(const struct hierarchy *hierarchy, const struct unit *unit)
{
	return hierarchy->path && !unit->ended && unit->kind != UNIT_AGENT;
}

/* Only there does a directory's inode tell whether it is still the unit's. */
static bool has_unit_ids(const struct cgroupfs *cgroupfs, const struct hierarchy *hierarchy)
{
	return text_equal(hierarchy->path, cgroupfs->hierarchies[HIERARCHY_UNITS].path);
}

static const char *relative_path(const struct unit *unit)
{
	return unit->path[1] ? unit->path + 1 : ".";
}

int cgroupfs_open(const struct cgroupfs *cgroupfs, enum hierarchy_use use, const struct unit *unit)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (!may_have_directory(hierarchy, unit))
		return -ENOENT;
	fd = openat(hierarchy->fd, relative_path(unit), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (has_unit_ids(cgroupfs, hierarchy) &&
	    (fstat(fd, &status) < 0 || status.st_ino != unit->id))
		return -ENOENT;
	return TAKE_FD(fd);
}

ssize_t cgroupfs_read(const struct cgroupfs *cgroupfs, enum hierarchy_use use,
		      const struct unit *unit, const char *name, char *out, size_t size)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	_cleanup_close_ int fd = -1;
	char path[PATH_MAX];

	if (may_have_directory(hierarchy, unit) && !has_unit_ids(cgroupfs, hierarchy) &&
	    (size_t)snprintf(path, sizeof(path), "%s/%s", relative_path(unit), name) < sizeof(path))
		return file_read_small(hierarchy->fd, path, out, size);
	fd = cgroupfs_open(cgroupfs, use, unit);
	return fd < 0 ? fd : file_read_small(fd, name, out, size);
}

const char *cgroupfs_layout(const struct cgroupfs *cgroupfs)
{
	if (!cgroupfs_has_v2(cgroupfs))
		return "v1";
	for (int use = 0; use < HIERARCHY_USES; use++)
		if (!cgroupfs->hierarchies[use].is_v2)
			return "hybrid";
	return "v2";
}

void cgroupfs_done(struct cgroupfs *cgroupfs)
{
	for (int use = 0; use < HIERARCHY_USES; use++) {
		if (cgroupfs->hierarchies[use].path)
			close(cgroupfs->hierarchies[use].fd);
		free(cgroupfs->hierarchies[use].path);
	}
	*cgroupfs = (struct cgroupfs){};
}

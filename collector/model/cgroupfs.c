#include "model/cgroupfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define PROCS_SIZE_MAX (1 << 20)

bool cgroupfs_has_v1_units(const struct cgroupfs *cgroupfs)
{
	const struct hierarchy *v1 = &cgroupfs->hierarchies[HIERARCHY_CPUACCT];

	/* Paths mean the same in both only if their mounts start at the same cgroup. */
	return cgroupfs_has_v2(cgroupfs) && v1->path && !v1->is_v2 &&
	       v1->reach == cgroupfs->hierarchies[HIERARCHY_UNITS].reach;
}

static bool may_have_directory(const struct hierarchy *hierarchy, const struct unit *unit)
{
	return hierarchy->path && !unit->ended && unit->kind != UNIT_AGENT &&
	       !(hierarchy->is_v2 && unit_is_v1_only(unit));
}

/* Only there does a directory's inode tell whether it is still the unit's. */
static bool has_id_of(const struct cgroupfs *cgroupfs, const struct hierarchy *hierarchy,
		      const struct unit *unit)
{
	enum hierarchy_use home = unit_is_v1_only(unit) ? HIERARCHY_CPUACCT : HIERARCHY_UNITS;

	return text_equal(hierarchy->path, cgroupfs->hierarchies[home].path);
}

int cgroupfs_open(const struct cgroupfs *cgroupfs, enum hierarchy_use use, const struct unit *unit)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (!may_have_directory(hierarchy, unit))
		return -ENOENT;
	fd = openat(hierarchy->fd, cgroup_relative_path(unit->path),
		    O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!has_id_of(cgroupfs, hierarchy, unit))
		return TAKE_FD(fd);
	if (fstat(fd, &status) < 0)
		return -errno;
	if (unit->id != (unit_is_v1_only(unit) ? cgroup_id_pair(status.st_ino, 0) : status.st_ino))
		return -ENOENT;
	return TAKE_FD(fd);
}

ssize_t cgroupfs_read(const struct cgroupfs *cgroupfs, enum hierarchy_use use,
		      const struct unit *unit, const char *name, char *out, size_t size)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	_cleanup_close_ int fd = -1;
	char path[PATH_MAX];

	if (may_have_directory(hierarchy, unit) && !has_id_of(cgroupfs, hierarchy, unit) &&
	    (size_t)snprintf(path, sizeof(path), "%s/%s", cgroup_relative_path(unit->path), name) <
		    sizeof(path))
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

void hierarchy_done(struct hierarchy *hierarchy)
{
	if (hierarchy->path)
		close(hierarchy->fd);
	free(hierarchy->path);
	*hierarchy = (struct hierarchy){};
}

void cgroupfs_done(struct cgroupfs *cgroupfs)
{
	for (int use = 0; use < HIERARCHY_USES; use++)
		hierarchy_done(&cgroupfs->hierarchies[use]);
}

const char *cgroup_error_fix(int err)
{
	if (err == -EACCES || err == -EPERM)
		return "; run as root with CAP_DAC_READ_SEARCH, or let others read that cgroup";
	if (err == -ENOMEM)
		return "; raise the agent's memory limit";
	return "";
}

bool cgroup_holds_agent(int root_fd, const char *path)
{
	_cleanup_(buf_done) struct buf procs = {};
	char file[PATH_MAX], line[32];

	snprintf(file, sizeof(file), "%s/cgroup.procs", path);
	snprintf(line, sizeof(line), "\n%d\n", getpid());
	buf_add_text(&procs, "\n");
	return file_read_all(root_fd, file, PROCS_SIZE_MAX, &procs) == 0 &&
	       strstr(procs.data, line);
}

DIR *cgroup_open_directory(int root_fd, const char *path)
{
	_cleanup_close_ int fd = openat(root_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (directory)
		(void)TAKE_FD(fd);
	return directory;
}

const struct dirent *cgroup_next_child(DIR *directory)
{
	const struct dirent *entry;

	errno = 0;
	while ((entry = readdir(directory)))
		if (entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") &&
		    !text_equal(entry->d_name, ".."))
			break;
	return entry;
}

const char *cgroup_parent_path(char out[static PATH_MAX], const char *path)
{
	size_t length = MIN(strrchr(path, '/') - path, PATH_MAX - 1);

	*(char *)mempcpy(out, path, length) = '\0';
	return out;
}

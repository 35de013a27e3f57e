#include "model/cgroupfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"

int cgroupfs_open(const struct cgroupfs *cgroupfs, enum hierarchy_use use, const struct unit *unit)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (!hierarchy->path || unit->ended || unit->kind == UNIT_AGENT)
		return -ENOENT;
	fd = openat(hierarchy->fd, unit->path[1] ? unit->path + 1 : ".",
		    O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (text_equal(hierarchy->path, cgroupfs->hierarchies[HIERARCHY_UNITS].path) &&
	    (fstat(fd, &status) < 0 || status.st_ino != unit->id))
		return -ENOENT;
	return TAKE_FD(fd);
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

/*
 * libcgroup knows where the v1 controllers are mounted. It does not see a v2 mount that has no
 * controllers, the usual hybrid layout, nor a tree that was mounted somewhere for a pod; those are
 * recognised by their file system type.
 */
#include "discovery/mounts.h"

#include <fcntl.h>
#include <libcgroup.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

static const char *const controllers[HIERARCHY_USES] = {
	[HIERARCHY_PERF_EVENT] = "perf_event",
	[HIERARCHY_CPU] = "cpu",
	[HIERARCHY_CPUACCT] = "cpuacct",
	[HIERARCHY_MEMORY] = "memory",
};

/* Opens base/name if it lies in a file system of that type and the use is still open. */
static bool try_mount(struct hierarchy *hierarchy, const char *base, const char *name, long type)
{
	_cleanup_free_ char *path = NULL;
	_cleanup_close_ int fd = -1;
	struct statfs status;

	if (hierarchy->path || !base || asprintf(&path, "%s/%s", base, name) < 0)
		return false;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstatfs(fd, &status) < 0 || (long)status.f_type != type)
		return false;
	hierarchy->path = realpath(path, NULL);
	if (!hierarchy->path)
		return false;
	hierarchy->fd = TAKE_FD(fd);
	hierarchy->is_v2 = type == CGROUP2_SUPER_MAGIC;
	return true;
}

static void find_v2(struct hierarchy *hierarchy, const char *root)
{
	const char *base = root ?: "/sys/fs/cgroup";
	const struct mntent *entry;
	FILE *table;

	if (try_mount(hierarchy, base, "", CGROUP2_SUPER_MAGIC) ||
	    try_mount(hierarchy, base, "unified", CGROUP2_SUPER_MAGIC) || root)
		return;
	table = setmntent("/proc/self/mounts", "re");
	if (!table)
		return;
	while ((entry = getmntent(table)))
		if (strcmp(entry->mnt_type, "cgroup2") == 0)
			try_mount(hierarchy, entry->mnt_dir, "", CGROUP2_SUPER_MAGIC);
	endmntent(table);
}

static void find_v1(struct hierarchy *hierarchy, const char *root, const char *controller)
{
	_cleanup_free_ char *mount = NULL;

	if (!root && cgroup_get_subsys_mount_point(controller, &mount) == 0)
		try_mount(hierarchy, mount, "", CGROUP_SUPER_MAGIC);
	try_mount(hierarchy, root ?: "/sys/fs/cgroup", controller, CGROUP_SUPER_MAGIC);
}

int mounts_find(const struct config *config, struct cgroupfs *ret, struct error *error)
{
	_cleanup_(cgroupfs_done) struct cgroupfs found = {};
	struct hierarchy *units = &found.hierarchies[HIERARCHY_UNITS];
	const char *root = config->paths.cgroup;

	/* It fails where it knows no mount; the searches below go on without it. */
	if (!root)
		cgroup_init();
	find_v2(units, root);
	for (int use = HIERARCHY_UNITS + 1; use < HIERARCHY_USES; use++) {
		find_v1(&found.hierarchies[use], root, controllers[use]);
		try_mount(&found.hierarchies[use], units->path, "", CGROUP2_SUPER_MAGIC);
	}
	/* Without v2: systemd makes its services in the CPU hierarchies, and runtimes use them all.
	 */
	try_mount(units, found.hierarchies[HIERARCHY_CPUACCT].path, "", CGROUP_SUPER_MAGIC);
	for (int use = HIERARCHY_UNITS + 1; use < HIERARCHY_USES; use++)
		try_mount(units, found.hierarchies[use].path, "", CGROUP_SUPER_MAGIC);
	if (!units->path && root)
		return error_set(error, -ENOENT,
				 "paths.cgroup: no cgroup file system is mounted at or below %s",
				 root);
	if (!units->path)
		return error_set(error, -ENOENT,
				 "no cgroup file system is mounted; mount the host's at "
				 "/sys/fs/cgroup, or set paths.cgroup");
	*ret = TAKE(found, (struct cgroupfs){});
	return 0;
}

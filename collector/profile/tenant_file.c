#include "profile/tenant_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/hash.h"
#include "base/macros.h"

/* Reading these can block, or change something. */
static bool is_of_the_kernel(const struct statfs *system)
{
	return system->f_type == PROC_SUPER_MAGIC || system->f_type == SYSFS_MAGIC ||
	       system->f_type == DEBUGFS_MAGIC || system->f_type == TRACEFS_MAGIC;
}

/* Opening with O_PATH has no effect on a file, so it can be looked at before it is really opened.
 */
static int open_if_ordinary(const char *proc, int path_fd)
{
	char path[PATH_MAX];
	struct statfs system;
	struct stat status;
	int fd;

	if (fstat(path_fd, &status) < 0 || fstatfs(path_fd, &system) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || status.st_size == 0 || is_of_the_kernel(&system))
		return -ENOEXEC;
	snprintf(path, sizeof(path), "%s/self/fd/%d", proc, path_fd);
	/* Without O_NONBLOCK, a lease on the file would hold us for 45 seconds. */
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int follow(const char *proc, uint32_t pid, const char *link)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%u/%s", proc, pid, link);
	fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int tenant_open_root(const char *proc, uint32_t pid)
{
	return follow(proc, pid, "root");
}

int tenant_open_in(const char *proc, int root_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	_cleanup_close_ int path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

	return path_fd < 0 ? -errno : open_if_ordinary(proc, path_fd);
}

int tenant_open(const char *proc, uint32_t pid, const char *path)
{
	_cleanup_close_ int root_fd = tenant_open_root(proc, pid);

	return root_fd < 0 ? root_fd : tenant_open_in(proc, root_fd, path);
}

int tenant_open_link(const char *proc, uint32_t pid, const char *link)
{
	_cleanup_close_ int path_fd = follow(proc, pid, link);

	return path_fd < 0 ? path_fd : open_if_ordinary(proc, path_fd);
}

uint64_t file_stamp(int fd)
{
	struct stat status;
	uint64_t stamp;

	if (fstat(fd, &status) < 0)
		return 0;
	stamp = hash_u64(hash_u64(hash_seed(), status.st_ino), status.st_size);
	return hash_u64(hash_u64(stamp, status.st_mtim.tv_sec), status.st_mtim.tv_nsec) | 1;
}

bool tenant_file_has_own_times(int fd)
{
	struct statfs filesystem;
	struct statx status;

	return fstatfs(fd, &filesystem) == 0 && filesystem.f_type != FUSE_SUPER_MAGIC &&
	       statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
	       status.stx_mask & STATX_BTIME;
}

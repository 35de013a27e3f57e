#include "profile/files.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "base/text.h"
#include "profile/tenant_file.h"

/* An open file keeps its container's file system alive. */
#define OPEN_AHEAD_NS (10 * NS_PER_SECOND)
#define BACKLOG_MAX_NS (60 * NS_PER_SECOND)
#define RECHECK_NS (100 * NS_PER_MS)
#define DELETED " (deleted)"
#define VDSO "[vdso]"

static uint64_t identity(const struct mmap_record *map, const char *path)
{
	return hash_text(hash_u64(hash_u64(hash_seed(), map->device), map->inode), path);
}

static bool is_file(const struct mmap_record *map, const char *path)
{
	/* A 32-bit process has another vDSO than ours. */
	if (text_equal(path, VDSO))
		return map->start > UINT32_MAX;
	return path[0] == '/' && map->inode != 0 && !text_after(path, "/dev/zero") &&
	       !text_after(path, "/anon_hugepage") && !text_after(path, "/SYSV");
}

void mapped_file_unref(struct mapped_file *file)
{
	if (file && --file->references == 0)
		free(file);
}

static struct mapped_file *find_or_add(struct files *files, const struct mmap_record *map,
				       const char *path)
{
	uint64_t key = identity(map, path);
	struct mapped_file *file = idmap_get(&files->by_identity, key);
	size_t length = strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0);

	if (file || !is_file(map, path))
		return file;
	file = calloc(1, sizeof(*file) + length + 1);
	if (!file || idmap_put(&files->by_identity, key, file) < 0) {
		free(file);
		return NULL;
	}
	file->references = 1;
	file->inode = map->inode;
	file->fd = -1;
	memcpy(file->path, path, length);
	return file;
}

struct mapped_file *files_get(struct files *files, const struct mmap_record *map, const char *path)
{
	struct mapped_file *file =
		idmap_get(&files->by_identity, hash_u64(identity(map, path), map->stamp))
			?: find_or_add(files, map, path);

	if (file)
		file->references++;
	return file;
}

/* Every 64-bit process has the same vDSO, so ours stands in for theirs. */
static int copy_vdso(void)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	_cleanup_close_ int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	ssize_t size;

	if (fd < 0)
		return -ENOENT;
	size = (ssize_t)(image->e_shoff + (size_t)image->e_shnum * image->e_shentsize);
	return write(fd, image, size) == size ? TAKE_FD(fd) : -EIO;
}

/*
 * A path may lead to another file by now. Overlay file systems report other devices, and other high
 * bits of the inode, to stat() than for a mapping.
 */
static int if_same(const struct mapped_file *file, int fd)
{
	struct stat status;

	if (fd < 0 || (fstat(fd, &status) == 0 && (uint32_t)status.st_ino == (uint32_t)file->inode))
		return fd;
	close(fd);
	return -ESTALE;
}

static int find_contents(const struct files *files, const struct mapped_file *file,
			 const struct file_user *user)
{
	const uint32_t roots[] = { user->pid, user->neighbour, getpid() };
	char link[64];
	int fd;

	if (text_equal(file->path, VDSO))
		return copy_vdso();
	snprintf(link, sizeof(link), "map_files/%" PRIx64 "-%" PRIx64, user->start, user->end);
	fd = if_same(file, tenant_open_link(files->proc, user->pid, link));
	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(roots); i++)
		if (roots[i])
			fd = if_same(file, tenant_open(files->proc, roots[i], file->path));
	return fd >= 0 ? fd : if_same(file, tenant_open_link(files->proc, user->pid, "exe"));
}

static int take_fd(struct files *files, struct mapped_file *file)
{
	files->open_count -= file->fd >= 0;
	return TAKE_FD(file->fd);
}

static void close_fd(struct files *files, struct mapped_file *file)
{
	if (file->fd >= 0)
		close(take_fd(files, file));
}

/* Records that wait in the queue still mean the old contents, and find them by their stamp. */
static void retire(struct files *files, uint64_t key)
{
	struct mapped_file *file = idmap_remove(&files->by_identity, key);
	uint64_t old_key = hash_u64(key, file->stamp);

	if (!idmap_get(&files->by_identity, old_key) &&
	    idmap_put(&files->by_identity, old_key, file) == 0)
		return;
	close_fd(files, file);
	mapped_file_unref(file);
}

static void hold_root(struct files *files, uint32_t pid, uint64_t now_ns)
{
	roots_hold(&files->roots, files->proc, pid, now_ns + OPEN_AHEAD_NS, files->open_max);
}

uint64_t files_catch(struct files *files, const struct record *record, uint64_t now_ns)
{
	const struct mmap_record *map = &record->mmap;
	struct mapped_file *file = find_or_add(files, map, record->text);
	_cleanup_close_ int fd = -1;
	uint64_t stamp;

	if (!file && !idmap_get(&files->roots.by_pid, record->pid))
		hold_root(files, record->pid, now_ns);
	if (!file || file->path[0] != '/')
		return 0;
	if (file->stamp && now_ns < file->checked_ns + RECHECK_NS)
		return file->stamp;
	file->checked_ns = now_ns;
	fd = find_contents(files, file,
			   &(struct file_user){ record->pid, 0, map->start, map->end });
	if (fd < 0)
		return file->stamp;
	stamp = file_stamp(fd);
	if (file->stamp && file->stamp != stamp) {
		retire(files, identity(map, record->text));
		file = find_or_add(files, map, record->text);
		if (!file)
			return 0;
	}
	file->stamp = stamp;
	file->checked_ns = now_ns;
	if (!file->binary_key && file->fd < 0 && files->open_count < files->open_max) {
		file->fd = TAKE_FD(fd);
		files->open_count++;
		hold_root(files, record->pid, now_ns);
	}
	return stamp;
}

int files_open(struct files *files, struct mapped_file *file, const struct file_user *user)
{
	_cleanup_close_ int fd =
		file->fd >= 0 ? take_fd(files, file) : find_contents(files, file, user);
	uint64_t stamp = fd >= 0 ? file_stamp(fd) : 0;

	if (fd < 0)
		return fd;
	/* It was written over while the samples waited. If it is still run much later, just
	 * touched. */
	if (file->stamp && file->stamp != stamp &&
	    clock_monotonic_ns() < file->checked_ns + BACKLOG_MAX_NS)
		return -ESTALE;
	file->stamp = stamp;
	return TAKE_FD(fd);
}

int files_open_beside(const struct files *files, const struct file_user *user, const char *path)
{
	int fd = roots_open(&files->roots, files->proc, user->pid, path);

	return fd < 0 && user->neighbour ? tenant_open(files->proc, user->neighbour, path) : fd;
}

struct sweep {
	struct files *files;
	uint64_t now_ns;
};

static bool sweep_file(void *value, void *context)
{
	const struct sweep *sweep = context;
	struct mapped_file *file = value;

	if (sweep->now_ns < file->checked_ns + OPEN_AHEAD_NS)
		return false;
	close_fd(sweep->files, file);
	if (file->references > 1)
		return false;
	mapped_file_unref(file);
	return true;
}

void files_sweep(struct files *files, uint64_t now_ns)
{
	idmap_prune(&files->by_identity, sweep_file, &(struct sweep){ files, now_ns });
	roots_sweep(&files->roots, now_ns);
}

void files_done(struct files *files)
{
	files_sweep(files, UINT64_MAX);
	idmap_done(&files->by_identity);
	roots_done(&files->roots);
}

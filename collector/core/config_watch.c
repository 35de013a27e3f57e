/*
 * The files are polled with stat(), which sees through every way of replacing one: writing in
 * place, an editor's rename, a ConfigMap's swap of a symbolic link further up the path.
 */
#include "core/config_watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/hash.h"

#define SETTLING_NS (500 * NS_PER_MS)

static uint64_t add_file(uint64_t hash, const char *path)
{
	struct stat status;

	if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return hash_u64(hash, 1);
	hash = hash_u64(hash_u64(hash, status.st_ino), status.st_size);
	return hash_u64(hash_u64(hash, status.st_ctim.tv_sec), status.st_ctim.tv_nsec);
}

static uint64_t fingerprint(const struct config_flags *flags)
{
	return add_file(add_file(0, flags->file), flags->perf_events_config);
}

static void note_rewriting(struct config_watch *watch)
{
	struct stat status;
	uint64_t contents;

	if (!watch->flags->file || stat(watch->flags->file, &status) < 0)
		return;
	contents =
		hash_u64(hash_u64(status.st_size, status.st_mtim.tv_sec), status.st_mtim.tv_nsec);
	if (status.st_ino != watch->inode)
		watch->is_rewritten = false;
	else if (contents != watch->contents)
		watch->is_rewritten = true;
	watch->inode = status.st_ino;
	watch->contents = contents;
}

/*
 * A change counts once it has stood from one poll to the next. Without one, the polls share the
 * wake-up that ends each second's frame.
 */
static void poll_files(void *context)
{
	struct config_watch *watch = context;
	uint64_t now = fingerprint(watch->flags);

	note_rewriting(watch);
	if (TAKE(watch->seen, now) == now && now != watch->loaded)
		watch->changed(watch->context);
	watch_set_timer(&watch->timer,
			watch->seen != watch->loaded ? SETTLING_NS : clock_until_next_second_ns(),
			0);
}

void config_watch_start(struct config_watch *watch, const struct config_flags *flags,
			struct loop *loop, void (*changed)(void *context), void *context)
{
	*watch = (struct config_watch){ .flags = flags, .changed = changed, .context = context };
	watch->loaded = watch->seen = fingerprint(flags);
	note_rewriting(watch);
	if (!flags->file && !flags->perf_events_config)
		return;
	watch_timer(&watch->timer, loop, poll_files, watch);
	watch_set_timer(&watch->timer, clock_until_next_second_ns(), 0);
}

void config_watch_done(struct config_watch *watch)
{
	watch_done(&watch->timer);
}

int config_watch_mark(struct config_watch *watch, struct error *error)
{
	const char *paths[] = { watch->flags->file, watch->flags->perf_events_config };

	watch->loaded = fingerprint(watch->flags);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct stat status;

		if (paths[i] && stat(paths[i], &status) == 0 && !S_ISREG(status.st_mode))
			return error_set(error, -ESPIPE,
					 "%s is no regular file and cannot be read again",
					 paths[i]);
	}
	return 0;
}

void config_watch_unmark(struct config_watch *watch)
{
	watch->loaded = 0;
}

bool config_watch_is_settled(const struct config_watch *watch)
{
	return fingerprint(watch->flags) == watch->seen;
}

/*
 * The kernel refuses a read lease on a file that is open for writing. It cannot tell us about
 * another user's file without CAP_LEASE, and a network file system refuses for other reasons too.
 */
bool config_watch_has_writer(const struct config_watch *watch)
{
	const char *path = watch->flags->file;
	_cleanup_close_ int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	struct statfs system;

	if (fd < 0 || fstatfs(fd, &system) < 0 || system.f_type == NFS_SUPER_MAGIC ||
	    system.f_type == SMB2_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC)
		return false;
	/* A writer that comes while we hold the lease sends a signal. This one is ignored. */
	return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
	       errno == EAGAIN;
}

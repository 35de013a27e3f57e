/*
 * The files are polled with stat(), which sees through every way of replacing one: writing in
 * place, an editor's rename, a ConfigMap's swap of a symbolic link further up the path.
 */
#include "core/config_watch.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"

#define POLL_NS (500 * NS_PER_MS)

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

/* A change counts once it has stood for a whole poll: a half-written file can be a valid one. */
static void poll_files(void *context)
{
	struct config_watch *watch = context;
	uint64_t now = fingerprint(watch->flags);

	if (TAKE(watch->seen, now) == now && now != watch->loaded)
		watch->changed(watch->context);
}

int config_watch_start(struct config_watch *watch, const struct config_flags *flags,
		       struct loop *loop, void (*changed)(void *context), void *context)
{
	int err;

	*watch = (struct config_watch){ .flags = flags, .changed = changed, .context = context };
	watch->loaded = watch->seen = fingerprint(flags);
	if (!flags->file && !flags->perf_events_config)
		return 0;
	err = watch_timer(&watch->timer, loop, poll_files, watch);
	if (err == 0)
		watch_set_timer(&watch->timer, POLL_NS, POLL_NS);
	return err;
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

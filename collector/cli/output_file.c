#include "cli/output_file.h"

#include <fcntl.h>

int output_file_open(struct output_file *file, const char *path, struct error *error)
{
	*file = (struct output_file){ path, STDOUT_FILENO };
	if (!path)
		return 0;
	file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_CREAT | O_EXCL, 0666);
	file->is_unused = file->fd >= 0;
	if (file->fd < 0 && errno == EEXIST)
		file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	file->is_open = file->fd >= 0;
	return file->is_open ? 0 : error_set(error, -errno, "cannot write %s: %m", path);
}

int output_file_write(struct output_file *file, const struct buf *bytes, struct error *error)
{
	/* EINVAL is a pipe's or a device's answer. */
	bool ok = !file->is_open || ftruncate(file->fd, 0) == 0 || errno == EINVAL;

	for (size_t done = 0; ok && done < bytes->size;) {
		ssize_t count = write(file->fd, bytes->data + done, bytes->size - done);

		ok = count >= 0;
		done += count;
	}
	if (ok && TAKE(file->is_open, false))
		ok = close(file->fd) == 0;
	if (!ok)
		return error_set(error, -errno, "cannot write %s: %m", file->path ?: "the output");
	file->is_unused = false;
	return 0;
}

void output_file_done(struct output_file *file)
{
	if (file->is_open)
		close(file->fd);
	if (file->is_unused)
		unlink(file->path);
}

/*
 * A file is written under another name and renamed. For a pipe or a device it is made in TMPDIR and
 * then copied, since it can be larger than the memory that the command may take.
 */
#include "history/history.h"

#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "history/segment.h"

#define COPY_SIZE (64 * 1024)

struct recording {
	char *path;
	char *draft;	  /* NULL: there is none to remove */
	int fd, draft_fd; /* both -1 for a file */
	struct segment_writer *segment;
};

static int fail(const struct recording *recording, int err, struct error *error)
{
	const char *path = text_equal(recording->path, "-") ? "the recording" : recording->path;

	return error_set(error, err, "cannot write %s: %s", path, strerror(-err));
}

static const char *temporary_dir(void)
{
	return getenv("TMPDIR") ?: _PATH_VARTMP;
}

static int fail_draft(const struct recording *recording, int err, struct error *error)
{
	if (recording->fd < 0)
		return fail(recording, err, error);
	return error_set(error, err, "cannot make the recording in %s: %s; TMPDIR chooses where",
			 temporary_dir(), strerror(-err));
}

/* It has a name only until SQLite has opened it, so that no end of the command leaves it behind. */
static int open_temporary_draft(struct recording *recording)
{
	char path[PATH_MAX];
	int err;

	snprintf(path, sizeof(path), "%s/cgmeter-recording-XXXXXX", temporary_dir());
	recording->draft_fd = mkostemp(path, O_CLOEXEC);
	if (recording->draft_fd < 0)
		return -errno;
	err = segment_create_draft(path, &recording->segment);
	unlink(path);
	return err;
}

static int make_draft(struct recording *recording)
{
	_cleanup_free_ char *draft = NULL;
	_cleanup_close_ int fd = -1;

	if (asprintf(&draft, "%s.%d.part", recording->path, getpid()) < 0) {
		draft = NULL;
		return -ENOMEM;
	}
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	recording->draft = TAKE_PTR(draft);
	return 0;
}

static int open_output(struct recording *recording)
{
	struct stat status;

	if (text_equal(recording->path, "-"))
		recording->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (lstat(recording->path, &status) < 0 || S_ISREG(status.st_mode))
		return make_draft(recording);
	else
		recording->fd = open(recording->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	return recording->fd < 0 ? -errno : 0;
}

int recording_new(const char *path, struct recording **ret, struct error *error)
{
	_cleanup_(recording_freep) struct recording *recording = malloc(sizeof(*recording));
	int err;

	if (recording)
		*recording = (struct recording){ .path = strdup(path), .fd = -1, .draft_fd = -1 };
	if (!recording || !recording->path)
		return error_no_memory(error);
	err = open_output(recording);
	if (err < 0)
		return fail(recording, err, error);
	if (recording->draft)
		err = segment_create_draft(recording->draft, &recording->segment);
	else
		err = open_temporary_draft(recording);
	if (err < 0)
		return fail_draft(recording, err, error);
	*ret = TAKE_PTR(recording);
	return 0;
}

int recording_add(struct recording *recording, const struct frame *frame, struct error *error)
{
	ssize_t size;
	int err;

	if (frame->end_ms == 0)
		return 0;
	size = segment_prepare(recording->segment, frame);
	err = size < 0 ? (int)size : segment_commit(recording->segment);
	return err < 0 ? fail_draft(recording, err, error) : 0;
}

static int copy_draft(struct recording *recording)
{
	char data[COPY_SIZE];
	ssize_t size;

	/* The path may be a link to a file. EINVAL is a pipe's or a device's answer. */
	if (!text_equal(recording->path, "-") && ftruncate(recording->fd, 0) < 0 && errno != EINVAL)
		return -errno;
	while ((size = read(recording->draft_fd, data, sizeof(data))) > 0) {
		for (ssize_t done = 0, count; done < size; done += count) {
			count = write(recording->fd, data + done, size - done);
			if (count < 0)
				return -errno;
		}
	}
	return size < 0 || close(TAKE_FD(recording->fd)) < 0 ? -errno : 0;
}

static int rename_draft(struct recording *recording)
{
	if (rename(recording->draft, recording->path) < 0)
		return -errno;
	free(TAKE_PTR(recording->draft));
	return 0;
}

int recording_finish(struct recording *recording, struct error *error)
{
	int err = segment_finish(recording->segment);

	if (err < 0)
		return fail_draft(recording, err, error);
	err = recording->draft ? rename_draft(recording) : copy_draft(recording);
	return err < 0 ? fail(recording, err, error) : 0;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	segment_writer_free(recording->segment);
	if (recording->draft)
		unlink(recording->draft);
	closep(&recording->fd);
	closep(&recording->draft_fd);
	free(recording->draft);
	free(recording->path);
	free(recording);
}

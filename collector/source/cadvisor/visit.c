#include "source/cadvisor/visit.h"

#include <stdio.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_SIZE_MAX (8 << 20)

/* A file is also missing where its controller or PSI is off. */
bool visit_note_result(struct visit *visit, ssize_t result)
{
	if (result < 0 && !visit->err && !cgroup_is_gone((int)result) && result != -EOPNOTSUPP)
		visit->err = (int)result;
	return result >= 0;
}

/* The descriptor that `out` is then relative to, or -1. */
static int locate(struct visit *visit, enum hierarchy_use use, const char *name,
		  char out[static PATH_MAX])
{
	const struct hierarchy *hierarchy = &visit->env->cgroupfs->hierarchies[use];
	const char *directory = cgroup_relative_path(visit->path);

	if (!hierarchy->path)
		return -1;
	if (!hierarchy->is_v2) {
		snprintf(out, PATH_MAX, "%s/%s", directory, name);
		return hierarchy->fd;
	}
	if (!TAKE(visit->tried_v2, true)) {
		visit->v2_fd = openat(hierarchy->fd, directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (visit->v2_fd < 0)
			visit_note_result(visit, -errno);
	}
	strcpy(out, name);
	return visit->v2_fd;
}

bool visit_read(struct visit *visit, enum hierarchy_use use, const char *name)
{
	char path[PATH_MAX];
	int fd = locate(visit, use, name, path);

	return fd >= 0 && visit_note_result(visit, file_read_small(fd, path, visit->text + 1,
								   sizeof(visit->text) - 1));
}

bool visit_read_long(struct visit *visit, enum hierarchy_use use, const char *name, struct buf *out)
{
	char path[PATH_MAX];
	int fd = locate(visit, use, name, path);

	return fd >= 0 && visit_note_result(visit, file_read_all(fd, path, FILE_SIZE_MAX, out));
}

void visit_take(struct visit *visit, enum figure figure, const char *key, uint64_t factor)
{
	uint64_t value;

	if (text_find_number(visit->text, key, &value))
		figures_set(visit->figures, figure, value * factor);
}

bool visit_take_file(struct visit *visit, enum figure figure, enum hierarchy_use use,
		     const char *name)
{
	uint64_t value = 0;

	if (!visit_read(visit, use, name))
		return false;
	text_find_number(visit->text, "", &value);
	/* cAdvisor reports "no limit" as 0. */
	figures_set(visit->figures, figure, value < CGROUP_UNLIMITED_FROM ? value : 0);
	return true;
}

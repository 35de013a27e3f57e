#include "source/cgroup/memory_stat.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"

int memory_stat_read(const struct cgroupfs *cgroupfs, const char *cgroup_path,
		     struct memory_stat *ret)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[HIERARCHY_MEMORY];
	bool is_v2 = hierarchy->is_v2;
	char path[PATH_MAX], text[8192];
	ssize_t length;

	if (!hierarchy->path)
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/memory.stat", cgroup_relative_path(cgroup_path));
	text[0] = '\n';
	length = file_read_small(hierarchy->fd, path, text + 1, sizeof(text) - 1);
	if (length < 0)
		return (int)length;
	*ret = (struct memory_stat){};
	text_find_number(text, is_v2 ? "\nanon " : "\ntotal_rss ", &ret->anonymous);
	text_find_number(text, is_v2 ? "\nfile " : "\ntotal_cache ", &ret->cache);
	text_find_number(text, is_v2 ? "\nfile_mapped " : "\ntotal_mapped_file ",
			 &ret->mapped_file);
	text_find_number(text, is_v2 ? "\ninactive_file " : "\ntotal_inactive_file ",
			 &ret->inactive_file);
	text_find_number(text, "\ntotal_swap ", &ret->swap);
	text_find_number(text, "\npgfault ", &ret->faults);
	text_find_number(text, "\npgmajfault ", &ret->major_faults);
	return 0;
}

#include "profile/moved_text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/macros.h"

#define HUGE_PAGE_SIZE (2 * 1024 * 1024UL)
/* Linkers shift each segment of a file by up to a page of the largest size. */
#define SEGMENT_SHIFT_MAX (2 * HUGE_PAGE_SIZE)
#define LINES_MAX 65536

/* A line of /proc/PID/maps. Those of data count too, since all of the code may have been moved. */
struct region {
	struct mmap_record map;
	bool is_code;
	char path[PATH_MAX];
};

static uint64_t next_field(char **at, int base)
{
	uint64_t value = strtoull(*at, at, base);

	*at += **at != '\0';
	return value;
}

static bool read_region(FILE *maps, struct region *ret)
{
	char line[PATH_MAX], *at = line;

	if (!fgets(line, sizeof(line), maps) || !strchr(line, '\n'))
		return false;
	*strchr(line, '\n') = '\0';
	ret->map = (struct mmap_record){ .start = next_field(&at, 16) };
	ret->map.end = next_field(&at, 16);
	if (strlen(at) < strlen("rwxp "))
		return false;
	ret->is_code = at[2] == 'x';
	at += strlen("rwxp ");
	ret->map.offset = next_field(&at, 16);
	ret->map.device = next_field(&at, 16) << 32;
	ret->map.device |= next_field(&at, 16);
	ret->map.inode = next_field(&at, 10);
	snprintf(ret->path, sizeof(ret->path), "%s", at + strspn(at, " "));
	return true;
}

/* The regions on both sides of the range. Our own list will not do: it keeps what was unmapped. */
static bool read_neighbours(const char *proc, uint32_t pid, const struct mapping *mapping,
			    struct region *below, struct region *above)
{
	_cleanup_(fclosep) FILE *maps = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%u/maps", proc, pid);
	maps = fopen(path, "re");
	for (int i = 0; maps && i < LINES_MAX && read_region(maps, above); i++) {
		if (above->map.start >= mapping->end)
			return true;
		if (above->map.end <= mapping->start)
			*below = *above;
	}
	return false;
}

/* The offset in the file that the address would have if the region reached it. */
static uint64_t offset_at(const struct region *region, uint64_t address)
{
	return region->map.offset + (address - region->map.start);
}

/* The neighbour that tells which part of which file was at that address, or NULL. */
static const struct region *find_origin(const struct region *below, const struct region *above,
					uint64_t start)
{
	uint64_t shift = offset_at(below, start) - offset_at(above, start);

	if (above->map.inode == 0)
		return NULL;
	/* Nothing is left below if the code began with the file's first page. */
	if (below->map.inode != above->map.inode || below->map.device != above->map.device)
		return above->is_code && offset_at(above, start) == 0 ? above : NULL;
	if (shift > SEGMENT_SHIFT_MAX)
		return NULL;
	if (below->is_code && below->map.end == start)
		return below;
	return above->is_code || shift == 0 ? above : NULL;
}

bool moved_text_restore(struct tasks *tasks, const struct process *process, struct mapping *mapping)
{
	struct region below = {}, above;
	const struct region *origin;
	struct mapped_file *file;

	if (mapping->start % HUGE_PAGE_SIZE != 0 || mapping->end % HUGE_PAGE_SIZE != 0 ||
	    TAKE(mapping->is_examined, true) ||
	    !read_neighbours(tasks->files->proc, process->pid, mapping, &below, &above))
		return false;
	origin = find_origin(&below, &above, mapping->start);
	file = origin ? files_get(tasks->files, &origin->map, origin->path) : NULL;
	if (!file)
		return false;
	mapped_file_unref(TAKE(mapping->file, file));
	mapping->offset = offset_at(origin, mapping->start);
	return true;
}

/* /tmp/perf-PID.map: a line "START SIZE NAME" for each function, appended as it is compiled. */
#include <string.h>
#include <sys/stat.h>

#include "profile/parser/child.h"

/* Of a longer map only the end is read, where the code that still runs is most likely to be. */
#define MAP_SIZE_MAX (16 * 1024 * 1024L)
#define ENTRIES_MAX (256 * 1024UL)

/* Names stay in the file. */
struct jit_entry {
	uint64_t start;
	uint32_t size, name_length;
	off_t name_offset;
};

static void add_entry(struct jit_map *map, char *line)
{
	char *size_text, *name;
	struct jit_entry entry = { strtoull(line, &size_text, 16) };
	uint64_t size = strtoull(size_text, &name, 16);

	if (size_text == line || name == size_text || *name++ != ' ' || !*name || size > UINT32_MAX)
		return;
	entry.size = size;
	entry.name_length = strnlen(name, PARSER_TEXT_MAX - 1);
	entry.name_offset = map->read_size + (name - line);
	if (map->entries.size == ENTRIES_MAX * sizeof(entry)) {
		map->entries.size /= 2;
		memcpy(map->entries.data, map->entries.data + map->entries.size, map->entries.size);
	}
	buf_add(&map->entries, &entry, sizeof(entry));
}

static void read_new_lines(struct jit_map *map)
{
	static char block[64 * 1024];
	struct stat status;
	ssize_t count;

	if (fstat(map->fd, &status) < 0)
		return;
	if (status.st_size < map->read_size) {
		buf_clear(&map->entries);
		map->read_size = 0;
	}
	map->read_size = MAX(map->read_size, status.st_size - MAP_SIZE_MAX);
	while (map->read_size < status.st_size &&
	       (count = pread(map->fd, block, sizeof(block), map->read_size)) > 0) {
		char *line = block, *end;

		for (; (end = memchr(line, '\n', block + count - line)); line = end + 1) {
			*end = '\0';
			add_entry(map, line);
			map->read_size += end + 1 - line;
		}
		if (line == block && count < (ssize_t)sizeof(block))
			return; /* the last line is still being written */
		if (line == block)
			map->read_size += count;
	}
}

void jit_describe(struct jit_map *map, uint64_t address, struct parser_reply *reply)
{
	const struct jit_entry *entries;
	char name[PARSER_TEXT_MAX] = "";

	read_new_lines(map);
	entries = (const void *)map->entries.data;
	/* Addresses are used again, so the latest line counts. */
	for (size_t i = map->entries.size / sizeof(*entries); i-- > 0;) {
		if (address - entries[i].start >= entries[i].size)
			continue;
		if (pread(map->fd, name, entries[i].name_length, entries[i].name_offset) > 0)
			reply_add_line(reply, name, NULL, 0);
		return;
	}
}

void jit_done(struct jit_map *map)
{
	close(map->fd);
	buf_done(&map->entries);
}

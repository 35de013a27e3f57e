/*
 * /tmp/perf-PID.map: a line "START SIZE NAME" for each function, appended as it is compiled.
 * The JVM instead writes the whole file anew each time that it is asked to.
 */
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"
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

static uint64_t hash_tail(const struct jit_map *map)
{
	unsigned char tail[4096];
	off_t size = MIN(map->read_size, (off_t)sizeof(tail));

	return pread(map->fd, tail, size, map->read_size - size) == size ? crc32_z(0, tail, size)
									 : UINT64_MAX;
}

static void read_lines(struct jit_map *map, off_t size)
{
	static char block[64 * 1024];
	ssize_t count;

	map->read_size = MAX(map->read_size, size - MAP_SIZE_MAX);
	while (map->read_size < size &&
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

static void follow_file(struct jit_map *map)
{
	struct stat status;
	bool is_touched;

	if (fstat(map->fd, &status) < 0)
		return;
	is_touched = status.st_mtim.tv_sec != map->modified.tv_sec ||
		     status.st_mtim.tv_nsec != map->modified.tv_nsec;
	if (status.st_size == map->read_size && !is_touched)
		return;
	if (status.st_size <= map->read_size || hash_tail(map) != map->tail_hash) {
		buf_clear(&map->entries);
		map->read_size = 0;
	}
	read_lines(map, status.st_size);
	map->modified = status.st_mtim;
	map->tail_hash = hash_tail(map);
}

/*
 * Python calls its interpreter through a copy of one short trampoline for each function. On x86-64
 * that takes one word of stack, by "sub $8, %rsp" or in later releases by "push %rbp". Its size
 * tells which, and whether an "endbr64" comes first. On arm64 it keeps an ordinary frame record.
 */
static struct unwind_rules python_rules(_unused_ uint32_t size, _unused_ uint32_t at)
{
#ifdef __x86_64__
	static const struct {
		uint8_t size, frame_from;
		bool pushes_fp;
	} forms[] = { { 11, 4, false }, { 15, 8, false }, { 8, 1, true }, { 12, 5, true } };

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		bool has_frame = at >= forms[i].frame_from && at < size - 1;
		struct unwind_rules rules = {
			.are_known = true,
			.keeps_frame_pointer = has_frame && forms[i].pushes_fp,
			.frame = { REGISTER_SP, .offset = has_frame ? 16 : 8 },
			.return_address = { BASE_FRAME, true, .offset = -8 },
			.fp = { REGISTER_FP },
			.spare = { REGISTER_SPARE },
		};

		if (rules.keeps_frame_pointer)
			rules.fp = (struct unwind_rule){ BASE_FRAME, true, .offset = -16 };
		if (forms[i].size == size)
			return rules;
	}
#endif
	return (struct unwind_rules){};
}

void jit_describe(struct jit_map *map, uint64_t address, struct parser_reply *reply)
{
	const struct jit_entry *entries;
	char name[PARSER_TEXT_MAX] = "";

	follow_file(map);
	entries = (const void *)map->entries.data;
	/* Addresses are used again, so the latest line counts. */
	for (size_t i = map->entries.size / sizeof(*entries); i-- > 0;) {
		if (address - entries[i].start >= entries[i].size)
			continue;
		if (pread(map->fd, name, entries[i].name_length, entries[i].name_offset) > 0)
			reply_add_line(reply, name, NULL, 0);
		if (text_after(name, PYTHON_PREFIX))
			reply->rules = python_rules(entries[i].size, address - entries[i].start);
		return;
	}
}

void jit_done(struct jit_map *map)
{
	close(map->fd);
	buf_done(&map->entries);
}

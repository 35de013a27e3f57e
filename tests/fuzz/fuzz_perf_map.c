/*
 * A runtime's perf map, in the versions that '|' parts. Whether each adds to the last or replaces
 * it, a reader that has seen them all answers as one that has seen only that one.
 */
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "profile/parser/child.h"

/* A reader looks this far back to tell a new file from a longer one. */
#define VERSION_SIZE_MAX 4096

static void compare(struct jit_map *follower, const char *path)
{
	struct jit_map fresh = { open(path, O_RDONLY | O_CLOEXEC) };
	static struct parser_reply ours, theirs;

	for (uint64_t address = 0; address < 64; address += 3) {
		memset(&ours, 0, PARSER_REPLY_HEAD);
		memset(&theirs, 0, PARSER_REPLY_HEAD);
		jit_describe(follower, address, &ours);
		jit_describe(&fresh, address, &theirs);
		CHECK(ours.line_count <= 1 && ours.text_size == theirs.text_size &&
		      memcmp(ours.texts, theirs.texts, ours.text_size) == 0);
		CHECK(ours.rules.frame.offset == theirs.rules.frame.offset);
	}
	jit_done(&fresh);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path = scratch_write("perf.map", "", 0);
	struct jit_map follower = { open(path, O_RDONLY | O_CLOEXEC) };

	for (time_t version = 1; size > 0 && version <= 4; version++) {
		const uint8_t *bar = memchr(data, '|', size);
		size_t length = bar ? (size_t)(bar - data) : size;
		const struct timespec times[2] = { { version }, { version } };

		scratch_write(path, data, MIN(length, VERSION_SIZE_MAX));
		CHECK(utimensat(AT_FDCWD, path, times, 0) == 0);
		compare(&follower, path);
		data += length + (bar != NULL);
		size -= length + (bar != NULL);
	}
	jit_done(&follower);
	return 0;
}

/* A tenant's Go program: the search for its tables, and questions about its instructions. */
#include "support.h"

#include <fcntl.h>

#include "profile/parser/child.h"

#define QUESTIONS 48

static void check_answer(const struct go_module *module, uint64_t address)
{
	static const char untouched[PARSER_REPLY_HEAD];
	static struct parser_reply reply;
	size_t texts = 0;

	memset(&reply, 0, PARSER_REPLY_HEAD);
	if (!go_describe(module, address, &reply)) {
		CHECK(memcmp((const char *)&reply, untouched, sizeof(untouched)) == 0);
		return;
	}
	CHECK(reply.line_count >= 1 && reply.line_count <= PARSER_LINES_MAX);
	/* Each line has a function and a file, and the function has a name. */
	for (const char *at = reply.texts; at < reply.texts + reply.text_size; at += strlen(at) + 1)
		CHECK(texts++ % 2 == 1 || at[0]);
	CHECK(texts == 2UL * reply.line_count);
	/* A caller's frame is never further down. */
	CHECK(reply.rules.frame.offset >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_close_ int fd = open(scratch_write("program", data, size), O_RDONLY | O_CLOEXEC);
	struct go_module module = {};
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf && go_module_find(elf, fd, &module)) {
		for (enum go_part part = 0; part < GO_PARTS; part++)
			CHECK(module.parts[part].size <= GO_PART_SIZE_MAX);
		for (uint64_t i = 0; i < QUESTIONS; i++)
			check_answer(&module, module.text + 3 * i - 3);
	} else {
		CHECK(module.function_count == 0);
	}
	elf_end(elf);
	return 0;
}

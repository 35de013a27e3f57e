/* A guest's kallsyms, which its tenant may have written. */
#include "support.h"

#include <sys/mman.h>

#include "profile/parser/child.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint64_t offsets[] = { 0, 1, 2, 0x1000, INT32_MAX, 1ULL << 32, -1ULL, INT32_MIN };
	_cleanup_(symbols_freep) struct symbols *symbols = NULL;
	int fd = memfd_create("kallsyms", 0);
	static struct parser_reply reply;

	CHECK(write(fd, data, size) == (ssize_t)size);
	if (kallsyms_load(fd, &symbols) < 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		memset(&reply, 0, PARSER_REPLY_HEAD);
		kallsyms_describe(symbols, symbols->anchor + offsets[i], &reply);
		/* A name that starts with one of these may have been demangled. */
		CHECK(reply.line_count == 0 || memmem(data, size, "_Z", 2) ||
		      memmem(data, size, "_R", 2) || memmem(data, size, "_GLOBAL_", 8) ||
		      memmem(data, size, reply.texts, strlen(reply.texts)));
	}
	return 0;
}

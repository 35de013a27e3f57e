/* MiniDebugInfo: an ELF file with the symbols that .dynsym lacks, xz-compressed in a section. */
#include <lzma.h>

#include "profile/parser/child.h"

/* What `xz -9` needs. Only as much of it is touched as is unpacked. */
#define DECODER_MEMORY_MAX (65 * 1024 * 1024UL)
#define STEP (64 * 1024UL)

static bool unpack(const void *packed, size_t size, size_t size_max, struct buf *out)
{
	_cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, DECODER_MEMORY_MAX, 0);

	stream.next_in = packed;
	stream.avail_in = size;
	while (result == LZMA_OK && out->size <= size_max) {
		stream.next_out = (uint8_t *)buf_reserve(out, STEP);
		stream.avail_out = STEP;
		if (!stream.next_out)
			return false;
		result = lzma_code(&stream, LZMA_FINISH);
		buf_commit(out, STEP - stream.avail_out);
	}
	return result == LZMA_STREAM_END && out->size <= size_max;
}

void mini_debug_open(struct mini_debug *mini, const void *packed, size_t size, size_t size_max)
{
	if (unpack(packed, size, size_max, &mini->contents))
		mini->elf = elf_memory(mini->contents.data, mini->contents.size);
	if (!mini->elf)
		buf_done(&mini->contents);
}

void mini_debug_done(struct mini_debug *mini)
{
	elf_end(TAKE_PTR(mini->elf));
	buf_done(&mini->contents);
}

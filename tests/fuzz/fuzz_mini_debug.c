/* MiniDebugInfo. The input is tried as the section, and as the ELF file that is packed in it. */
#include "support.h"

#include <lzma.h>

#include "profile/parser/child.h"

#define UNPACKED_MAX 4096

static void read_symbols(struct object *object)
{
	const struct buf *contents = &object->mini.contents;

	CHECK(contents->size <= UNPACKED_MAX && (object->mini.elf || !contents->data));
	symtab_index(object);
	for (uint64_t address = 0; address < 256; address += 8) {
		const char *name = symtab_find(object, address);

		CHECK(!name || (name[0] && strlen(name) < UNPACKED_MAX));
	}
	object_done(object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t room = lzma_stream_buffer_bound(size), packed_size = 0;
	_cleanup_free_ uint8_t *packed = malloc(room);
	lzma_options_lzma options;
	lzma_filter filters[] = { { LZMA_FILTER_LZMA2, &options }, { LZMA_VLI_UNKNOWN } };
	struct object raw = {}, wrapped = {};

	elf_version(EV_CURRENT);
	mini_debug_open(&raw.mini, data, size, UNPACKED_MAX);
	read_symbols(&raw);

	lzma_lzma_preset(&options, 0);
	options.dict_size = LZMA_DICT_SIZE_MIN;
	CHECK(packed && lzma_stream_buffer_encode(filters, LZMA_CHECK_CRC32, NULL, data, size,
						  packed, &packed_size, room) == LZMA_OK);
	mini_debug_open(&wrapped.mini, packed, packed_size, UNPACKED_MAX);
	CHECK(!wrapped.mini.elf || (wrapped.mini.contents.size == size &&
				    memcmp(wrapped.mini.contents.data, data, size) == 0));
	read_symbols(&wrapped);
	return 0;
}

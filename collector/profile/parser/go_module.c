/*
 * Finds a Go program's tables through the runtime's own root, `runtime.firstmoduledata`.
 *
 * Sections would not do. An external linker merges the table into others, .text begins with C code
 * under cgo, and Go 1.26 leaves the start of its code out of the table's header. A search for the
 * header's magic number would also find the tables of programs that this one embeds.
 */
#include <gelf.h>
#include <string.h>

#include "base/macros.h"
#include "profile/parser/go.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define ALIGNMENT_MAX 64
#define SEGMENTS_MAX 32
#define SEARCHED_MAX (256 * 1024 * 1024UL) /* of data, and again of relocations */
#define CANDIDATES_MAX 65536
#define RELOCATED_CANDIDATES_MAX 4
#define BLOCK_WORDS (3 * 2048UL)

/* The words of the module data. Each part up to GO_FUNCTIONS is a slice: start, length, capacity.
 */
enum {
	WORD_HEADER = 0,
	WORD_SLICES = 1,
	WORD_MAX_PC = 21,
	WORD_TEXT = 22,
	WORD_FUNCDATA_1_18 = 38,
	WORD_FUNCDATA_1_20 = 40,
	MODULE_WORDS = 48,
};

struct table_header {
	uint32_t magic;
	uint16_t zero;
	uint8_t instruction_size, pointer_size;
	uint64_t function_count, file_count, text_before_1_26;
	uint64_t part_offsets[GO_FUNCDATA];
};

struct search {
	int fd;
	GElf_Phdr segments[SEGMENTS_MAX];
	size_t segment_count;
	struct extent relocations;
	uint64_t bytes_left;
	unsigned int candidates_left;
};

/* From that address to the end of its segment; empty if the file has nothing for it. */
static struct extent extent_at(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->segment_count; i++) {
		const GElf_Phdr *segment = &search->segments[i];
		uint64_t within = address - segment->p_vaddr;

		if (within < segment->p_filesz)
			return (struct extent){ segment->p_offset + within,
						segment->p_filesz - within };
	}
	return (struct extent){};
}

static bool read_at(const struct search *search, uint64_t address, void *out, size_t size)
{
	struct extent extent = extent_at(search, address);

	return size <= extent.size &&
	       pread(search->fd, out, size, (off_t)extent.offset) == (ssize_t)size;
}

/* Returns how many items there are in the block, which has BLOCK_WORDS. */
static size_t read_block(const struct search *search, struct extent extent, uint64_t at,
			 void *block, size_t item_size)
{
	size_t size = at < extent.size ? MIN(extent.size - at, BLOCK_WORDS * sizeof(uint64_t)) : 0;
	ssize_t count = pread(search->fd, block, size, (off_t)(extent.offset + at));

	return count > 0 ? count / item_size : 0;
}

static bool read_header(struct search *search, uint64_t address, uint64_t names,
			struct table_header *ret)
{
	/* The names follow the header, after some padding. */
	if (names - address < sizeof(*ret) || names - address > 2 * sizeof(*ret) ||
	    search->candidates_left == 0)
		return false;
	search->candidates_left--;
	return read_at(search, address, ret, sizeof(*ret)) &&
	       (ret->magic == MAGIC_1_18 || ret->magic == MAGIC_1_20) && ret->zero == 0 &&
	       ret->pointer_size == sizeof(uint64_t) &&
	       ret->part_offsets[GO_NAMES] == names - address;
}

static uint64_t funcdata_address(const uint64_t *words, const struct table_header *header,
				 uint64_t table_end)
{
	if (header->magic == MAGIC_1_18)
		return words[WORD_FUNCDATA_1_18];
	/* From 1.26 they follow the table. That finds their word even if fields come before it. */
	for (size_t i = WORD_FUNCDATA_1_20; header->text_before_1_26 == 0 && i < MODULE_WORDS; i++)
		if (words[i] - table_end < ALIGNMENT_MAX)
			return words[i];
	return words[WORD_FUNCDATA_1_20];
}

/* Their size is not recorded. They end before the table if they come first, and are smaller. */
static struct extent find_funcdata(const struct search *search, const uint64_t *words,
				   const struct table_header *header)
{
	const uint64_t *functions = &words[WORD_SLICES + 3 * GO_FUNCTIONS];
	uint64_t table = words[WORD_HEADER], table_end = functions[0] + functions[1];
	uint64_t address = funcdata_address(words, header, table_end);
	struct extent extent = extent_at(search, address);

	extent.size = MIN(extent.size, MIN(table_end - table, GO_PART_SIZE_MAX));
	if (address < table)
		extent.size = MIN(extent.size, table - address);
	return extent;
}

static bool accept_module(const struct search *search, const uint64_t *words,
			  const struct table_header *header, struct go_module *ret)
{
	struct go_module module = { search->fd, header->magic == MAGIC_1_18,
				    header->instruction_size, header->function_count,
				    words[WORD_TEXT] };
	uint64_t index = words[WORD_SLICES + 3 * GO_FUNCTIONS];
	uint32_t text_size;

	for (enum go_part part = 0; part < GO_FUNCDATA; part++) {
		const uint64_t *slice = &words[WORD_SLICES + 3 * part];
		struct extent extent = extent_at(search, slice[0]);

		if (slice[0] != words[WORD_HEADER] + header->part_offsets[part] ||
		    slice[1] > GO_PART_SIZE_MAX)
			return false;
		extent.size = MIN(extent.size, slice[1] * (part == GO_UNITS ? 4 : 1));
		module.parts[part] = extent;
	}
	module.parts[GO_FUNCDATA] = find_funcdata(search, words, header);
	/* The last fails if a linker has moved parts of the code apart, which shifts every name. */
	if (header->function_count == 0 ||
	    header->function_count >= module.parts[GO_FUNCTIONS].size / 8 ||
	    !read_at(search, index + 8 * header->function_count, &text_size, sizeof(text_size)) ||
	    module.text + text_size != words[WORD_MAX_PC])
		return false;
	*ret = module;
	return true;
}

static bool search_segment(struct search *search, const GElf_Phdr *segment, struct go_module *ret)
{
	static uint64_t block[BLOCK_WORDS];
	uint64_t padding = -segment->p_vaddr % 8, words[MODULE_WORDS];
	struct extent extent = extent_at(search, segment->p_vaddr + padding);
	struct table_header header;
	size_t count;

	extent.size = MIN(extent.size, search->bytes_left);
	search->bytes_left -= extent.size;
	for (uint64_t at = 0; (count = read_block(search, extent, at, block, 8)) > 3;
	     at += 8 * (count - 3))
		for (size_t i = 0; i + 3 < count; i++)
			if (block[i + 2] == block[i + 3] && block[i + 2] > 0 &&
			    read_header(search, block[i], block[i + 1], &header) &&
			    read_at(search, segment->p_vaddr + padding + at + 8 * i, words,
				    sizeof(words)) &&
			    accept_module(search, words, &header, ret))
				return true;
	return false;
}

static bool read_relocated(const struct search *search, uint64_t address, uint64_t *words)
{
	static Elf64_Rela block[BLOCK_WORDS / 3];
	size_t count;

	if (!read_at(search, address, words, MODULE_WORDS * sizeof(*words)))
		return false;
	for (uint64_t at = 0;
	     (count = read_block(search, search->relocations, at, block, sizeof(*block))) > 0;
	     at += count * sizeof(*block))
		for (size_t i = 0; i < count; i++)
			if ((block[i].r_offset - address) / 8 < MODULE_WORDS)
				words[(block[i].r_offset - address) / 8] = block[i].r_addend;
	return true;
}

/* In a position-independent file, lld leaves pointers zero. Their values are in the relocations. */
static bool search_relocations(struct search *search, struct go_module *ret)
{
	static Elf64_Rela block[BLOCK_WORDS / 3];
	unsigned int tries = 0;
	uint64_t words[MODULE_WORDS];
	struct table_header header;
	size_t count;

	for (uint64_t at = 0;
	     (count = read_block(search, search->relocations, at, block, sizeof(*block))) > 2;
	     at += (count - 2) * sizeof(*block)) {
		for (const Elf64_Rela *first = block; first + 2 < block + count; first++) {
			/* The header, the names, two numbers, and the next slice. */
			if (first[1].r_offset != first->r_offset + 8 ||
			    first[2].r_offset != first->r_offset + 32 ||
			    !read_header(search, first->r_addend, first[1].r_addend, &header))
				continue;
			if (++tries > RELOCATED_CANDIDATES_MAX)
				return false;
			if (read_relocated(search, first->r_offset, words) &&
			    accept_module(search, words, &header, ret))
				return true;
		}
	}
	return false;
}

static void find_relocations(struct search *search, uint64_t dynamic)
{
	uint64_t address = 0, size = 0;
	Elf64_Dyn entry;

	for (size_t i = 0; i < 256; i++) {
		if (!read_at(search, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_RELA)
			address = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_RELASZ)
			size = MIN(entry.d_un.d_val, SEARCHED_MAX);
	}
	search->relocations = extent_at(search, address);
	search->relocations.size = MIN(search->relocations.size, size);
}

bool go_module_find(Elf *elf, int fd, struct go_module *ret)
{
	struct search search = { fd, .bytes_left = SEARCHED_MAX,
				 .candidates_left = CANDIDATES_MAX };
	uint64_t dynamic = 0;
	GElf_Phdr segment;

	if (gelf_getclass(elf) != ELFCLASS64)
		return false;
	for (int i = 0; search.segment_count < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			search.segments[search.segment_count++] = segment;
		else if (segment.p_type == PT_DYNAMIC)
			dynamic = segment.p_vaddr;
	/* Backwards, since the variables come after the far larger relocated constants. */
	for (size_t i = search.segment_count; i-- > 0;)
		if ((search.segments[i].p_flags & PF_W) &&
		    search_segment(&search, &search.segments[i], ret))
			return true;
	if (!dynamic)
		return false;
	find_relocations(&search, dynamic);
	return search_relocations(&search, ret);
}

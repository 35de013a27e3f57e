/* An ELF file: what identifies it, and where its symbols, rules and DWARF are. */
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/hash.h"
#include "base/text.h"
#include "profile/parser/child.h"

#define BUILD_ID_MAX 64
#define DIGESTED_MAX (16 * 1024 * 1024UL) /* of one section */

struct section {
	Elf_Scn *scn;
	GElf_Shdr header;
	const char *name;
};

static bool next_section(Elf *elf, struct section *section)
{
	size_t names;

	section->scn = elf_nextscn(elf, section->scn);
	if (!section->scn || !gelf_getshdr(section->scn, &section->header) ||
	    elf_getshdrstrndx(elf, &names) < 0)
		return false;
	section->name = elf_strptr(elf, names, section->header.sh_name) ?: "";
	return true;
}

static Elf_Scn *find_section(Elf *elf, const char *name)
{
	for (struct section section = {}; next_section(elf, &section);)
		if (text_equal(section.name, name))
			return section.scn;
	return NULL;
}

/* The search for Go's tables reads a file's variables, which other programs are spared. */
static bool may_be_go(Elf *elf)
{
	return !elf_nextscn(elf, NULL) || find_section(elf, ".go.buildinfo") ||
	       find_section(elf, ".noptrdata");
}

/* libdw expands every compressed section at once, and builds tables in proportion to the rest. */
static bool has_dwarf_within(Elf *elf, uint64_t size_max)
{
	bool has_any = false;

	for (struct section section = {}; next_section(elf, &section);) {
		uint64_t size = section.header.sh_size;
		GElf_Chdr compressed;

		if (text_after(section.name, ".zdebug_"))
			size *= 4;
		else if (!text_after(section.name, ".debug_") ||
			 section.header.sh_type == SHT_NOBITS)
			continue;
		if (gelf_getchdr(section.scn, &compressed))
			size = compressed.ch_size;
		if (size > size_max)
			return false;
		size_max -= size;
		has_any = true;
	}
	return has_any;
}

static int image_open(struct image *image, int fd, const struct parser_request *request)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header)) {
		elf_end(elf);
		close(fd);
		return -ENOEXEC;
	}
	*image = (struct image){ fd, elf, has_dwarf_within(elf, request->dwarf_size_max) };
	return 0;
}

/* Most of what was read is never needed again, and a touch may have mapped 2 MiB. */
static void image_release_pages(const struct image *image)
{
	size_t size;
	char *contents = image->elf ? elf_rawfile(image->elf, &size) : NULL;

	/* Had mmap() failed, this would be a copy. */
	if (contents && (uintptr_t)contents % getpagesize() == 0)
		madvise(contents, size, MADV_DONTNEED);
}

void object_release_pages(const struct object *object)
{
	image_release_pages(&object->main);
	image_release_pages(&object->debug);
}

static void image_done(struct image *image)
{
	if (!image->elf)
		return;
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	close(image->fd);
	buf_done(&image->ranges);
	*image = (struct image){};
}

static uint64_t digest_range(uint64_t digest, int fd, uint64_t offset, uint64_t size)
{
	static uint64_t words[8192];

	digest = hash_u64(digest, size);
	for (size = MIN(size, DIGESTED_MAX); size > 0;) {
		ssize_t count = pread(fd, words, MIN(size, sizeof(words)), (off_t)offset);

		if (count <= 0)
			break;
		memset((char *)words + count, 0, -count & 7);
		for (ssize_t i = 0; i < howmany(count, 8); i++)
			digest = hash_u64(digest, words[i]);
		offset += count;
		size -= count;
	}
	return digest;
}

/*
 * A build id alone must not name a cached binary: a stripped, damaged or forged copy has the same,
 * and would decide what every other container's frames are called.
 */
static uint64_t digest_of(const struct image *image, uint64_t digest)
{
	GElf_Ehdr header;

	gelf_getehdr(image->elf, &header);
	digest = digest_range(digest, image->fd, 0, sizeof(header));
	digest = digest_range(digest, image->fd, header.e_phoff,
			      (uint64_t)header.e_phnum * header.e_phentsize);
	digest = digest_range(digest, image->fd, header.e_shoff,
			      (uint64_t)header.e_shnum * header.e_shentsize);
	for (struct section section = {}; next_section(image->elf, &section);) {
		bool is_dwarf = text_after(section.name, ".debug_");

		if (is_dwarf ? image->has_dwarf
			     : section.header.sh_type != SHT_NOBITS &&
				       (section.header.sh_type != SHT_PROGBITS ||
					text_after(section.name, ".eh_frame") ||
					text_after(section.name, ".gnu_debug")))
			digest = digest_range(digest, image->fd, section.header.sh_offset,
					      section.header.sh_size);
	}
	return digest;
}

/*
 * Go's tables are large. So where the kernel sets a file's time of change, such a program is shared
 * only among those who run the very same file, as the containers of one image do.
 */
static uint64_t digest_of_inode(int fd, uint64_t digest)
{
	struct stat status = {};

	fstat(fd, &status);
	/* An overlay puts the number of the layer into the high bits. */
	digest = hash_u64(hash_u64(digest, (uint32_t)status.st_ino), status.st_size);
	return hash_u64(hash_u64(digest, status.st_ctim.tv_sec), status.st_ctim.tv_nsec);
}

static uint64_t digest_of_go(const struct object *object, uint64_t digest)
{
	digest = hash_u64(digest_of(&object->main, digest), object->go.text);
	for (int i = 0; i < GO_PARTS; i++) {
		const struct extent *part = &object->go.parts[i];

		for (uint64_t at = 0; at < part->size; at += DIGESTED_MAX)
			digest = digest_range(digest, object->go.fd, part->offset + at,
					      part->size - at);
	}
	return digest;
}

static const char *build_id_of(Elf *elf, char out[2 * BUILD_ID_MAX + 1])
{
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

	out[0] = '\0';
	for (ssize_t i = 0; i < MIN(size, BUILD_ID_MAX); i++)
		snprintf(out + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
	return out;
}

int object_load(struct object *object, int fd, const struct parser_request *request,
		struct parser_reply *reply)
{
	char build_id[2 * BUILD_ID_MAX + 1];
	int err = image_open(&object->main, fd, request);
	GElf_Word checksum;

	if (err < 0)
		return err;
	reply->has_dwarf = has_dwarf_within(object->main.elf, UINT64_MAX);
	if (!may_be_go(object->main.elf) || !go_module_find(object->main.elf, fd, &object->go))
		reply->digest = digest_of(&object->main, request->seed);
	else if (request->has_own_times)
		reply->digest = digest_of_inode(fd, request->seed);
	else
		reply->digest = digest_of_go(object, request->seed);
	object->unpacked_size_max = request->unpacked_size_max;
	reply_add_text(reply, build_id_of(object->main.elf, build_id));
	reply_add_text(reply, dwelf_elf_gnu_debuglink(object->main.elf, &checksum));
	return 0;
}

static bool belong_together(Elf *main, Elf *debug)
{
	char ours[2 * BUILD_ID_MAX + 1], theirs[2 * BUILD_ID_MAX + 1];
	const char *contents;
	GElf_Word checksum;
	size_t size;

	if (build_id_of(main, ours)[0])
		return text_equal(ours, build_id_of(debug, theirs));
	contents = elf_rawfile(debug, &size);
	return contents && dwelf_elf_gnu_debuglink(main, &checksum) &&
	       crc32_z(0, (const Bytef *)contents, size) == checksum;
}

int object_add_debug(struct object *object, int fd, const struct parser_request *request)
{
	int err = image_open(&object->debug, fd, request);

	if (err < 0 || belong_together(object->main.elf, object->debug.elf))
		return err;
	image_done(&object->debug);
	return -ESTALE;
}

static void index_image(struct image *image)
{
	if (image->has_dwarf)
		image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
	if (image->dwarf)
		inlines_index(image);
	image_release_pages(image);
}

static bool address_of(Elf *elf, uint64_t offset, uint64_t *ret)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
			*ret = segment.p_vaddr + (offset - segment.p_offset);
			return true;
		}
	}
	return false;
}

static void open_mini_debug(struct object *object)
{
	Elf_Data *data = elf_rawdata(find_section(object->main.elf, ".gnu_debugdata"), NULL);

	if (data && data->d_buf && data->d_size <= DIGESTED_MAX && !object->debug.elf)
		mini_debug_open(&object->mini, data->d_buf, data->d_size,
				object->unpacked_size_max);
}

void object_describe(struct object *object, uint64_t offset, struct parser_reply *reply)
{
	const struct image *image = object->debug.has_dwarf ? &object->debug : &object->main;
	const char *symbol;
	uint64_t address;

	/* Go's tables come first even beside DWARF: they say the same, and need no index. */
	if (!address_of(object->main.elf, offset, &address) ||
	    go_describe(&object->go, address, reply))
		return;
	if (!TAKE(object->is_indexed, true)) {
		object->eh_frame = dwarf_getcfi_elf(object->main.elf);
		open_mini_debug(object);
		symtab_index(object);
		index_image(&object->main);
		index_image(&object->debug);
	}
	if (!cfi_describe(object->eh_frame, address, &reply->rules) && image->dwarf)
		cfi_describe(dwarf_getcfi(image->dwarf), address, &reply->rules);
	symbol = symtab_find(object, address);
	if (!inlines_describe(image, address, symbol, reply) && symbol)
		reply_add_line(reply, symbol, NULL, 0);
}

void object_done(struct object *object)
{
	if (object->eh_frame)
		dwarf_cfi_end(object->eh_frame);
	image_done(&object->main);
	image_done(&object->debug);
	mini_debug_done(&object->mini);
	buf_done(&object->symbols);
}

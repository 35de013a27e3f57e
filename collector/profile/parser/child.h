/* The parser: the process without privileges in which tenants' files are read. */
#pragma once

#include <elfutils/libdw.h>

#include "base/buf.h"
#include "base/symbols.h"
#include "profile/parser/go.h"
#include "profile/parser/protocol.h"
#include "profile/sorted.h"

/* One file's ELF and, if it is within bounds, its DWARF. */
struct image {
	int fd;
	Elf *elf;
	bool has_dwarf;
	Dwarf *dwarf;	   /* opened at first need */
	struct buf ranges; /* of its compilation units, sorted */
};

struct mini_debug {
	struct buf contents;
	Elf *elf;
};

/* A binary, with its separate debug file. */
struct object {
	struct image main, debug;
	struct go_module go;
	struct mini_debug mini;
	uint64_t unpacked_size_max;
	Dwarf_CFI *eh_frame;
	struct buf symbols; /* sorted */
	bool is_indexed;
};

struct jit_map {
	int fd;
	off_t read_size;
	struct timespec modified;
	uint64_t tail_hash; /* of the last bytes before read_size */
	struct buf entries;
};

/* serve.c */

void reply_add_text(struct parser_reply *reply, const char *text);
/* Demangles the function's name. */
void reply_add_line(struct parser_reply *reply, const char *function, const char *file,
		    uint32_t number);

/* sandbox.c */

/* Gives up every privilege, and all system calls but those that reading needs. */
int sandbox_enter(uint64_t memory_max);

/* object.c: these take the descriptor, even on failure. */

int object_load(struct object *object, int fd, const struct parser_request *request,
		struct parser_reply *reply);
int object_add_debug(struct object *object, int fd, const struct parser_request *request);
void object_describe(struct object *object, uint64_t offset, struct parser_reply *reply);
/* Takes the files' pages out of our resident memory. They stay in the page cache. */
void object_release_pages(const struct object *object);
void object_done(struct object *object);

/* symtab.c */

void symtab_index(struct object *object);
const char *symtab_find(const struct object *object, uint64_t address);

/* mini_debug.c */

/* Leaves it empty if the bytes are damaged, or unpack to more than size_max. */
void mini_debug_open(struct mini_debug *mini, const void *packed, size_t size, size_t size_max);
void mini_debug_done(struct mini_debug *mini);

/* cfi.c */

bool cfi_describe(Dwarf_CFI *cfi, uint64_t address, struct unwind_rules *ret);

/* inlines.c */

void inlines_index(struct image *image);
/* Adds a line for each function that is inlined there, and the real one; symbol may be NULL. */
bool inlines_describe(const struct image *image, uint64_t address, const char *symbol,
		      struct parser_reply *reply);

/* jit.c */

void jit_describe(struct jit_map *map, uint64_t address, struct parser_reply *reply);
void jit_done(struct jit_map *map);

/* kallsyms.c */

/* Takes the descriptor, even on failure. */
int kallsyms_load(int fd, struct symbols **ret);
void kallsyms_describe(const struct symbols *symbols, uint64_t address, struct parser_reply *reply);

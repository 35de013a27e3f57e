/*
 * The tables that every Go program carries for its own stack traces, and that stripping leaves: the
 * "pclntab" of Go 1.18 and later, in 64-bit files.
 *
 * They are a quarter of the file, so nothing of them is copied, indexed or mapped. Each lookup
 * reads the few bytes that it needs, and a large program costs the parser no memory.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "profile/parser/protocol.h"

#define GO_PART_SIZE_MAX (128 * 1024 * 1024UL)

/* A part of the file. */
struct extent {
	uint64_t offset, size;
};

enum go_part {
	GO_NAMES,     /* of functions */
	GO_UNITS,     /* for each compilation unit, its files' places in GO_FILES */
	GO_FILES,     /* their names */
	GO_PC_VALUES, /* encoded maps from an instruction to a number */
	GO_FUNCTIONS, /* a sorted index, and then a record for each function */
	GO_FUNCDATA,  /* among other things, the trees of inlined calls */
	GO_PARTS,
};

/* All zeros: there are no tables. */
struct go_module {
	int fd;
	bool is_before_1_20;
	uint8_t instruction_size; /* the unit of distances in GO_PC_VALUES */
	uint32_t function_count;
	uint64_t text; /* the address that functions' entries count from */
	struct extent parts[GO_PARTS];
};

/* go_module.c */

/* The descriptor is that of the ELF, and stays the caller's. */
bool go_module_find(Elf *elf, int fd, struct go_module *ret);

/* go_table.c */

/* Adds the lines and sets the rules. False, with the reply untouched, if no Go code is there. */
bool go_describe(const struct go_module *module, uint64_t address, struct parser_reply *reply);

/*
 * What the parser has said about places in binaries, cached by build id so that a thousand
 * containers of one image cost what one does. In steady state the parser is not asked at all.
 */
#pragma once

#include "model/profile.h"
#include "profile/parser.h"
#include "profile/tasks.h"

/* One instruction. */
struct site {
	struct unwind_rules rules;
	const char *build_id;
	bool is_jit;
	uint32_t line_count;
	struct source_line lines[];
};

struct binaries_limits {
	size_t count;
	size_t cache_size;    /* of the sites */
	uint64_t parser_size; /* the parser starts afresh when it holds more than this */
	uint64_t dwarf_size;  /* of one file */
};

/* Set the first three, the parser as parser.h says, and leave the rest zero. */
struct binaries {
	struct tasks *tasks;
	struct binaries_limits limits;
	struct parser parser;

	struct idmap by_key;
	struct binary *guest_kernel; /* NULL without its kallsyms */
	struct idmap banned;	     /* keys and stamps of the files that killed a parser */
	size_t cache_size;
	uint64_t handles, questions;
	uint64_t now_ns, asked_ns;
	bool has_stale;
	uint64_t deaths; /* of parsers, by files */
};

void binaries_done(struct binaries *binaries);
/*
 * NULL if nothing is known. A site lasts until the next binaries_tidy(). A mapping that turns out
 * to be a copy of a file's code gets that file.
 */
const struct site *binaries_find(struct binaries *binaries, struct process *process,
				 const struct mapping *mapping, uint64_t address);
/* Takes the descriptor of a guest's kallsyms, and has the parser read it. */
int binaries_add_guest_kernel(struct binaries *binaries, int fd);
/* As binaries_find(), for an address in that kernel. */
const struct site *binaries_find_in_guest_kernel(struct binaries *binaries, uint64_t address);
/* Call between samples: keeps the limits. */
void binaries_tidy(struct binaries *binaries, uint64_t now_ns);
/* Call now and then: lets go of files, and of the parser, that have not been needed for a while. */
void binaries_sweep(struct binaries *binaries, uint64_t now_ns);

/*
 * What the profiler and its parser say to each other: one reply to each request, each a packet.
 * The parser is asked about places in files. It never sees a sample, nor any process's memory.
 */
#pragma once

#include "profile/unwind.h"

#define PARSER_SOCKET 3
#define PARSER_LINES_MAX 16
#define PARSER_TEXT_MAX 1024
/* Of the names in Python's perf map. */
#define PYTHON_PREFIX "py::"

enum parser_action {
	PARSER_LOAD_ELF,      /* with a descriptor; the texts are the build id and the debug link */
	PARSER_ADD_DEBUG,     /* with a descriptor */
	PARSER_LOAD_JIT,      /* with a descriptor */
	PARSER_LOAD_KALLSYMS, /* with a descriptor; the errors are those of symbols_read() */
	PARSER_DESCRIBE,      /* the texts are a function and a file for each line */
	PARSER_UNLOAD,
};

struct parser_request {
	uint64_t action;
	uint64_t handle;
	uint64_t offset;	    /* in the file; for a JIT's map and kallsyms, the address */
	uint64_t seed;		    /* of the digest */
	uint64_t dwarf_size_max;    /* more DWARF than this in a file is left unread */
	uint64_t unpacked_size_max; /* and so is more MiniDebugInfo than this */
	uint64_t has_own_times;	    /* see tenant_file_has_own_times() */
};

struct parser_reply {
	int32_t err;
	uint32_t has_dwarf;
	uint64_t digest;
	struct unwind_rules rules;
	uint32_t line_count;
	uint32_t line_numbers[PARSER_LINES_MAX];
	uint32_t text_size;
	char texts[2 * PARSER_LINES_MAX * PARSER_TEXT_MAX]; /* each ends with a NUL */
};

#define PARSER_REPLY_HEAD offsetof(struct parser_reply, texts)

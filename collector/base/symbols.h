/*
 * The kernel's symbols, from /proc/kallsyms. Places are 32-bit offsets from an anchor in the
 * kernel's text, which halves the table and keeps addresses out of everything but the anchor.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buf.h"

struct span {
	int32_t from, to;
};

struct symbols {
	uint64_t anchor;
	struct span image;	    /* the kernel's own text, without modules */
	struct span sched, locking; /* the sections that hold sleeping and spinning locks' code */
	struct span data;	    /* empty without CONFIG_KALLSYMS_ALL */
	struct buf table;
	struct buf names;
};

/* Blocks for a tenth of a second. -EPERM if the addresses are hidden from this process. */
int symbols_load(const char *proc, struct symbols **ret);
/* The same, and calls back with each BPF program: those come and go, so the table has none. */
typedef void symbols_program_found(uint64_t address, const char *name, void *context);
int symbols_load_with_bpf(const char *proc, symbols_program_found *found, void *context,
			  struct symbols **ret);
/* The same, from any text in the format of kallsyms. */
int symbols_read(FILE *file, symbols_program_found *found, void *context, struct symbols **ret);
void symbols_free(struct symbols *symbols);
DEFINE_CLEANUP(struct symbols *, symbols_free)
/* The function that a place is in, without the compiler's suffixes, or NULL. */
const char *symbols_function(const struct symbols *symbols, int32_t place);
/* The variable that a place is in, or NULL. */
const char *symbols_variable(const struct symbols *symbols, int32_t place, bool in_modules_too);
/* Whether a place is in the code of a lock, or in that which reports its contention. */
bool symbols_is_lock_code(const struct symbols *symbols, int32_t place);
/* Changes when a module is loaded or unloaded. The buffer is scratch space. */
uint64_t symbols_modules_hash(const char *proc, struct buf *scratch);

static inline bool span_has(struct span span, int32_t place)
{
	return place >= span.from && place < span.to;
}

#include "base/symbols.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

/* kallsyms has no sizes. A place further than this from a symbol is taken to be in none. */
#define FUNCTION_SIZE_MAX (64 * 1024)
#define VARIABLE_SIZE_MAX (1024 * 1024)
/* Memory that is allocated at run time may follow a module's last variable. */
#define MODULE_VARIABLE_SIZE_MAX 512
#define MODULES_FILE_MAX (1024 * 1024)

enum symbol_kind {
	SYMBOL_BOUNDARY, /* only ends the symbol before it */
	SYMBOL_FUNCTION,
	SYMBOL_VARIABLE,
	SYMBOL_MODULE_VARIABLE,
};

struct symbol {
	int32_t place;
	uint32_t name : 30; /* an offset in the names */
	uint32_t kind : 2;
};

static bool starts_with_any(const char *name, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (text_after(name, *prefixes))
			return true;
	return false;
}

/* Notes a symbol that marks a section's start or end. Returns whether it was one. */
static bool take_marker(struct symbols *symbols, const char *name, int32_t place)
{
	const struct {
		const char *name;
		int32_t *place;
	} markers[] = {
		{ "_stext", &symbols->image.from },
		{ "_etext", &symbols->image.to },
		{ "__sched_text_start", &symbols->sched.from },
		{ "__sched_text_end", &symbols->sched.to },
		{ "__lock_text_start", &symbols->locking.from },
		{ "__lock_text_end", &symbols->locking.to },
	};

	for (size_t i = 0; name[0] == '_' && i < ARRAY_SIZE(markers); i++) {
		if (strcmp(name, markers[i].name) == 0) {
			*markers[i].place = place;
			return true;
		}
	}
	return false;
}

static void add_symbol(struct symbols *symbols, int32_t place, enum symbol_kind kind,
		       const char *name)
{
	struct symbol symbol = { .place = place, .kind = kind };

	if (kind != SYMBOL_BOUNDARY) {
		symbol.name = symbols->names.size;
		/* From a dot on, the name is the compiler's: .isra.0, .cold, .llvm.123. */
		buf_add(&symbols->names, name, strcspn(name, "."));
		buf_add(&symbols->names, "", 1);
	}
	buf_add(&symbols->table, &symbol, sizeof(symbol));
	if (kind != SYMBOL_VARIABLE && kind != SYMBOL_MODULE_VARIABLE)
		return;
	if (symbols->data.from == symbols->data.to)
		symbols->data = (struct span){ place, place };
	symbols->data.from = MIN(symbols->data.from, place);
	symbols->data.to = MAX(symbols->data.to, place + MODULE_VARIABLE_SIZE_MAX);
}

/* Most of the kernel's variables are made by macros, for tracing and the like. */
static bool may_hold_lock(const char *name)
{
	static const char *const lockless[] = { "__",
						"_e",
						"_s",
						"security_hook_active_",
						"trace_event_",
						"TRACE_SYSTEM_",
						"print_fmt_",
						"event_class_",
						"event_enter__",
						"event_exit__",
						"dev_attr_",
						NULL };

	return !starts_with_any(name, lockless) || text_ends_with(name, "_lock");
}

/* The kernel's own symbols come in order, so a run of them needs only one boundary. */
static bool ends_in_boundary(const struct symbols *symbols)
{
	const struct symbol *table = (const void *)symbols->table.data;

	return table && table[symbols->table.size / sizeof(*table) - 1].kind == SYMBOL_BOUNDARY;
}

/* A line is "ADDRESS TYPE NAME", and for a module's symbol also "\t[MODULE]". */
static int add_line(struct symbols *symbols, char *line, symbols_program_found *found,
		    void *context)
{
	/* Padding before functions, and the assembler's labels. */
	static const char *const noise[] = { "__pfx_", "__cfi_", "$", ".", NULL };
	char *rest, *name, type;
	uint64_t address = strtoull(line, &rest, 16);
	bool in_module;
	int64_t place;

	if (rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return 0;
	type = (char)(rest[1] | 0x20);
	name = rest + 3;
	rest = name + strcspn(name, "\t\n");
	in_module = *rest == '\t';
	*rest = '\0';
	if (in_module && text_after(rest + 1, "[bpf]")) {
		if (found)
			found(address, name, context);
		return 0;
	}
	if (!symbols->anchor && type == 't' && address == 0)
		return -EPERM;
	/* One less than the first function, as the offset 0 stands for no place. */
	if (!symbols->anchor && type == 't')
		symbols->anchor = address - 1;
	place = (int64_t)(address - symbols->anchor);
	if (!symbols->anchor || place < INT32_MIN || place > INT32_MAX - VARIABLE_SIZE_MAX ||
	    starts_with_any(name, noise) || take_marker(symbols, name, (int32_t)place))
		return 0;
	if (type == 't' || type == 'w')
		add_symbol(symbols, (int32_t)place, SYMBOL_FUNCTION, name);
	else if ((type == 'd' || type == 'b') && may_hold_lock(name))
		add_symbol(symbols, (int32_t)place,
			   in_module ? SYMBOL_MODULE_VARIABLE : SYMBOL_VARIABLE, name);
	else if (type != 'r' && (in_module || !ends_in_boundary(symbols)))
		add_symbol(symbols, (int32_t)place, SYMBOL_BOUNDARY, NULL);
	return 0;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	/* Of several symbols at one place the search finds the last: the name listed first. */
	if (a->place == b->place && a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->place == b->place)
		return (a->name < b->name) - (a->name > b->name);
	return a->place < b->place ? -1 : 1;
}

static void shrink(struct buf *buf)
{
	char *data = realloc(buf->data, buf->size + 1);

	if (data)
		*buf = (struct buf){ .data = data, .size = buf->size, .capacity = buf->size + 1 };
}

int symbols_load(const char *proc, struct symbols **ret)
{
	return symbols_load_with_bpf(proc, NULL, NULL, ret);
}

int symbols_load_with_bpf(const char *proc, symbols_program_found *found, void *context,
			  struct symbols **ret)
{
	_cleanup_(fclosep) FILE *file = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kallsyms", proc);
	file = fopen(path, "re");
	return file ? symbols_read(file, found, context, ret) : -errno;
}

int symbols_read(FILE *file, symbols_program_found *found, void *context, struct symbols **ret)
{
	_cleanup_(symbols_freep) struct symbols *symbols = calloc(1, sizeof(*symbols));
	char line[1024];

	if (!symbols)
		return -ENOMEM;
	while (fgets(line, sizeof(line), file)) {
		int err = add_line(symbols, line, found, context);

		if (err < 0)
			return err;
	}
	if (ferror(file))
		return -EIO;
	if (symbols->table.failed || symbols->names.failed)
		return -ENOMEM;
	if (symbols->names.size == 0)
		return -ENODATA;
	shrink(&symbols->table);
	shrink(&symbols->names);
	qsort(symbols->table.data, symbols->table.size / sizeof(struct symbol),
	      sizeof(struct symbol), compare_symbols);
	*ret = TAKE_PTR(symbols);
	return 0;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	buf_done(&symbols->table);
	buf_done(&symbols->names);
	free(symbols);
}

static const char *find(const struct symbols *symbols, int32_t place, enum symbol_kind kind,
			int64_t size_max)
{
	const struct symbol *table = (const void *)symbols->table.data;
	size_t low = 0, high = symbols->table.size / sizeof(*table);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (table[middle].place <= place)
			low = middle + 1;
		else
			high = middle;
	}
	if (place == 0 || low == 0 || table[low - 1].kind != kind ||
	    (int64_t)place - table[low - 1].place >= size_max)
		return NULL;
	return symbols->names.data + table[low - 1].name;
}

const char *symbols_function(const struct symbols *symbols, int32_t place)
{
	return find(symbols, place, SYMBOL_FUNCTION, FUNCTION_SIZE_MAX);
}

const char *symbols_variable(const struct symbols *symbols, int32_t place, bool in_modules_too)
{
	const char *name = find(symbols, place, SYMBOL_VARIABLE, VARIABLE_SIZE_MAX);

	if (name || !in_modules_too)
		return name;
	return find(symbols, place, SYMBOL_MODULE_VARIABLE, MODULE_VARIABLE_SIZE_MAX);
}

bool symbols_is_lock_code(const struct symbols *symbols, int32_t place)
{
	/* Which of these lie outside the two sections depends on the kernel's version and build. */
	static const char *const prefixes[] = { "queued_spin_lock",
						"native_queued_spin_lock",
						"__pv_queued_spin_lock",
						"resilient_queued_spin_lock",
						"queued_read_lock",
						"queued_write_lock",
						"do_raw_spin_lock",
						"do_raw_read_lock",
						"do_raw_write_lock",
						"_raw_",
						"rwsem_down_",
						"__down_",
						"__percpu_down_",
						"percpu_down_",
						"__mutex_lock",
						"__ww_mutex_lock",
						"__rt_mutex_",
						"rwbase_",
						NULL };
	const char *name;

	if (span_has(symbols->sched, place) || span_has(symbols->locking, place))
		return true;
	name = symbols_function(symbols, place);
	return name && starts_with_any(name, prefixes);
}

uint64_t symbols_modules_hash(const char *proc, struct buf *scratch)
{
	uint64_t hash = 0;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/modules", proc);
	buf_clear(scratch);
	if (file_read_all(AT_FDCWD, path, MODULES_FILE_MAX, scratch) < 0)
		return 0;
	/* A line is "NAME SIZE USERS USED_BY STATE ADDRESS"; the users change all the time. */
	for (char *rest = scratch->data, *line; (line = strsep(&rest, "\n"));) {
		char *word;

		for (int column = 0; (word = strsep(&line, " ")); column++)
			if (column != 2 && column != 3)
				hash = hash_text(hash, word);
	}
	return hash;
}

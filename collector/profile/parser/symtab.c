/* Functions by address, from .symtab, MiniDebugInfo and .dynsym. */
#include <gelf.h>
#include <string.h>

#include "profile/parser/child.h"

#define UNSIZED_REACH 64

struct function {
	uint64_t address;
	const char *name;
	uint32_t size;
	uint32_t rank; /* of aliases, the lowest is shown */
};

/* People know read(), not __libc_read or __GI___read. */
static uint32_t rank_of(const GElf_Sym *symbol, uint32_t size, const char *name)
{
	return (symbol->st_size == 0) << 25 | (size == 1) << 24 |
	       (strchr(name, '@') != NULL) << 20 | MIN(strspn(name, "_"), 7) << 16 |
	       (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 12 | strnlen(name, 4095);
}

/*
 * Assembly often has no sizes. Where the next function would be listed too, such a one is taken to
 * be short. In a table of exports, what follows it may be any other function.
 */
static uint32_t reach_without_size(Elf_Data *data, const GElf_Shdr *header)
{
	GElf_Sym symbol;

	for (int i = 0; header->sh_type == SHT_SYMTAB && gelf_getsym(data, i, &symbol); i++)
		if (symbol.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
			return UNSIZED_REACH;
	return 1;
}

static void add_table(struct buf *functions, Elf *elf, Elf_Scn *scn, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(scn, NULL);
	uint32_t reach = reach_without_size(data, header);
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		struct function function = { symbol.st_value };

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
			continue;
		function.name = elf_strptr(elf, header->sh_link, symbol.st_name);
		if (!function.name || !function.name[0])
			continue;
		function.size = symbol.st_size ? MIN(symbol.st_size, UINT32_MAX) : reach;
		function.rank = rank_of(&symbol, function.size, function.name);
		buf_add(functions, &function, sizeof(function));
	}
}

static bool add_tables(struct buf *functions, Elf *elf, GElf_Word type)
{
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; elf && (scn = elf_nextscn(elf, scn));)
		if (gelf_getshdr(scn, &header) && header.sh_type == type)
			add_table(functions, elf, scn, &header);
	return functions->size > 0;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->rank < b->rank) - (a->rank > b->rank);
}

void symtab_index(struct object *object)
{
	struct buf *functions = &object->symbols;

	if (!add_tables(functions, object->main.elf, SHT_SYMTAB) &&
	    !add_tables(functions, object->debug.elf, SHT_SYMTAB))
		add_tables(functions, object->mini.elf, SHT_SYMTAB);
	if (add_tables(functions, object->main.elf, SHT_DYNSYM))
		qsort(functions->data, functions->size / sizeof(struct function),
		      sizeof(struct function), compare_functions);
}

const char *symtab_find(const struct object *object, uint64_t address)
{
	const struct function *function = sorted_find(&object->symbols, sizeof(*function), address);

	return function && address - function->address < function->size ? function->name : NULL;
}

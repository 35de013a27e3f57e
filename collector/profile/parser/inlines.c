/* Source lines and inlined functions, from DWARF. */
#include <dwarf.h>

#include "profile/parser/child.h"

#define NESTING_MAX 128

struct unit_range {
	uint64_t start, end;
	Dwarf_Off unit;
};

/* The function at an address, then those that are inlined into it there. */
struct nest {
	Dwarf_Die functions[PARSER_LINES_MAX];
	size_t count;
};

static int compare_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* libdw's own lookup needs .debug_aranges, which clang and Go leave out. */
void inlines_index(struct image *image)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		struct unit_range range = { .unit = dwarf_dieoffset(&die) };
		Dwarf_Addr base;

		for (ptrdiff_t at = 0;
		     (at = dwarf_ranges(&die, at, &base, &range.start, &range.end)) > 0;)
			if (range.start > 0 && range.start < range.end)
				buf_add(&image->ranges, &range, sizeof(range));
	}
	if (image->ranges.size > 0)
		qsort(image->ranges.data, image->ranges.size / sizeof(struct unit_range),
		      sizeof(struct unit_range), compare_ranges);
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_subprogram;
}

static bool descend(Dwarf_Die *parent, uint64_t address, struct nest *nest, int depth)
{
	Dwarf_Die die;

	if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);
		bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;

		if ((is_function || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&die, address) > 0) {
			/* Of too many, the innermost matters most: it takes the last place. */
			if (is_function) {
				nest->count = MIN(nest->count + 1, PARSER_LINES_MAX);
				nest->functions[nest->count - 1] = die;
			}
			descend(&die, address, nest, depth + 1);
			return true;
		}
		if (!nest->count && may_hold_functions(tag) &&
		    descend(&die, address, nest, depth + 1))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static const char *name_of(Dwarf_Die *die)
{
	static const unsigned int names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	const char *name = NULL;
	Dwarf_Attribute attribute;

	for (size_t i = 0; !name && i < ARRAY_SIZE(names); i++)
		name = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
	return name;
}

static void find_call(Dwarf_Die *unit, Dwarf_Die *inlined, const char **file, int *number)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word value;

	*file = NULL;
	*number = 0;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &value) == 0)
		*number = (int)value;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &value) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		*file = dwarf_filesrc(files, value, NULL, NULL);
}

bool inlines_describe(const struct image *image, uint64_t address, const char *symbol,
		      struct parser_reply *reply)
{
	const struct unit_range *range = sorted_find(&image->ranges, sizeof(*range), address);
	const char *file = NULL;
	struct nest nest = {};
	Dwarf_Line *line;
	Dwarf_Die unit;
	int number = 0;

	if (!range || address >= range->end || !dwarf_offdie(image->dwarf, range->unit, &unit) ||
	    !descend(&unit, address, &nest, 0) || !nest.count)
		return false;
	symbol = symbol ?: name_of(&nest.functions[0]);
	if (!symbol)
		return false;
	line = dwarf_getsrc_die(&unit, address);
	if (line && dwarf_lineno(line, &number) == 0)
		file = dwarf_linesrc(line, NULL, NULL);
	for (size_t i = nest.count - 1; i > 0; i--) {
		const char *name = name_of(&nest.functions[i]);

		if (name)
			reply_add_line(reply, name, file, number);
		find_call(&unit, &nest.functions[i], &file, &number);
	}
	reply_add_line(reply, symbol, file, number);
	return true;
}

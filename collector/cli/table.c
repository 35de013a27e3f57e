#include "cli/table.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>

#include "base/text.h"

#define GAP 2

void table_cell(struct table *table, const char *format, ...)
{
	char text[1024], printable[sizeof(text)];
	va_list args;

	if (table->column == TABLE_COLUMNS_MAX)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text_printable(printable, sizeof(printable), text);
	buf_add(&table->cells, printable, strlen(printable) + 1);
	table->widths[table->column] = MAX(table->widths[table->column], text_width(printable));
	table->column++;
}

void table_end_row(struct table *table)
{
	buf_add_text(&table->cells, "\n");
	table->column = 0;
}

int table_print(const struct table *table, FILE *out)
{
	size_t column = 0, owed = 0; /* blanks that are printed only if something follows */

	if (table->cells.failed)
		return -ENOMEM;
	for (size_t at = 0; at < table->cells.size; at++) {
		const char *cell = table->cells.data + at;
		size_t padding;

		if (*cell == '\n') {
			fputc('\n', out);
			column = owed = 0;
			continue;
		}
		padding = table->widths[column] - text_width(cell);
		fprintf(out, "%*s%s", (int)(owed + (table->left[column] ? 0 : padding)), "", cell);
		owed = GAP + (table->left[column++] ? padding : 0);
		at += strlen(cell);
	}
	return 0;
}

void table_done(struct table *table)
{
	buf_done(&table->cells);
}

/* Three digits, in the largest of the units that leaves at least one before the point. */
static const char *format_scaled(char *out, double value, double step, const char *const *units)
{
	bool whole = true;

	if (isnan(value))
		return strcpy(out, "-");
	for (; value >= 999.5 && units[1]; units++, whole = false)
		value /= step;
	snprintf(out, FIGURE_SIZE, "%.*f%s",
		 whole || value >= 99.95 ? 0
		 : value >= 9.995	 ? 1
					 : 2,
		 value, *units);
	return out;
}

const char *format_seconds(char out[FIGURE_SIZE], double seconds)
{
	if (seconds == 0)
		return strcpy(out, "0");
	return format_scaled(out, seconds * 1e9, 1000,
			     (const char *[]){ " ns", " us", " ms", " s", NULL });
}

const char *format_count(char out[FIGURE_SIZE], double count)
{
	return format_scaled(out, count, 1000,
			     (const char *[]){ "", "k", "M", "G", "T", "P", NULL });
}

const char *format_bytes(char out[FIGURE_SIZE], double bytes)
{
	return format_scaled(out, bytes, 1024,
			     (const char *[]){ " B", " KiB", " MiB", " GiB", " TiB", NULL });
}

const char *format_percent(char out[FIGURE_SIZE], double share)
{
	if (isnan(share))
		return strcpy(out, "-");
	snprintf(out, FIGURE_SIZE, "%.*f%%", share >= 0.9995 ? 0 : 1, share * 100);
	return out;
}

/* Text tables and figures for people. */
#pragma once

#include <stdio.h>

#include "base/buf.h"

#define TABLE_COLUMNS_MAX 64
#define FIGURE_SIZE 32

/* All zeros is an empty table. The first row is the head. Cells are aligned right unless marked. */
struct table {
	struct buf cells; /* each ends with a NUL, each row with a newline */
	size_t widths[TABLE_COLUMNS_MAX];
	bool left[TABLE_COLUMNS_MAX];
	size_t column;
};

/* Control characters in a cell are escaped. */
void table_cell(struct table *table, const char *format, ...) _printf_(2);
void table_end_row(struct table *table);
/* -ENOMEM if a cell was lost. */
int table_print(const struct table *table, FILE *out);
void table_done(struct table *table);

/* Each returns out, which reads "-" for NAN. */
const char *format_seconds(char out[FIGURE_SIZE], double seconds); /* 1.25 ms */
const char *format_count(char out[FIGURE_SIZE], double count);	   /* 12.5M */
const char *format_bytes(char out[FIGURE_SIZE], double bytes);	   /* 1.50 GiB */
const char *format_percent(char out[FIGURE_SIZE], double share);   /* 12.5% */

/* The same, with room that lasts until the end of the enclosing block. */
#define SECONDS(value) format_seconds((char[FIGURE_SIZE]){}, value)
#define COUNT(value) format_count((char[FIGURE_SIZE]){}, value)
#define BYTES(value) format_bytes((char[FIGURE_SIZE]){}, value)
#define PERCENT(value) format_percent((char[FIGURE_SIZE]){}, value)

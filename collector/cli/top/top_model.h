/* `top`'s table: a row for each unit of a frame, sorted and filtered, and the cursor. */
#pragma once

#include "query/unit_lookup.h"

#define COLUMN_TITLE_SIZE 24

enum column {
	COLUMN_CPU,
	COLUMN_IPC,
	COLUMN_MISSES,
	COLUMN_WAITS,				 /* the first of one for each kind */
	COLUMN_DISK = COLUMN_WAITS + WAIT_KINDS, /* bytes each second */
	COLUMN_LATENCY,				 /* of the slowest device */
	COLUMN_MEMORY,				 /* the working set's share of the limit */
	COLUMN_THROTTLED,			 /* the share of the periods */
	COLUMN_NETWORK,				 /* bytes each second */
	FIGURE_COLUMNS,
	COLUMN_NAME = FIGURE_COLUMNS,
	COLUMNS,
};

/* "CPUWAIT". Returns out. */
const char *column_title(enum column column, char out[COLUMN_TITLE_SIZE]);
/* Whether the table has it only while there is something to show in it. */
bool column_is_optional(enum column column);
/* Appends what --sort takes, in the order of the columns: "cpu|ipc|...". */
void column_write_choices(struct buf *out);
/* The units' figure in a frame, which need not be theirs; NAN if it was not measured. */
double column_figure(enum column column, const struct unit_set *units, const struct frame *frame);

struct row {
	uint64_t key;
	const struct unit_set *units; /* several if a container was restarted */
	char *name;
	double figures[FIGURE_COLUMNS];
	bool is_estimate[FIGURE_COLUMNS];
};

/* All zeros is an empty table, sorted by CPU. */
struct top_model {
	struct frame *frame;
	struct unit_groups groups;
	struct row *rows; /* one for each group; those that pass the filter come first */
	size_t row_count, shown_count;
	enum column sort;
	bool reversed;
	char filter[64];
	size_t cursor;	     /* among the shown */
	uint64_t cursor_key; /* the unit that the cursor follows; 0: it stays in its place */
};

/* Takes a reference on the frame. Fails only with -ENOMEM, and is then empty. */
int top_model_show(struct top_model *model, struct frame *frame);
/* Call after changing the sort or the filter. */
void top_model_arrange(struct top_model *model);
void top_model_move_cursor(struct top_model *model, long rows);
/* The row that the cursor follows, or NULL if the frame does not have it. */
const struct row *top_model_followed(const struct top_model *model);
void top_model_done(struct top_model *model);

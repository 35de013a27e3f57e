#include "cli/top/top_model.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "query/disks.h"
#include "query/resource_use.h"

static const struct {
	const char *title, *choice;
} fixed_columns[COLUMNS] = {
	[COLUMN_CPU] = { "CPU", "cpu" },
	[COLUMN_IPC] = { "IPC", "ipc" },
	[COLUMN_MISSES] = { "MISS/s", "misses" },
	[COLUMN_DISK] = { "DISK/s", "disk" },
	[COLUMN_LATENCY] = { "LATENCY", "latency" },
	[COLUMN_MEMORY] = { "MEM%", "memory" },
	[COLUMN_THROTTLED] = { "THROT%", "throttled" },
	[COLUMN_NETWORK] = { "NET/s", "network" },
	[COLUMN_NAME] = { "UNIT", "name" },
};

static int kind_of(enum column column)
{
	return wait_kind_in_column((int)column - COLUMN_WAITS);
}

const char *column_title(enum column column, char out[COLUMN_TITLE_SIZE])
{
	size_t length = 0;

	if (fixed_columns[column].title)
		return strcpy(out, fixed_columns[column].title);
	for (const char *letter = resource_words(kind_of(column))->column; *letter; letter++)
		if (isalpha((unsigned char)*letter))
			out[length++] = (char)toupper((unsigned char)*letter);
	snprintf(out + length, COLUMN_TITLE_SIZE - length, "WAIT");
	return out;
}

void column_write_choices(struct buf *out)
{
	for (int column = 0; column < COLUMNS; column++) {
		if (column > 0)
			buf_add_text(out, "|");
		if (fixed_columns[column].choice)
			buf_add_text(out, fixed_columns[column].choice);
		else
			buf_printf(out, "%s-wait", wait_kinds[kind_of(column)]->resource);
	}
}

bool column_is_optional(enum column column)
{
	if (column < COLUMN_WAITS)
		return false;
	return column >= COLUMN_DISK || !resource_words(kind_of(column))->is_always_shown;
}

static double worst_latency(const struct unit_set *units, const struct frame *frame)
{
	_cleanup_(devices_done) struct devices devices = {};

	return devices_find(frame, units, &devices) < 0 ? NAN : devices_worst_latency(&devices);
}

static double ratio(double amount, double base)
{
	return base > 0 ? amount / base : NAN;
}

static double figure_of(enum column column, const struct unit_set *units, const struct sums *sums)
{
	const struct frame *frame = sums->frame;

	switch (column) {
	case COLUMN_CPU:
		return sums_usage_rate(sums, USAGE_CPU_NS);
	case COLUMN_IPC:
		return ratio(unit_set_count_in(units, frame, "instructions"),
			     unit_set_count_in(units, frame, "cycles"));
	case COLUMN_MISSES:
		return ratio(unit_set_count_in(units, frame, "cache-misses"),
			     ns_to_seconds(frame->counters.measured_ns));
	case COLUMN_DISK:
		return sums_disk_rate(sums);
	case COLUMN_LATENCY:
		return worst_latency(units, frame);
	case COLUMN_MEMORY:
		return resource_use_of(sums).working_set_share;
	case COLUMN_THROTTLED:
		return resource_use_of(sums).throttled_share;
	case COLUMN_NETWORK:
		return resource_use_of(sums).network_rate;
	default:
		return ratio(sums_wait_seconds(sums, kind_of(column)),
			     sums_measured_seconds(sums, kind_of(column)));
	}
}

double column_figure(enum column column, const struct unit_set *units, const struct frame *frame)
{
	struct sums sums;

	sums_make(frame, units, &sums);
	return figure_of(column, units, &sums);
}

static int fill_row(struct row *row, const struct unit_set *units)
{
	char name[UNIT_NAME_SIZE];
	struct sums sums;

	sums_make(units->frame, units, &sums);
	*row = (struct row){ unit_name_key(unit_set_at(units, 0)), units,
			     strdup(unit_name(unit_set_at(units, 0), name)) };
	for (int column = 0; column < FIGURE_COLUMNS; column++)
		row->figures[column] = figure_of(column, units, &sums);
	for (int column = COLUMN_WAITS; column < COLUMN_DISK; column++)
		row->is_estimate[column] = sums.waits[kind_of(column)].is_estimate;
	return row->name ? 0 : -ENOMEM;
}

void top_model_done(struct top_model *model)
{
	for (size_t i = 0; i < model->row_count; i++)
		free(model->rows[i].name);
	free(TAKE_PTR(model->rows));
	model->row_count = model->shown_count = 0;
	unit_groups_done(&model->groups);
	model->groups = (struct unit_groups){};
	frame_unref(TAKE_PTR(model->frame));
}

static int fill_rows(struct top_model *model)
{
	_cleanup_(unit_set_done) struct unit_set all = {};

	if (unit_lookup(model->frame, NULL, &all, &(struct error){}) < 0 ||
	    unit_groups_make(&all, &model->groups) < 0)
		return -ENOMEM;
	model->rows = calloc(model->groups.sets.count + 1, sizeof(*model->rows));
	if (!model->rows)
		return -ENOMEM;
	for (model->row_count = 0; model->row_count < model->groups.sets.count; model->row_count++)
		if (fill_row(&model->rows[model->row_count],
			     &model->groups.sets.items[model->row_count]) < 0)
			return -ENOMEM;
	return 0;
}

int top_model_show(struct top_model *model, struct frame *frame)
{
	if (frame == model->frame)
		return 0;
	top_model_done(model);
	model->frame = frame_ref(frame);
	if (fill_rows(model) < 0) {
		top_model_done(model);
		return -ENOMEM;
	}
	top_model_arrange(model);
	return 0;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct row *a = left, *b = right;
	const struct top_model *model = context;
	int order = 0;

	if (model->sort != COLUMN_NAME) {
		double x = a->figures[model->sort], y = b->figures[model->sort];

		/* What is not measured comes last, either way round. */
		if (!isnan(x) != !isnan(y))
			return isnan(x) ? 1 : -1;
		order = (x < y) - (x > y);
	}
	if (order == 0)
		order = strcmp(a->name, b->name);
	return model->reversed ? -order : order;
}

static bool passes_filter(const struct row *row, const char *filter)
{
	for (size_t i = 0; i < row->units->count; i++)
		if (strcasestr(labels_get(unit_set_at(row->units, i)->labels, "id") ?: "", filter))
			return true;
	return strcasestr(row->name, filter);
}

void top_model_arrange(struct top_model *model)
{
	struct row *rows = model->rows;

	model->shown_count = 0;
	if (!rows)
		return;
	for (size_t i = 0; i < model->row_count; i++) {
		struct row row = rows[i];

		if (passes_filter(&row, model->filter)) {
			rows[i] = rows[model->shown_count];
			rows[model->shown_count++] = row;
		}
	}
	qsort_r(rows, model->shown_count, sizeof(*rows), compare_rows, model);
	for (size_t i = 0; i < model->shown_count; i++)
		if (rows[i].key == model->cursor_key)
			model->cursor = i;
	model->cursor = MIN(model->cursor, MAX(model->shown_count, 1) - 1);
}

void top_model_move_cursor(struct top_model *model, long rows)
{
	if (model->shown_count == 0)
		return;
	model->cursor = MIN(MAX((long)model->cursor + rows, 0), (long)model->shown_count - 1);
	model->cursor_key = model->rows[model->cursor].key;
}

const struct row *top_model_followed(const struct top_model *model)
{
	for (size_t i = 0; i < model->row_count; i++)
		if (model->rows[i].key == model->cursor_key)
			return &model->rows[i];
	return NULL;
}

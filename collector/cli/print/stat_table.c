#include "cli/print/stat_table.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "cli/print/table.h"
#include "query/disks.h"
#include "query/resource_use.h"
#include "query/trouble.h"

#define EVENT_COLUMNS_MAX 32
/* Names are not shortened below this to make room for extras, nor below the next for anything. */
#define NAME_WIDTH_BESIDE_EXTRAS 32
#define NAME_WIDTH_MIN 16
/* Output that is piped reaches a screen too, as through `kubectl exec`. */
#define NAME_WIDTH_IN_PIPE 56

struct row {
	const struct unit_set *units;
	struct sums sums;
};

static const struct {
	const char *head;
	size_t offset; /* in struct resource_use */
	const char *(*format)(char out[FIGURE_SIZE], double value);
} uses[] = {
	{ "WORKING SET", offsetof(struct resource_use, working_set_bytes), format_bytes },
	{ "OF LIMIT", offsetof(struct resource_use, working_set_share), format_percent },
	{ "THROTTLED PERIODS", offsetof(struct resource_use, throttled_share), format_percent },
	{ "RECEIVED", offsetof(struct resource_use, received_bytes), format_bytes },
	{ "SENT", offsetof(struct resource_use, sent_bytes), format_bytes },
};

/* A column that a table has only if there is something to show in it. */
struct extra {
	enum {
		EXTRA_WAIT,
		EXTRA_BYTES,
		EXTRA_USE,
		EXTRA_EVENT
	} type;
	int number;	/* of the kind, the usage's figure, the use or the event */
	double seconds; /* of a kind: the most that a unit waited */
};

struct report {
	const struct frame *frame;
	struct row *rows;
	size_t row_count;
	const char *events[EVENT_COLUMNS_MAX];
	size_t event_count;
	struct extra extras[WAIT_KINDS + 2 + ARRAY_SIZE(uses) + EVENT_COLUMNS_MAX];
	size_t extra_count;
};

/* Which columns a table has beside the names. */
struct columns {
	bool has_usage;
	size_t first_extra, extra_count;
};

static int compare_events(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* By name, since a frame's rows come in no particular order. */
static void list_events(struct report *report)
{
	array_for_each(row, &report->frame->counts) {
		const char *event = labels_get(row->labels, "event");
		size_t at = 0;

		if (!event || report->frame->units.items[row->link.unit].kind == UNIT_NONE)
			continue;
		while (at < report->event_count && !text_equal(report->events[at], event))
			at++;
		if (at == report->event_count && at < EVENT_COLUMNS_MAX)
			report->events[report->event_count++] = event;
	}
	qsort(report->events, report->event_count, sizeof(*report->events), compare_events);
}

static int compare_cpu(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	int64_t x = usage_figure(&a->sums.usage, USAGE_CPU_NS);
	int64_t y = usage_figure(&b->sums.usage, USAGE_CPU_NS);

	return x == y ? (a->units > b->units) - (a->units < b->units) : (x < y) - (x > y);
}

static double figure_or_nan(const struct sums *sums, enum usage_figure figure)
{
	return usage_has(&sums->usage, figure) ? (double)sums->usage.figures[figure] : NAN;
}

static int compare_waits(const void *left, const void *right)
{
	const struct extra *a = left, *b = right;

	if (a->seconds != b->seconds)
		return a->seconds < b->seconds ? 1 : -1;
	return a->number - b->number;
}

static void add_extra(struct report *report, struct extra extra)
{
	report->extras[report->extra_count++] = extra;
}

static double use_figure(const struct row *row, size_t number)
{
	struct resource_use use = resource_use_of(&row->sums);

	return *(const double *)((const char *)&use + uses[number].offset);
}

static void list_uses(struct report *report)
{
	for (size_t number = 0; number < ARRAY_SIZE(uses); number++) {
		bool has_any = false;

		for (size_t i = 0; i < report->row_count; i++)
			has_any |= use_figure(&report->rows[i], number) > 0;
		if (has_any)
			add_extra(report, (struct extra){ EXTRA_USE, (int)number });
	}
}

/* The kinds come first, the longest wait leading. Then come the bytes, the uses and the events. */
static void list_extras(struct report *report)
{
	bool has_bytes = false;

	for (int kind = 0; kind < WAIT_KINDS; kind++) {
		double most = 0;

		for (size_t i = 0; i < report->row_count; i++)
			most = fmax(most, sums_wait_seconds(&report->rows[i].sums, kind));
		if (!resource_words(kind)->is_always_shown &&
		    wait_is_noticeable(most, frame_seconds(report->frame)))
			add_extra(report, (struct extra){ EXTRA_WAIT, kind, most });
	}
	qsort(report->extras, report->extra_count, sizeof(*report->extras), compare_waits);
	for (size_t i = 0; i < report->row_count; i++)
		has_bytes |= sums_disk_rate(&report->rows[i].sums) > 0;
	if (has_bytes) {
		add_extra(report, (struct extra){ EXTRA_BYTES, USAGE_READ_BYTES });
		add_extra(report, (struct extra){ EXTRA_BYTES, USAGE_WRITTEN_BYTES });
	}
	list_uses(report);
	list_events(report);
	for (size_t i = 0; i < report->event_count; i++)
		add_extra(report, (struct extra){ EXTRA_EVENT, (int)i });
}

static void add_wait_head(struct table *table, int kind)
{
	char head[FIGURE_SIZE];

	snprintf(head, sizeof(head), "%s", resource_words(kind)->column);
	for (char *letter = head; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	table_cell(table, "%s WAIT", head);
}

static void add_usage_heads(struct table *table)
{
	table_cell(table, "CPU");
	table_cell(table, "THROTTLED");
	for (int column = 0; column < WAIT_KINDS; column++)
		if (resource_words(wait_kind_in_column(column))->is_always_shown)
			add_wait_head(table, wait_kind_in_column(column));
	table_cell(table, "MEMORY");
}

static void add_wait(struct table *table, const struct sums *sums, int kind)
{
	table_cell(table, "%s%s", sums->waits[kind].is_estimate ? "~" : "",
		   SECONDS(sums_wait_seconds(sums, kind)));
}

static void add_usage(struct table *table, const struct sums *sums)
{
	table_cell(table, "%s", PERCENT(sums_usage_rate(sums, USAGE_CPU_NS)));
	table_cell(table, "%s", SECONDS(figure_or_nan(sums, USAGE_THROTTLED_NS) / 1e9));
	for (int column = 0; column < WAIT_KINDS; column++) {
		int kind = wait_kind_in_column(column);

		if (resource_words(kind)->is_always_shown)
			add_wait(table, sums, kind);
	}
	table_cell(table, "%s", BYTES(figure_or_nan(sums, USAGE_MEMORY_BYTES)));
}

static void add_extra_head(struct table *table, const struct report *report,
			   const struct extra *extra)
{
	if (extra->type == EXTRA_WAIT)
		add_wait_head(table, extra->number);
	else if (extra->type == EXTRA_BYTES)
		table_cell(table, "%s", extra->number == USAGE_READ_BYTES ? "READ" : "WRITTEN");
	else if (extra->type == EXTRA_USE)
		table_cell(table, "%s", uses[extra->number].head);
	else
		table_cell(table, "%s", report->events[extra->number]);
}

static void add_extra_cell(struct table *table, const struct report *report, const struct row *row,
			   const struct extra *extra)
{
	if (extra->type == EXTRA_WAIT)
		add_wait(table, &row->sums, extra->number);
	else if (extra->type == EXTRA_BYTES)
		table_cell(table, "%s", BYTES(sums_disk_bytes(&row->sums, extra->number)));
	else if (extra->type == EXTRA_USE)
		table_cell(table, "%s",
			   uses[extra->number].format((char[FIGURE_SIZE]){},
						      use_figure(row, extra->number)));
	else
		table_cell(table, "%s%s", unit_set_counts_are_estimates(row->units) ? "~" : "",
			   COUNT(unit_set_count(row->units, report->events[extra->number])));
}

static void fill_table(struct table *table, const struct report *report, struct columns columns)
{
	const struct extra *extras = report->extras + columns.first_extra;

	table_done(table);
	*table = (struct table){ .left = { true } };
	table_cell(table, "UNIT");
	if (columns.has_usage)
		add_usage_heads(table);
	for (size_t i = 0; i < columns.extra_count; i++)
		add_extra_head(table, report, &extras[i]);
	table_end_row(table);
	for (const struct row *row = report->rows; row < report->rows + report->row_count; row++) {
		char name[UNIT_NAME_SIZE];

		table_cell(table, "%s", unit_set_name(row->units, name));
		if (columns.has_usage)
			add_usage(table, &row->sums);
		for (size_t i = 0; i < columns.extra_count; i++)
			add_extra_cell(table, report, row, &extras[i]);
		table_end_row(table);
	}
}

/* The extras that do not fit go into further tables. */
static int print_fitted(const struct report *report, size_t width, FILE *out)
{
	_cleanup_(table_done) struct table table = {};
	struct columns columns = { .has_usage = true };

	while (columns.has_usage || columns.first_extra < report->extra_count) {
		columns.extra_count = report->extra_count - columns.first_extra;
		for (;; columns.extra_count--) {
			fill_table(&table, report, columns);
			table_fit(&table, 0, width, NAME_WIDTH_BESIDE_EXTRAS);
			if (table_width(&table) <= width ||
			    columns.extra_count == !columns.has_usage)
				break;
		}
		table_fit(&table, 0, width, NAME_WIDTH_MIN);
		fputs(columns.has_usage ? "" : "\n", out);
		if (table_print(&table, out) < 0)
			return -ENOMEM;
		columns = (struct columns){ .first_extra =
						    columns.first_extra + columns.extra_count };
	}
	return 0;
}

static int print_units(const struct unit_set *units, size_t width, FILE *out)
{
	_cleanup_(unit_groups_done) struct unit_groups groups = {};
	_cleanup_free_ struct row *rows = calloc(units->count + 1, sizeof(*rows));
	_cleanup_(table_done) struct table table = {};
	struct report report = { units->frame, rows };

	if (!rows || unit_groups_make(units, &groups) < 0)
		return -ENOMEM;
	array_for_each(set, &groups.sets) {
		rows[report.row_count].units = set;
		sums_make(units->frame, set, &rows[report.row_count++].sums);
	}
	qsort(rows, report.row_count, sizeof(*rows), compare_cpu);
	list_extras(&report);
	if (width > 0)
		return print_fitted(&report, width, out);
	fill_table(&table, &report, (struct columns){ true, 0, report.extra_count });
	table_fit(&table, 0, 0, NAME_WIDTH_IN_PIPE);
	return table_print(&table, out);
}

static int print_devices(const struct unit_set *units, FILE *out)
{
	_cleanup_(table_done) struct table table = { .left = { true } };
	_cleanup_(devices_done) struct devices devices = {};
	int err = devices_find(units->frame, units, &devices);

	if (err < 0 || devices.list.count == 0)
		return err;
	table_cell(&table, "DEVICE");
	table_cell(&table, "REQUESTS");
	table_cell(&table, "AVG LATENCY");
	table_cell(&table, "MAX LATENCY");
	table_end_row(&table);
	array_for_each(device, &devices.list) {
		table_cell(&table, "%s", device->name);
		table_cell(&table, "%s", COUNT(device->requests));
		table_cell(&table, "%s", SECONDS(device->seconds / device->requests));
		table_cell(&table, "%s", SECONDS(device->longest));
		table_end_row(&table);
	}
	fputs("\n", out);
	return table_print(&table, out);
}

int print_stat_table(const struct unit_set *units, size_t width, FILE *out)
{
	int err = print_units(units, width, out);

	return err < 0 ? err : print_devices(units, out);
}

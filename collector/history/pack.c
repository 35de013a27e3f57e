/*
 * Rows that have the same kind, cause and labels form a group, which is written column by column.
 * Like numbers then stand together, which compresses well, and a column of zeros takes no room.
 */
#include "history/codec.h"

#include <string.h>

#include "base/hash.h"
#include "wait/kind.h"

const char *const usage_figure_names[] = {
	[USAGE_CPU_NS] = "cpu_ns",
	[USAGE_THROTTLED_NS] = "throttled_ns",
	[USAGE_CPU_PRESSURE_NS] = "cpu_pressure_ns",
	[USAGE_MEMORY_PRESSURE_NS] = "memory_pressure_ns",
	[USAGE_IO_PRESSURE_NS] = "io_pressure_ns",
	[USAGE_READ_BYTES] = "read_bytes",
	[USAGE_WRITTEN_BYTES] = "written_bytes",
	[USAGE_PERIODS] = "periods",
	[USAGE_THROTTLED_PERIODS] = "throttled_periods",
	[USAGE_RECEIVED_BYTES] = "received_bytes",
	[USAGE_SENT_BYTES] = "sent_bytes",
	[USAGE_MEMORY_BYTES] = "memory_bytes",
	[USAGE_MEMORY_LIMIT_BYTES] = "memory_limit_bytes",
	[USAGE_MEMORY_LIMIT_LEVEL] = "memory_limit_is_shared",
	[USAGE_CPU_LIMIT_MILLI] = "cpu_limit_milli",
	[USAGE_CPU_LIMIT_LEVEL] = "cpu_limit_level",
	[USAGE_IS_FROZEN] = "is_frozen",
	[USAGE_IS_EMPTY] = "is_empty",
	[USAGE_WORKING_SET_BYTES] = "working_set_bytes",
	[USAGE_MEMORY_MAX_BYTES] = "memory_max_bytes",
};
_Static_assert(USAGE_FIGURES == 20, "give the new figure a name above");

struct group {
	Stored__Rows message;
	Stored__Column columns[COLUMNS_MAX], *column_list[COLUMNS_MAX];
	ARRAY(uint32_t) units;
	size_t capacity; /* of each column that has a value */
	uint32_t last_unit;
};

struct packer {
	struct dictionary *names;
	ARRAY(Stored__Rows *) groups; /* each is the start of a struct group */
	struct idmap by_key;
	uint32_t unit; /* whose rows are being added */
	bool failed;
};

/* The texts are constants, so their addresses tell them apart. */
static struct group *find_group(struct packer *packer, Stored__Table table, const char *kind,
				const char *name, struct labels *labels, bool has_culprit)
{
	uint64_t key =
		hash_u64(hash_u64(table * 2 + has_culprit, (uintptr_t)kind), (uintptr_t)name);
	struct group *group;
	Stored__Rows **slot;

	key = hash_u64(key, labels ? labels->hash : 0);
	group = idmap_get(&packer->by_key, key);
	if (group)
		return group;
	group = calloc(1, sizeof(*group));
	slot = group ? array_append(&packer->groups) : NULL;
	if (!slot) {
		free(group);
		return NULL;
	}
	*slot = &group->message;
	stored__rows__init(*slot);
	group->message.table = table;
	group->message.kind = (char *)kind;
	group->message.name = (char *)name;
	group->message.labels = dictionary_add_labels(packer->names, labels);
	group->message.columns = group->column_list;
	for (size_t i = 0; i < COLUMNS_MAX; i++) {
		stored__column__init(&group->columns[i]);
		group->column_list[i] = &group->columns[i];
	}
	return idmap_put(&packer->by_key, key, group) < 0 ? NULL : group;
}

/* Makes the columns that have values as long as the array of units. */
static bool grow_columns(struct group *group)
{
	size_t capacity = group->units.capacity;

	for (size_t i = 0; i < group->message.n_columns; i++) {
		uint64_t *values;

		if (!group->columns[i].values)
			continue;
		values = reallocarray(group->columns[i].values, capacity, sizeof(*values));
		if (!values)
			return false;
		group->columns[i].values = values;
	}
	group->capacity = capacity;
	return true;
}

/* All rows of a group have as many cells. */
static void add_row(struct packer *packer, struct group *group, const uint64_t *cells, size_t count)
{
	uint32_t *unit = group ? array_append(&group->units) : NULL;

	if (!unit || (group->units.count > group->capacity && !grow_columns(group))) {
		packer->failed = true;
		return;
	}
	*unit = packer->unit - TAKE(group->last_unit, packer->unit);
	group->message.units = group->units.items;
	group->message.n_units = group->units.count;
	for (size_t i = 0; i < count; i++) {
		Stored__Column *column = &group->columns[i];

		if (!column->values && cells[i] != 0) {
			column->values = calloc(group->capacity, sizeof(*column->values));
			packer->failed |= !column->values;
			group->message.n_columns = MAX(group->message.n_columns, i + 1);
		}
		if (column->values) {
			column->n_values = group->units.count;
			column->values[column->n_values - 1] = cells[i];
		}
	}
}

/* A whole number goes into the first of two cells; any other, as its bits, into the second. */
static void put_double(uint64_t *cells, double value)
{
	if (value >= 0 && value < 0x1p63 && value == (double)(uint64_t)value)
		cells[0] = (uint64_t)value;
	else
		memcpy(&cells[1], &value, sizeof(value));
}

static void add_wait(struct packer *packer, const struct wait_row *row)
{
	uint64_t cells[] = {
		[WAIT_CULPRIT] = (uint32_t)(row->culprit + 1), [WAIT_NS] = row->ns,
		[WAIT_SPAN_XOR_NS] = row->span_ns ^ row->ns,   [WAIT_MAX] = row->max_ns,
		[WAIT_IS_ESTIMATE] = row->is_estimate,
	};

	memcpy(&cells[WAIT_FIRST_BUCKET], row->buckets, sizeof(row->buckets));
	add_row(packer,
		find_group(packer, STORED__TABLE__WAITS, wait_kinds[row->kind]->resource,
			   cause_name(row->cause), row->site, row->culprit != FRAME_NONE),
		cells, ARRAY_SIZE(cells));
}

static void add_site(struct packer *packer, const struct site_row *row)
{
	uint64_t cells[SITE_ESTIMATED + 2] = {
		[SITE_LABELS] = dictionary_add_labels(packer->names, row->site),
		[SITE_SPAN] = row->span_ns,
		[SITE_MAX] = row->max_ns,
	};
	const char *kind = wait_kinds[row->kind]->resource;

	put_double(&cells[SITE_CERTAIN], row->certain);
	put_double(&cells[SITE_ESTIMATED], row->estimated);
	add_row(packer, find_group(packer, STORED__TABLE__SITES, kind, NULL, NULL, false), cells,
		ARRAY_SIZE(cells));
}

static void add_count(struct packer *packer, const struct count_row *row)
{
	uint64_t cells[] = {
		[COUNT_ENABLED] = row->enabled_ns,
		[COUNT_RUNNING_XOR_ENABLED] = row->running_ns ^ row->enabled_ns,
		[COUNT_IS_ESTIMATE] = row->is_estimate,
	};

	put_double(&cells[COUNT_VALUE], row->value);
	add_row(packer, find_group(packer, STORED__TABLE__COUNTS, NULL, NULL, row->labels, false),
		cells, ARRAY_SIZE(cells));
}

static void add_event(struct packer *packer, const struct event_row *row)
{
	uint64_t cells[] = {
		[EVENT_COUNT] = row->count,
		[EVENT_FIRST] = row->first_ms,
		[EVENT_LAST] = row->last_ms,
	};
	const char *type = event_type_name(row->type);

	add_row(packer, find_group(packer, STORED__TABLE__EVENTS, NULL, type, row->detail, false),
		cells, ARRAY_SIZE(cells));
}

static void add_figure(struct packer *packer, enum usage_figure figure, int64_t value)
{
	uint64_t cells[] = {
		[USAGE_VALUE] = value < 0 ? -(uint64_t)value : (uint64_t)value,
		[USAGE_IS_NEGATIVE] = value < 0,
	};
	const char *name = usage_figure_names[figure];

	add_row(packer, find_group(packer, STORED__TABLE__USAGE, NULL, name, NULL, false), cells,
		ARRAY_SIZE(cells));
}

static void add_unit(struct packer *packer, const struct frame *frame,
		     const struct frame_unit *unit)
{
	frame_for_each_wait(row, frame, unit)
		add_wait(packer, row);
	frame_for_each_site(row, frame, unit)
		add_site(packer, row);
	frame_for_each_count(row, frame, unit)
		add_count(packer, row);
	frame_for_each_event(row, frame, unit)
		add_event(packer, row);
	for (int figure = 0; figure < USAGE_FIGURES; figure++)
		if (usage_has(&unit->usage, figure))
			add_figure(packer, figure, unit->usage.figures[figure]);
	for (int kind = 0; kind < WAIT_KINDS; kind++)
		if (unit->unmeasured & 1U << kind)
			add_row(packer,
				find_group(packer, STORED__TABLE__UNMEASURED,
					   wait_kinds[kind]->resource, NULL, NULL, false),
				NULL, 0);
}

/* The kernel counts much in microseconds or in pages. */
static void take_out_factor(Stored__Column *column)
{
	uint64_t factor = 0;

	for (size_t i = 0; i < column->n_values && factor != 1; i++)
		for (uint64_t other = column->values[i]; other != 0;)
			factor = TAKE(other, factor % other);
	if (factor < 2 || column->n_values < 2)
		return;
	column->factor = factor;
	for (size_t i = 0; i < column->n_values; i++)
		column->values[i] /= factor;
}

static void packer_done(struct packer *packer)
{
	array_for_each(rows, &packer->groups) {
		struct group *group = (struct group *)*rows;

		for (size_t i = 0; i < COLUMNS_MAX; i++)
			free(group->columns[i].values);
		free(group->units.items);
		free(group);
	}
	free(packer->groups.items);
	idmap_done(&packer->by_key);
}

static Stored__Coverage *pack_coverage(Stored__Coverage *message, const char *source,
				       const struct coverage *coverage)
{
	stored__coverage__init(message);
	message->source = (char *)source;
	message->measured_ns = coverage->measured_ns;
	message->paused_ns = coverage->paused_ns;
	message->lost = coverage->lost;
	message->state = (char *)component_state_name(coverage->state);
	return message;
}

void frame_pack(const struct frame *frame, struct dictionary *names, bool with_names,
		struct buf *out)
{
	_cleanup_free_ int32_t *units = calloc(frame->units.count + 1, sizeof(*units));
	_cleanup_(packer_done) struct packer packer = { .names = names };
	Stored__Coverage coverage[WAIT_KINDS + 2], *list[WAIT_KINDS + 2];
	_cleanup_free_ Stored__Names *packed_names = NULL;
	Stored__Frame message = STORED__FRAME__INIT;
	int32_t last = 0;

	for (uint32_t i = 0; units && i < frame->units.count; i++) {
		int32_t number = (int32_t)dictionary_add_unit(names, &frame->units.items[i]);

		units[i] = number - TAKE(last, number);
	}
	for (; packer.unit < frame->units.count; packer.unit++)
		add_unit(&packer, frame, &frame->units.items[packer.unit]);
	array_for_each(rows, &packer.groups)
		for (size_t i = 0; i < (*rows)->n_columns; i++)
			take_out_factor((*rows)->columns[i]);
	list[0] = pack_coverage(&coverage[0], "usage", &frame->usage);
	list[1] = pack_coverage(&coverage[1], "counters", &frame->counters);
	for (int kind = 0; kind < WAIT_KINDS; kind++)
		list[kind + 2] = pack_coverage(&coverage[kind + 2], wait_kinds[kind]->resource,
					       &frame->kinds[kind]);
	message.start_ms = frame->start_ms;
	message.end_ms = frame->end_ms;
	message.duration_ns = frame->duration_ns;
	message.n_coverage = ARRAY_SIZE(list);
	message.coverage = list;
	message.lists_all_units = frame->lists_all_units;
	message.problems = dictionary_add_labels(names, frame->problems);
	message.n_units = frame->units.count;
	message.units = units;
	message.n_rows = packer.groups.count;
	message.rows = packer.groups.items;
	if (with_names)
		packed_names = dictionary_pack(names);
	message.names = packed_names;
	if (!units || frame->failed || packer.failed || names->failed ||
	    (with_names && !packed_names))
		out->failed = true;
	else
		message_append(out, &message.base);
}

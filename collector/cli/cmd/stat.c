/* Prints what each unit did in some time. */
#include "cli/command.h"

#include <math.h>

#include "base/clock.h"
#include "cli/print/json.h"
#include "cli/print/sentences.h"
#include "cli/print/stat_table.h"
#include "cli/question.h"
#include "core/frame_series.h"
#include "encode/snapshot.h"
#include "encode/text.h"

/* Where more than this separates the readings of the usage from the range, the table says so. */
#define READING_SLACK 0.05

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_PROMETHEUS
};

/* A kind that always has its column shows as dashes there if it measured nothing. */
static bool needs_words(const struct blind_spot *spot)
{
	if (spot->seconds != spot->of_seconds)
		return true;
	return spot->resource >= 0 && !resource_words(spot->resource)->is_always_shown &&
	       spot->reason != BLIND_DISABLED;
}

static void keep_unshown(struct blind_spots *spots)
{
	size_t count = TAKE(spots->count, 0);

	for (size_t i = 0; i < count; i++)
		if (needs_words(&spots->items[i]))
			spots->items[spots->count++] = spots->items[i];
}

static int print_table(const struct question *question)
{
	const struct frame *sum = question->window.sum;
	double seconds = frame_seconds(sum), read = ns_to_seconds(sum->usage.measured_ns);
	_cleanup_(buf_done) struct buf notes = {};
	struct blind_spots spots;

	if (print_stat_table(&question->units, terminal_width(), stdout) < 0)
		return -ENOMEM;
	buf_add_text(&notes, "\nOver ");
	write_time_covered(&question->evidence, &notes);
	buf_printf(&notes, ".%s100%% is one CPU; - means not measured.\n",
		   question->window.is_past ? "\n" : " ");
	if (ns_to_seconds(sum->prorated_ns) > READING_SLACK * seconds)
		buf_add_text(&notes, "All but the waits is prorated from readings that reach "
				     "beyond the range.\n");
	else if (read > 0 && fabs(read - seconds) > READING_SLACK * seconds)
		buf_printf(&notes, "All but the waits is from readings that cover %s.\n",
			   SPAN(read));
	if (sum->counters.measured_ns > 0 && frame_has_excluded_cpus(sum))
		buf_add_text(&notes, "The counters leave out the CPUs that are isolated or in "
				     "cpus.exclude.\n");
	question_blind_spots(question, &spots);
	keep_unshown(&spots);
	write_incomplete(&spots, &notes);
	return print_buf(&notes);
}

static json_t *sample_to_json(const struct sample *sample)
{
	return json_pack("{sssosfso*}", "name", sample->metric->name, "labels",
			 labels_to_json(sample->own_labels), "value", sample->value, "count",
			 sample->buckets ? json_integer((json_int_t)sample_observations(sample))
					 : NULL);
}

struct unit_list {
	const struct unit_set *units;
	struct idmap first_samples; /* by a unit's key */
};

static int find_first_samples(const struct batch *batch, struct idmap *ret)
{
	const struct labels *last = NULL;

	batch_for_each(sample, batch)
		if (TAKE(last, sample->unit_labels) != sample->unit_labels &&
		    idmap_put(ret, frame_unit_key(labels_get(last, "id")), (void *)sample) < 0)
			return -ENOMEM;
	return 0;
}

static json_t *unit_to_json(size_t number, void *context)
{
	const struct unit_list *list = context;
	const struct frame_unit *unit = unit_set_at(list->units, number);
	const struct unit_set one = { list->units->frame, &list->units->numbers[number], 1 };
	const struct sample *first = idmap_get(&list->first_samples, unit->key);
	json_auto_t *entry = json_pack("{sssos[]}", "id", labels_get(unit->labels, "id"), "labels",
				       labels_to_json(unit->labels), "metrics");
	int err = json_object_update_new(entry, disks_to_json(&one, NULL));

	err |= json_object_update_new(entry, resource_use_to_json(&one));
	for (const struct sample *sample = first;
	     sample && sample->unit_labels == first->unit_labels; sample = sample->next)
		err |= json_array_append_new(json_object_get(entry, "metrics"),
					     sample_to_json(sample));
	return err ? NULL : json_incref(entry);
}

static int print_json(const struct question *question, const struct batch *batch)
{
	struct unit_list list = { &question->units };
	json_auto_t *document = NULL;
	struct blind_spots spots;
	int err;

	question_blind_spots(question, &spots);
	document = coverage_to_json(&question->evidence, &spots);
	err = json_object_set_new(
		document, "usage_seconds",
		json_real(ns_to_seconds(question->window.sum->usage.measured_ns)));
	err |= json_object_update_new(document, disks_to_json(&question->units, NULL));
	err = err ? -ENOMEM : find_first_samples(batch, &list.first_samples);
	if (err == 0)
		err = print_document_with_list(
			document,
			&(struct document_list){ "units", list.units->count, unit_to_json, &list });
	idmap_done(&list.first_samples);
	return err;
}

static int print_prometheus(const struct batch *batch)
{
	_cleanup_(buf_done) struct buf text = {};
	struct batch_cursor cursor = { .batch = batch };

	while (text_encode_next(&cursor, &text) && print_buf(&text) == 0)
		buf_clear(&text);
	return text.failed ? -ENOMEM : 0;
}

static int print_series(const struct question *question, enum format format)
{
	const struct unit_set *units = &question->units;
	_cleanup_(pool_freep) struct pool *pool = pool_new();
	_cleanup_(batch_unrefp) struct batch *batch =
		pool ? frame_to_batch(units->frame, units->numbers, units->count, pool) : NULL;

	if (!batch)
		return -ENOMEM;
	return format == FORMAT_JSON ? print_json(question, batch) : print_prometheus(batch);
}

static int answer(const struct invocation *invocation, enum format format, struct error *error)
{
	const struct window_request request = { .default_duration_ns = 5 * NS_PER_SECOND };
	_cleanup_(question_done) struct question question = {};
	int err = question_ask(invocation, &request, &question, error);

	if (err < 0)
		return err;
	err = format == FORMAT_TABLE ? print_table(&question) : print_series(&question, format);
	return err < 0 ? error_no_memory(error) : 0;
}

static int run(const struct invocation *invocation)
{
	int format = invocation_choice(invocation, "format", "table|json|prometheus");
	struct error error;

	if (format < 0)
		return EXIT_USAGE;
	return command_status_or_usage(answer(invocation, format, &error), &error);
}

const struct command stat_command = {
	.name = "stat",
	.argument = "[UNIT]",
	.summary = "Measure once and print what each unit did",
	.options = {
		RANGE_OPTIONS,
		{ "duration", "TIME", "how long to measure (5s)" },
		{ "format", "FORMAT", "table, json or prometheus" },
	},
	.run = run,
};

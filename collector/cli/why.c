#include "cli/command.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/explain.h"
#include "cli/reader.h"
#include "cli/window.h"

#define WIDTH 80

enum format {
	FORMAT_TEXT,
	FORMAT_JSON
};

static json_t *measured(double value)
{
	return isnan(value) ? json_null() : json_real(value);
}

static json_t *share_to_json(const struct verdict *verdict, const struct share *share)
{
	char culprit[VIEW_NAME_SIZE];

	return json_pack("{sssssfss*ss*ss*ss*}", "resource", share->resource, "cause", share->cause,
			 "seconds", share->seconds, "culprit",
			 share_culprit(verdict, share, culprit), "culprit_id", share->culprit_id,
			 "culprit_namespace", share->culprit_namespace, "culprit_pod",
			 share->culprit_pod);
}

static json_t *caller_to_json(const struct sample *caller)
{
	if (!caller)
		return json_null();
	return json_pack("{ss*ss*ss*sf}", "caller", sample_label(caller, "caller"), "type",
			 sample_label(caller, "type"), "lock", sample_label(caller, "lock"),
			 "seconds", caller->value);
}

static int print_json(const struct verdict *verdict, const struct unit_views *views)
{
	json_auto_t *ids = json_array(), *causes = json_array(), *document = NULL;
	_cleanup_(buf_done) struct buf summary = {};
	int err = 0;

	for (size_t i = 0; i < views->count; i++)
		err |= json_array_append_new(ids,
					     json_string(labels_get(views->items[i].labels, "id")));
	for (size_t i = 0; i < verdict->share_count; i++)
		err |= json_array_append_new(causes, share_to_json(verdict, &verdict->shares[i]));
	explain_summary(verdict, &summary);
	document = json_pack(
		"{sssOsfsssssososososososOso}", "unit", verdict->name, "ids", ids,
		"duration_seconds", window_seconds(verdict->window), "summary", summary.data,
		"advice", explain_advice(verdict), "verdict",
		verdict->in_trouble ? share_to_json(verdict, &verdict->main) : json_null(),
		"cpu_seconds", measured(verdict->ran), "cpu_wait_seconds",
		measured(verdict->cpu_wait), "lock_wait_seconds", measured(verdict->lock_wait),
		"memory_stall_seconds", measured(verdict->memory_stall), "io_stall_seconds",
		measured(verdict->io_stall), "causes", causes, "top_lock_caller",
		caller_to_json(verdict->top_caller));
	return document && !err ? print_document(document) : -ENOMEM;
}

static int print_text(const struct verdict *verdict)
{
	_cleanup_(buf_done) struct buf text = {};

	explain(verdict, WIDTH, &text);
	if (text.failed)
		return -ENOMEM;
	fputs(text.data, stdout);
	return 0;
}

/* A mistyped name should not cost the whole duration. */
static int check_name(struct reader *reader, const char *name, struct error *error)
{
	_cleanup_(batch_unrefp) struct batch *snapshot = NULL;
	_cleanup_(views_done) struct unit_views views = {};

	return reader_snapshot(reader, &snapshot, error)
		       ?: views_find(snapshot, name, &views, error);
}

static int measure(const struct invocation *invocation, uint64_t duration_ns, enum format format,
		   struct error *error)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	_cleanup_(batch_unrefp) struct batch *window = NULL;
	_cleanup_(views_done) struct unit_views views = {};
	struct verdict verdict;
	int err = reader_new(invocation, &reader, error);

	err = err ?: check_name(reader, invocation->argument, error);
	err = err ?: reader_measure(reader, duration_ns, &window, error);
	err = err ?: views_find(window, invocation->argument, &views, error);
	if (err < 0)
		return err;
	verdict_make(window, &views, &verdict);
	err = format == FORMAT_JSON ? print_json(&verdict, &views) : print_text(&verdict);
	return err < 0 ? error_no_memory(error) : 0;
}

static int run(const struct invocation *invocation)
{
	int format = invocation_choice(invocation, "format", "text|json");
	uint64_t duration_ns = 3 * NS_PER_SECOND;
	struct error error;

	if (format < 0 || invocation_duration(invocation, "duration", &duration_ns) < 0)
		return EXIT_USAGE;
	return command_status(measure(invocation, duration_ns, format, &error), &error);
}

const struct command why_command = {
	.name = "why",
	.argument = "UNIT",
	.summary = "Say what a unit waits for, and on whom",
	.options = {
		{ "duration", "TIME", "how long to measure (3s)" },
		{ "format", "FORMAT", "text or json" },
	},
	.run = run,
};

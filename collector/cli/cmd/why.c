/* Says what a unit waits for and on whom, or which units of the node are in trouble. */
#include "cli/command.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/print/explanation.h"
#include "cli/print/json.h"
#include "cli/print/triage_text.h"
#include "cli/question.h"
#include "query/hurts.h"

#define WIDTH 80
#define SLICES 60

enum format {
	FORMAT_TEXT,
	FORMAT_JSON
};

/* Takes over the document. */
static int print_json(json_t *document)
{
	int err = document ? print_document(document) : -ENOMEM;

	json_decref(document);
	return err;
}

/* So that a shell reads it as one word. */
static void add_quoted(struct buf *out, const char *text)
{
	bool is_plain = fnmatch("*[!A-Za-z0-9_./:@-]*", text, 0) != 0;

	buf_add_text(out, is_plain ? "" : "'");
	for (; *text; text++)
		buf_printf(out, *text == '\'' ? "'\\%c'" : "%c", *text);
	buf_add_text(out, is_plain ? "" : "'");
}

static void write_next_command(const struct diagnosis *diagnosis, const char *name, struct buf *out)
{
	char printable[PATH_MAX];

	if (!diagnosis_root(diagnosis) || diagnosis->has_ended)
		return;
	buf_printf(out, "\n%s this as root on its node to see where it waits:\n",
		   diagnosis->evidence.is_past ? "If it happens again, run" : "Run");
	buf_printf(out, "  cgmeter profile --off-cpu --output waits.svg %s",
		   name[0] == '-' ? "-- " : "");
	add_quoted(out, text_printable(printable, sizeof(printable), name));
	buf_add_text(out, "\n");
}

static int explain_unit(const struct invocation *invocation, struct question *question,
			enum format format)
{
	_cleanup_(diagnosis_done) struct diagnosis diagnosis = {};
	_cleanup_(buf_done) struct buf text = {};
	int err = diagnosis_make(&question->evidence, &question->units, &diagnosis);

	if (err == 0 && diagnosis.in_trouble && question_look_back(invocation, question)) {
		diagnosis_done(&diagnosis);
		err = diagnosis_make(&question->evidence, &question->units, &diagnosis);
	}
	if (err == 0)
		err = hurts_find(&diagnosis);
	if (err < 0)
		return err;
	if (format == FORMAT_JSON)
		return print_json(diagnosis_to_json(&diagnosis));
	write_explanation(&diagnosis, WIDTH, &text);
	write_next_command(&diagnosis, invocation->argument, &text);
	return print_buf(&text);
}

static json_t *victim_to_json(size_t number, void *context)
{
	const struct triage *triage = context;

	return diagnosis_to_json(&triage->victims.items[number]);
}

static int print_triage_json(struct triage *triage)
{
	const struct document_list victims = { "victims", triage->victims.count, victim_to_json,
					       triage };
	json_auto_t *document = triage_to_json(triage);

	return document ? print_document_with_list(document, &victims) : -ENOMEM;
}

static int triage_node(const struct invocation *invocation, struct question *question,
		       enum format format)
{
	_cleanup_(triage_done) struct triage triage = {};
	_cleanup_(buf_done) struct buf text = {};
	int err = triage_make(&question->evidence, &question->units, &triage);

	if (err == 0 && triage.victims.count > 0 && question_look_back(invocation, question)) {
		triage_done(&triage);
		err = triage_make(&question->evidence, &question->units, &triage);
	}
	if (err < 0)
		return err;
	if (format == FORMAT_JSON)
		return print_triage_json(&triage);
	write_triage(&triage, WIDTH, &text);
	return print_buf(&text);
}

/* A mistyped name should not cost the whole duration. */
static int check_name(const struct frame *frame, void *name, struct error *error)
{
	_cleanup_(unit_set_done) struct unit_set units = {};

	return unit_lookup(frame, name, &units, error);
}

static int answer(const struct invocation *invocation, enum format format, struct error *error)
{
	const struct window_request request = {
		.default_duration_ns = 3 * NS_PER_SECOND,
		.slice_count = SLICES,
		.wants_usual = true,
		.check = check_name,
		.context = (void *)invocation->argument,
	};
	_cleanup_(question_done) struct question question = {};
	int err = question_ask(invocation, &request, &question, error);

	if (err < 0)
		return err;
	if (invocation->argument)
		err = explain_unit(invocation, &question, format);
	else
		err = triage_node(invocation, &question, format);
	return err < 0 ? error_no_memory(error) : 0;
}

static int run(const struct invocation *invocation)
{
	int format = invocation_choice(invocation, "format", "text|json");
	struct error error;

	if (format < 0)
		return EXIT_USAGE;
	return command_status_or_usage(answer(invocation, format, &error), &error);
}

const struct command why_command = {
	.name = "why",
	.argument = "[UNIT]",
	.summary = "Say what a unit waits for and on whom, or which units are in trouble",
	.options = {
		RANGE_OPTIONS,
		{ "duration", "TIME", "how long to measure (3s)" },
		{ "format", "FORMAT", "text or json" },
	},
	.run = run,
};

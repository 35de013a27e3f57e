#include "cli/command.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/parse.h"
#include "cli/memory_room.h"

const char *invocation_option(const struct invocation *invocation, const char *name)
{
	const struct option_help *options = invocation->command->options;

	for (size_t i = 0; i < COMMAND_OPTIONS_MAX && options[i].name; i++)
		if (strcmp(options[i].name, name) == 0)
			return invocation->values[i];
	return NULL;
}

int invocation_choice(const struct invocation *invocation, const char *name, const char *choices)
{
	const char *value = invocation_option(invocation, name), *at = choices;

	if (!value)
		return 0;
	for (int position = 0; *at; position++) {
		size_t length = strcspn(at, "|");

		if (strlen(value) == length && strncasecmp(at, value, length) == 0)
			return position;
		at += length + (at[length] == '|');
	}
	log_error("--%s: \"%s\" is not one of %s", name, value, choices);
	return -EINVAL;
}

int duration_option_parse(const char *name, const char *value, uint64_t *ret_ns,
			  struct error *error)
{
	if (parse_duration(value, ret_ns) == 0 && *ret_ns > 0 && *ret_ns < INT64_MAX)
		return 0;
	return error_set(error, -EINVAL,
			 "--%s: \"%s\" is not a duration above zero, such as 500ms, 5s or 1m30s",
			 name, value);
}

int invocation_duration(const struct invocation *invocation, const char *name,
			uint64_t *duration_ns)
{
	const char *value = invocation_option(invocation, name);
	struct error error;

	if (!value || duration_option_parse(name, value, duration_ns, &error) == 0)
		return 0;
	log_error("%s", error.text);
	return -EINVAL;
}

int command_status(int err, const struct error *error)
{
	if (err >= 0)
		return EXIT_SUCCESS;
	if (err == -ENOMEM && memory_room_limit() > 0)
		log_error("%s: this container may take %.0f MiB; ask for a shorter range, or raise "
			  "its memory limit",
			  error->text, (double)memory_room_limit() / (1 << 20));
	else
		log_error("%s", error->text);
	return EXIT_FAILURE;
}

int command_status_or_usage(int err, const struct error *error)
{
	int status = command_status(err, error);

	return err == -EINVAL ? EXIT_USAGE : status;
}

static char *text_of(const json_t *value)
{
	return json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
}

int print_document(const json_t *document)
{
	_cleanup_free_ char *text = text_of(document);

	if (!text)
		return -ENOMEM;
	puts(text);
	return 0;
}

static int print_item(const struct document_list *list, size_t number)
{
	json_auto_t *item = list->make_item(number, list->context);
	_cleanup_free_ char *text = text_of(item);

	if (!text)
		return -ENOMEM;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		printf("\n    %s", line);
	fputs(number + 1 < list->count ? "," : "\n  ", stdout);
	return 0;
}

int print_document_with_list(const json_t *document, const struct document_list *list)
{
	_cleanup_free_ char *text = text_of(document);
	int err = 0;

	if (!text)
		return -ENOMEM;
	printf("%.*s,\n  \"%s\": [", (int)(strlen(text) - strlen("\n}")), text, list->key);
	for (size_t number = 0; number < list->count && err == 0; number++)
		err = print_item(list, number);
	if (err == 0)
		puts("]\n}");
	return err;
}

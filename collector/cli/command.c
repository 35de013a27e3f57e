#include "cli/command.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/parse.h"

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

int invocation_duration(const struct invocation *invocation, const char *name,
			uint64_t *duration_ns)
{
	const char *value = invocation_option(invocation, name);

	if (!value || (parse_duration(value, duration_ns) == 0 && *duration_ns > 0 &&
		       *duration_ns < INT64_MAX))
		return 0;
	log_error("--%s: \"%s\" is not a duration above zero, such as 500ms, 5s or 1m30s", name,
		  value);
	return -EINVAL;
}

int command_status(int err, const struct error *error)
{
	if (err >= 0)
		return EXIT_SUCCESS;
	log_error("%s", error->text);
	return EXIT_FAILURE;
}

int print_document(const json_t *document)
{
	_cleanup_free_ char *text =
		json_dumps(document, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));

	if (!text)
		return -ENOMEM;
	puts(text);
	return 0;
}

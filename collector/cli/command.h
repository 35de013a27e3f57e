/* A command of the program, and what it is called with. */
#pragma once

#include <jansson.h>

#include "config/config.h"

#define EXIT_USAGE 2
#define COMMAND_OPTIONS_MAX 12

struct option_help {
	const char *name;
	const char *value; /* how the help names its value; NULL if it takes none */
	const char *help;
};

struct invocation {
	const struct command *command;
	struct config_flags flags;
	const struct config *config;		 /* loaded from the flags */
	const char *argument;			 /* NULL if none was given */
	const char *values[COMMAND_OPTIONS_MAX]; /* of the command's own options */
};

struct command {
	const char *name;
	const char *argument; /* as the help shows it: "UNIT" must be given, "[UNIT]" may be, NULL:
				 none */
	const char *summary;
	struct option_help options[COMMAND_OPTIONS_MAX];
	/* Returns the exit status. */
	int (*run)(const struct invocation *invocation);
};

/* The value of one of the command's own options: NULL if not given, "" for one that takes none. */
const char *invocation_option(const struct invocation *invocation, const char *name);
/* The position of the option's value among choices ("a|b|c"; the first is the default), or -EINVAL.
 * The two below log a mistake. */
int invocation_choice(const struct invocation *invocation, const char *name, const char *choices);
/* Leaves *duration_ns as it is when the option was not given. */
int invocation_duration(const struct invocation *invocation, const char *name,
			uint64_t *duration_ns);

/* For a caller that logs by itself. */
int duration_option_parse(const char *name, const char *value, uint64_t *ret_ns,
			  struct error *error);

/* The exit status for the result of a command's work. Logs the error if there was one. */
int command_status(int err, const struct error *error);
/* The same, but -EINVAL is a mistake in the flags. */
int command_status_or_usage(int err, const struct error *error);
/* Prints JSON on stdout, in ASCII so that no control character reaches a terminal. */
int print_document(const json_t *document);

/* A list that is made and printed an item at a time. As one tree, a crowd's takes 150 MiB. */
struct document_list {
	const char *key;
	size_t count;
	json_t *(*make_item)(size_t number, void *context); /* NULL without memory */
	void *context;
};

/* The list is the last member of the document, which is an object that has others. */
int print_document_with_list(const json_t *document, const struct document_list *list);

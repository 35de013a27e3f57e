/* Reads the command line, loads the configuration and runs a command. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>

#include "base/excluded_cpus.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cadvisor_flags.h"
#include "cli/command.h"
#include "cli/times.h"
#include "profile/parser.h"
#include "source/counters/resolve.h"

#define PUSHES_MAX 16

extern const struct command profile_command, run_command, stat_command, top_command, why_command,
	check_command, events_command, metrics_command;
extern const struct command locks_command, plugin_command, record_command;

static const struct command *const commands[] = {
	&run_command,	 &stat_command,	   &locks_command,   &top_command,
	&why_command,	 &record_command,  &profile_command, &check_command,
	&events_command, &metrics_command, &plugin_command,
};

enum common_option {
	OPTION_CONFIG,
	OPTION_INTERVAL,
	OPTION_LISTEN,
	OPTION_PUSH,
	OPTION_MAP_ENTRIES,
	OPTION_PERF_EVENTS_CONFIG,
	OPTION_STATS,
	OPTION_TIMEZONE,
	OPTION_VERBOSE,
	OPTION_HELP,
	OPTION_VERSION,
	COMMON_OPTIONS,
	/* getopt's results for long options start here, above every letter. */
	OPTION_BASE = 256,
};

static const struct option_help common_options[COMMON_OPTIONS] = {
	[OPTION_CONFIG] = { "config", "FILE",
			    "the configuration, YAML or JSON (also -c); flags win over it" },
	[OPTION_INTERVAL] = { "interval", "TIME", "how often to collect (10s)" },
	[OPTION_LISTEN] = { "listen", "ADDRESS",
			    "where the agent serves HTTP, or off (127.0.0.1:9746)" },
	[OPTION_PUSH] = { "push", "URL", "push to this receiver; may be repeated" },
	[OPTION_MAP_ENTRIES] = { "map-nr-entries", "N",
				 "size of the lock maps, 1 to 4194304 (10240)" },
	[OPTION_PERF_EVENTS_CONFIG] = { "perf_events_config", "FILE",
					"take the events from cAdvisor's file" },
	[OPTION_STATS] = { "stats", NULL, "measure the agent's own cost, and sum it up at exit" },
	[OPTION_TIMEZONE] = { "timezone", "ZONE",
			      "read and print times in this zone, not in that of TZ" },
	[OPTION_VERBOSE] = { "verbose", NULL, "log details, such as the BPF verifier's (also -v)" },
	[OPTION_HELP] = { "help", NULL, "show this text (also -h)" },
	[OPTION_VERSION] = { "version", NULL, "show the version" },
};

struct command_line {
	struct invocation invocation;
	const char *pushes[PUSHES_MAX + 1];
	size_t push_count;
	bool wants_help, wants_version;
};

static void print_options(FILE *out, const struct option_help *options, size_t count)
{
	for (size_t i = 0; i < count && options[i].name; i++) {
		int width = fprintf(out, "  --%s %s", options[i].name, options[i].value ?: "");

		fprintf(out, "%*s%s\n", MAX(29 - width, 1), "", options[i].help);
	}
}

static void print_help(FILE *out, const struct command *command)
{
	if (command) {
		fprintf(out, "Usage: cgmeter %s [FLAG]... %s\n\n%s.\n", command->name,
			command->argument ?: "", command->summary);
		if (command->argument && strstr(command->argument, "UNIT"))
			fputs("UNIT is namespace/pod[/container], a container's name or id prefix, "
			      "or a cgroup path.\n",
			      out);
		fputs(command->options[0].name ? "\nFlags:\n" : "", out);
		print_options(out, command->options, COMMAND_OPTIONS_MAX);
	} else {
		fputs("Usage: cgmeter COMMAND [FLAG]...\n\n"
		      "How well each container runs, what it waits for, and who makes it "
		      "wait.\n\nCommands:\n",
		      out);
		for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
			int width = fprintf(out, "  %s %s", commands[i]->name,
					    commands[i]->argument ?: "");

			fprintf(out, "%*s%s\n", MAX(18 - width, 1), "", commands[i]->summary);
		}
	}
	fputs("\nFlags of every command:\n", out);
	print_options(out, common_options, COMMON_OPTIONS);
	fputs(command ? "" : "\n`cgmeter COMMAND --help` shows a command's own flags.\n", out);
	fputs("\nExit status: 0 success, 1 failure at run time, 2 wrong usage or configuration.\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (text_equal(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int take_option(struct command_line *line, int option, const char *value,
		       struct error *error)
{
	struct config_flags *flags = &line->invocation.flags;
	const char **plain[COMMON_OPTIONS] = {
		[OPTION_CONFIG] = &flags->file,
		[OPTION_INTERVAL] = &flags->interval,
		[OPTION_LISTEN] = &flags->listen,
		[OPTION_MAP_ENTRIES] = &flags->map_entries,
	};

	if (option >= COMMON_OPTIONS) {
		line->invocation.values[option - COMMON_OPTIONS] = value ?: "";
	} else if (plain[option]) {
		*plain[option] = value;
	} else if (option == OPTION_PERF_EVENTS_CONFIG) {
		/* As with cAdvisor, an empty name switches it off. */
		flags->perf_events_config = text_equal(value, "") ? NULL : value;
	} else if (option == OPTION_PUSH) {
		if (line->push_count == PUSHES_MAX)
			return error_set(error, -EINVAL, "--push can be given %d times at most",
					 PUSHES_MAX);
		line->pushes[line->push_count++] = value;
		flags->push = line->pushes;
	} else if (option == OPTION_STATS) {
		flags->stats = "true";
	} else if (option == OPTION_TIMEZONE) {
		return time_zone_set(value, error);
	} else if (option == OPTION_VERBOSE) {
		log_set_level(LOG_LEVEL_DEBUG);
	}
	line->wants_help |= option == OPTION_HELP;
	line->wants_version |= option == OPTION_VERSION;
	return 0;
}

static void add_options(struct option *table, size_t first, const struct option_help *options,
			size_t count)
{
	for (size_t i = 0; i < count && options[i].name; i++)
		table[first + i] =
			(struct option){ options[i].name,
					 options[i].value ? required_argument : no_argument, NULL,
					 (int)(OPTION_BASE + first + i) };
}

/* The first word names the command, and brings its own options in. */
static int take_word(struct command_line *line, const char *word, struct option *table,
		     struct error *error)
{
	struct invocation *invocation = &line->invocation;

	if (invocation->command) {
		if (!invocation->command->argument || invocation->argument)
			return error_set(error, -EINVAL, "unexpected argument \"%s\"", word);
		invocation->argument = word;
	} else if (text_equal(word, "help") || text_equal(word, "version")) {
		return take_option(line, word[0] == 'h' ? OPTION_HELP : OPTION_VERSION, NULL,
				   error);
	} else {
		invocation->command = find_command(word);
		if (!invocation->command)
			return error_set(error, -EINVAL, "unknown command \"%s\"", word);
		add_options(table, COMMON_OPTIONS, invocation->command->options,
			    COMMAND_OPTIONS_MAX);
	}
	return 0;
}

static int parse_command_line(int argc, char **argv, struct command_line *line, struct error *error)
{
	struct option table[COMMON_OPTIONS + COMMAND_OPTIONS_MAX + 1] = {};
	int result, err = 0;

	add_options(table, 0, common_options, COMMON_OPTIONS);
	for (const char *word = argv[optind];
	     err == 0 && (result = getopt_long_only(argc, argv, "-:c:hv", table, NULL)) != -1;
	     word = argv[optind]) {
		if (result == 1)
			err = take_word(line, optarg, table, error);
		else if (result == ':')
			err = error_set(error, -EINVAL, "%s needs a value", word);
		else if (result == '?')
			err = error_set(error, -EINVAL, "unknown flag %.*s",
					(int)strcspn(word, "="), word);
		else if (result >= OPTION_BASE)
			err = take_option(line, result - OPTION_BASE, optarg, error);
		else
			err = take_option(line,
					  result == 'c'	  ? OPTION_CONFIG
					  : result == 'h' ? OPTION_HELP
							  : OPTION_VERBOSE,
					  optarg, error);
	}
	while (err == 0 && optind < argc)
		err = take_word(line, argv[optind++], table, error);
	return err;
}

static int usage_mistake(const struct command *command, const char *text)
{
	log_error("%s; see cgmeter %s%s--help", text, command ? command->name : "",
		  command ? " " : "");
	return EXIT_USAGE;
}

static int run(int argc, char **argv)
{
	_cleanup_(config_freep) struct config *config = NULL;
	struct command_line line = { .invocation.flags.check_event = event_check_name };
	const struct command *command;
	struct error error;
	int err = cadvisor_flags_take(&argc, argv, &line.invocation.flags.cadvisor, &error);

	if (err == 0)
		err = parse_command_line(argc, argv, &line, &error);
	/* A Compose file's `command` replaces the image's `run`. */
	if (!line.invocation.command && line.invocation.flags.cadvisor.are_given)
		line.invocation.command = &run_command;
	command = line.invocation.command;
	if (err < 0)
		return usage_mistake(command, error.text);
	if (line.wants_version) {
		puts("cgmeter " CGMETER_VERSION);
		return EXIT_SUCCESS;
	}
	if (line.wants_help || !command) {
		print_help(line.wants_help ? stdout : stderr, command);
		return line.wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (command->argument && command->argument[0] != '[' && !line.invocation.argument) {
		error_format(&error, "%s needs a %s", command->name, command->argument);
		return usage_mistake(command, error.text);
	}
	if (config_load(&line.invocation.flags, &config, &error) < 0 ||
	    excluded_cpus_choose(config->paths.sys, config->cpus.exclude.items,
				 config->cpus.exclude.count, config->cpus.exclude_isolated,
				 &error) < 0) {
		log_error("%s", error.text);
		return EXIT_USAGE;
	}
	line.invocation.config = config;
	return command->run(&line.invocation);
}

int main(int argc, char **argv)
{
	int status;

	if (argc == 3 && text_equal(argv[1], PARSER_COMMAND))
		parser_serve(argv[2]);
	/* A peer or a log reader that goes away must not end the agent. */
	signal(SIGPIPE, SIG_IGN);
	status = run(argc, argv);
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	if (errno != EPIPE)
		log_error("cannot write the output: %m");
	return EXIT_FAILURE;
}

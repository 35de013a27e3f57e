/*
 * The child process that parses tenants' files. It is this program, run again with PARSER_COMMAND
 * as its first argument, so that it starts with none of the agent's memory.
 */
#pragma once

#include <sys/types.h>

#include "profile/parser/protocol.h"

#define PARSER_COMMAND "--be-parser"

/* Set the first four and leave the rest zero. */
struct parser {
	const char *proc;
	uint64_t memory_max;
	/* Called again and again during a wait; false ends the wait. */
	bool (*go_on)(void *context);
	void *context;

	pid_t pid; /* 0 while there is none */
	int socket;
	uint64_t life; /* counts the children: a new one has nothing loaded */
	int start_err; /* why the last start failed, or 0 */
	uint64_t retry_ns;
	struct parser_reply reply;
};

/* Starts a child unless one runs. */
int parser_start(struct parser *parser);
void parser_stop(struct parser *parser);
/*
 * Sends a request to the running child, with a descriptor unless that is -1, and waits for
 * parser->reply. -EOWNERDEAD: the request killed the child. -ECHILD: it had died before.
 */
int parser_ask(struct parser *parser, const struct parser_request *request, int fd);
/* The reply's text with that index, or "". */
const char *parser_text(const struct parser *parser, size_t index);
/* The bytes of memory that are the child's own, without mapped files. */
uint64_t parser_memory(const struct parser *parser);

/* The child's main(). */
_Noreturn void parser_serve(const char *memory_max);

/* A read-only HTTP server on a thread of its own. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct http_reply {
	unsigned int status;
	const char *content_type; /* NULL for plain text */
	struct buf body;
	/*
	 * Optional: appends more of the body as the client takes it, and returns false at the end.
	 * Setting body->failed breaks the transfer off.
	 */
	bool (*more)(void *stream, struct buf *body);
	void (*stream_free)(void *stream);
	void *stream;
};

/* Runs on the server's thread, for GET and HEAD. The reply comes zeroed. */
typedef void http_handler(void *context, const char *path, struct http_reply *reply);

struct http_server;

/* The address is HOST:PORT, [HOST]:PORT or :PORT. */
int http_server_new(const char *address, http_handler *handler, void *context,
		    struct http_server **ret, struct error *error);
/* The port that it got, which the kernel chooses if the address has port 0. */
unsigned int http_server_port(const struct http_server *server);
void http_server_free(struct http_server *server);

/* What one destination needs of the configuration, in memory of its own. */
#pragma once

#include "encode/request.h"
#include "io/http_client.h"
#include "io/spool.h"

struct push_settings {
	char *name;  /* the same as long as the data has the same owner; names the spool */
	char *label; /* for logs and metrics: has no secret */
	char *url;
	enum request_encoding encoding;
	uint64_t timeout_ns;
	struct http_client *client;
	struct buf transport; /* equal where the clients and URLs are */
	struct labels *resource;
	uint64_t interval_ns;
	uint64_t spread_ns; /* how long after a collection this node pushes */
	char *spool_path;   /* may be NULL */
	struct spool_limits limits;
};

void push_settings_free(struct push_settings *settings);

struct push_settings_list {
	struct push_settings **items; /* one that was taken is NULL */
	size_t count;
};

/* One for each entry of `push`, with its files checked. Call _done() either way. */
int push_settings_load(const struct config *config, struct push_settings_list *list,
		       struct error *error);
void push_settings_list_done(struct push_settings_list *list);
struct spool_limits push_spool_limits(const struct config *config);
/* Whether a directory's name is one that a destination could have. */
bool push_is_spool_name(const char *name);
uint64_t push_spread_ns(const char *node, uint64_t interval_ns);

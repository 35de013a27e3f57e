/* Lists and watches this node's pods, on a thread of its own, and keeps a table of them. */
#pragma once

#include "config/config.h"
#include "discovery/names/pod_table.h"

/* How the watch fares. The counts are those since the last report. */
struct pod_watch_report {
	bool has_listed;
	const char *problem; /* a fixed word, or NULL */
	struct error explanation;
	uint64_t lists, watches, failures, skipped_pods;
};

struct pod_watch;

/* Whether the configuration, or else running in a pod, asks for a watch. */
bool pod_watch_wanted(const struct config *config);
/* The table must outlive the watch, which writes to the eventfd when it or the report changes. */
int pod_watch_new(const struct config *config, struct pod_table *table, int changed_fd,
		  struct pod_watch **ret, struct error *error);
/* Returns promptly, whatever the server is doing. */
void pod_watch_free(struct pod_watch *watch);
DEFINE_CLEANUP(struct pod_watch *, pod_watch_free)

/* The server's address. */
const char *pod_watch_server(const struct pod_watch *watch);
void pod_watch_take_report(struct pod_watch *watch, struct pod_watch_report *ret);

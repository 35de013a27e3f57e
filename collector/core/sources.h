/* The running sources. */
#pragma once

#include "core/retry.h"
#include "source/source.h"

struct running_source {
	const struct source_ops *ops;
	struct source_env env;
	void *state;
	bool running;
	uint64_t started_ns; /* monotonic */
	struct retry retry;  /* of a start that failed */
};

/* All zeros is a set that runs nothing. */
struct sources {
	struct running_source items[UNIT_SLOTS];
	size_t count;
};

/* Starts each enabled source with its own copy of env. One that cannot run says so in the status.
 */
int sources_start(struct sources *sources, const struct source_env *env, struct status *status);
void sources_stop(struct sources *sources);
/* Until sources_reconfigure(). */
void sources_stop_waits(struct sources *sources);
/* Starts those whose start failed for a shortage that may be over. */
void sources_retry(struct sources *sources);
/* Reads the kinds of wait, or else the other sources. */
void sources_collect(struct sources *sources, bool waits);
void sources_export(struct sources *sources);
void sources_unit_added(struct sources *sources, struct unit *unit);
void sources_unit_changed(struct sources *sources, struct unit *unit);
void sources_unit_ended(struct sources *sources, struct unit *unit);
void sources_reconfigure(struct sources *sources, const struct config *config);

/* Notices when the configuration's files change. */
#pragma once

#include "base/loop.h"
#include "config/config.h"

struct config_watch {
	const struct config_flags *flags;
	struct watch timer;
	uint64_t loaded, seen; /* fingerprints of the files */
	void (*changed)(void *context);
	void *context;
};

int config_watch_start(struct config_watch *watch, const struct config_flags *flags,
		       struct loop *loop, void (*changed)(void *context), void *context);
void config_watch_done(struct config_watch *watch);
/* Call before reading the files again. Fails for one that cannot be read twice, such as a pipe. */
int config_watch_mark(struct config_watch *watch, struct error *error);

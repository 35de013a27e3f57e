/* Notices when the configuration's files change. */
#pragma once

#include "base/loop.h"
#include "config/config.h"

struct config_watch {
	const struct config_flags *flags;
	struct watch timer;
	uint64_t loaded, seen;	  /* fingerprints of the files */
	uint64_t inode, contents; /* of --config at the last poll; the second is a fingerprint */
	bool is_rewritten; /* that file was written to since it got its name, not renamed into place
			    */
	void (*changed)(void *context);
	void *context;
};

/* Calls back at each poll from a change until config_watch_mark(). */
void config_watch_start(struct config_watch *watch, const struct config_flags *flags,
			struct loop *loop, void (*changed)(void *context), void *context);
void config_watch_done(struct config_watch *watch);
/* Call before reading the files again. Fails for one that cannot be read twice, such as a pipe. */
int config_watch_mark(struct config_watch *watch, struct error *error);
/* Takes the mark back: the files count as changed. */
void config_watch_unmark(struct config_watch *watch);
/* Whether the files are as the last poll saw them. */
bool config_watch_is_settled(const struct config_watch *watch);
/* Whether a process has the file of --config open for writing. */
bool config_watch_has_writer(const struct config_watch *watch);

/* The event loop of a command, with the signals that end it. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct waiter {
	struct loop *loop;
	int signal_fd;
	struct watch signals;
	bool stopping; /* SIGINT or SIGTERM has come */
	bool hung_up;  /* SIGHUP has come; the caller clears it */
};

/* Blocks those signals, also for the threads that start later. Start from all zeros. */
int waiter_init(struct waiter *waiter, struct error *error);
void waiter_done(struct waiter *waiter);

/* The event loop: calls back when a descriptor is readable or a timer is due. One thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/stopwatch.h"

struct loop;

/* Lives in its owner, zeroed at first. It may be ended from any callback. */
struct watch {
	struct loop *loop; /* NULL while not in use */
	int fd;		   /* -1 for a timer */
	void (*ready)(void *context);
	void *context;
	struct stopwatch *stopwatch; /* the one that ran when the watch began */
	uint64_t due_ns, period_ns;  /* of a timer; each is 0 if it has none */
	LIST_ENTRY(watch) link;
};

struct loop *loop_new(void);
void loop_free(struct loop *loop);
DEFINE_CLEANUP(struct loop *, loop_free)
/* Handles one event, waiting up to timeout_ms (-1: for ever). Returns 1, 0 on a timeout, or -errno.
 */
int loop_step(struct loop *loop, int timeout_ms);

/* The descriptor stays the caller's, who closes it after watch_done(). */
int watch_fd(struct watch *watch, struct loop *loop, int fd, void (*ready)(void *), void *context);
/* A timer, not yet set. It may be a few milliseconds late, and is never early. */
void watch_timer(struct watch *watch, struct loop *loop, void (*ready)(void *), void *context);
/* Due after delay_ns and then every period_ns, unless that is 0. A delay of 0 stops the timer. */
void watch_set_timer(struct watch *watch, uint64_t delay_ns, uint64_t period_ns);
/*
 * Sets it to every second, just after the wall clock's, so that one wake-up serves all such timers.
 * The first time comes after half a second at the earliest.
 */
void watch_set_every_second(struct watch *watch);
void watch_done(struct watch *watch);

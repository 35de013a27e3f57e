/* The events that this machine has names for and really opens. */
#pragma once

#include "source/counters/event.h"

struct catalogue_entry {
	const char *name; /* as it is written in the configuration */
	const char *kind;
	const char *description; /* may be empty */
	const struct event *event;
};

/*
 * Calls back with each event whose name has the word in it, in any case. There are thousands of
 * tracepoints and of libpfm4's uncore events, so they are left out if the word is NULL. A word that
 * is in no name is tried as an event itself; if that fails too, -ENOENT comes with the cause.
 */
int catalogue_list(const char *sys, const char *word,
		   void (*each)(const struct catalogue_entry *entry, void *context), void *context,
		   struct error *error);

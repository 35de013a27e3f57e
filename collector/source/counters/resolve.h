/* From an event's name to its codes on this machine. */
#pragma once

#include "config/config.h"
#include "source/counters/event.h"
#include "source/counters/machine.h"

struct resolver {
	const struct machine *machine;
	bool uncore;
	const struct custom_event_list *cadvisor; /* that section's; NULL without cAdvisor's file */
};

/* A name that means nothing here gives an event with no code and a note. NULL: no memory. */
struct event *event_resolve(const struct resolver *resolver, const char *name);
/*
 * Fails for a name that no machine could accept. That this one lacks an event is no mistake, since
 * one file serves a whole fleet.
 */
int event_check_name(const char *name, bool uncore, struct error *error);

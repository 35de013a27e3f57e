/*
 * What works on this node and what does not. A problem is logged once when it appears and once when
 * it goes, is listed by `cgmeter check`, and is exported while it lasts. For the collecting thread.
 */
#pragma once

#include "base/error.h"
#include "base/stopwatch.h"
#include "model/series_store.h"

extern const struct metric metric_source_up, metric_source_state, metric_problem;

/* The reason of a problem that the commands tell of. */
#define PROBLEM_CPU_EXCLUDED "cpu_excluded"

enum component_state {
	COMPONENT_ACTIVE,
	COMPONENT_DISABLED, /* by the configuration */
	COMPONENT_UNAVAILABLE,
	COMPONENT_PAUSED,
};

struct problem {
	char *subject; /* what it is about: an event, a CPU, a destination; may be "" */
	char *reason;  /* a short, fixed word for the metric's label: "no_pmu" */
	char *text;    /* cause and fix, for people */
	TAILQ_ENTRY(problem) link;
};

/* A source, a sink or a part of discovery. */
struct component {
	const char *name;
	enum component_state state;
	char summary[768];  /* what it measures, or why it does not */
	const char *reason; /* while it is unavailable, as in a problem */
	TAILQ_HEAD(, problem) problems;
	struct stopwatch
		stopwatch; /* its time on the collecting thread, not yet in the series store */
	uint64_t child_ns; /* the CPU time of its child processes, likewise */
	struct status *status;
	TAILQ_ENTRY(component) link;
};

struct status {
	TAILQ_HEAD(, component) components;
	bool is_collecting; /* the agent has started, so whatever blocks delays a collection */
	bool announced;	    /* from here on, changes are logged */
};

void status_init(struct status *status);
void status_done(struct status *status);
/* Finds or adds the component. The name must outlive the status. NULL if there is no memory. */
struct component *status_component(struct status *status, const char *name);
/* Logs the whole picture, a line for each component and problem; later changes follow as they come.
 */
void status_announce(struct status *status, bool only_trouble);
/* Sets the gauges that export states and problems. */
void status_export(const struct status *status, struct series_store *store);
const char *component_state_name(enum component_state state);

void component_set(struct component *component, enum component_state state, const char *format, ...)
	_printf_(3);
/* Makes it unavailable, which is exported as a problem too, with a reason that follows from err. */
void component_fail(struct component *component, int err, const struct error *error);
/* A subject has one problem at a time. Problems with the same text are reported together. */
void component_raise(struct component *component, const char *subject, const char *reason,
		     const char *format, ...) _printf_(4);
/* Ends the subject's problem, if it has one; with NULL, all problems, silently. */
void component_resolve(struct component *component, const char *subject);
/* Calls back with a line for each distinct problem: "cycles, instructions: TEXT". */
void component_list_problems(const struct component *component,
			     void (*each)(const struct component *component, const char *line,
					  void *context),
			     void *context);

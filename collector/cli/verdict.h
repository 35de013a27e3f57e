/* What a unit waited for in a window, and on whom. */
#pragma once

#include "cli/view.h"

#define VERDICT_SHARES_MAX 64

/* A part of the wait. The strings last as long as the window. */
struct share {
	const char *resource; /* cpu or lock; memory or io for a stall, which has no known cause */
	const char *cause;
	const char *culprit_id, *culprit_namespace, *culprit_pod; /* NULL if it has no name */
	double seconds;
};

/* Times are in seconds, and NAN where the source is not running. */
struct verdict {
	const struct batch *window;
	char name[VIEW_NAME_SIZE];
	double ran, cpu_wait, lock_wait, memory_stall, io_stall;
	double throttled, cpu_stall;		 /* from cgroup files; they stand in for cpu_wait */
	double cpu_waits;			 /* how many */
	struct share shares[VERDICT_SHARES_MAX]; /* the largest first */
	size_t share_count;
	const struct sample *top_caller; /* NULL if no caller is known */
	bool starves; /* its waits for a CPU have not ended, so cpu_wait lacks them */
	bool in_trouble;
	struct share main; /* if in trouble: the largest share of the cause that weighs most */
};

/* The views are the containers of one pod, or a single unit. */
void verdict_make(const struct batch *window, const struct unit_views *views, struct verdict *ret);
/* A few words for a share's cause: "neighbour shop/db-0", "its CPU limit". Returns out. */
const char *share_describe(const struct verdict *verdict, const struct share *share,
			   char out[VIEW_NAME_SIZE]);
/* The culprit's name, safe to print, or NULL. */
const char *share_culprit(const struct verdict *verdict, const struct share *share,
			  char out[VIEW_NAME_SIZE]);

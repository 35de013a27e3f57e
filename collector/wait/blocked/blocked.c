/* The uninterruptible sleeps that no other kind explains, by kernel function, and stops. */
#include "wait/blocked/sites.h"
#include "wait/stalls/tracker.h"

#define NOTICEABLE 0.001

extern const struct wait_words blocked_words;

static void report_symbols(const struct stall_client *client)
{
	const char *text = stall_client_symbols_error(client);

	if (text)
		component_raise(client->env->component, "functions", "no_symbols",
				"these sleeps, and waits for a filesystem's journal, are lost: %s",
				text);
}

/* Outside the units, shells and su stop themselves as a part of job control. */
static bool is_stopped_unit(const struct stall_row *row)
{
	return row->key.reason == STALL_STOPPED && row->victim->kind != UNIT_OTHER;
}

static void take(struct stall_client *client, struct stall_batch *batch)
{
	report_symbols(client);
	array_for_each(row, &batch->rows) {
		const char *function = is_stopped_unit(row) ? BLOCKED_STOPPED_IN : row->function;

		if ((row->key.reason == STALL_UNINTERRUPTIBLE || is_stopped_unit(row)) &&
		    stall_is_noticeable(batch, row, NOTICEABLE))
			stall_blame(client->env, row, 0,
				    stall_whole(row, client->env->kind, CAUSE_UNKNOWN, row->sum.ns),
				    SITE({ BLOCKED_SITE_FUNCTION, function }));
	}
}

static int blocked_open(const struct source_env *env, void **ret, struct error *error)
{
	int err = stall_client_new(&(struct stall_client){ env, STALLS_BLOCKED, take },
				   "other uninterruptible sleeps, by kernel function, and SIGSTOP",
				   ret, error);

	if (err == 0)
		report_symbols(*ret);
	return err;
}

static const struct wait_ops ops = { .open = blocked_open,
				     .close = stall_client_free,
				     STALL_CLIENT_OPS };

const struct wait_kind blocked_kind = {
	.source = "blocked",
	.resource = "blocked",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &blocked_words,
	.ops = &ops,
};

/* Sleeps on contended mutexes in user space. bpf/stalls_sleep.bpf.h tells them from idle sleeps. */
#include "wait/stalls/tracker.h"

#define NOTICEABLE 0.001

extern const struct wait_words mutex_words;

/* A futex does not say who holds it, but only the waiter's own process can hold a private one. */
static void take(struct stall_client *client, struct stall_batch *batch)
{
	array_for_each(row, &batch->rows) {
		bool is_private = row->key.reason == STALL_PRIVATE_MUTEX;

		if ((is_private || row->key.reason == STALL_SHARED_MUTEX) &&
		    stall_is_noticeable(batch, row, NOTICEABLE))
			stall_blame(client->env, row, 0,
				    stall_whole(row, client->env->kind,
						is_private ? CAUSE_SELF : CAUSE_UNKNOWN,
						row->sum.ns),
				    SITE());
	}
}

static int mutex_open(const struct source_env *env, void **ret, struct error *error)
{
	return stall_client_new(&(struct stall_client){ env, STALLS_MUTEX, take },
				"waits for the mutexes of glibc and musl", ret, error);
}

static const struct wait_ops ops = { .open = mutex_open,
				     .close = stall_client_free,
				     STALL_CLIENT_OPS };

const struct wait_kind mutex_kind = {
	.source = "mutex",
	.resource = "mutex",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &mutex_words,
	.ops = &ops,
};

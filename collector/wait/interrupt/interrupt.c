/* What interrupts and the hypervisor take. bpf/stalls_interrupt.bpf.h has the method. */
#include "base/text.h"
#include "wait/interrupt/sites.h"
#include "wait/stalls/tracker.h"

/* Timers interrupt every task that runs. That much stays a part of its CPU time. */
#define NOTICEABLE 0.02

extern const struct wait_words interrupt_words;

static const char *vector_name(uint64_t vector)
{
	static const char *const softirqs[] = { "HI",	    "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
						"IRQ_POLL", "TASKLET", "SCHED",	 "HRTIMER", "RCU" };

	if (vector == VECTOR_HARDWARE)
		return INTERRUPT_HARDWARE;
	if (vector == VECTOR_STEAL)
		return INTERRUPT_STEAL;
	return vector - 1 < ARRAY_SIZE(softirqs) ? softirqs[vector - 1] : NULL;
}

/* The interrupts of a unit's own traffic are its own work. A pod's containers share a network. */
static bool is_own(const struct stall_client *client, const struct stall_row *row)
{
	const struct unit *owner;

	if (!row->key.culprit || row->key.culprit == CULPRIT_HYPERVISOR)
		return false;
	owner = units_find(client->env->units, row->key.culprit);
	return owner == row->victim ||
	       (row->key.place == VECTOR_NET_RX && owner->identity.pod_uid &&
		text_equal(owner->identity.pod_uid, row->victim->identity.pod_uid));
}

static void take(struct stall_client *client, struct stall_batch *batch)
{
	array_for_each(row, &batch->rows) {
		if (row->key.reason != STALL_INTERRUPT ||
		    !stall_is_noticeable(batch, row, NOTICEABLE) || is_own(client, row))
			continue;
		stall_blame(client->env, row, row->key.culprit,
			    stall_whole(row, client->env->kind, CAUSE_SYSTEM, row->sum.ns),
			    SITE({ INTERRUPT_SITE_VECTOR, vector_name(row->key.place) },
				 { SITE_ON_CPU, row->key.place == VECTOR_STEAL ? NULL : "1" }));
	}
}

static int interrupt_open(const struct source_env *env, void **ret, struct error *error)
{
	return stall_client_new(
		&(struct stall_client){ env, STALLS_INTERRUPT, take },
		"time lost to interrupts and the hypervisor, by whose traffic it is", ret, error);
}

static const struct wait_ops ops = { .open = interrupt_open,
				     .close = stall_client_free,
				     STALL_CLIENT_OPS };

const struct wait_kind interrupt_kind = {
	.source = "interrupt",
	.resource = "interrupt",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &interrupt_words,
	.ops = &ops,
};

/* What one drain took out of the maps of bpf/stalls.bpf.c. It lasts for the call that gets it. */
#pragma once

#include "base/array.h"
#include "bpf/stalls.h"
#include "wait/blame.h"

struct stall_row {
	struct stall_key key;
	struct stall_sum sum;
	uint64_t sample_key; /* as in bpf/wait_sample.h */
	struct unit *victim;
	uint64_t reason_ns;   /* of all the victim's rows with this reason */
	const char *function; /* of the kernel, in which it slept; NULL if that is not known */
	/* Of a wait for a read: the share that heavy users of the disk explain. */
	double loaded_share;
	uint64_t taken_ns; /* by another kind, out of the sum */
};

struct request_row {
	struct request_key key;
	struct request_sum sum;
	struct unit *owner; /* NULL if the key has none */
};

struct stall_batch {
	ARRAY(struct stall_row) rows;
	ARRAY(struct request_row) requests;
	uint64_t now_ns, elapsed_ns;
};

extern const double stall_bounds[STALL_BOUNDS];

/* A row with that much time and no waits. */
static inline struct wait_row stall_part(int kind, enum cause cause, uint64_t ns)
{
	return (struct wait_row){ .kind = kind, .cause = cause, .ns = ns, .span_ns = ns };
}

/* The same with the number and lengths of a stall's waits. */
struct wait_row stall_whole(const struct stall_row *stall, int kind, enum cause cause, uint64_t ns);
/* blame_record() and blame_samples() for a part of a stall. */
void stall_blame(const struct source_env *env, const struct stall_row *stall, uint64_t culprit_id,
		 struct wait_row row, struct site_items site);
/* Nearly every unit has a few waits of some kinds. Below that share of the time, they get no row.
 */
bool stall_is_noticeable(const struct stall_batch *batch, const struct stall_row *row,
			 double share);
/* Makes one row of those that have the same key, as each CPU's have. */
void stall_batch_merge(struct stall_batch *batch);
/* Sets each row's reason_ns. It changes their order. */
void stall_batch_sum_up(struct stall_batch *batch);

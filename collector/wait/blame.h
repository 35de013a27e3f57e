/* Records a wait under the id by which a BPF program knows its culprit: see bpf/culprit_id.h. */
#pragma once

#include "bpf/culprit_id.h"
#include "source/source.h"

#define SITE_ITEMS_MAX 3

/* The kind's own labels of a row. One without a value is left out. */
struct site_items {
	struct label items[SITE_ITEMS_MAX];
};

#define SITE(...) ((struct site_items){ { __VA_ARGS__ } })

/* With the id 0, the row keeps its cause. */
void blame_record(const struct source_env *env, const struct unit *victim, uint64_t culprit_id,
		  struct wait_row row, struct site_items site);
/* Gives the same blame to the samples with that key, if a profile wants it: bpf/wait_sample.h. */
void blame_samples(const struct source_env *env, uint64_t key, const struct unit *victim,
		   uint64_t culprit_id, struct wait_row row);

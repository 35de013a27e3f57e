/* A set of labels: sorted by name, valid UTF-8, never changed, and shared by reference. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct label {
	const char *name;
	const char *value;
};

struct labels {
	atomic_uint references;
	uint32_t count;
	uint64_t hash;
	struct label items[];
};

/* Copies the items. One without a value is left out; of two with one name, the later stays. */
struct labels *labels_new(const struct label *items, size_t count);

/* The rest takes NULL as the empty set. Any thread may take and drop references. */
struct labels *labels_ref(struct labels *labels);
void labels_unref(struct labels *labels);
DEFINE_CLEANUP(struct labels *, labels_unref)
/* For idmap_prune() on a table that holds references: drops the sets that nobody else has. */
bool labels_drop_if_unused(void *value, void *context);
/* The value, or NULL. */
const char *labels_get(const struct labels *labels, const char *name);
bool labels_equal(const struct labels *a, const struct labels *b);

/* Makes the slot hold a reference on these labels in place of its own. */
static inline void labels_replace(struct labels **slot, struct labels *labels)
{
	if (*slot != labels)
		labels_unref(TAKE(*slot, labels_ref(labels)));
}

static inline size_t labels_count(const struct labels *labels)
{
	return labels ? labels->count : 0;
}

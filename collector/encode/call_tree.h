/* A profile's stacks merged by name: below the root the units, their threads, then functions. */
#pragma once

#include "model/profile.h"

struct call {
	uint32_t name; /* a text of the profile */
	enum code_kind kind;
	bool is_inlined;
	uint32_t parent, depth;
	uint32_t first_child, next_sibling; /* in the order of their names; 0: none */
	uint64_t total, self;		    /* samples of a clock, else events */
};

struct call_tree {
	struct buf calls; /* the root is first */
	struct idmap index;
};

/* Call _done() either way. */
int call_tree_build(struct call_tree *tree, const struct profile *profile);
void call_tree_done(struct call_tree *tree);

static inline struct call *call_tree_at(const struct call_tree *tree, uint32_t number)
{
	return (struct call *)tree->calls.data + number;
}
/* What the totals of a tree of that profile count. */
const char *call_tree_unit(const struct profile *profile);

#include "encode/call_tree.h"

#include <errno.h>
#include <string.h>

#include "base/hash.h"

struct sorting {
	const struct call_tree *tree;
	const struct profile *profile;
};

static uint32_t enter(struct call_tree *tree, struct call call, uint64_t value)
{
	uint64_t key = hash_u64(hash_u64(hash_u64(hash_seed(), call.parent), call.name), call.kind);
	uintptr_t number = (uintptr_t)idmap_get(&tree->index, key);

	if (!number) {
		number = tree->calls.size / sizeof(call);
		call.depth = call_tree_at(tree, call.parent)->depth + 1;
		buf_add(&tree->calls, &call, sizeof(call));
		if (tree->calls.failed || idmap_put(&tree->index, key, (void *)number) < 0) {
			tree->calls.failed = true;
			return 0;
		}
	}
	call_tree_at(tree, number)->total += value;
	return number;
}

static uint64_t value_of(const struct profile *profile, const struct profile_stack *stack)
{
	if (profile->type == PROFILE_OFF_CPU)
		return (stack->weight + 500) / 1000;
	return profile->event ? stack->weight : stack->count;
}

const char *call_tree_unit(const struct profile *profile)
{
	if (profile->type == PROFILE_OFF_CPU)
		return "us";
	return profile->event ? profile_text(profile, profile->event) : "samples";
}

static void add_stack(struct call_tree *tree, const struct profile *profile,
		      const struct profile_stack *stack)
{
	uint64_t value = value_of(profile, stack);
	const struct profile_owner *owner = &profile_owners(profile)[stack->owner];
	uint32_t at;

	if (!owner->labels)
		return;
	call_tree_at(tree, 0)->total += value;
	at = enter(tree, (struct call){ owner->name, CODE_NOTE }, value);
	if (stack->thread_name)
		at = enter(tree, (struct call){ stack->thread_name, CODE_NOTE, .parent = at },
			   value);
	for (size_t step = stack->depth; step-- > 0;) {
		const struct profile_location *location = &profile_locations(
			profile)[profile_steps(profile)[stack->first_step + step]];
		const struct profile_line *lines = &profile_lines(profile)[location->first_line];

		for (size_t i = location->line_count; i-- > 0;)
			at = enter(tree,
				   (struct call){ lines[i].function, location->kind,
						  i + 1 < location->line_count, at },
				   value);
	}
	call_tree_at(tree, at)->self += value;
}

static int compare_names(const void *left, const void *right, void *context)
{
	const struct sorting *sorting = context;
	const struct call *a = call_tree_at(sorting->tree, *(const uint32_t *)left);
	const struct call *b = call_tree_at(sorting->tree, *(const uint32_t *)right);

	return strcmp(profile_text(sorting->profile, a->name),
		      profile_text(sorting->profile, b->name));
}

static int link_children(struct call_tree *tree, const struct profile *profile)
{
	size_t count = tree->calls.size / sizeof(struct call) - 1;
	_cleanup_free_ uint32_t *numbers = calloc(count + 1, sizeof(*numbers));

	if (!numbers)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		numbers[i] = i + 1;
	qsort_r(numbers, count, sizeof(*numbers), compare_names,
		&(struct sorting){ tree, profile });
	for (size_t i = count; i-- > 0;) {
		struct call *call = call_tree_at(tree, numbers[i]);

		call->next_sibling =
			TAKE(call_tree_at(tree, call->parent)->first_child, numbers[i]);
	}
	return 0;
}

int call_tree_build(struct call_tree *tree, const struct profile *profile)
{
	struct call root = { .kind = CODE_NOTE };

	*tree = (struct call_tree){};
	buf_add(&tree->calls, &root, sizeof(root));
	for (size_t i = 0; !tree->calls.failed && i < profile_count(profile, stacks); i++)
		add_stack(tree, profile, &profile_stacks(profile)[i]);
	return tree->calls.failed ? -ENOMEM : link_children(tree, profile);
}

void call_tree_done(struct call_tree *tree)
{
	buf_done(&tree->calls);
	idmap_done(&tree->index);
}

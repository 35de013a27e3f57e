#include "model/profile_waits.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "model/unit_name.h"

#define WAIT_FRAMES 2

struct copier {
	const struct profile *from;
	struct profile *to;
	struct source_line *lines; /* those of `from` */
	struct call_chain chain;
	uint64_t weight;
	bool failed;
};

static void add_chain(struct copier *copier)
{
	copier->failed |= profile_add(copier->to, &copier->chain) == -ENOMEM;
}

static void add_share(const struct blame_share *share, void *context)
{
	struct copier *copier = context;
	char culprit[UNIT_NAME_SIZE + 32], kind[32];

	snprintf(culprit, sizeof(culprit), "[%s%s%.*s]", cause_name(share->cause),
		 share->culprit ? " " : "", UNIT_NAME_SIZE, share->culprit ?: "");
	snprintf(kind, sizeof(kind), "[wait %s]", share->resource);
	copier->chain.frames[0] = (struct stack_frame){ CODE_WAIT, .function = culprit };
	copier->chain.frames[1] = (struct stack_frame){ CODE_WAIT, .function = kind };
	copier->chain.weight = llround(share->share * (double)copier->weight);
	if (copier->chain.weight > 0)
		add_chain(copier);
}

static void copy_stack(struct copier *copier, const struct profile_stack *stack,
		       const struct sample_blames *blames)
{
	const struct profile *from = copier->from;
	const struct profile_owner *owner = &profile_owners(from)[stack->owner];
	const uint32_t *steps = &profile_steps(from)[stack->first_step];
	const struct profile_location *leaf = &profile_locations(from)[steps[0]];
	struct call_chain *chain = &copier->chain;
	bool has_key = leaf->kind == CODE_WAIT;

	chain->cgroup_id = owner->cgroup_id;
	chain->cgroup_path = profile_text(from, owner->cgroup_path);
	chain->thread_name = profile_text(from, stack->thread_name);
	chain->weight = copier->weight = stack->weight;
	chain->depth = has_key ? WAIT_FRAMES : 0;
	for (size_t i = has_key; i < stack->depth && chain->depth < PROFILE_DEPTH_MAX; i++) {
		const struct profile_location *location = &profile_locations(from)[steps[i]];

		chain->frames[chain->depth++] = (struct stack_frame){
			.kind = location->kind,
			.binary = profile_text(from, location->binary),
			.build_id = profile_text(from, location->build_id),
			.offset = location->offset,
			.lines = &copier->lines[location->first_line],
			.line_count = location->line_count,
		};
	}
	if (has_key)
		sample_blames_list(blames, leaf->offset, add_share, copier);
	else
		add_chain(copier);
}

struct profile *profile_name_waits(const struct profile *sampled,
				   const struct sample_blames *blames)
{
	size_t line_count = profile_count(sampled, lines);
	_cleanup_free_ struct source_line *lines = calloc(line_count + 1, sizeof(*lines));
	_cleanup_free_ struct copier *copier = calloc(1, sizeof(*copier));
	_cleanup_(profile_unrefp) struct profile *named =
		profile_new(NULL, sampled->frequency, 2 * sampled->size_max);

	if (!lines || !copier || !named)
		return NULL;
	named->type = sampled->type;
	named->start_ns = sampled->start_ns;
	named->monotonic_start_ns = sampled->monotonic_start_ns;
	named->duration_ns = sampled->duration_ns;
	for (size_t i = 0; i < line_count; i++) {
		const struct profile_line *line = &profile_lines(sampled)[i];

		lines[i] = (struct source_line){ profile_text(sampled, line->function),
						 profile_text(sampled, line->file), line->number };
	}
	copier->from = sampled;
	copier->to = named;
	copier->lines = lines;
	for (size_t i = 0; i < profile_count(sampled, stacks); i++)
		copy_stack(copier, &profile_stacks(sampled)[i], blames);
	return copier->failed ? NULL : TAKE_PTR(named);
}

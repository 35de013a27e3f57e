#include "model/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define TEXT_SIZE_MAX 2048

enum table {
	TABLE_TEXTS,
	TABLE_LOCATIONS,
	TABLE_OWNERS,
	TABLE_STACKS,
};

static uint64_t first_hash(enum table table)
{
	return hash_u64(hash_seed(), table);
}

static int64_t find(const struct profile *profile, uint64_t key)
{
	return (int64_t)(uintptr_t)idmap_get(&profile->index, key) - 1;
}

/* Returns the item's position, counted in steps of that many bytes. */
static int64_t append(struct profile *profile, uint64_t key, struct buf *table, const void *item,
		      size_t size, size_t step)
{
	size_t position = table->size / step;

	if (!buf_reserve(table, size) ||
	    idmap_put(&profile->index, key, (void *)(position + 1)) < 0)
		return -ENOMEM;
	buf_add(table, item, size);
	return (int64_t)position;
}

uint32_t profile_intern(struct profile *profile, const char *text)
{
	uint64_t key = hash_text(first_hash(TABLE_TEXTS), text);
	int64_t found = text && text[0] ? find(profile, key) : 0;
	char printable[TEXT_SIZE_MAX];

	if (found >= 0)
		return found;
	text_printable(printable, sizeof(printable), text);
	found = append(profile, key, &profile->texts, printable, strlen(printable) + 1, 1);
	return MAX(found, 0);
}

static uint64_t frame_key(const struct stack_frame *frame)
{
	uint64_t key = hash_u64(hash_u64(first_hash(TABLE_LOCATIONS), frame->kind), frame->offset);

	key = hash_text(hash_text(hash_text(key, frame->binary), frame->build_id), frame->function);
	return frame->line_count ? hash_text(key, frame->lines[0].function) : key;
}

static void add_lines(struct profile *profile, const struct stack_frame *frame)
{
	const char *binary = frame->binary ?: "", *slash = strrchr(binary, '/');
	struct source_line only = { frame->function };
	const struct source_line *lines = frame->line_count ? frame->lines : &only;
	char unknown[320];

	if (!frame->line_count && !only.function) {
		snprintf(unknown, sizeof(unknown), "%.255s+0x%" PRIx64, slash ? slash + 1 : binary,
			 frame->offset);
		only.function = unknown;
	}
	for (size_t i = 0; i < MAX(frame->line_count, 1); i++) {
		struct profile_line line = { profile_intern(profile, lines[i].function),
					     profile_intern(profile, lines[i].file),
					     lines[i].number };

		buf_add(&profile->lines, &line, sizeof(line));
	}
}

static int64_t intern_location(struct profile *profile, const struct stack_frame *frame)
{
	uint64_t key = frame_key(frame);
	int64_t found = find(profile, key);
	struct profile_location location;

	if (found >= 0)
		return found;
	location = (struct profile_location){
		.kind = frame->kind,
		.binary = profile_intern(profile, frame->binary),
		.build_id = profile_intern(profile, frame->build_id),
		.first_line = profile_count(profile, lines),
		.line_count = MAX(frame->line_count, 1),
		.offset = frame->offset,
	};
	add_lines(profile, frame);
	if (profile->lines.failed)
		return -ENOMEM;
	return append(profile, key, &profile->locations, &location, sizeof(location),
		      sizeof(location));
}

static int64_t intern_owner(struct profile *profile, const struct call_chain *chain)
{
	uint64_t key = hash_u64(first_hash(TABLE_OWNERS), chain->cgroup_id);
	struct profile_owner owner = { chain->cgroup_id };
	int64_t found = find(profile, key);

	if (found >= 0)
		return found;
	owner.cgroup_path = profile_intern(profile, chain->cgroup_path);
	return append(profile, key, &profile->owners, &owner, sizeof(owner), sizeof(owner));
}

static bool is_full(const struct profile *profile)
{
	return profile->texts.size + profile->lines.size + profile->locations.size +
		       profile->stacks.size + profile->steps.size +
		       profile->index.capacity * sizeof(struct idmap_slot) >=
	       profile->size_max;
}

static int64_t intern_stack(struct profile *profile, uint32_t owner, const char *thread_name,
			    const struct stack_frame *frames, size_t depth, bool may_grow)
{
	uint64_t key = hash_text(hash_u64(first_hash(TABLE_STACKS), owner), thread_name);
	struct profile_stack stack = { owner, 0, profile_count(profile, steps), depth };
	uint32_t steps[PROFILE_DEPTH_MAX];
	int64_t found;

	for (size_t i = 0; i < depth; i++) {
		found = may_grow ? intern_location(profile, &frames[i])
				 : find(profile, frame_key(&frames[i]));
		if (found < 0)
			return may_grow ? -ENOMEM : -ENOSPC;
		steps[i] = found;
		key = hash_u64(key, found);
	}
	found = find(profile, key);
	if (found >= 0 || !may_grow)
		return found >= 0 ? found : -ENOSPC;
	stack.thread_name = profile_intern(profile, thread_name);
	buf_add(&profile->steps, steps, depth * sizeof(steps[0]));
	if (profile->steps.failed)
		return -ENOMEM;
	return append(profile, key, &profile->stacks, &stack, sizeof(stack), sizeof(stack));
}

int profile_add(struct profile *profile, const struct call_chain *chain)
{
	static const struct stack_frame overflow = { CODE_NOTE, .function = "[too many stacks]" };
	int64_t owner = intern_owner(profile, chain), number;
	struct profile_stack *stack;
	bool has_room;

	if (owner < 0)
		return -ENOMEM;
	number = intern_stack(profile, owner, chain->thread_name, chain->frames, chain->depth,
			      !is_full(profile));
	has_room = number != -ENOSPC;
	if (!has_room)
		number = intern_stack(profile, owner, NULL, &overflow, 1, true);
	if (number < 0)
		return -ENOMEM;
	stack = (struct profile_stack *)profile->stacks.data + number;
	stack->count++;
	stack->weight += chain->weight;
	return has_room ? 0 : -ENOSPC;
}

static struct profile_stack sum_labelled(const struct profile *profile)
{
	const struct profile_stack *stacks = profile_stacks(profile);
	struct profile_stack sum = {};

	for (size_t i = 0; i < profile_count(profile, stacks); i++) {
		if (!profile_owners(profile)[stacks[i].owner].labels)
			continue;
		sum.count += stacks[i].count;
		sum.weight += stacks[i].weight;
	}
	return sum;
}

uint64_t profile_samples(const struct profile *profile)
{
	return sum_labelled(profile).count;
}

uint64_t profile_weight(const struct profile *profile)
{
	return sum_labelled(profile).weight;
}

struct profile *profile_new(const char *event, uint32_t frequency, size_t size_max)
{
	_cleanup_(profile_unrefp) struct profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return NULL;
	profile->references = 1;
	profile->start_ns = clock_read_ns(CLOCK_REALTIME);
	profile->monotonic_start_ns = clock_monotonic_ns();
	profile->frequency = frequency;
	profile->size_max = size_max;
	buf_add(&profile->texts, "", 1);
	profile->event = profile_intern(profile, event);
	return profile->texts.failed || (event && !profile->event) ? NULL : TAKE_PTR(profile);
}

struct profile *profile_ref(struct profile *profile)
{
	profile->references++;
	return profile;
}

void profile_unref(struct profile *profile)
{
	if (!profile || --profile->references > 0)
		return;
	for (size_t i = 0; i < profile_count(profile, owners); i++)
		labels_unref(profile_owners(profile)[i].labels);
	buf_done(&profile->texts);
	buf_done(&profile->lines);
	buf_done(&profile->locations);
	buf_done(&profile->owners);
	buf_done(&profile->stacks);
	buf_done(&profile->steps);
	idmap_done(&profile->index);
	free(profile);
}

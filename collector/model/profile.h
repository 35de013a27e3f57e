/*
 * A profile: call stacks, and how often each was seen. One thread fills it, the core then names its
 * owners, and from there on it never changes and any thread may hold a reference.
 */
#pragma once

#include "base/buf.h"
#include "base/idmap.h"
#include "model/labels.h"

#define PROFILE_DEPTH_MAX 384

enum profile_type {
	PROFILE_ON_CPU,
	PROFILE_OFF_CPU, /* its weights are nanoseconds of waiting, and its counts mean nothing */
	PROFILE_TYPES,
};

enum code_kind {
	CODE_USER,
	CODE_KERNEL,
	CODE_JIT,
	CODE_GUEST, /* a virtual machine's kernel */
	CODE_WAIT,  /* no code, but the kind of a wait or its culprit */
	CODE_NOTE,  /* no code, but a remark such as [guest] */
};

struct source_line {
	const char *function;
	const char *file; /* may be NULL */
	uint32_t number;
};

/* One step of a call chain, as it is handed in. Its texts may hold any bytes. */
struct stack_frame {
	enum code_kind kind;
	const char *binary;
	const char *build_id;
	uint64_t offset; /* in the binary's file; never an address */
	/* The function, unless there are lines. With neither, the frame is named file+offset. */
	const char *function;
	const struct source_line *lines; /* inlined functions first, the real one last */
	uint32_t line_count;
};

struct call_chain {
	uint64_t cgroup_id;
	const char *cgroup_path; /* may be NULL */
	const char *thread_name;
	uint64_t weight;
	size_t depth;
	struct stack_frame frames[PROFILE_DEPTH_MAX]; /* leaf first */
};

/* In the tables, a text is a number for profile_text(): printable UTF-8, and 0 for "". */
struct profile_line {
	uint32_t function, file, number;
};

struct profile_location {
	enum code_kind kind;
	uint32_t binary, build_id;
	uint32_t first_line, line_count;
	uint64_t offset;
};

struct profile_owner {
	uint64_t cgroup_id;
	uint32_t cgroup_path;
	uint32_t name;	       /* for people */
	struct labels *labels; /* its unit's; while NULL, its stacks are left out of every output */
};

struct profile_stack {
	uint32_t owner, thread_name;
	uint32_t first_step, depth;
	uint64_t count, weight;
};

struct profile {
	atomic_uint references;
	enum profile_type type;
	uint64_t start_ns; /* by the wall clock */
	uint64_t monotonic_start_ns, duration_ns;
	uint32_t frequency;
	uint32_t event; /* a text; 0 if weights are nanoseconds of CPU time */
	size_t size_max;
	struct buf texts, lines, locations, owners, stacks;
	struct buf steps;   /* the stacks' location numbers, leaf first */
	struct idmap index; /* from the hash of an item of any table to its number */
};

#define PROFILE_TABLE(name, type)                                                 \
	static inline typeof(type) *profile_##name(const struct profile *profile) \
	{                                                                         \
		return (void *)profile->name.data;                                \
	}
PROFILE_TABLE(lines, const struct profile_line)
PROFILE_TABLE(locations, const struct profile_location)
PROFILE_TABLE(owners, struct profile_owner)
PROFILE_TABLE(stacks, const struct profile_stack)
PROFILE_TABLE(steps, const uint32_t)
#define profile_count(profile, name) ((profile)->name.size / sizeof(*profile_##name(profile)))

/* event is NULL for CPU time. NULL if there is no memory. */
struct profile *profile_new(const char *event, uint32_t frequency, size_t size_max);
struct profile *profile_ref(struct profile *profile);
void profile_unref(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_unref)
/*
 * Counts a sample. Once the profile has reached size_max, one with a new stack keeps its owner and
 * weight but loses its frames, and the result is -ENOSPC.
 */
int profile_add(struct profile *profile, const struct call_chain *chain);
/* The number of a text; 0 if there is no memory. Earlier results of profile_text() end here. */
uint32_t profile_intern(struct profile *profile, const char *text);
/* How many samples the owners with labels have, and the sum of their weights. */
uint64_t profile_samples(const struct profile *profile);
uint64_t profile_weight(const struct profile *profile);

static inline const char *profile_text(const struct profile *profile, uint32_t text)
{
	return profile->texts.data + text;
}

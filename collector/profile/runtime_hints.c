#include "profile/runtime_hints.h"

#include "base/log.h"
#include "base/text.h"
#include "profile/parser/protocol.h"

#define SAMPLES_MIN 10
/* A walk that ends after so few frames of generated code has lost the frame pointer. */
#define BROKEN_DEPTH_MAX 3

#define NODE_FLAGS "--perf-basic-prof-only-functions --interpreted-frames-native-stack"
#define JVM_STEPS "-XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap` before profiling"

enum hint {
	HINT_PYTHON,
	HINT_JVM,
	HINT_NODE,
	HINT_ANY_JIT,
	HINTS
};

static const char *const texts[HINTS] = {
	[HINT_PYTHON] = "is in Python's interpreter; to see its functions, start Python 3.12 or "
			"later with PYTHONPERFSUPPORT=1",
	[HINT_JVM] = "is in Java code without names or callers; start the JVM with " JVM_STEPS,
	[HINT_NODE] = "is in JavaScript without names; start node with " NODE_FLAGS,
	[HINT_ANY_JIT] =
		"is in generated code that no /tmp/perf-PID.map names; start node with " NODE_FLAGS
		", or a JVM with " JVM_STEPS,
};

/* What one stack shows. */
struct traits {
	bool has_jvm, has_node;
	bool has_python_loop, has_python_name;
	bool has_javascript_loop;
	bool has_unnamed_jit;
	uint32_t jit_depth;
	bool ends_in_jit;
};

/* The weights of a unit's stacks. */
struct unit_sums {
	uint64_t samples, all;
	uint64_t python_loop, unnamed_jit, broken_jit, unnamed_javascript;
	bool has_jvm, has_node;
};

static void add_location(const struct profile *profile, const struct profile_location *location,
			 struct traits *traits)
{
	const struct profile_line *line =
		&profile_lines(profile)[location->first_line + location->line_count - 1];
	const char *function = profile_text(profile, line->function);
	const char *path = profile_text(profile, location->binary), *slash = strrchr(path, '/');
	const char *file = slash ? slash + 1 : path;

	if (location->kind == CODE_JIT) {
		traits->has_unnamed_jit |= text_equal(function, "[jit]");
		traits->has_python_name |= text_after(function, PYTHON_PREFIX) != NULL;
		traits->jit_depth++;
		traits->ends_in_jit = true;
	} else if (location->kind == CODE_USER) {
		traits->has_jvm |= text_equal(file, "libjvm.so");
		traits->has_node |= text_equal(file, "node") || text_after(file, "libnode.so");
		traits->has_python_loop |= text_after(function, "_PyEval_EvalFrame") ||
					   text_after(function, "_TAIL_CALL_");
		traits->has_javascript_loop |=
			text_equal(function, "Builtins_InterpreterEntryTrampoline");
		traits->ends_in_jit = false;
	}
}

static void add_stack(const struct profile *profile, const struct profile_stack *stack,
		      struct unit_sums *sums)
{
	const uint32_t *steps = profile_steps(profile) + stack->first_step;
	struct traits traits = {};

	for (size_t i = 0; i < stack->depth; i++)
		add_location(profile, &profile_locations(profile)[steps[i]], &traits);
	sums->samples += stack->count;
	sums->all += stack->weight;
	sums->has_node |= traits.has_node;
	sums->has_jvm |=
		traits.has_jvm || text_equal(profile_text(profile, stack->thread_name), "java");
	if (traits.has_python_loop && !traits.has_python_name)
		sums->python_loop += stack->weight;
	if (traits.has_unnamed_jit)
		sums->unnamed_jit += stack->weight;
	if (traits.has_unnamed_jit || (traits.ends_in_jit && traits.jit_depth <= BROKEN_DEPTH_MAX))
		sums->broken_jit += stack->weight;
	/* Node's own start-up code stays in the interpreter, at the root of a script's stacks. */
	if (traits.has_unnamed_jit || (traits.has_javascript_loop && traits.jit_depth == 0))
		sums->unnamed_javascript += stack->weight;
}

/* The weight that the hint would give names to. */
static uint64_t weight_for(const struct unit_sums *sums, enum hint hint)
{
	switch (hint) {
	case HINT_PYTHON:
		return sums->python_loop;
	case HINT_JVM:
		return sums->has_jvm ? sums->broken_jit : 0;
	case HINT_NODE:
		return sums->has_node ? sums->unnamed_javascript : 0;
	default:
		return sums->has_jvm || sums->has_node ? 0 : sums->unnamed_jit;
	}
}

static void log_hint(const struct profile *profile, const struct unit_sums *units, enum hint hint)
{
	const struct unit_sums *busiest = NULL;

	for (size_t i = 0; i < profile_count(profile, owners); i++) {
		uint64_t weight = weight_for(&units[i], hint);

		if (units[i].samples >= SAMPLES_MIN && weight > units[i].all / 2 &&
		    (!busiest || weight > weight_for(busiest, hint)))
			busiest = &units[i];
	}
	if (busiest)
		log_warning("%.0f%% of %s %s",
			    100.0 * (double)weight_for(busiest, hint) / (double)busiest->all,
			    profile_text(profile, profile_owners(profile)[busiest - units].name),
			    texts[hint]);
}

void runtime_hints_log(const struct profile *profile)
{
	_cleanup_free_ struct unit_sums *units =
		calloc(profile_count(profile, owners) + 1, sizeof(*units));

	if (!units)
		return;
	for (size_t i = 0; i < profile_count(profile, stacks); i++) {
		const struct profile_stack *stack = &profile_stacks(profile)[i];

		if (profile_owners(profile)[stack->owner].labels)
			add_stack(profile, stack, &units[stack->owner]);
	}
	for (enum hint hint = 0; hint < HINTS; hint++)
		log_hint(profile, units, hint);
}

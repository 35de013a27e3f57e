#include <fnmatch.h>
#include <string.h>

#include "model/unit.h"
#include "profile/profiler_private.h"

static bool is_own(const struct profiler *profiler, uint32_t pid)
{
	return (pid_t)pid == profiler->pid || (pid != 0 && idmap_get(&profiler->parser_pids, pid));
}

bool profiler_admit_sample(struct profiler *profiler, struct record *record)
{
	bool is_idle = record->pid == 0 && profiler->sees_all_processes;

	if (is_own(profiler, record->pid))
		record->sample.cgroup_id = UNIT_AGENT_ID;
	if (is_idle || idmap_get(&profiler->ignored, record->sample.cgroup_id))
		return false;
	profiler->report.lacks_processes |= record->pid == 0 && record->sample.registers;
	return true;
}

static void add_chain(struct profiler *profiler, enum profile_type type)
{
	int err;

	pthread_mutex_lock(&profiler->mutex);
	err = profile_add(profiler->profiles[type], &profiler->chain);
	pthread_mutex_unlock(&profiler->mutex);
	profiler->report.figures[PROFILER_STACKS_FULL] += err < 0;
}

/* The program that wrote a sample, the tracepoint that ran it, and the switch itself. */
static bool is_sampling_code(const struct stack_frame *frame)
{
	static const char *const patterns[] = { "bpf_*",      "__bpf_*",   "__traceiter_*",
						"trace_*",    "__trace_*", "finish_task_switch*",
						"__schedule", "schedule",  "\\[kernel]" };

	for (size_t i = 0; frame->kind == CODE_KERNEL && i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], frame->function, 0) == 0)
			return true;
	return false;
}

/* An interrupt that comes as the task gets its CPU back may be what writes the sample. */
static size_t first_frame_of_wait(const struct call_chain *chain)
{
	size_t first = 0;

	for (size_t i = 0; i < chain->depth && chain->frames[i].kind == CODE_KERNEL; i++)
		if (strcmp(chain->frames[i].function, "__schedule") == 0)
			first = i;
	while (first < chain->depth && is_sampling_code(&chain->frames[first]))
		first++;
	return first;
}

/* The leaf holds each part's key, until profile_name_waits() puts two frames in its place. */
static void add_waits(struct profiler *profiler, const struct sample_record *sample)
{
	struct call_chain *chain = &profiler->chain;
	size_t first = first_frame_of_wait(chain), count;

	if (!sample->chain)
		chain->frames[0] = (struct stack_frame){ CODE_NOTE, .function = "[stack lost]" };
	count = MIN(chain->depth - first, PROFILE_DEPTH_MAX - 2);
	memmove(&chain->frames[1], &chain->frames[first], count * sizeof(chain->frames[0]));
	if (first + count < chain->depth)
		chain->frames[count] = (struct stack_frame){ CODE_NOTE, .function = "[truncated]" };
	chain->depth = 1 + count;
	for (uint32_t i = 0; i < sample->wait_count && sample->waits[i].ns; i++) {
		chain->frames[0] = (struct stack_frame){ CODE_WAIT, .offset = sample->waits[i].key,
							 .function = "[wait]" };
		chain->weight = sample->waits[i].ns;
		add_chain(profiler, PROFILE_OFF_CPU);
	}
}

void profiler_add_sample(struct profiler *profiler, const struct record *record)
{
	machine_model_resolve(&profiler->machine, record, &profiler->chain);
	if (record->sample.waits)
		add_waits(profiler, &record->sample);
	else
		add_chain(profiler, PROFILE_ON_CPU);
	profiler->report.figures[PROFILER_SAMPLES]++;
}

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

void profiler_add_sample(struct profiler *profiler, const struct record *record)
{
	int err;

	machine_model_resolve(&profiler->machine, record, &profiler->chain);
	pthread_mutex_lock(&profiler->mutex);
	err = profile_add(profiler->profile, &profiler->chain);
	pthread_mutex_unlock(&profiler->mutex);
	profiler->report.figures[PROFILER_SAMPLES]++;
	profiler->report.figures[PROFILER_STACKS_FULL] += err < 0;
}

#include "source/shared_readings.h"

void shared_readings_join(const struct source_env *env)
{
	struct shared_readings *shared = env->shared;

	if (shared->users++ == 0 && shared->is_for_long)
		cgroup_snapshot_start(&shared->cgroups, env);
}

void shared_readings_leave(const struct source_env *env)
{
	struct shared_readings *shared = env->shared;

	if (--shared->users > 0)
		return;
	cgroup_snapshot_done(&shared->cgroups);
	networks_done(&shared->networks);
	shared->is_current = false;
}

void shared_readings_update(const struct source_env *env)
{
	struct shared_readings *shared = env->shared;

	if (TAKE(shared->is_current, true))
		return;
	cgroup_snapshot_take(&shared->cgroups, env);
	shared->networks.env = env;
	networks_read(&shared->networks);
}

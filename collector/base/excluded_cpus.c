#include "base/excluded_cpus.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "base/log.h"

static struct cpus excluded;

const struct cpus *excluded_cpus(void)
{
	return &excluded;
}

int cpus_read_usable(const char *sys, struct cpus *ret)
{
	struct cpus online;
	int err = cpus_read_node(sys, "online", &online);

	if (err < 0)
		return err;
	*ret = (struct cpus){};
	cpus_for_each(cpu, &online)
		if (!cpus_has(&excluded, cpu))
			cpus_add(ret, cpu);
	return 0;
}

static void exclude(const struct cpus *cpus)
{
	cpus_for_each(cpu, cpus)
		cpus_add(&excluded, cpu);
}

static int confine_to_unexcluded(cpu_set_t *allowed, size_t size)
{
	cpus_for_each(cpu, &excluded)
		CPU_CLR_S(cpu, size, allowed);
	return sched_setaffinity(0, size, allowed);
}

/* A process that was started on excluded CPUs only takes any others that its cpuset has. */
static void move_off_excluded(void)
{
	cpu_set_t allowed[CPUS_MAX / CPU_SETSIZE];

	if (sched_getaffinity(0, sizeof(allowed), allowed) == 0 &&
	    confine_to_unexcluded(allowed, sizeof(allowed)) == 0)
		return;
	memset(allowed, 0xff, sizeof(allowed));
	if (confine_to_unexcluded(allowed, sizeof(allowed)) < 0)
		log_warning("this process must run on CPUs that are isolated or in cpus.exclude, "
			    "since its cpuset has no others");
}

int excluded_cpus_choose(const char *sys, char *const *lists, size_t count, bool with_isolated,
			 struct error *error)
{
	struct cpus listed, usable;

	for (size_t i = 0; i < count; i++)
		if (cpus_parse(lists[i], &listed) == 0)
			exclude(&listed);
	/* A kernel without such CPUs has no file, an empty one, or one that says "(null)". */
	if (with_isolated && cpus_read_node(sys, "isolated", &listed) == 0)
		exclude(&listed);
	if (with_isolated && cpus_read_node(sys, "nohz_full", &listed) == 0)
		exclude(&listed);
	if (excluded.end == 0)
		return 0;
	if (cpus_read_usable(sys, &usable) == 0 && usable.end == 0)
		return error_set(
			error, -EINVAL,
			"every online CPU is isolated or in cpus.exclude; the agent needs one");
	move_off_excluded();
	return 0;
}

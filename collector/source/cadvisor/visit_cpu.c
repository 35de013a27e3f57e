#include "source/cadvisor/visit.h"

#include <string.h>

#include "base/text.h"

#define UNSPLIT_MAX_NS (10 * NS_PER_MS)

static void forget(struct visit *visit, enum figure figure)
{
	visit->figures->has &= ~(1ULL << figure);
}

/* The inverse of how runtimes made a weight of cgroup v1's shares. */
static uint64_t shares_of_weight(uint64_t weight)
{
	return weight > 0 ? 2 + (weight - 1) * 262142 / 9999 : 0;
}

static void take_cpu_limit(struct visit *visit, const struct cgroup_cpu *cpu)
{
	/* As the kernel works out cpu.weight. */
	uint64_t weight = MIN(MAX((cpu->shares * 100 + 512) / 1024, 1), 10000);

	figures_set(visit->figures, SPEC_CPU_QUOTA,
		    cpu->quota_ns == UINT64_MAX ? 0 : cpu->quota_ns / NS_PER_US);
	figures_set(visit->figures, SPEC_CPU_PERIOD, cpu->period_ns / NS_PER_US);
	figures_set(visit->figures, SPEC_CPU_SHARES,
		    visit_is_v2(visit, HIERARCHY_CPU) ? shares_of_weight(weight) : cpu->shares);
}

static void read_cpu_limit(struct visit *visit)
{
	uint64_t *values = visit->figures->values;

	if (visit_has(visit, CGROUP_CPU)) {
		take_cpu_limit(visit, &visit->stats->parts.cpu);
	} else if (!visit_is_v2(visit, HIERARCHY_CPU)) {
		visit_take_file(visit, SPEC_CPU_QUOTA, HIERARCHY_CPU, "cpu.cfs_quota_us");
		visit_take_file(visit, SPEC_CPU_PERIOD, HIERARCHY_CPU, "cpu.cfs_period_us");
		visit_take_file(visit, SPEC_CPU_SHARES, HIERARCHY_CPU, "cpu.shares");
	} else if (visit_take_file(visit, SPEC_CPU_QUOTA, HIERARCHY_CPU, "cpu.max")) {
		visit_take(visit, SPEC_CPU_PERIOD, " ", 1);
		if (visit_take_file(visit, SPEC_CPU_SHARES, HIERARCHY_CPU, "cpu.weight"))
			values[SPEC_CPU_SHARES] = shares_of_weight(values[SPEC_CPU_SHARES]);
	}
	if (values[SPEC_CPU_QUOTA] > 0)
		return;
	forget(visit, SPEC_CPU_QUOTA);
	forget(visit, CPU_PERIODS);
	forget(visit, CPU_THROTTLED_PERIODS);
	forget(visit, CPU_THROTTLED);
}

static void read_throttling(struct visit *visit)
{
	if (visit_has(visit, CGROUP_CPU)) {
		const struct cgroup_cpu *cpu = &visit->stats->parts.cpu;

		figures_set(visit->figures, CPU_PERIODS, cpu->periods);
		figures_set(visit->figures, CPU_THROTTLED_PERIODS, cpu->throttled_periods);
		figures_set(visit->figures, CPU_THROTTLED,
			    visit_is_v2(visit, HIERARCHY_CPU) ? whole_us(cpu->throttled_ns)
							      : cpu->throttled_ns);
	} else if (visit_read(visit, HIERARCHY_CPU, "cpu.stat")) {
		visit_take(visit, CPU_PERIODS, "\nnr_periods ", 1);
		visit_take(visit, CPU_THROTTLED_PERIODS, "\nnr_throttled ", 1);
		visit_take(visit, CPU_THROTTLED, "\nthrottled_usec ", NS_PER_US);
		visit_take(visit, CPU_THROTTLED, "\nthrottled_time ", 1);
	}
}

/* Neither share falls, as between two reads of cpu.stat. On v1 the two can exceed the total. */
void figures_set_cpu_time(struct figures *figures, const struct cgroup_time *time)
{
	uint64_t ticks_ns = MAX(time->user_ticks_ns + time->system_ticks_ns, 1);
	uint64_t system_ns =
		whole_us((unsigned __int128)time->cpu_ns * time->system_ticks_ns / ticks_ns);
	uint64_t total_ns = whole_us(time->cpu_ns), *values = figures->values;

	figures_set(figures, CPU_USAGE, total_ns);
	if (total_ns < values[CPU_USER] + values[CPU_SYSTEM])
		return;
	system_ns = MIN(MAX(system_ns, values[CPU_SYSTEM]), total_ns - values[CPU_USER]);
	figures_set(figures, CPU_SYSTEM, system_ns);
	figures_set(figures, CPU_USER, total_ns - system_ns);
}

void figures_continue_cpu_time(struct figures *figures, const uint64_t before[CPU_TIMES])
{
	for (int figure = 0; figure < CPU_TIMES; figure++)
		figures->cpu_offsets_ns[figure] += before[figure] - figures->values[figure];
}

/*
 * The kernel keeps user and system time from falling only among the readers of cpu.stat. A split of
 * our own could fall when the agent restarts, which a backend takes for a reset. So the file is
 * read, unless the snapshot shows that there is little to split.
 */
static bool is_split_due(const struct visit *visit, bool reads_all)
{
	const uint64_t *values = visit->figures->values;
	uint64_t total_ns = whole_us(visit->stats->parts.time.cpu_ns);
	uint64_t unsplit_ns = total_ns - values[CPU_USER] - values[CPU_SYSTEM];

	return visit->figures->cpu_time_version != 2 || total_ns < values[CPU_USAGE] ||
	       unsplit_ns > (reads_all ? NS_PER_US : UNSPLIT_MAX_NS);
}

static bool read_v2_cpu_time(struct visit *visit, bool reads_all)
{
	struct figures *figures = visit->figures;
	bool has_total = visit_has(visit, CGROUP_TIME);

	if ((!has_total || is_split_due(visit, reads_all)) && visit_is_v2(visit, HIERARCHY_UNITS) &&
	    visit_read(visit, HIERARCHY_UNITS, "cpu.stat")) {
		visit_take(visit, CPU_USAGE, "\nusage_usec ", NS_PER_US);
		visit_take(visit, CPU_USER, "\nuser_usec ", NS_PER_US);
		visit_take(visit, CPU_SYSTEM, "\nsystem_usec ", NS_PER_US);
		return true;
	}
	if (!has_total)
		return false;
	figures_set(figures, CPU_USAGE, whole_us(visit->stats->parts.time.cpu_ns));
	figures->has |= 1ULL << CPU_USER | 1ULL << CPU_SYSTEM;
	return true;
}

static bool read_v1_cpu_time(struct visit *visit)
{
	uint64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);

	if (visit_is_v2(visit, HIERARCHY_CPUACCT) || !visit_needs_files(visit, CGROUP_CPUACCT) ||
	    !visit_take_file(visit, CPU_USAGE, HIERARCHY_CPUACCT, "cpuacct.usage"))
		return false;
	if (visit_read(visit, HIERARCHY_CPUACCT, "cpuacct.stat")) {
		visit_take(visit, CPU_USER, "\nuser ", tick_ns);
		visit_take(visit, CPU_SYSTEM, "\nsystem ", tick_ns);
	}
	return true;
}

/*
 * On a hybrid host cAdvisor reads cgroup v1. A unit may have a v2 cgroup only, though, and systemd
 * makes and removes a service's v1 cgroup as its siblings need one. The total then goes on from
 * where it was.
 */
static void read_cpu_time(struct visit *visit, bool reads_all)
{
	struct figures *figures = visit->figures;
	uint64_t before[CPU_TIMES];
	int earlier_version = figures->cpu_time_version;

	memcpy(before, figures->values, sizeof(before));
	if (read_v1_cpu_time(visit))
		figures->cpu_time_version = 1;
	else if (read_v2_cpu_time(visit, reads_all))
		figures->cpu_time_version = 2;
	if (earlier_version != 0 && earlier_version != figures->cpu_time_version)
		figures_continue_cpu_time(figures, before);
}

void visit_cpu(struct visit *visit, bool reads_all)
{
	if (visit_has(visit, CGROUP_CPU) || (reads_all && visit_needs_files(visit, CGROUP_CPU)))
		read_cpu_limit(visit);
	if (figures_have(visit->figures, SPEC_CPU_QUOTA))
		read_throttling(visit);
	read_cpu_time(visit, reads_all);
}

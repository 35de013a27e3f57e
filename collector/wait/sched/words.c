#include "wait/words.h"

#include <stdio.h>

#include "base/text.h"
#include "wait/sched/sites.h"

#define WHOLE_OF_LIMIT 0.9

static const struct {
	const char *weight, *limit, *cpus;
} settings[PLATFORMS] = {
	[PLATFORM_CGROUP] = { "CPU weight (cpu.weight)", "cpu.max", "cpuset.cpus" },
	[PLATFORM_POD] = { "CPU request (resources.requests.cpu)", "resources.limits.cpu",
			   "the kubelet's static CPU policy" },
	[PLATFORM_DOCKER] = { "CPU shares (`docker update --cpu-shares`)", "`docker update --cpus`",
			      "`docker update --cpuset-cpus`" },
	[PLATFORM_PODMAN] = { "CPU shares (`podman update --cpu-shares`)", "`podman update --cpus`",
			      "`podman update --cpuset-cpus`" },
	[PLATFORM_SERVICE] = { "CPU weight (CPUWeight=)", "CPUQuota=", "AllowedCPUs=" },
};

/* Throttling counts as pressure too, so the limit is the cause if it explains half of that. */
static int64_t stand_in(const struct usage *usage, enum cause *cause)
{
	int64_t throttled = usage_figure(usage, USAGE_THROTTLED_NS);
	int64_t pressure = usage_figure(usage, USAGE_CPU_PRESSURE_NS);

	if (throttled <= 0 || throttled < pressure / 2)
		return pressure;
	*cause = CAUSE_QUOTA;
	/* Throttled time adds up over the CPUs, also those where no task is left waiting. */
	return pressure < 0 ? throttled : MIN(throttled, pressure);
}

/* The share of throttled periods would not tell: a unit that starves has hardly any periods. */
static bool uses_whole_limit(const struct wait_finding *finding, double cpus)
{
	int64_t milli = usage_figure(finding->usage, USAGE_CPU_LIMIT_MILLI);

	return milli > 0 && usage_figure(finding->usage, USAGE_CPU_LIMIT_LEVEL) <= 0 &&
	       cpus >= WHOLE_OF_LIMIT * (double)milli / 1000;
}

static void name_limit(const struct wait_finding *finding, struct buf *out)
{
	int64_t milli = usage_figure(finding->usage, USAGE_CPU_LIMIT_MILLI);
	char amount[32];

	if (finding->platform == PLATFORM_POD && milli % 1000 != 0)
		snprintf(amount, sizeof(amount), "%lldm", (long long)milli);
	else if (finding->platform == PLATFORM_SERVICE)
		snprintf(amount, sizeof(amount), "%g%%", (double)milli / 10);
	else
		snprintf(amount, sizeof(amount), "%g CPU%s", (double)milli / 1000,
			 milli == 1000 ? "" : "s");
	write_limit(finding, "CPU", milli > 0 ? amount : "",
		    usage_figure(finding->usage, USAGE_CPU_LIMIT_LEVEL), out);
}

static bool is_realtime(const struct wait_finding *finding)
{
	return text_equal(labels_get(finding->site, SCHED_SITE_POLICY), SCHED_POLICY_REALTIME);
}

static const char *remark(const struct wait_finding *finding)
{
	if (labels_get(finding->site, SCHED_SITE_INTERRUPTS))
		return "interrupts";
	return is_realtime(finding) ? "real-time" : NULL;
}

static void advise_on_realtime(const struct wait_finding *finding, struct buf *out)
{
	buf_add_text(out, "Real-time threads run before all others, whatever the weights and "
			  "quotas. Give them a normal policy (`chrt --other`), or ");
	if (finding->cause == CAUSE_SELF)
		buf_add_text(out, "pin them to CPUs that its other threads do not use.");
	else
		buf_printf(out, "keep them on other CPUs than this unit (%s).",
			   settings[finding->culprit_platform].cpus);
}

static void advise_on_neighbour(const struct wait_finding *finding, struct buf *out)
{
	if (finding->takes_turns && finding->has_culprit)
		buf_add_text(out,
			     "The two take turns quickly. If they are a server and its client, "
			     "this is their load, and a limit would only slow both. If not: ");
	buf_printf(out, "Raise this unit's %s, ", settings[finding->platform].weight);
	if (!finding->has_culprit)
		buf_add_text(out, "or run less beside it.");
	else if (finding->platform == PLATFORM_POD && finding->culprit_platform == PLATFORM_POD)
		buf_printf(out,
			   "give the neighbour a CPU limit (%s), or move one of them to another "
			   "node.",
			   settings[PLATFORM_POD].limit);
	else
		buf_printf(out, "or give the neighbour a CPU limit (%s).",
			   settings[finding->culprit_platform].limit);
}

static void advise_on_host(const struct wait_finding *finding, struct buf *out)
{
	if (finding->has_culprit && finding->culprit_platform == PLATFORM_SERVICE)
		buf_add_text(out, "Give that service a lower CPUWeight= or a CPUQuota=");
	else if (labels_get(finding->site, SITE_HOST))
		buf_add_text(out, "See what it does (`cgmeter profile`), and stop or renice it");
	else
		buf_add_text(out, "Find the busy process or kernel thread outside the containers "
				  "(`top`, `cgmeter profile`)");
	if (finding->platform == PLATFORM_POD)
		buf_add_text(out,
			     ", or reserve CPUs for the system (the kubelet's systemReserved).");
	else
		buf_printf(out, ", or raise this unit's %s.", settings[finding->platform].weight);
}

static void advise_on_unknown(const struct wait_finding *finding, struct buf *out)
{
	if (!finding->is_measured)
		buf_add_text(out,
			     "Only the sched source finds the cause. Let it run, with a higher "
			     "sched.cpu_budget if it pauses, and ask again.");
	else if (finding->is_stand_in)
		buf_add_text(out, "That wait gets its culprit when it ends, so "
				  "measure for longer. "
				  "`cgmeter top` shows who has the CPUs.");
	else
		buf_add_text(out, "Measure again. If it stays so, look for losses in "
				  "cgmeter_agent_lost_total.");
}

static void advise(const struct wait_finding *finding, struct buf *out)
{
	if (finding->cause == CAUSE_HYPERVISOR || labels_get(finding->site, SCHED_SITE_INTERRUPTS))
		advise_on_stolen_time(finding, out);
	else if (is_realtime(finding))
		advise_on_realtime(finding, out);
	else if (finding->cause == CAUSE_NEIGHBOUR)
		advise_on_neighbour(finding, out);
	else if (finding->cause == CAUSE_SYSTEM)
		advise_on_host(finding, out);
	else if (finding->cause == CAUSE_QUOTA &&
		 usage_figure(finding->usage, USAGE_CPU_LIMIT_LEVEL) > 0)
		advise_on_shared_limit(out);
	else if (finding->cause == CAUSE_QUOTA)
		buf_printf(out,
			   "Raise or remove its CPU limit (%s), or size its thread pools to the "
			   "limit.",
			   settings[finding->platform].limit);
	else if (finding->cause == CAUSE_SELF)
		buf_printf(out,
			   "It has more busy threads than CPUs to run them. Use fewer threads, or "
			   "give it more CPUs%s.",
			   finding->platform == PLATFORM_POD ? " or replicas" : "");
	else
		advise_on_unknown(finding, out);
}

const struct wait_words sched_words = {
	.object = "a CPU",
	.column = "CPU",
	.column_order = 10,
	.is_always_shown = true,
	.has_rivals = true,
	/* A task that competes for a CPU waits for a time slice, which is 0.7 ms or more. */
	.ordinary_mean_seconds = 500e-6,
	.long_wait_seconds = 1e-3,
	.ordinary_reason = "when tasks wake up or take turns with a client",
	.stall_seconds = 0.25,
	.stand_in = stand_in,
	/* Not every queue can be searched for waits in progress. */
	.misses_unfinished = true,
	.uses_whole_limit = uses_whole_limit,
	.name_limit = name_limit,
	.remark = remark,
	.advise = advise,
};

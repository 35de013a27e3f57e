#include "profile/sampling.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "profile/record.h"

/* The CPUs' periods lie within this share of the one asked for, half above and half below. */
#define PERIOD_SPREAD 0.01
/* Its multiples, modulo 1, are evenly spread, and consecutive ones lie far apart. */
#define GOLDEN_RATIO 0.6180339887498949

void sampling_use_clock(struct sampling *sampling)
{
	sampling->codes[0].attr = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
							    .config = PERF_COUNT_SW_CPU_CLOCK };
	sampling->code_count = 1;
	strcpy(sampling->name, "cpu-clock");
}

void sampling_use_only_waits(struct sampling *sampling)
{
	sampling->codes[0].attr = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
							    .config = PERF_COUNT_SW_DUMMY };
	sampling->code_count = 1;
	sampling->only_waits = true;
	strcpy(sampling->name, "waits");
}

int sampling_use_lbr(struct sampling *sampling, const char *sys, struct error *error)
{
	static const char *const pmus[] = { "cpu", "cpu_core", "cpu_atom" };
	char path[PATH_MAX];
	uint64_t size;

	for (size_t i = 0; i < ARRAY_SIZE(pmus); i++) {
		snprintf(path, sizeof(path), "%s/bus/event_source/devices/%s/caps/branches", sys,
			 pmus[i]);
		if (file_read_u64(AT_FDCWD, path, &size) == 0 && size > 0 && size <= LBR_SIZE_MAX) {
			sampling->lbr_size = size;
			sampling->stack_size = 0;
			return 0;
		}
	}
	return error_set(error, -EOPNOTSUPP,
			 "this CPU has no last-branch records (LBR), or its hypervisor hides them; "
			 "the default, --call-graph dwarf, needs none");
}

bool sampling_is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/*
 * Timers with one period keep the few microseconds by which they were started apart. Then one CPU
 * is always sampled just while another is stopped for its own sample, and what that other CPU
 * causes there (interrupts for its packets, wake-ups, contention) is never seen. Unequal periods
 * take each pair of CPUs through all phases. Other events' periods are adjusted by the kernel, and
 * so vary.
 */
void sampling_set_rate(const struct sampling *sampling, int cpu, struct perf_event_attr *attr)
{
	double turns = (cpu + 0.5) * GOLDEN_RATIO;
	double factor = 1 + PERIOD_SPREAD * (turns - (int)turns - 0.5);

	attr->freq = !sampling_is_clock(attr);
	if (attr->freq)
		attr->sample_freq = sampling->frequency;
	else
		attr->sample_period = (uint64_t)(factor * NS_PER_SECOND / sampling->frequency);
}

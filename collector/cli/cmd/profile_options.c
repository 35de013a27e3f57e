#include "cli/cmd/profile_options.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"
#include "source/counters/resolve.h"

#define FREQUENCY_DEFAULT 99
#define FREQUENCY_MAX 100000
#define STACK_SIZE_DEFAULT (16 * 1024)
/* A record's size must fit 16 bits. */
#define STACK_SIZE_MAX (56 * 1024UL)
#define MEMORY_DEFAULT (2048 * 1024 * 1024ULL)
#define MEMORY_MIN (32 * 1024 * 1024ULL)

static int read_format(const struct invocation *invocation, struct profile_options *options)
{
	int format = invocation_choice(invocation, "format", "pprof|folded|svg");
	const char *output = invocation_option(invocation, "output");

	if (format < 0)
		return format;
	options->output = text_equal(output, "-") ? NULL : output;
	if (output && !invocation_option(invocation, "format")) {
		if (text_ends_with(output, ".svg"))
			format = PROFILE_SVG;
		else if (text_ends_with(output, ".folded") || text_ends_with(output, ".txt"))
			format = PROFILE_FOLDED;
	}
	options->format = format;
	if (format != PROFILE_PPROF || options->output || !isatty(STDOUT_FILENO))
		return 0;
	log_error("pprof is binary, and stdout is a terminal: give --output FILE (cpu.pprof, or "
		  "cpu.svg for a flame graph), or --format folded");
	return -EINVAL;
}

static int read_numbers(const struct invocation *invocation, struct sampling *sampling)
{
	const char *frequency_text = invocation_option(invocation, "frequency");
	const char *size_text = invocation_option(invocation, "stack-size");
	uint64_t frequency = FREQUENCY_DEFAULT, size = STACK_SIZE_DEFAULT;

	if (frequency_text && (parse_u64(frequency_text, &frequency) < 0 || frequency < 1 ||
			       frequency > FREQUENCY_MAX)) {
		log_error("--frequency: \"%s\" is not a whole number from 1 to %d", frequency_text,
			  FREQUENCY_MAX);
		return -EINVAL;
	}
	if (size_text && (parse_size(size_text, &size) < 0 || size > STACK_SIZE_MAX)) {
		log_error("--stack-size: \"%s\" is not a size from 0 to 56KiB", size_text);
		return -EINVAL;
	}
	sampling->frequency = frequency;
	sampling->stack_size = roundup(size, sizeof(uint64_t));
	return 0;
}

static int read_event(const struct config *config, const char *name, struct sampling *sampling)
{
	_cleanup_(machine_done) struct machine machine = {};
	_cleanup_(event_freep) struct event *event = NULL;
	struct error error;

	if (machine_load(config->paths.sys, &machine, &error) == 0) {
		event = event_resolve(&(struct resolver){ &machine }, name);
		error_format(&error, "out of memory");
	}
	if (!event) {
		log_error("%s", error.text);
		return -EIO;
	}
	if (event->code_count == 0 || event->is_uncore) {
		log_error("--event %s: %s", name,
			  event->trouble ?: "it counts for a whole socket, and cannot be sampled");
		return -EINVAL;
	}
	sampling->code_count = MIN(event->code_count, SAMPLING_CODES_MAX);
	for (size_t i = 0; i < sampling->code_count; i++) {
		const struct pmu *pmu = event->codes[i].pmu;

		sampling->codes[i].attr = event->codes[i].attr;
		if (pmu && pmu->has_cpus)
			sampling->codes[i].cpus = pmu->cpus;
	}
	snprintf(sampling->name, sizeof(sampling->name), "%s", event->label);
	return 0;
}

static int read_call_graph(const struct invocation *invocation, struct sampling *sampling)
{
	int is_lbr = invocation_choice(invocation, "call-graph", "dwarf|lbr");
	struct error error;
	int err;

	if (is_lbr <= 0)
		return is_lbr;
	if (invocation_option(invocation, "stack-size")) {
		log_error("--stack-size: with --call-graph lbr no stack is copied");
		return -EINVAL;
	}
	if (sampling->code_count > 0 && (sampling->codes[0].attr.type == PERF_TYPE_SOFTWARE ||
					 sampling->codes[0].attr.type == PERF_TYPE_TRACEPOINT)) {
		log_error("--call-graph lbr needs a hardware event such as cycles, and %s is none",
			  sampling->name);
		return -EINVAL;
	}
	err = sampling_use_lbr(sampling, invocation->config->paths.sys, &error);
	if (err < 0)
		log_error("--call-graph lbr: %s", error.text);
	return err;
}

static int read_off_cpu(const struct invocation *invocation, struct sampling *sampling)
{
	static const char *const others[] = { "event", "guestkallsyms" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (invocation_option(invocation, others[i])) {
			log_error("--off-cpu samples waits, and does not go with --%s", others[i]);
			return -EINVAL;
		}
	}
	if (text_equal(invocation_option(invocation, "call-graph"), "lbr")) {
		log_error("--off-cpu does not go with --call-graph lbr: the CPU's records do not "
			  "last through a wait");
		return -EINVAL;
	}
	sampling_use_only_waits(sampling);
	return 0;
}

/* In the agent's pod we share its memory limit, and going over would end the agent too. */
static uint64_t choose_memory(void)
{
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize(), own;

	if (file_read_u64(AT_FDCWD, "/sys/fs/cgroup/memory.max", &own) == 0 ||
	    file_read_u64(AT_FDCWD, "/sys/fs/cgroup/memory/memory.limit_in_bytes", &own) == 0)
		limit = MIN(limit, own);
	return MAX(MIN(MEMORY_DEFAULT, limit / 4), MEMORY_MIN);
}

int profile_options_read(const struct invocation *invocation, struct profile_options *ret)
{
	const char *event = invocation_option(invocation, "event");
	int err;

	*ret = (struct profile_options){ 10 * NS_PER_SECOND, .profiler.memory = choose_memory() };
	err = invocation_duration(invocation, "duration", &ret->duration_ns);
	err = err ?: read_numbers(invocation, &ret->profiler.sampling);
	err = err ?: read_format(invocation, ret);
	if (err == 0 && invocation_option(invocation, "off-cpu"))
		err = read_off_cpu(invocation, &ret->profiler.sampling);
	if (err == 0 && event)
		err = read_event(invocation->config, event, &ret->profiler.sampling);
	ret->profiler.guest_kallsyms = invocation_option(invocation, "guestkallsyms");
	return err < 0 ? err : read_call_graph(invocation, &ret->profiler.sampling);
}

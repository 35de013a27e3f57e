#include "core/profiling.h"

#include <string.h>

#include "base/clock.h"
#include "base/diagnose.h"
#include "core/descriptors.h"
#include "model/profile_waits.h"

#define CONTINUOUS_MEMORY (48 * 1024 * 1024UL)
#define CONTINUOUS_STACK_SIZE (16 * 1024)
/* A new unit waits three seconds for its names at most. */
#define NAMES_PATIENCE_NS (4 * NS_PER_SECOND)
/* The copies of the sampler's descriptors in the profiler and in the kinds of wait. */
#define DESCRIPTORS_FOR_WAITS 32
#define WIND_DOWN_PATIENCE_NS (2 * NS_PER_SECOND)
/* Longer than a sample can take to arrive, when it waits behind files that hang the parser. */
#define NAMES_KEPT_NS (60 * NS_PER_SECOND)

static DEFINE_METRIC(metric_samples) = {
	.name = "cgmeter_agent_profile_samples_total",
	.help = "Call stacks that continuous profiling has sampled.",
	.unit = "{sample}",
};

static const char *const loss_reasons[PROFILER_FIGURES] = {
	[PROFILER_CUT_SHORT] = "stack_dropped", [PROFILER_LOST] = "ring_full",
	[PROFILER_THROTTLED] = "throttled",	[PROFILER_QUEUE_FULL] = "queue_full",
	[PROFILER_LATE] = "out_of_order",	[PROFILER_STACKS_FULL] = "stacks_full",
	[PROFILER_BAD_FILES] = "bad_file",
};

int profiling_start(struct profiling *profiling, const struct config *config,
		    struct profiler_options *options, struct error *error)
{
	const struct hierarchy *hierarchies = profiling->cgroupfs->hierarchies;
	const struct hierarchy *perf = &hierarchies[HIERARCHY_PERF_EVENT];
	const struct wait_sampler *sampler = &profiling->wait_sampler;

	if (!perf->path)
		return error_set(error, -ENOENT,
				 "samples cannot be told apart by container: no cgroup hierarchy "
				 "with the perf_event controller is mounted");
	options->proc = config->paths.proc;
	options->sys = config->paths.sys;
	if (strcmp(perf->path, hierarchies[HIERARCHY_UNITS].path) != 0) {
		options->cgroup_mount = perf->path;
		options->ignored_count = 0; /* those ids are another hierarchy's */
	}
	if (sampler->frequency) {
		options->sampling.with_waits = true;
		options->sampling.waits = wait_sampler_descriptors(sampler);
		wait_sampler_ignore(sampler, options->ignored, options->ignored_count);
	}
	profiling->report = (struct profiler_report){};
	return profiler_start(options, &profiling->profiler, error);
}

static bool has_destination(const struct config *config)
{
	for (size_t i = 0; i < config->push.count; i++)
		if (config->push.items[i].protocol == PROTOCOL_PYROSCOPE)
			return true;
	return false;
}

uint32_t profiling_wait_frequency(const struct config *config)
{
	const struct profile_config *profile = &config->profile;

	return profile->enabled && profile->off_cpu && has_destination(config) ? profile->frequency
									       : 0;
}

bool profiling_must_end(const struct profiling *profiling, const struct config *old,
			const struct config *new)
{
	return profiling->frequency &&
	       (!new->profile.enabled || !has_destination(new) ||
		new->profile.frequency != profiling->frequency ||
		profiling_wait_frequency(new) != profiling_wait_frequency(old));
}

void profiling_configure_waits(struct profiling *profiling, const struct config *config)
{
	uint32_t frequency = profiling_wait_frequency(config);
	struct error error;
	int err = 0;

	profiling_done(profiling);
	wait_sampler_stop(&profiling->wait_sampler);
	if (frequency)
		err = wait_sampler_start(&profiling->wait_sampler, frequency, config->paths.proc,
					 &error);
	profiling->wait_error = err < 0 ? error : (struct error){};
	retry_note(&profiling->wait_retry, err);
}

bool profiling_can_retry_waits(struct profiling *profiling, const struct config *config)
{
	_cleanup_(wait_sampler_stop) struct wait_sampler trial = {};
	unsigned int needed;
	int err;

	if (!retry_is_due(&profiling->wait_retry))
		return false;
	err = wait_sampler_start(&trial, profiling_wait_frequency(config), config->paths.proc,
				 &(struct error){});
	/* Each CPU gets a ring for waits, and what runs now must find room to start again. */
	needed = sysconf(_SC_NPROCESSORS_ONLN) + DESCRIPTORS_FOR_WAITS + DESCRIPTORS_RESERVED;
	if (err == 0 && descriptors_spare(needed) < needed)
		err = -EMFILE;
	if (err < 0)
		retry_note(&profiling->wait_retry, err);
	return err == 0;
}

void profiling_configure(struct profiling *profiling, const struct config *config)
{
	struct profiler_options options = {
		.sampling = { .frequency = config->profile.frequency,
			      .stack_size = CONTINUOUS_STACK_SIZE },
		.memory = CONTINUOUS_MEMORY,
	};
	bool is_wanted = config->profile.enabled && has_destination(config);
	struct error error;
	int err;

	/* A profile that was held back is named up to two intervals after its first sample. */
	profiling->names_kept_ns = NAMES_KEPT_NS + 2 * config->interval_ns;
	if (is_wanted && profiling->frequency == config->profile.frequency)
		return;
	profiling_done(profiling);
	component_resolve(profiling->component, NULL);
	if (!is_wanted) {
		retry_note(&profiling->retry, 0);
		component_set(profiling->component, COMPONENT_DISABLED, "%s",
			      config->profile.enabled
				      ? "no entry of push has the protocol pyroscope"
				      : "switched off in the configuration");
		return;
	}
	/* Not cycles: Pyroscope wants time, and the PMU's counters are in demand for the metrics.
	 */
	sampling_use_clock(&options.sampling);
	err = profiling_start(profiling, config, &options, &error);
	retry_note(&profiling->retry, err);
	if (err < 0) {
		component_fail(profiling->component, err, &error);
		return;
	}
	profiling->frequency = config->profile.frequency;
	component_set(profiling->component, COMPONENT_ACTIVE, "call stacks at %u Hz on each CPU%s",
		      profiling->frequency,
		      profiling->wait_sampler.frequency ? ", and of waits" : "");
}

static void set_problem(struct component *component, bool is_there, const char *subject,
			const char *reason, const char *text)
{
	if (is_there)
		component_raise(component, subject, reason, "%s", text);
	else
		component_resolve(component, subject);
}

static void show_file_problem(struct component *component, const struct profiler_report *report)
{
	struct error cause;

	if (report->lacks_files) {
		component_raise(component, "binaries", "no_access",
				"those of other users cannot be read; grant CAP_SYS_PTRACE and "
				"CAP_DAC_READ_SEARCH");
	} else if (report->is_denied_processes) {
		if (!diagnose_security_module(&cause))
			error_format(&cause, "a security module or a user namespace denies it; run "
					     "the agent unconfined, in the node's user namespace");
		component_raise(component, "binaries", "denied",
				"other processes cannot be read, so their frames have no names: %s",
				cause.text);
	} else {
		component_resolve(component, "binaries");
	}
}

static void show_problems(struct component *component, const struct profiler_report *report)
{
	struct error parser;

	error_format(&parser, "no names and no unwinding, as the parser cannot start: %s%s",
		     ERRNO_TEXT(report->parser_err),
		     report->parser_err == -EPERM
			     ? "; to become the user nobody it needs CAP_SETUID and CAP_SETGID"
			     : "");
	set_problem(component, report->parser_err < 0, "symbols", "no_parser", parser.text);
	set_problem(component, report->lacks_kernel_symbols, "kernel", "no_kallsyms",
		    "its functions have no names; grant CAP_SYSLOG, with kernel.kptr_restrict "
		    "below 2");
	show_file_problem(component, report);
	set_problem(component, report->lacks_processes, "processes", "no_host_pid",
		    "those outside our PID namespace show only their kernel frames; in a pod, set "
		    "hostPID");
}

void profiling_collect(struct profiling *profiling)
{
	struct profiler_report before = profiling->report;

	if (!profiling->profiler)
		return;
	STOPWATCH_SCOPE(&profiling->component->stopwatch);
	/* A command names all its samples at the end. */
	cgroup_owner_cache_update(&profiling->owner_cache, profiling->units,
				  profiling->frequency ? profiling->names_kept_ns : UINT64_MAX);
	profiler_report(profiling->profiler, &profiling->report);
	show_problems(profiling->component, &profiling->report);
	profiling->component->child_ns += profiling->report.parser_cpu_ns - before.parser_cpu_ns;
	set_problem(profiling->component, profiling->wait_error.text[0], "off_cpu", "unavailable",
		    profiling->wait_error.text);
	if (profiling->wait_sampler.frequency)
		series_store_lost(profiling->store, "profile", "waits_full",
				  wait_sampler_take_lost(&profiling->wait_sampler));
	for (enum profiler_figure figure = 0; figure < PROFILER_FIGURES; figure++) {
		uint64_t count = profiling->report.figures[figure] - before.figures[figure];

		if (loss_reasons[figure])
			series_store_lost(profiling->store, "profile", loss_reasons[figure], count);
		else
			series_store_add(profiling->store, NULL, &metric_samples, NULL,
					 (double)count);
	}
}

void profiling_wind_down(struct profiling *profiling)
{
	if (profiling->frequency)
		profiler_finish(profiling->profiler, WIND_DOWN_PATIENCE_NS);
}

struct profile *profiling_take(struct profiling *profiling, enum profile_type type)
{
	struct sample_blames *blames = profiling->wait_sampler.blames;
	_cleanup_(profile_unrefp) struct profile *sampled =
		profiler_take(profiling->profiler, type);
	struct profile *named;

	if (!sampled || type == PROFILE_ON_CPU)
		return TAKE_PTR(sampled);
	sample_blames_rename(blames, profiling->units);
	named = profile_name_waits(sampled, blames);
	sample_blames_turn(blames, profiling->names_kept_ns);
	return named;
}

static void deliver_type(struct profiling *profiling, enum profile_type type, bool is_last,
			 void (*deliver)(struct profile *profile, void *context), void *context)
{
	struct held_profile *held = &profiling->held[type];
	uint64_t now_ns = clock_monotonic_ns();

	for (bool has_taken = false; !has_taken;) {
		if (!held->profile) {
			*held = (struct held_profile){ profiling_take(profiling, type),
						       now_ns + NAMES_PATIENCE_NS };
			has_taken = true;
		}
		if (!held->profile ||
		    (!is_last && now_ns < held->until_ns &&
		     cgroup_owner_cache_awaits_names(&profiling->owner_cache, held->profile)))
			return;
		cgroup_owner_cache_label(&profiling->owner_cache, profiling->units, held->profile);
		deliver(held->profile, context);
		profile_unref(TAKE_PTR(held->profile));
	}
}

void profiling_deliver(struct profiling *profiling, bool is_last,
		       void (*deliver)(struct profile *profile, void *context), void *context)
{
	if (!profiling->frequency)
		return;
	deliver_type(profiling, PROFILE_ON_CPU, is_last, deliver, context);
	if (profiling->wait_sampler.frequency)
		deliver_type(profiling, PROFILE_OFF_CPU, is_last, deliver, context);
}

void profiling_done(struct profiling *profiling)
{
	profiler_free(TAKE_PTR(profiling->profiler));
	for (int type = 0; type < PROFILE_TYPES; type++)
		profile_unref(TAKE_PTR(profiling->held[type].profile));
	cgroup_owner_cache_done(&profiling->owner_cache);
	profiling->frequency = 0;
}

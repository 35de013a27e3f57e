/* Samples call stacks for a while, and writes them for pprof or as a flame graph. */
#include "cli/command.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/excluded_cpus.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/cmd/profile_options.h"
#include "cli/cmd/profile_units.h"
#include "cli/output_file.h"
#include "cli/signal_loop.h"
#include "core/agent.h"
#include "core/profiling.h"
#include "encode/flame.h"
#include "encode/pprof.h"
#include "profile/runtime_hints.h"
#include "query/unit_lookup.h"

#define BEGINNING_POLL_MS 5
#define BEGINNING_PATIENCE_NS (60 * NS_PER_SECOND)
#define PROGRESS_EVERY_MS 200
#define FINISH_PATIENCE_NS (60 * NS_PER_SECOND)

struct session {
	const struct invocation *invocation;
	struct profile_options options;
	struct signal_loop signals;
	struct agent *agent;
	struct profiling *profiling;
	struct profile_units units;
	struct buf ignored; /* cgroup ids */
	struct profile *profile;
};

static void session_done(struct session *session)
{
	profile_unref(session->profile);
	buf_done(&session->ignored);
	agent_free(session->agent);
	profile_units_done(&session->units);
	signal_loop_done(&session->signals);
}

static int choose_units(struct session *session, struct error *error)
{
	struct profiling *profiling = session->profiling;

	cgroup_owner_cache_update(&profiling->owner_cache, profiling->units, UINT64_MAX);
	return profile_units_choose(&session->units, &profiling->owner_cache, error);
}

static void ignore_unless_chosen(uint64_t cgroup_id, const struct labels *labels, void *context)
{
	struct session *session = context;

	if (!profile_units_find(&session->units, labels))
		buf_add(&session->ignored, &cgroup_id, sizeof(cgroup_id));
}

static int await_beginning(struct session *session, struct error *error)
{
	uint64_t deadline_ns = clock_monotonic_ns() + BEGINNING_PATIENCE_NS;
	struct profiler_report report = {};

	while (!report.has_begun && !session->signals.stopping &&
	       loop_step(session->signals.loop, BEGINNING_POLL_MS) >= 0) {
		if (clock_monotonic_ns() > deadline_ns)
			return error_set(error, -ETIMEDOUT,
					 "sampling did not begin: reading the processes' mappings "
					 "has taken a minute; one may be stuck on a file system");
		profiler_report(session->profiling->profiler, &report);
	}
	return 0;
}

static bool is_off_cpu(const struct session *session)
{
	return session->options.profiler.sampling.only_waits;
}

static int start_agent(struct session *session, struct error *error)
{
	struct config *config = &session->units.config;

	config->usage.enabled = config->counters.enabled = config->cadvisor.enabled = false;
	config->profile.frequency = session->options.profiler.sampling.frequency;
	return agent_new(is_off_cpu(session) ? AGENT_SAMPLE_WAITS : AGENT_NAME, config,
			 &session->invocation->flags, session->signals.loop, &session->agent,
			 error);
}

static int start(struct session *session, struct error *error)
{
	const struct invocation *invocation = session->invocation;
	struct profiler_options *options = &session->options.profiler;
	int err = signal_loop_init(&session->signals, error);

	if (err == 0)
		err = profile_units_init(&session->units, invocation, session->signals.signal_fd,
					 error);
	if (err == 0)
		err = start_agent(session, error);
	if (err < 0)
		return err;
	status_announce(agent_status(session->agent), true);
	session->profiling = agent_profiling(session->agent);
	err = choose_units(session, error);
	if (err < 0)
		return err;
	cgroup_owner_cache_list(&session->profiling->owner_cache, ignore_unless_chosen, session);
	options->ignored = (const uint64_t *)session->ignored.data;
	options->ignored_count = session->ignored.size / sizeof(uint64_t);
	err = profiling_start(session->profiling, invocation->config, options, error);
	err = err ?: await_beginning(session, error);
	if (err < 0 || !is_off_cpu(session))
		return err;
	/* Of the waits in progress, the time until now is not part of the profile. */
	agent_count_waits(session->agent);
	wait_sampler_forget(&session->profiling->wait_sampler);
	return 0;
}

static void show_progress(const struct session *session, uint64_t elapsed_ns)
{
	struct profiler_report report;

	profiler_report(session->profiling->profiler, &report);
	/* The cursor goes back to the start, so that a log line overwrites this one. */
	fprintf(stderr, "\033[K%.1f of %g s, %" PRIu64 " samples; Ctrl-C ends early\r",
		(double)elapsed_ns / 1e9, (double)session->options.duration_ns / 1e9,
		report.figures[PROFILER_SAMPLES]);
}

/* Returns how long it did. */
static uint64_t sample(struct session *session)
{
	uint64_t start_ns = clock_monotonic_ns(), elapsed_ns = 0, shown_ns = 0, counted_ns = 0;
	uint64_t duration_ns = session->options.duration_ns;
	const struct signal_loop *signals = &session->signals;
	bool has_terminal = isatty(STDERR_FILENO);

	log_info("sampling %s at %u Hz for %g s", profiler_event(session->profiling->profiler),
		 session->options.profiler.sampling.frequency, (double)duration_ns / 1e9);
	while (elapsed_ns < duration_ns && !signals->stopping && !signals->hung_up) {
		if (has_terminal && elapsed_ns >= shown_ns) {
			show_progress(session, elapsed_ns);
			shown_ns = elapsed_ns + PROGRESS_EVERY_MS * NS_PER_MS;
		}
		if (loop_step(signals->loop, (int)MIN(howmany(duration_ns - elapsed_ns, NS_PER_MS),
						      PROGRESS_EVERY_MS)) < 0)
			break;
		elapsed_ns = clock_monotonic_ns() - start_ns;
		/* Disks and memory are blamed by who used them in the same second, as for `why`. */
		if (is_off_cpu(session) && elapsed_ns - counted_ns >= NS_PER_SECOND) {
			agent_count_waits(session->agent);
			counted_ns = elapsed_ns;
		}
	}
	fputs(has_terminal ? "\033[K" : "", stderr);
	return elapsed_ns;
}

/* Names the chosen units' stacks, and leaves the others out. */
static int finish(struct session *session, uint64_t duration_ns, struct error *error)
{
	struct profiling *profiling = session->profiling;
	struct profile *profile;

	agent_count_waits(session->agent);
	profiler_finish(profiling->profiler, FINISH_PATIENCE_NS);
	agent_settle_names(session->agent);
	profile = session->profile =
		profiling_take(profiling, is_off_cpu(session) ? PROFILE_OFF_CPU : PROFILE_ON_CPU);
	if (!profile)
		return error_no_memory(error);
	profile->duration_ns = duration_ns;
	/* Units may have come that go by the name too. If that makes it ambiguous, they stay out.
	 */
	if (choose_units(session, error) == -ENOMEM)
		return -ENOMEM;
	cgroup_owner_cache_label(&profiling->owner_cache, profiling->units, profile);
	for (size_t i = 0; i < profile_count(profile, owners); i++) {
		struct profile_owner *owner = &profile_owners(profile)[i];
		const struct frame_unit *unit = profile_units_find(&session->units, owner->labels);
		char name[UNIT_NAME_SIZE];

		labels_unref(TAKE_PTR(owner->labels));
		if (unit) {
			owner->labels = labels_ref(unit->labels);
			owner->name = profile_intern(profile, unit_name(unit, name));
		}
	}
	return 0;
}

static void report_losses(const struct profiler_report *report)
{
	static const char *const texts[PROFILER_FIGURES] = {
		[PROFILER_LOST] = "records lost in full rings; lower --frequency or --stack-size",
		[PROFILER_THROTTLED] = "times throttled by the kernel; lower --frequency",
		[PROFILER_QUEUE_FULL] =
			"records lost in a full queue; lower --frequency or --stack-size",
		[PROFILER_CUT_SHORT] = "stacks cut short by a full queue; lower --frequency",
		[PROFILER_LATE] = "records handled out of order",
		[PROFILER_STACKS_FULL] = "samples kept without their stacks, for lack of memory",
		[PROFILER_BAD_FILES] = "files left without symbols, as they crashed the parser",
	};

	for (enum profiler_figure figure = 0; figure < PROFILER_FIGURES; figure++)
		if (texts[figure] && report->figures[figure] > 0)
			log_warning("%" PRIu64 " %s", report->figures[figure], texts[figure]);
	if (report->has_several_guests)
		log_warning("several virtual machines ran, and --guestkallsyms is right for only "
			    "one of them; name its unit");
}

static int encode(const struct session *session, struct buf *out)
{
	const struct invocation *invocation = session->invocation;
	const struct profile *profile = session->profile;
	char title[512], printable[sizeof(title)];

	if (session->options.format == PROFILE_PPROF)
		return pprof_encode(profile, out);
	if (session->options.format == PROFILE_FOLDED)
		return folded_encode(profile, out);
	snprintf(title, sizeof(title), "%.200s%s%.100s: %s at %u Hz for %.1f s",
		 invocation->argument ?: "", invocation->argument ? " on " : "",
		 invocation->config->node, profiler_event(session->profiling->profiler),
		 profile->frequency, (double)profile->duration_ns / 1e9);
	return flame_graph_encode(profile, text_printable(printable, sizeof(printable), title),
				  out);
}

static void report_result(const struct session *session)
{
	const char *path = session->options.output;
	const char *subject = session->invocation->argument ?: "the node's tasks";
	uint64_t samples = profile_samples(session->profile);

	if (samples == 0 && is_off_cpu(session))
		log_warning("no samples: %s did not wait for long, and idle sleep is no wait",
			    subject);
	else if (samples == 0)
		log_warning("no samples: %s did not run%s, or the event did not happen", subject,
			    excluded_cpus()->end ? " outside the isolated and excluded CPUs" : "");
	else if (is_off_cpu(session))
		log_info("%.3f s of waiting%s%s", (double)profile_weight(session->profile) / 1e9,
			 path ? " written to " : "", path ?: "");
	else
		log_info("%" PRIu64 " samples%s%s", samples, path ? " written to " : "",
			 path ?: "");
}

static int run_session(struct session *session, struct error *error)
{
	_cleanup_(output_file_done) struct output_file output = {};
	_cleanup_(buf_done) struct buf bytes = {};
	const char *path = session->options.output;
	int err = output_file_open(&output, path, error);

	err = err ?: start(session, error);
	err = err ?: finish(session, sample(session), error);
	if (err < 0)
		return err;
	report_losses(&session->profiling->report);
	if (session->profiling->wait_sampler.lost > 0)
		log_warning("%" PRIu64
			    " samples of waits are missing, as too many had no stack; name a unit",
			    session->profiling->wait_sampler.lost);
	runtime_hints_log(session->profile);
	if (encode(session, &bytes) < 0)
		return error_no_memory(error);
	err = output_file_write(&output, &bytes, error);
	if (err == 0)
		report_result(session);
	return err;
}

static int profile(const struct invocation *invocation)
{
	_cleanup_(session_done) struct session session = { invocation };
	struct error error;
	int err = profile_options_read(invocation, &session.options);

	if (err < 0)
		return err == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	err = run_session(&session, &error);
	return err == -EPIPE ? EXIT_FAILURE : command_status(err, &error);
}

const struct command profile_command = {
	.name = "profile",
	.argument = "[UNIT]",
	.summary = "Sample call stacks, for pprof or a flame graph",
	.options = {
		{ "off-cpu", NULL, "sample where it waits, and for whom, in place of where it runs" },
		{ "duration", "TIME", "how long to sample (10s)" },
		{ "frequency", "HZ", "samples a second on each CPU (99)" },
		{ "event", "EVENT", "what to sample (cycles, else cpu-clock)" },
		{ "call-graph", "METHOD", "dwarf unwinds a copy of the stack, lbr asks the CPU (dwarf)" },
		{ "stack-size", "SIZE", "how much stack to copy for unwinding, up to 56KiB (16KiB)" },
		{ "guestkallsyms", "FILE", "a virtual machine's /proc/kallsyms, to name its kernel" },
		{ "format", "FORMAT", "pprof, folded or svg (by the file's ending, else pprof)" },
		{ "output", "FILE", "where to write it (stdout)" },
	},
	.run = profile,
};

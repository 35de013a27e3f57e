/* Starts and stops the agent's parts, and passes news of units between them. */
#include "core/agent_state.h"

#include <malloc.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/diagnose.h"
#include "base/excluded_cpus.h"
#include "core/descriptors.h"
#include "discovery/mounts.h"

static void on_unit_added(void *context, struct unit *unit)
{
	struct agent *agent = context;

	tagging_add(agent->tagging, unit);
	sources_unit_added(&agent->sources, unit);
	if (unit->origin == UNIT_BORN)
		recorder_event(&agent->frames.recorder, unit, EVENT_STARTED, 1);
}

static void on_unit_changed(void *context, struct unit *unit)
{
	sources_unit_changed(&((struct agent *)context)->sources, unit);
}

static void on_unit_ended(void *context, struct unit *unit)
{
	struct agent *agent = context;

	sources_unit_ended(&agent->sources, unit);
	recorder_event(&agent->frames.recorder, unit, EVENT_ENDED, 1);
}

static void sync_units(const struct source_env *env)
{
	discovery_sync(((struct agent *)env->core)->discovery);
}

static const char *cgroup_path(const struct source_env *env, uint64_t id)
{
	return discovery_cgroup_path(((struct agent *)env->core)->discovery, id);
}

static struct labels *agent_labels(const struct config *config)
{
	_cleanup_free_ struct label *items = calloc(config->labels.count + 1, sizeof(*items));

	if (!items)
		return NULL;
	items[0] = (struct label){ "node", config->node };
	for (size_t i = 0; i < config->labels.count; i++)
		items[i + 1] = (struct label){ config->labels.items[i].name,
					       config->labels.items[i].value };
	return labels_new(items, config->labels.count + 1);
}

static void report_excluded_cpus(struct component *component)
{
	_cleanup_(buf_done) struct buf list = {};

	cpus_format(excluded_cpus(), &list);
	if (list.size > 0)
		component_raise(
			component, "CPUs", PROBLEM_CPU_EXCLUDED,
			"CPU %s is isolated or in cpus.exclude, so it has no counters and no "
			"profiles",
			list.data);
}

static int start_model(struct agent *agent, const struct config_flags *flags, struct error *error)
{
	int err;

	status_init(&agent->status);
	agent->component = status_component(&agent->status, "config");
	agent->pool = pool_new();
	agent->labels = agent_labels(agent->config);
	agent->store = series_store_new(agent->pool, agent->labels);
	if (units_init(&agent->units) < 0 ||
	    recorder_init(&agent->frames.recorder, &agent->units) < 0 || !agent->component ||
	    !agent->pool || !agent->labels || !agent->store)
		return error_no_memory(error);
	component_set(agent->component, COMPONENT_ACTIVE, "%s; node %s, collected every %gs",
		      flags->file ?: "the defaults", agent->config->node,
		      (double)agent->config->interval_ns / 1e9);
	report_excluded_cpus(agent->component);

	agent->stats = (struct stats){ &agent->status, agent->store, agent->pool };
	if (stats_configure(&agent->stats, agent->config->stats) < 0)
		return error_no_memory(error);

	agent->snapshot_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	err = agent->snapshot_fd < 0 ? -errno : collect_start(agent);
	if (err == 0 && agent->mode == AGENT_SERVE)
		reload_start(agent, flags);
	return err < 0 ? error_set(error, err, "cannot set up the event loop: %s", ERRNO_TEXT(err))
		       : 0;
}

static int start_sinks(struct agent *agent, struct error *error)
{
	struct sink_env env = {
		.config = agent->config,
		.store = agent->store,
		.snapshot_fd = agent->snapshot_fd,
		.check_only = agent->mode == AGENT_CHECK,
	};

	if (!agent_runs_as_configured(agent))
		return 0;
	return sinks_start(&agent->sinks, &env, &agent->status, error);
}

static int start_discovery(struct agent *agent, struct error *error)
{
	struct tagging_env tagging = {
		.config = agent->config,
		.agent_labels = agent->labels,
		.cgroupfs = &agent->cgroupfs,
		.units = &agent->units,
		.store = agent->store,
		.loop = agent->loop,
		.status = &agent->status,
		.await_api = agent->mode != AGENT_SERVE,
		.unit_changed = on_unit_changed,
		.context = agent,
	};
	struct discovery_env discovery = {
		.config = agent->config,
		.cgroupfs = &agent->cgroupfs,
		.units = &agent->units,
		.loop = agent->loop,
		.store = agent->store,
		.component = status_component(&agent->status, "discovery"),
		.listener = { on_unit_added, on_unit_ended, agent, on_unit_changed },
	};
	int err = discovery.component ? mounts_find(agent->config, &agent->cgroupfs, error)
				      : error_no_memory(error);

	err = err ?: tagging_new(&tagging, &agent->tagging, error);
	if (err < 0)
		return err;
	tagging_add(agent->tagging, agent->units.other);
	if (!agent->units.other->tagged)
		return error_no_memory(error);
	tagging_add(agent->tagging, agent->units.agent);
	err = discovery_new(&discovery, &agent->discovery, error);
	if (err == 0)
		tagging_await(agent->tagging);
	return err;
}

static int start_sources(struct agent *agent, struct error *error)
{
	struct source_env env = {
		.config = agent->config,
		.cgroupfs = &agent->cgroupfs,
		.units = &agent->units,
		.recorder = &agent->frames.recorder,
		.store = agent->store,
		.loop = agent->loop,
		.wait_sampler = &agent->profiling.wait_sampler,
		.shared = &agent->shared,
		.sync_units = sync_units,
		.cgroup_path = cgroup_path,
		.core = agent,
	};

	agent->shared.is_for_long = agent_runs_as_configured(agent);
	return sources_start(&agent->sources, &env, &agent->status) < 0 ? error_no_memory(error)
									: 0;
}

/* The kinds of wait must know of an off-CPU profile when they load their programs. */
static int start_wait_sampler(struct agent *agent, struct error *error)
{
	const struct config *config = agent->config;

	if (agent->mode == AGENT_SAMPLE_WAITS)
		return wait_sampler_start(&agent->profiling.wait_sampler, config->profile.frequency,
					  config->paths.proc, error);
	if (agent_runs_as_configured(agent))
		profiling_configure_waits(&agent->profiling, config);
	return 0;
}

static int start_profiling(struct agent *agent, struct error *error)
{
	struct profiling *profiling = &agent->profiling;

	if (agent->mode == AGENT_MEASURE)
		return 0;
	profiling->cgroupfs = &agent->cgroupfs;
	profiling->units = &agent->units;
	profiling->store = agent->store;
	profiling->component = status_component(&agent->status, "profile");
	if (!profiling->component)
		return error_no_memory(error);
	if (agent_runs_as_configured(agent))
		profiling_configure(profiling, agent->config);
	return 0;
}

int agent_new(enum agent_mode mode, const struct config *config, const struct config_flags *flags,
	      struct loop *loop, struct agent **ret, struct error *error)
{
	_cleanup_(agent_freep) struct agent *agent = calloc(1, sizeof(*agent));
	int err;

	if (!agent)
		return error_no_memory(error);
	agent->mode = mode;
	agent->config = agent->first_config = config;
	agent->loop = loop;
	agent->snapshot_fd = -1;
	descriptors_raise_limit();
	/* A fixed threshold gives libbpf's copies of the kernel's BTF back when they are freed. */
	mallopt(M_MMAP_THRESHOLD, 128 * 1024);

	/* Sinks first: a port or spool that is taken should stop us before anything is attached. */
	err = start_model(agent, flags, error);
	err = err ?: start_sinks(agent, error);
	err = err ?: start_discovery(agent, error);
	err = err ?: start_wait_sampler(agent, error);
	if (mode != AGENT_NAME)
		err = err ?: start_sources(agent, error);
	err = err ?: start_profiling(agent, error);
	/* The libraries report a file that they could not open as one that is not there. */
	if (err < 0 && descriptors_spare(DESCRIPTORS_FEW) < DESCRIPTORS_FEW)
		return error_set(error, -EMFILE, "cannot start: %s", ERRNO_TEXT(-EMFILE));
	if (err < 0)
		return err;
	collect_configure(agent, NULL);
	agent->status.is_collecting = true;
	collect_batch(agent, false);
	*ret = TAKE_PTR(agent);
	return 0;
}

void agent_free(struct agent *agent)
{
	if (!agent)
		return;
	/* This counts the waits in progress, whose stacks the profiler takes as it ends. */
	if (agent->mode == AGENT_SERVE && agent->profiling.wait_sampler.frequency)
		agent_count_waits(agent);
	profiling_wind_down(&agent->profiling);
	if (agent->mode == AGENT_SERVE && agent->batches > 0)
		collect_batch(agent, true);
	if (agent->batches > 0)
		stats_summarize(&agent->stats);
	stats_done(&agent->stats);
	agent->status.announced = false;
	profiling_done(&agent->profiling);
	sources_stop(&agent->sources);
	wait_sampler_stop(&agent->profiling.wait_sampler);
	discovery_free(agent->discovery);
	tagging_free(agent->tagging);
	sinks_stop(&agent->sinks);

	config_watch_done(&agent->config_watch);
	watch_done(&agent->interval_timer);
	watch_done(&agent->second_timer);
	watch_done(&agent->snapshot_request);
	watch_done(&agent->snapshot_timer);
	closep(&agent->snapshot_fd);
	frames_done(&agent->frames);
	frame_unref(agent->untaken);
	series_store_free(agent->store);
	units_done(&agent->units);
	cgroupfs_done(&agent->cgroupfs);
	status_done(&agent->status);
	labels_unref(agent->labels);
	pool_free(agent->pool);
	config_free(agent->reloaded);
	free(agent);
}

struct profiling *agent_profiling(struct agent *agent)
{
	return &agent->profiling;
}

struct status *agent_status(struct agent *agent)
{
	return &agent->status;
}

/* One turn of the agent: sources to a frame, frames to the series, and both to the sinks. */
#include "core/agent_state.h"

#include <fnmatch.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/code_pages.h"
#include "core/descriptors.h"
#include "core/label_limits.h"

/* A little over the default interval, whose collections then do it all. */
#define FULL_READING_EVERY_NS (10500 * NS_PER_MS)
#define TRIM_EVERY_BATCHES 64
/* After this many units have gone, memory is trimmed more often, until the sinks have let go too.
 */
#define CHURN_UNITS 256
#define CHURN_TRIM_EVERY_NS (2 * NS_PER_SECOND)
#define CHURN_TRIM_FOR_NS (45 * NS_PER_SECOND)
/* Any user of the node can ask for snapshots, so they get a twentieth of our time at most. */
#define SNAPSHOT_REST_FACTOR 20
/* A command needs one at its start and one at its end, so this many more may come without a rest.
 */
#define SNAPSHOT_BURST 3
#define SNAPSHOT_REST_MIN_NS (100 * NS_PER_MS)

static DEFINE_METRIC(metric_build) = {
	.name = "cgmeter_agent_build_info",
	.help = "1, with the agent's version.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "version" },
};

static DEFINE_METRIC(metric_collections) = {
	.name = "cgmeter_agent_collections_total",
	.help = "Intervals that the agent has collected.",
	.unit = "{collection}",
};

/* Standing still, its counts of losses and costs would pass for those of a healthy source. */
static void retire_disabled(struct agent *agent)
{
	const struct component *component;

	TAILQ_FOREACH(component, &agent->status.components, link)
		if (component->state == COMPONENT_DISABLED)
			series_store_retire_source(agent->store, component->name);
}

static void end_frame(struct agent *agent, struct reading_time time, bool is_full)
{
	/* The first has what units used before the agent started, which belongs to no time. */
	bool is_first = agent->frames.full_reading_ns == 0;
	_cleanup_(frame_unrefp) struct frame *frame =
		frames_cut(&agent->frames, &agent->sources, &agent->status, time, is_full);

	if (!frame || is_first)
		return;
	sinks_submit_frame(&agent->sinks, frame);
	if (agent->mode == AGENT_MEASURE)
		frame_accumulate(&agent->untaken, frame);
}

/* The waits come first: they tell which units have a limit that is worth reading. */
static void read_everything(struct agent *agent, bool is_last)
{
	struct reading_time time = reading_time_now();

	discovery_prepare(agent->discovery);
	agent->shared.is_current = false;
	sources_collect(&agent->sources, true);
	sources_collect(&agent->sources, false);
	tagging_collect(agent->tagging, is_last);
	end_frame(agent, time, true);
}

void collect_sources(struct agent *agent, bool is_last)
{
	read_everything(agent, is_last);
	frames_export(&agent->frames, agent->store);
	sources_export(&agent->sources);
	profiling_collect(&agent->profiling);
	sinks_report(&agent->sinks);
	stats_collect(&agent->stats);
	descriptors_report(agent->component);
	retire_disabled(agent);
	status_export(&agent->status, agent->store);
	series_store_set(agent->store, NULL, &metric_build, VALUES(CGMETER_VERSION), 1);
}

static void free_ended_units(struct agent *agent)
{
	struct unit *unit, *next;

	for (unit = TAILQ_FIRST(&agent->units.list); unit; unit = next) {
		next = TAILQ_NEXT(unit, link);
		if (!unit->ended || !unit->tagged ||
		    ++unit->batches_since_end < UNIT_LINGER_BATCHES)
			continue;
		series_store_release(agent->store, unit);
		units_remove(&agent->units, unit);
		if (++agent->freed_units % CHURN_UNITS == 0)
			agent->trim_until_ns = clock_monotonic_ns() + CHURN_TRIM_FOR_NS;
	}
}

/* The allocator keeps what is freed in the middle of its heap until it is asked to give it back. */
static void trim_memory(struct agent *agent)
{
	uint64_t now_ns = clock_monotonic_ns();

	if (agent->batches % TRIM_EVERY_BATCHES != 1 &&
	    (now_ns > agent->trim_until_ns || now_ns - agent->trimmed_at_ns < CHURN_TRIM_EVERY_NS))
		return;
	agent->trimmed_at_ns = now_ns;
	pool_trim(agent->pool);
	malloc_trim(0);
	if (agent->batches == 1 && agent->mode == AGENT_SERVE)
		code_pages_release();
}

static void submit_profile(struct profile *profile, void *context)
{
	sinks_submit_profile(context, profile);
}

void collect_last_profiles(struct agent *agent)
{
	agent_count_waits(agent);
	profiling_wind_down(&agent->profiling);
	collect_sources(agent, false);
	profiling_deliver(&agent->profiling, true, submit_profile, &agent->sinks);
}

void collect_batch(struct agent *agent, bool is_last)
{
	_cleanup_(batch_unrefp) struct batch *batch = NULL;

	collect_sources(agent, is_last);
	/* The first batch makes the agent ready, and by then its log should say what runs. */
	if (agent->mode == AGENT_SERVE && !agent->status.announced)
		status_announce(&agent->status, false);
	profiling_deliver(&agent->profiling, is_last, submit_profile, &agent->sinks);
	series_store_add(agent->store, NULL, &metric_collections, NULL, 1);
	batch = series_store_batch(agent->store, clock_wall_ms());
	if (!batch)
		return;
	sinks_submit(&agent->sinks, batch);
	discovery_age(agent->discovery);
	free_ended_units(agent);
	agent->batches++;
	trim_memory(agent);
}

struct frame *agent_take_frame(struct agent *agent)
{
	read_everything(agent, false);
	return TAKE_PTR(agent->untaken);
}

void agent_settle_names(struct agent *agent)
{
	collect_sources(agent, true);
}

void agent_count_waits(struct agent *agent)
{
	sources_collect(&agent->sources, true);
}

/* The kinds of wait must load their programs again to use it. */
static void start_wait_sampler_late(struct agent *agent)
{
	collect_last_profiles(agent);
	sources_stop_waits(&agent->sources);
	profiling_configure_waits(&agent->profiling, agent->config);
	sources_reconfigure(&agent->sources, agent->config);
	profiling_configure(&agent->profiling, agent->config);
}

static void on_interval(void *context)
{
	struct agent *agent = context;

	collect_batch(agent, false);
	sources_retry(&agent->sources);
	reload_retry(agent);
	if (profiling_can_retry_waits(&agent->profiling, agent->config))
		start_wait_sampler_late(agent);
	if (retry_is_due(&agent->profiling.retry))
		profiling_configure(&agent->profiling, agent->config);
}

static void await_second(struct agent *agent)
{
	watch_set_timer(&agent->second_timer, clock_until_next_second_ns(), 0);
}

/* A wake-up that is late by less than a second does not move the ones after it. */
static uint64_t next_collection_ns(const struct agent *agent, uint64_t now_ns)
{
	uint64_t second_began_ns = now_ns - clock_read_ns(CLOCK_REALTIME) % NS_PER_SECOND;

	return second_began_ns + agent->config->interval_ns;
}

/* Frames end on the wall clock's seconds, so that the history can add them up to its minutes. */
static void on_second(void *context)
{
	struct agent *agent = context;
	struct reading_time time = reading_time_now();

	await_second(agent);
	if (agent->collect_at_ns && time.monotonic_ns + NS_PER_SECOND / 2 > agent->collect_at_ns) {
		agent->collect_at_ns = next_collection_ns(agent, time.monotonic_ns);
		on_interval(agent);
		return;
	}
	if (!sinks_want_frames(&agent->sinks))
		return;
	if (time.monotonic_ns - agent->frames.full_reading_ns > FULL_READING_EVERY_NS) {
		read_everything(agent, false);
		return;
	}
	discovery_sync(agent->discovery);
	sources_collect(&agent->sources, true);
	end_frame(agent, time, false);
}

static void on_snapshot_due(void *context)
{
	struct agent *agent = context;
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), rest_ns, now_ns;

	read_everything(agent, false);
	rest_ns = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * SNAPSHOT_REST_FACTOR;
	now_ns = clock_monotonic_ns();
	agent->rested_at_ns = MAX(agent->rested_at_ns, now_ns) + rest_ns;
	agent->next_snapshot_ns =
		MAX(now_ns + SNAPSHOT_REST_MIN_NS,
		    agent->rested_at_ns - MIN(agent->rested_at_ns, SNAPSHOT_BURST * rest_ns));
}

static void on_snapshot_request(void *context)
{
	struct agent *agent = context;
	uint64_t now_ns = clock_monotonic_ns();
	eventfd_t requests;

	eventfd_read(agent->snapshot_fd, &requests);
	if (now_ns < agent->next_snapshot_ns) {
		watch_set_timer(&agent->snapshot_timer, agent->next_snapshot_ns - now_ns, 0);
		return;
	}
	watch_set_timer(&agent->snapshot_timer, 0, 0);
	on_snapshot_due(agent);
}

int collect_start(struct agent *agent)
{
	watch_timer(&agent->interval_timer, agent->loop, on_interval, agent);
	watch_timer(&agent->second_timer, agent->loop, on_second, agent);
	watch_timer(&agent->snapshot_timer, agent->loop, on_snapshot_due, agent);
	await_second(agent);
	return watch_fd(&agent->snapshot_request, agent->loop, agent->snapshot_fd,
			on_snapshot_request, agent);
}

static bool is_dropped(const struct string_list *patterns, const struct metric *metric,
		       const char *suffix)
{
	char name[128];

	snprintf(name, sizeof(name), "%s%s", metric->name, suffix);
	for (size_t i = 0; i < patterns->count; i++)
		if (fnmatch(patterns->items[i], name, 0) == 0)
			return true;
	return false;
}

static unsigned int dropped_parts(const struct string_list *patterns, const struct metric *metric)
{
	if (is_dropped(patterns, metric, ""))
		return PART_VALUE | PART_BUCKETS | PART_SUM | PART_COUNT;
	if (metric->type != METRIC_HISTOGRAM)
		return 0;
	return (is_dropped(patterns, metric, "_bucket") ? PART_BUCKETS : 0) |
	       (is_dropped(patterns, metric, "_sum") ? PART_SUM : 0) |
	       (is_dropped(patterns, metric, "_count") ? PART_COUNT : 0);
}

/* A collection that falls on the wall clock's second ends that second's frame too. */
static void set_interval(struct agent *agent, uint64_t interval_ns)
{
	bool is_whole_seconds = interval_ns % NS_PER_SECOND == 0;

	agent->collect_at_ns = is_whole_seconds ? clock_monotonic_ns() + interval_ns : 0;
	watch_set_timer(&agent->interval_timer, is_whole_seconds ? 0 : interval_ns, interval_ns);
}

void collect_configure(struct agent *agent, const struct config *old)
{
	const struct config *config = agent->config;

	metrics_for_each(metric)
		series_store_drop(agent->store, metric,
				  dropped_parts(&config->metrics.drop, metric));
	if (old)
		series_store_review_culprits(agent->store);
	if (agent_runs_as_configured(agent))
		label_limits_check(agent->component, config, agent->labels,
				   !dropped_parts(&config->metrics.drop, &metric_container_info));
	if (!old || old->interval_ns != config->interval_ns)
		set_interval(agent, config->interval_ns);
}

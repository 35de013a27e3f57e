/* The agent's CPU time and memory. */
#include "core/stats.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

DEFINE_METRIC(metric_agent_cpu) = {
	.name = "cgmeter_agent_cpu_seconds_total",
	.help = "With stats: the agent's CPU time, by source or sink. What belongs to none is "
		"core.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "source" },
};

DEFINE_METRIC(metric_agent_memory) = {
	.name = "cgmeter_agent_resident_bytes",
	.help = "With stats: the agent's resident memory, shared libraries included.",
	.unit = "By",
	.type = METRIC_GAUGE,
};

DEFINE_METRIC(metric_agent_pool) = {
	.name = "cgmeter_agent_pool_bytes",
	.help = "With stats: the chunks that hold batches, by state: used or idle.",
	.unit = "By",
	.type = METRIC_GAUGE,
	.labels = { "state" },
};

/* A thread without a name of its own has that of the thread that started it. */
static const char *source_of_thread(const char *name)
{
	static const struct {
		const char *prefix, *source;
	} threads[] = {
		{ "cgmeter-push", "push" },	  { "cgmeter-spools", "push" },
		{ "cgmeter-profile", "profile" }, { "cgmeter-symbols", "locks" },
		{ "cgmeter-file", "textfile" },	  { "cgmeter-history", "history" },
		{ "cgmeter-links", "names" },	  { "cgmeter-names", "names" },
		{ "pod-watch", "kubernetes" },	  { "MHD-", "scrape" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		if (text_after(name, threads[i].prefix))
			return threads[i].source;
	return NULL;
}

/* What pthread_getcpuclockid() gives for a thread whose handle one has. 0 if it has ended. */
static uint64_t thread_cpu_ns(pid_t tid)
{
	const unsigned int scheduler_time_of_thread = 6;
	struct timespec time = {};

	clock_gettime((clockid_t)(~(unsigned int)tid << 3 | scheduler_time_of_thread), &time);
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t growth(const struct stats *stats, const struct thread_reading *now)
{
	for (size_t i = 0; i < STATS_THREADS_MAX; i++)
		if (stats->threads[i].tid == now->tid)
			return now->ns - MIN(stats->threads[i].ns, now->ns);
	return now->ns;
}

/* Returns the time that it charged. A thread's time after its last reading is left to `core`. */
static uint64_t read_threads(struct stats *stats, bool charge)
{
	_cleanup_(closedirp) DIR *tasks = opendir("/proc/self/task");
	struct thread_reading now[STATS_THREADS_MAX] = {};
	const struct dirent *entry;
	uint64_t charged_ns = 0;

	for (size_t count = 0; tasks && count < STATS_THREADS_MAX && (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		char path[32], name[32];
		const char *source;
		uint64_t ns;

		snprintf(path, sizeof(path), "%d/comm", tid);
		if (tid == getpid() ||
		    file_read_small(dirfd(tasks), path, name, sizeof(name)) < 0 ||
		    !(source = source_of_thread(name)))
			continue;
		now[count] = (struct thread_reading){ tid, thread_cpu_ns(tid) };
		ns = growth(stats, &now[count++]);
		if (charge)
			series_store_add(stats->store, NULL, &metric_agent_cpu, VALUES(source),
					 (double)ns);
		charged_ns += ns;
	}
	if (tasks)
		memcpy(stats->threads, now, sizeof(now));
	return charged_ns;
}

static void collect_cpu(struct stats *stats)
{
	uint64_t charged_ns = read_threads(stats, true), process_ns;
	struct component *component;

	TAILQ_FOREACH(component, &stats->status->components, link) {
		uint64_t ns = TAKE(component->stopwatch.ns, 0);
		uint64_t with_children_ns = ns + TAKE(component->child_ns, 0);

		if (with_children_ns > 0 || component->state == COMPONENT_ACTIVE)
			series_store_add(stats->store, NULL, &metric_agent_cpu,
					 VALUES(component->name), (double)with_children_ns);
		charged_ns += ns;
	}
	process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	series_store_add(stats->store, NULL, &metric_agent_cpu, VALUES("core"),
			 (double)(process_ns - TAKE(stats->process_ns, process_ns)) -
				 (double)charged_ns);
}

static void collect_memory(struct stats *stats)
{
	struct pool_use use = pool_use(stats->pool);
	char text[128];
	const char *resident;

	series_store_set(stats->store, NULL, &metric_agent_pool, VALUES("used"),
			 (double)(use.chunks - use.idle) * POOL_CHUNK_SIZE);
	series_store_set(stats->store, NULL, &metric_agent_pool, VALUES("idle"),
			 (double)use.idle * POOL_CHUNK_SIZE);
	if (file_read_small(AT_FDCWD, "/proc/self/statm", text, sizeof(text)) > 0 &&
	    (resident = strchr(text, ' ')))
		series_store_set(stats->store, NULL, &metric_agent_memory, NULL,
				 strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE));
}

void stats_collect(struct stats *stats)
{
	if (!stats->enabled)
		return;
	collect_cpu(stats);
	STOPWATCH_SCOPE(&stats->component->stopwatch);
	collect_memory(stats);
	bpf_stats_collect(&stats->bpf, stats->store);
}

static void start(struct stats *stats)
{
	struct component *component;

	TAILQ_FOREACH(component, &stats->status->components, link)
		component->child_ns = 0;
	stats->enabled = true;
	stats->since_ns = clock_monotonic_ns();
	stats->process_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	read_threads(stats, false);
	stopwatches_enable(true);
	component_set(stats->component, COMPONENT_ACTIVE, "the agent's own CPU time and memory");
	bpf_stats_start(&stats->bpf, stats->component);
}

int stats_configure(struct stats *stats, bool enabled)
{
	stats->component = status_component(stats->status, "stats");
	if (!stats->component)
		return -ENOMEM;
	if (enabled) {
		if (!stats->enabled)
			start(stats);
		return 0;
	}
	component_set(stats->component, COMPONENT_DISABLED, "switched off in the configuration");
	component_resolve(stats->component, NULL);
	if (stats->enabled) {
		series_store_retire_all(stats->store, &metric_agent_cpu, NULL);
		series_store_retire_all(stats->store, &metric_bpf_runs, NULL);
		series_store_retire_all(stats->store, &metric_bpf_time, NULL);
	}
	stats_done(stats);
	return 0;
}

void stats_done(struct stats *stats)
{
	if (!TAKE(stats->enabled, false))
		return;
	stopwatches_enable(false);
	closep(&stats->bpf.timing_fd);
}

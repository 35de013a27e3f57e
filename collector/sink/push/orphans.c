#include "sink/push/orphans.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "io/spool_dir.h"
#include "sink/push/settings.h"

#define SUBJECT "unused spools"
#define PERIOD_MAX_NS (60 * NS_PER_SECOND)

static DEFINE_METRIC(metric_orphaned) = {
	.name = "cgmeter_agent_spool_orphaned_bytes",
	.help = "Size of the spools of destinations that are no longer configured.",
	.unit = "By",
	.type = METRIC_GAUGE,
};

struct plan {
	char dir[PATH_MAX]; /* empty: there is none */
	struct spool_limits limits;
	uint64_t period_ns;
};

struct findings {
	uint64_t bytes;
	uint64_t lost; /* samples */
	char example[NAME_MAX + 1];
};

struct orphans {
	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	struct plan plan;
	struct findings findings;
	bool stopping;
};

struct survey {
	uint64_t bytes;
	int64_t written_ms;
};

static int survey_segment(_unused_ uint64_t segment, const struct stat *status, void *context)
{
	struct survey *survey = context;

	survey->bytes += status->st_size;
	survey->written_ms = MAX(survey->written_ms, (status->st_mtime + 1) * 1000);
	return 0;
}

/* Returns how many bytes stay. */
static uint64_t expire(const struct plan *plan, const char *path, struct findings *findings)
{
	_cleanup_(spool_freep) struct spool *spool = spool_new(path, &plan->limits);
	const struct spool_stats *stats;
	uint64_t lost = 0;

	/* Where nothing can be deleted, the same samples would be counted at each visit. */
	if (!spool || spool_dir_probe(path) < 0)
		return 0;
	spool_recover(spool);
	spool_expire(spool, clock_wall_ms());
	stats = spool_stats(spool);
	for (size_t i = 0; i < SPOOL_LOSS_COUNT; i++)
		lost += stats->lost[i];
	if (lost > 0)
		log_warning("push: deleted %" PRIu64 " samples from %s: they are older than "
			    "spool.max_age, and their destination is no longer configured",
			    lost, path);
	findings->lost += lost;
	return stats->disk_bytes;
}

static void visit(const struct plan *plan, const char *name, struct findings *findings)
{
	struct spool_dir dir = SPOOL_DIR_CLOSED;
	char path[PATH_MAX + NAME_MAX + 2];
	struct survey survey = {};

	snprintf(path, sizeof(path), "%s/%s", plan->dir, name);
	if (spool_dir_try(&dir, path) < 0)
		return;
	spool_dir_list(&dir, survey_segment, &survey);
	spool_dir_remove_if_empty(&dir, path);
	spool_dir_close(&dir);
	if (survey.written_ms &&
	    clock_wall_ms() - survey.written_ms > (int64_t)plan->limits.max_age_ms)
		survey.bytes = expire(plan, path, findings);
	findings->bytes += survey.bytes;
	if (survey.bytes > 0 && strcmp(name, findings->example) > 0)
		snprintf(findings->example, sizeof(findings->example), "%s", name);
}

static struct findings visit_all(const struct plan *plan)
{
	struct findings findings = {};
	DIR *dir = opendir(plan->dir);
	const struct dirent *entry;

	while (dir && (entry = readdir(dir)))
		if (push_is_spool_name(entry->d_name))
			visit(plan, entry->d_name, &findings);
	if (dir)
		closedir(dir);
	return findings;
}

static void *run(void *context)
{
	struct orphans *orphans = context;

	pthread_setname_np(pthread_self(), "cgmeter-spools");
	pthread_mutex_lock(&orphans->mutex);
	while (!orphans->stopping) {
		struct plan plan = orphans->plan;
		struct findings findings;
		struct timespec next;

		pthread_mutex_unlock(&orphans->mutex);
		findings = visit_all(&plan);
		next = clock_timespec(clock_monotonic_ns() + plan.period_ns);
		pthread_mutex_lock(&orphans->mutex);
		findings.lost += orphans->findings.lost;
		orphans->findings = findings;
		if (!orphans->stopping)
			pthread_cond_clockwait(&orphans->changed, &orphans->mutex, CLOCK_MONOTONIC,
					       &next);
	}
	pthread_mutex_unlock(&orphans->mutex);
	return NULL;
}

void orphans_reconfigure(struct orphans *orphans, const struct config *config)
{
	pthread_mutex_lock(&orphans->mutex);
	snprintf(orphans->plan.dir, sizeof(orphans->plan.dir), "%s", config->spool.dir ?: "");
	orphans->plan.limits = push_spool_limits(config);
	orphans->plan.period_ns = MIN(6 * config->interval_ns, PERIOD_MAX_NS);
	pthread_mutex_unlock(&orphans->mutex);
}

struct orphans *orphans_start(const struct config *config)
{
	_cleanup_free_ struct orphans *orphans = malloc(sizeof(*orphans));

	if (!orphans)
		return NULL;
	*orphans = (struct orphans){ .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	orphans_reconfigure(orphans, config);
	return pthread_create(&orphans->thread, NULL, run, orphans) ? NULL : TAKE_PTR(orphans);
}

void orphans_stop(struct orphans *orphans)
{
	if (!orphans)
		return;
	pthread_mutex_lock(&orphans->mutex);
	orphans->stopping = true;
	pthread_cond_signal(&orphans->changed);
	pthread_mutex_unlock(&orphans->mutex);
	pthread_join(orphans->thread, NULL);
	free(orphans);
}

void orphans_report(struct orphans *orphans, struct tally *tally, struct component *component)
{
	struct findings findings;

	pthread_mutex_lock(&orphans->mutex);
	findings = orphans->findings;
	orphans->findings.lost = 0;
	pthread_mutex_unlock(&orphans->mutex);

	tally_set(tally, NULL, &metric_orphaned, NULL, (double)findings.bytes);
	tally_lost(tally, "push", "spool_orphaned", findings.lost);
	if (findings.bytes == 0) {
		component_resolve(component, SUBJECT);
		return;
	}
	/* Only this thread writes the plan. */
	component_raise(
		component, SUBJECT, "spool_orphaned",
		"%s/%s holds unsent data for a destination that is no longer configured; it "
		"is sent if the destination comes back, and deleted after spool.max_age",
		orphans->plan.dir, findings.example);
}

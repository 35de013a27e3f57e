#include "source/locks/sites.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "source/locks/metrics.h"

#define SITES_MAX 1024
#define PEAKS_MAX 8
#define SCORE_HALF_LIFE_NS (5 * NS_PER_SECOND)
/* A command looks once an interval, so it has seen all of a site that was idle for this long. */
#define IDLE_INTERVALS 3
#define IDLE_MIN_NS (30 * NS_PER_SECOND)

DEFINE_METRIC(metric_lock_site_wait) = {
	.name = "cgmeter_lock_site_wait_seconds_total",
	.help = "Time that the unit waited for a kernel lock with one stack.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "site", "type", "caller", "lock", "stack" },
	.detail = true,
};

DEFINE_METRIC(metric_lock_site_certain) = {
	.name = "cgmeter_lock_site_certain_contentions_total",
	.help = "Times that the unit has waited at a site, at least.",
	.unit = "{wait}",
	.labels = { "site" },
	.detail = true,
};

DEFINE_METRIC(metric_lock_site_estimated) = {
	.name = "cgmeter_lock_site_estimated_contentions_total",
	.help = "Further waits at a site that its sampled short ones stand for.",
	.unit = "{wait}",
	.labels = { "site" },
	.detail = true,
};

DEFINE_METRIC(metric_lock_peak) = {
	.name = "cgmeter_lock_peak_seconds",
	.help = "The longest wait at a site, or without one of a type, since some drain.",
	.unit = "s",
	.divisor = 1e9,
	.type = METRIC_GAUGE,
	.labels = { "site", "type", "rank" },
	.detail = true,
};

DEFINE_METRIC(metric_lock_peak_drain) = {
	.name = "cgmeter_lock_peak_drain",
	.help = "The number of the drain that found a peak.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "site", "type", "rank" },
	.detail = true,
};

DEFINE_METRIC(metric_lock_drains) = {
	.name = "cgmeter_agent_lock_drains_total",
	.help = "Times that the lock maps were read.",
	.unit = "{drain}",
	.detail = true,
};

DEFINE_METRIC(metric_lock_last_drain) = {
	.name = "cgmeter_agent_lock_last_drain",
	.help = "The number of the last reading of the lock maps.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.detail = true,
};

struct peak {
	uint64_t wait_ns;
	uint64_t drain;
};

struct site {
	uint64_t key;
	/* Not pointers: a unit is freed without notice some time after its end. */
	uint64_t unit_id, unit_labels_hash;
	double score; /* its waits, fading */
	uint64_t active_at_ns;
	uint64_t first_drain;
	struct peak peaks[PEAKS_MAX + 1]; /* each later and lower than the one before */
	size_t peak_count;
	char id[17]; /* empty for a type as a whole */
	const char *type, *caller, *lock, *stack;
	char text[];
};

static struct unit *unit_of(const struct site *site, const struct source_env *env)
{
	struct unit *unit = units_find(env->units, site->unit_id);

	return unit->id == site->unit_id ? unit : NULL;
}

#define WAIT_VALUES(site) \
	VALUES((site)->id, (site)->type, (site)->caller, (site)->lock, (site)->stack)

/* The series of a unit that is gone live on in `other` if it was folded, or in its successor. */
static void retire(const struct site *site, const struct source_env *env,
		   const struct metric *metric, const char *const *values)
{
	tally_retire(env->tally, units_find(env->units, site->unit_id), metric, values);
	tally_retire_by_labels(env->tally, site->unit_labels_hash, metric, values);
}

static void site_end(struct site *site, const struct source_env *env)
{
	retire(site, env, &metric_lock_site_wait, WAIT_VALUES(site));
	retire(site, env, &metric_lock_site_certain, VALUES(site->id));
	retire(site, env, &metric_lock_site_estimated, VALUES(site->id));
	free(site);
}

static struct site *site_new(uint64_t key, const struct lock_names *names)
{
	const char *caller = names->caller ?: "", *lock = names->lock ?: "";
	struct site *site =
		calloc(1, sizeof(*site) + strlen(caller) + strlen(lock) + strlen(names->stack) + 3);
	char *text;

	if (!site)
		return NULL;
	site->key = key;
	site->type = names->type;
	site->caller = text = site->text;
	site->lock = text = stpcpy(text, caller) + 1;
	site->stack = text = stpcpy(text, lock) + 1;
	strcpy(text, names->stack);
	if (names->caller)
		snprintf(site->id, sizeof(site->id), "%016" PRIx64, key);
	return site;
}

static bool make_room(struct sites *sites, const struct source_env *env, double score)
{
	struct site *site, *weakest = NULL;

	if (sites->by_key.count < SITES_MAX)
		return true;
	if (score <= sites->weakest_score)
		return false;
	idmap_for_each(site, &sites->by_key)
		if (!weakest || site->score < weakest->score)
			weakest = site;
	if (!weakest)
		return false;
	sites->weakest_score = weakest->score;
	if (score <= weakest->score)
		return false;
	site_end(idmap_remove(&sites->by_key, weakest->key), env);
	return true;
}

static double step_down(const struct peak *peak)
{
	return (double)peak[0].wait_ns / (double)peak[1].wait_ns;
}

static void add_peak(struct site *site, struct peak peak)
{
	struct peak *peaks = site->peaks;
	size_t closest = 0;

	while (site->peak_count > 0 && peaks[site->peak_count - 1].wait_ns <= peak.wait_ns)
		site->peak_count--;
	if (site->peak_count > 0 && peaks[site->peak_count - 1].drain == peak.drain)
		return;
	peaks[site->peak_count++] = peak;
	if (site->peak_count <= PEAKS_MAX)
		return;
	/* Of the two that differ least, the higher stands for both. */
	for (size_t i = 1; i < PEAKS_MAX; i++)
		if (step_down(&peaks[i]) < step_down(&peaks[closest]))
			closest = i;
	peaks[closest + 1].wait_ns = peaks[closest].wait_ns;
	memmove(&peaks[closest], &peaks[closest + 1], (PEAKS_MAX - closest) * sizeof(*peaks));
	site->peak_count--;
}

static uint64_t drains_so_far(const struct source_env *env)
{
	return (uint64_t)tally_total(env->tally, NULL, &metric_lock_drains, NULL);
}

/* By path, as units of one path share their series. */
static uint64_t site_key(const struct unit *unit, const struct lock_names *names)
{
	uint64_t key = hash_text(hash_text(hash_seed(), unit->path), names->type);

	return hash_text(hash_text(key, names->lock), names->stack);
}

void sites_add(struct sites *sites, const struct source_env *env, struct unit *unit,
	       const struct lock_names *names, const struct site_gain *gain)
{
	struct site *site;
	uint64_t key;

	if (unit->folded)
		unit = env->units->other;
	key = site_key(unit, names);
	site = idmap_get(&sites->by_key, key);
	if (!site) {
		if (!make_room(sites, env, (double)gain->wait_ns))
			return;
		site = site_new(key, names);
		if (!site || idmap_put(&sites->by_key, key, site) < 0) {
			free(site);
			return;
		}
		site->first_drain = drains_so_far(env) + 1;
	}
	site->unit_id = unit->id;
	site->score += (double)gain->wait_ns;
	site->active_at_ns = clock_monotonic_ns();
	if (gain->max_ns > 0)
		add_peak(site, (struct peak){ gain->max_ns, drains_so_far(env) + 1 });
	if (!names->caller)
		return;
	tally_add(env->tally, unit, &metric_lock_site_wait, WAIT_VALUES(site),
		  (double)gain->wait_ns);
	tally_add(env->tally, unit, &metric_lock_site_certain, VALUES(site->id), gain->certain);
	tally_add(env->tally, unit, &metric_lock_site_estimated, VALUES(site->id), gain->estimated);
}

struct sweep {
	const struct source_env *env;
	uint64_t now_ns, idle_ns;
};

static bool end_if_idle(void *value, void *context)
{
	const struct sweep *sweep = context;
	struct site *site = value;

	if (unit_of(site, sweep->env) && sweep->now_ns - site->active_at_ns < sweep->idle_ns)
		return false;
	site_end(site, sweep->env);
	return true;
}

static void export_peaks(const struct site *site, const struct source_env *env, struct unit *unit)
{
	for (size_t i = 0; i < site->peak_count; i++) {
		char rank[32];

		/* A site that ends and returns must not overwrite the peaks that a window has seen.
		 */
		snprintf(rank, sizeof(rank), "%" PRIu64 ".%zu", site->first_drain, i + 1);
		tally_set(env->tally, unit, &metric_lock_peak, VALUES(site->id, site->type, rank),
			  (double)site->peaks[i].wait_ns);
		tally_set(env->tally, unit, &metric_lock_peak_drain,
			  VALUES(site->id, site->type, rank), (double)site->peaks[i].drain);
	}
}

void sites_export(struct sites *sites, const struct source_env *env)
{
	struct sweep sweep = { env, clock_monotonic_ns(),
			       MAX(IDLE_INTERVALS * env->config->interval_ns, IDLE_MIN_NS) };
	double fade = exp2(-(double)(sweep.now_ns - sites->exported_at_ns) / SCORE_HALF_LIFE_NS);
	struct site *site;

	idmap_prune(&sites->by_key, end_if_idle, &sweep);
	idmap_for_each(site, &sites->by_key) {
		struct unit *unit = unit_of(site, env);
		const struct labels *labels = tally_unit_labels(unit);

		if (labels)
			site->unit_labels_hash = labels->hash;
		export_peaks(site, env, unit);
		site->score *= fade;
	}
	sites->weakest_score = 0;
	sites->exported_at_ns = sweep.now_ns;
	tally_add(env->tally, NULL, &metric_lock_drains, NULL, 1);
	tally_set(env->tally, NULL, &metric_lock_last_drain, NULL, (double)drains_so_far(env));
}

void sites_done(struct sites *sites, const struct source_env *env)
{
	idmap_prune(&sites->by_key, end_if_idle, &(struct sweep){ .env = env });
	idmap_done(&sites->by_key);
}

#include "source/locks/waits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "model/blame.h"
#include "source/locks/metrics.h"

#define CALLERS_NAMED 3
#define WATCHED_SLACK_NS (60 * NS_PER_SECOND)
#define REST_VALUES VALUES(NULL, "other")

#define BOUND(factor) ((double)(LOCK_FIRST_BOUND_NS * (factor)) / 1e9)
static const double duration_bounds[LOCK_BUCKETS - 1] = {
	BOUND(1),
	BOUND(LOCK_BOUND_FACTOR),
	BOUND(LOCK_BOUND_FACTOR *LOCK_BOUND_FACTOR),
	BOUND(LOCK_BOUND_FACTOR *LOCK_BOUND_FACTOR *LOCK_BOUND_FACTOR),
};

DEFINE_METRIC(metric_lock_wait) = {
	.name = "cgmeter_lock_wait_seconds_total",
	.help = "Time that the unit's tasks waited for kernel locks, by type of lock.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "type" },
};

DEFINE_METRIC(metric_lock_contentions) = {
	.name = "cgmeter_lock_contentions_total",
	.help = "Times that the unit's tasks waited for a kernel lock, by type of lock.",
	.unit = "{wait}",
	.labels = { "type" },
};

static DEFINE_METRIC(metric_lock_duration) = {
	.name = "cgmeter_lock_wait_duration_seconds",
	.help = "How long single waits for a kernel lock took.",
	.unit = "s",
	.type = METRIC_HISTOGRAM,
	.divisor = 1e9,
	.bounds = duration_bounds,
	.bound_count = ARRAY_SIZE(duration_bounds),
};

DEFINE_METRIC(metric_lock_caller_wait) = {
	.name = "cgmeter_lock_caller_wait_seconds_total",
	.help = "Lock wait by the kernel function that asked for the lock: the unit's top callers, "
		"and other. Short waits are sampled.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "type", "caller", "lock" },
};

struct remainder {
	struct unit *unit;
	uint64_t wait_ns;
};

/* NULL if there is no memory. The pointer lasts until the next call. */
static struct remainder *remainder_of(struct waits *waits, struct unit *unit, uint32_t flags)
{
	uint64_t key = hash_u64(hash_u64(0, (uintptr_t)unit), flags);
	uintptr_t position = (uintptr_t)idmap_get(&waits->remainder_index, key);

	if (position == 0) {
		buf_add(&waits->remainders, &(struct remainder){ unit }, sizeof(struct remainder));
		position = waits->remainders.size / sizeof(struct remainder);
		if (waits->remainders.failed ||
		    idmap_put(&waits->remainder_index, key, (void *)position) < 0)
			return NULL;
	}
	return (struct remainder *)waits->remainders.data + position - 1;
}

static bool always(_unused_ void *value, _unused_ void *context)
{
	return true;
}

static void settle_remainders(struct waits *waits)
{
	const struct remainder *remainders = (const void *)waits->remainders.data;

	for (size_t i = 0; i < waits->remainders.size / sizeof(*remainders); i++)
		tally_add(waits->env->tally, remainders[i].unit, &metric_lock_caller_wait,
			  REST_VALUES, (double)remainders[i].wait_ns);
	buf_clear(&waits->remainders);
	idmap_prune(&waits->remainder_index, always, NULL);
}

static void prepare(void *context)
{
	struct waits *waits = context;

	settle_remainders(waits);
	waits->env->sync_units(waits->env);
}

/* Only a command reads sites, from its first snapshot on, and it takes one in each interval. */
static void add_to_site(struct waits *waits, struct unit *unit, const struct lock_names *names,
			const struct site_gain *gain)
{
	const struct source_env *env = waits->env;

	if (tally_had_snapshot_within(env->tally, env->config->interval_ns + WATCHED_SLACK_NS))
		sites_add(&waits->sites, env, unit, names, gain);
}

static void add_total(void *context, const struct lock_total *total)
{
	struct waits *waits = context;
	struct tally *tally = waits->env->tally;
	struct unit *unit = units_find(waits->env->units, total->entry.cgroup);
	struct lock_names names = { .type = lock_type_name(total->entry.flags) };
	uint64_t wait_ns = total->entry.wait_ns, counts[LOCK_BUCKETS], count = 0;
	struct remainder *remainder;

	for (int i = 0; i < LOCK_BUCKETS; i++)
		count += counts[i] = total->counts[i];
	waits->count += count;
	tally_add(tally, unit, &metric_lock_wait, VALUES(names.type), (double)wait_ns);
	tally_add(tally, unit, &metric_lock_contentions, VALUES(names.type), (double)count);
	tally_observe(tally, unit, &metric_lock_duration, NULL, counts, (double)wait_ns);
	if (total->holder)
		blame_unit(tally, unit, "lock", units_find(waits->env->units, total->holder),
			   wait_ns);
	else
		blame_cause(tally, unit, "lock", "unknown", wait_ns);
	add_to_site(waits, unit, &names,
		    &(struct site_gain){ .wait_ns = wait_ns, .max_ns = total->entry.max_ns });
	if (!waits->naming)
		return;
	remainder = remainder_of(waits, unit, total->entry.flags);
	if (remainder)
		remainder->wait_ns += wait_ns;
	else
		tally_add(tally, unit, &metric_lock_caller_wait, REST_VALUES, (double)wait_ns);
}

static struct site_gain gain_of(const struct lock_caller *caller)
{
	double count =
		(double)caller->long_count + (double)caller->short_count_parts / LOCK_COUNT_PARTS;
	double fewest = (double)caller->entry.wait_ns / (double)MAX(caller->entry.max_ns, 1);
	double certain = MIN(MAX((double)caller->long_count, fewest), count);

	return (struct site_gain){ caller->entry.wait_ns, certain, count - certain,
				   caller->entry.max_ns };
}

static void add_caller(void *context, const struct lock_caller *caller)
{
	struct waits *waits = context;
	struct unit *unit = units_find(waits->env->units, caller->entry.cgroup);
	struct remainder *remainder = remainder_of(waits, unit, caller->entry.flags);
	struct site_gain gain = gain_of(caller);
	struct lock_names names;

	naming_describe(waits->naming, caller, &names);
	if (!remainder || !names.caller)
		return;
	/* A drain can come between a program's addition to a total and that to its caller. */
	gain.wait_ns = MIN(gain.wait_ns, remainder->wait_ns);
	if (gain.wait_ns == 0)
		return;
	remainder->wait_ns -= gain.wait_ns;
	tally_add_ranked(waits->env->tally, unit, &metric_lock_caller_wait,
			 VALUES(names.type, names.caller, names.lock), REST_VALUES, CALLERS_NAMED,
			 (double)gain.wait_ns);
	add_to_site(waits, unit, &names, &gain);
}

void waits_follow_symbols(struct waits *waits, struct lock_probe *probe)
{
	const struct symbols *symbols = waits->naming ? naming_refresh(waits->naming) : NULL;

	if (symbols)
		lock_probe_set_anchor(probe, symbols->anchor, symbols->data.from, symbols->data.to);
}

uint64_t waits_drain(struct waits *waits, struct lock_probe *probe)
{
	waits_follow_symbols(waits, probe);
	lock_probe_drain(probe, &(struct lock_reader){ prepare, add_total, add_caller, waits });
	settle_remainders(waits);
	sites_export(&waits->sites, waits->env);
	return TAKE(waits->count, 0);
}

void waits_done(struct waits *waits)
{
	sites_done(&waits->sites, waits->env);
	naming_free(waits->naming);
	buf_done(&waits->remainders);
	idmap_done(&waits->remainder_index);
}

void waits_retire(struct tally *tally)
{
	tally_retire_all(tally, &metric_lock_wait, NULL);
	tally_retire_all(tally, &metric_lock_contentions, NULL);
	tally_retire_all(tally, &metric_lock_duration, NULL);
	tally_retire_all(tally, &metric_lock_caller_wait, NULL);
	tally_retire_all(tally, &metric_blame, "lock");
}

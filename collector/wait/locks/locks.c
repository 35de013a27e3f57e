/* Waits for kernel locks: how long, where, and for whom. bpf/locks.bpf.c has the method. */
#include "wait/driver.h"
#include "wait/locks/series.h"
#include "wait/locks/waits.h"

/* After those of enum lock_loss. */
#define LOSS_SKIPPED LOCK_LOSSES
#define RAISE_ENTRIES "; raise locks.map_entries (--map-nr-entries)"

extern const struct wait_words locks_words;

static DEFINE_METRIC(metric_waits) = {
	.name = "cgmeter_agent_lock_waits_total",
	.help = "Lock waits on this node: counted for a unit, or nested in another wait of the "
		"same "
		"task and so a part of that one.",
	.unit = "{wait}",
	.labels = { "kind" },
};

struct locks {
	const struct source_env *env;
	struct lock_probe *probe;
	struct waits waits;
	struct kernel_symbols *loading; /* goes to the waits once it has its symbols */
	uint64_t nested, lost_starts;	/* as last seen */
};

static void report_no_callers(struct locks *locks, const struct error *error)
{
	component_raise(locks->env->component, "callers", "no_symbols",
			"waits are measured without their callers: %s", error->text);
}

static void describe(struct locks *locks)
{
	bool has_callers = locks->waits.symbols || locks->loading;

	component_set(locks->env->component, COMPONENT_ACTIVE, "kernel lock waits by %s",
		      has_callers ? "type, holder and caller" : "type and holder");
}

static void take_symbols(struct locks *locks)
{
	struct kernel_symbols *symbols = TAKE_PTR(locks->loading);
	struct error error;

	if (kernel_symbols_await(symbols, &error) == 0) {
		locks->waits.symbols = symbols;
		waits_follow_symbols(&locks->waits, locks->probe);
		return;
	}
	kernel_symbols_put(symbols);
	report_no_callers(locks, &error);
	if (locks->env->component->state == COMPONENT_ACTIVE)
		describe(locks);
}

/* The programs take no stacks until then. */
static void take_symbols_if_loaded(struct locks *locks)
{
	if (locks->loading && !kernel_symbols_are_loading(locks->loading))
		take_symbols(locks);
}

/* While the agent starts there is no collection to delay, and the commands need callers at once. */
static void start_naming(struct locks *locks)
{
	const struct source_env *env = locks->env;
	struct error error;

	if (kernel_symbols_get(env->config->paths.proc, &locks->loading, &error) < 0)
		report_no_callers(locks, &error);
	else if (!env->component->status->is_collecting)
		take_symbols(locks);
	describe(locks);
}

static void drain(void *state)
{
	struct locks *locks = state;
	struct series_store *store = locks->env->store;
	uint64_t counted = waits_drain(&locks->waits, locks->probe);
	struct lock_counts counts = lock_probe_counts(locks->probe);

	take_symbols_if_loaded(locks);
	if (TAKE(locks->lost_starts, counts.lost[LOCK_LOSS_STARTS]) !=
	    counts.lost[LOCK_LOSS_STARTS])
		lock_probe_free_abandoned(locks->probe);
	series_store_add(store, NULL, &metric_waits, VALUES("counted"), (double)counted);
	series_store_add(store, NULL, &metric_waits, VALUES("nested"),
			 (double)(counts.nested - TAKE(locks->nested, counts.nested)));
}

static void count_losses(void *state, uint64_t *totals)
{
	const struct locks *locks = state;
	struct lock_counts counts = lock_probe_counts(locks->probe);

	for (int loss = 0; loss < LOCK_LOSSES; loss++)
		totals[loss] = counts.lost[loss];
	totals[LOSS_SKIPPED] = lock_probe_skipped_runs(locks->probe);
}

static bool is_filling(void *state)
{
	struct locks *locks = state;

	/* This is asked each second, and the next drain may be an interval away. */
	take_symbols_if_loaded(locks);
	return lock_probe_is_filling(locks->probe);
}

static struct run_cost cost(void *state)
{
	return lock_probe_counts(((struct locks *)state)->probe).cost;
}

static void sample(void *state, uint32_t second)
{
	lock_probe_sample(((struct locks *)state)->probe, second);
}

static void detach(void *state)
{
	lock_probe_detach(((struct locks *)state)->probe);
}

static int attach(void *state)
{
	return lock_probe_attach(((struct locks *)state)->probe);
}

static void locks_close(void *state)
{
	struct locks *locks = state;

	kernel_symbols_put(locks->loading);
	waits_done(&locks->waits);
	lock_probe_free(locks->probe);
	free(locks);
}

static int locks_open(const struct source_env *env, void **ret, struct error *error)
{
	_cleanup_free_ struct locks *locks = malloc(sizeof(*locks));
	int err;

	if (!locks)
		return error_no_memory(error);
	if (!cgroupfs_has_v2(env->cgroupfs))
		return error_set(error, -EOPNOTSUPP,
				 "BPF knows tasks by their cgroup v2, and this node has only v1; "
				 "boot it with systemd.unified_cgroup_hierarchy=1");
	*locks = (struct locks){ .env = env, .waits.env = env };
	err = lock_probe_new(env, &locks->probe, error);
	if (err < 0)
		return err;
	start_naming(locks);
	*ret = TAKE_PTR(locks);
	return 0;
}

/* clang-format off */
static const struct wait_ops ops = {
	.open = locks_open,
	.close = locks_close,
	.attach = attach,
	.detach = detach,
	.cost = cost,
	.sample = sample,
	.drain = drain,
	.is_filling = is_filling,
	.count_losses = count_losses,
	.losses = {
		[LOCK_LOSS_STARTS] = {
			"starts_full",
			"waits are lost: more tasks wait at once than the map holds" RAISE_ENTRIES,
			.loses_waits = true },
		[LOCK_LOSS_TOTALS] = {
			"totals_full", "waits are lost: the map of totals is full" RAISE_ENTRIES,
			.loses_waits = true },
		[LOCK_LOSS_HOLDERS] = {
			"holders_full",
			"some waits are blamed on unknown: the map has no room for their holders"
			RAISE_ENTRIES },
		[LOCK_LOSS_CALLERS] = {
			"callers_full",
			"some waits go to the caller other: the map of callers is full" RAISE_ENTRIES },
		[LOCK_LOSS_STACK] = {
			"no_stack",
			"some waits go to the caller other: the kernel gives no stack for them; "
			"check the sysctl kernel.perf_event_max_stack",
			.is_miss = true },
		[LOCK_LOSS_STALE] = {
			"missed_end",
			"waits are lost: their ends go unseen, as when interrupts fight over locks; "
			"totals are too low until the interrupt load falls",
			.loses_waits = true, .is_miss = true },
		[LOSS_SKIPPED] = {
			"recursion",
			"waits are lost: the kernel skips the programs in interrupts that hit them; "
			"totals are too low until the interrupt load falls",
			.loses_waits = true, .is_miss = true, .is_brief = true },
	},
	.export = locks_export,
	.metrics = (const struct metric *const[]){
		&metric_lock_wait, &metric_lock_contentions, &metric_lock_duration,
		&metric_lock_caller_wait, &metric_waits, NULL },
};
/* clang-format on */

const struct wait_kind locks_kind = {
	.source = "locks",
	.resource = "lock",
	.bounds_seconds = lock_bounds,
	.bound_count = ARRAY_SIZE(lock_bounds),
	.words = &locks_words,
	.ops = &ops,
};

/* How long each unit waited for a CPU, and who had it meanwhile. bpf/sched_split.bpf.h has the
 * method. */
#include <bpf/bpf.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/clock.h"
#include "base/excluded_cpus.h"
#include "base/hash.h"
#include "source/switch_hook.h"
#include "wait/blame.h"
#include "wait/driver.h"
#include "wait/sched/aliases.h"
#include "wait/sched/series.h"
#include "wait/sched/sites.h"

/*
 * Containers that wake at the same time each wait some microseconds for all the others. Such a
 * neighbour is not named.
 */
#define NAMED_OF_TIME 0.001
/* Where a crowd has pushed pairs out, most of the others are single samples of long waits. */
#define NAMED_OF_CROWD 0.05
#define MAPS_FULL                                                                             \
	"the maps were full, so waits were lost or have no culprit; raise it or shorten the " \
	"interval"

/* After those of enum sched_loss. */
#define LOSS_READS SCHED_LOSSES

extern const struct wait_words sched_words;

static const enum cause class_causes[] = { [SCHED_CLASS_NEIGHBOUR] = CAUSE_NEIGHBOUR,
					   [SCHED_CLASS_HOST] = CAUSE_SYSTEM,
					   [SCHED_CLASS_UNKNOWN] = CAUSE_UNKNOWN };

struct victim {
	struct unit *unit;
	uint64_t neighbours_ns;
	int64_t unpaired_ns[SCHED_CLASSES]; /* what the pairs that were read leave of each class */
};

/* A pair can be in the table of each CPU, and once for each of its units' cgroups. */
struct merged_pair {
	struct unit *victim;
	const struct unit *culprit;
	uint64_t culprit_id, way, ns;
};

struct sched {
	const struct source_env *env;
	struct switch_hook *hook;
	struct switch_bpf *skeleton;
	struct bpf_mapping local_waits, local_pairs, aliases;
	enum sched_support support;
	uint32_t epoch;
	uint64_t failed_reads;
	uint64_t drained_at_ns;
	ARRAY(struct merged_pair) pairs; /* of this drain */
	struct idmap pair_numbers;	 /* + 1 */
	ARRAY(struct victim) victims;	 /* of this drain; a unit's slot has its number + 1 */
};

/* NULL if there is no memory. */
static struct victim *victim_of(struct sched *sched, struct unit *unit)
{
	void **slot = &unit->slots[sched->env->slot];
	struct victim *victim;

	if (*slot)
		return &sched->victims.items[(uintptr_t)*slot - 1];
	victim = array_append(&sched->victims);
	if (!victim)
		return NULL;
	*victim = (struct victim){ unit };
	*slot = (void *)(uintptr_t)sched->victims.count;
	return victim;
}

static struct wait_row part_of(const struct sched *sched, enum cause cause, uint64_t ns)
{
	return (struct wait_row){
		.kind = sched->env->kind, .cause = cause, .ns = ns, .span_ns = ns
	};
}

/* The programs split a wait's time among its causes, but count it once for its victim. */
static void add_waits(void *context, const void *key, const void *value)
{
	struct sched *sched = context;
	const struct sched_waits *waits = value;
	struct unit *unit = units_find(sched->env->units, *(const uint64_t *)key);
	struct recorder *recorder = sched->env->recorder;
	struct wait_row counts = part_of(sched, CAUSE_UNKNOWN, 0);
	struct victim *victim = victim_of(sched, unit);
	uint64_t rest_ns = waits->total_ns - waits->quota_ns - waits->self_ns - waits->idle_ns;

	unit_note_v2_cgroup(unit, *(const uint64_t *)key);
	for (int i = 0; i <= SCHED_BOUNDS; i++)
		counts.buckets[i] = waits->counts[i];
	counts.max_ns = waits->max_ns;
	counts.is_estimate = waits->is_estimate;
	recorder_wait(recorder, unit, counts);
	recorder_wait(recorder, unit, part_of(sched, CAUSE_QUOTA, waits->quota_ns));
	recorder_wait(recorder, unit, part_of(sched, CAUSE_SELF, waits->self_ns));
	recorder_wait(recorder, unit, part_of(sched, CAUSE_SYSTEM, waits->idle_ns));
	unit->hit_cpu_limit |= waits->quota_ns > 0;
	if (!victim)
		return;
	victim->neighbours_ns += waits->class_ns[SCHED_CLASS_NEIGHBOUR];
	for (int class = 0; class < SCHED_CLASS_UNKNOWN; class ++) {
		victim->unpaired_ns[class] += (int64_t)waits->class_ns[class];
		rest_ns -= waits->class_ns[class];
	}
	victim->unpaired_ns[SCHED_CLASS_UNKNOWN] += (int64_t)rest_ns;
}

/* Without memory for it, the pair's time has no name. */
static void add_pair(void *context, const void *key, const void *value)
{
	struct sched *sched = context;
	const struct sched_pair *pair = key;
	struct merged_pair part = { units_find(sched->env->units, pair->victim),
				    units_find(sched->env->units, pair->culprit), pair->culprit,
				    pair->way, *(const uint64_t *)value };
	uint64_t culprit_key =
		part.culprit->kind == UNIT_OTHER ? pair->culprit : (uintptr_t)part.culprit;
	uint64_t hash = hash_u64(hash_u64(hash_u64(hash_seed(), part.way), (uintptr_t)part.victim),
				 culprit_key);
	uintptr_t number = (uintptr_t)idmap_get(&sched->pair_numbers, hash);
	struct merged_pair *merged = number ? &sched->pairs.items[number - 1] : NULL;
	struct victim *victim = victim_of(sched, part.victim);

	blame_samples(sched->env, sched_pair_key(pair), part.victim, pair->culprit,
		      part_of(sched, CAUSE_UNKNOWN, part.ns));
	if (merged) {
		merged->ns += part.ns;
	} else if ((merged = array_append(&sched->pairs))) {
		*merged = part;
		idmap_put(&sched->pair_numbers, hash, (void *)(uintptr_t)sched->pairs.count);
	}
	if (merged && victim)
		victim->unpaired_ns[pair->class] -= (int64_t)part.ns;
}

static void record_pair(struct sched *sched, const struct merged_pair *pair, uint64_t elapsed_ns)
{
	bool is_interrupt = pair->way == SCHED_WAY_STOLEN && pair->culprit_id != CULPRIT_HYPERVISOR;
	const struct victim *victim = victim_of(sched, pair->victim);
	double named_min_ns = NAMED_OF_TIME * (double)elapsed_ns;

	if (victim && (double)victim->unpaired_ns[SCHED_CLASS_NEIGHBOUR] > named_min_ns)
		named_min_ns = MAX(named_min_ns, NAMED_OF_CROWD * (double)victim->neighbours_ns);
	if ((double)pair->ns < named_min_ns && pair->way == SCHED_WAY_NORMAL &&
	    cause_of(pair->victim, pair->culprit) == CAUSE_NEIGHBOUR)
		recorder_wait(sched->env->recorder, pair->victim,
			      part_of(sched, CAUSE_NEIGHBOUR, pair->ns));
	else
		blame_record(
			sched->env, pair->victim, pair->culprit_id,
			part_of(sched, CAUSE_UNKNOWN, pair->ns),
			SITE({ SCHED_SITE_POLICY,
			       pair->way == SCHED_WAY_REALTIME ? SCHED_POLICY_REALTIME : NULL },
			     { SCHED_SITE_INTERRUPTS, is_interrupt ? "1" : NULL }));
}

static void record_unpaired(struct sched *sched, const struct victim *victim)
{
	for (int class = 0; class < SCHED_CLASSES; class ++)
		recorder_wait(
			sched->env->recorder, victim->unit,
			part_of(sched, class_causes[class], MAX(victim->unpaired_ns[class], 0)));
}

/* For the samples that have no pair, or whose pair found no room. */
static void blame_sample_groups(const struct sched *sched)
{
	blame_samples(sched->env, WAIT_GROUP_CPU_SELF, NULL, 0, part_of(sched, CAUSE_SELF, 1));
	blame_samples(sched->env, WAIT_GROUP_CPU_IDLE, NULL, 0, part_of(sched, CAUSE_SYSTEM, 1));
	blame_samples(sched->env, WAIT_GROUP_CPU_QUOTA, NULL, 0, part_of(sched, CAUSE_QUOTA, 1));
	for (int class = 0; class < SCHED_CLASSES; class ++)
		blame_samples(sched->env, WAIT_GROUP_CPU_CLASS + class, NULL, 0,
			      part_of(sched, class_causes[class], 1));
}

static void drain_local_tables(struct sched *sched, uint32_t copy)
{
	const struct switch_bpf *skeleton = sched->skeleton;
	uint32_t wait_count = skeleton->rodata->sched_local_waits, used_waits = 0;
	uint32_t pair_count = skeleton->rodata->sched_local_pairs, used_pairs = 0;

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		struct sched_local_waits *waits = sched->local_waits.data;
		struct sched_local_pair *pairs = sched->local_pairs.data;

		waits += sched_table_start(cpu, copy, wait_count);
		pairs += sched_table_start(cpu, copy, pair_count);
		for (uint32_t i = 0; i < wait_count; i++) {
			if (!waits[i].victim)
				continue;
			add_waits(sched, &waits[i].victim, &waits[i].waits);
			waits[i] = (struct sched_local_waits){};
			used_waits++;
		}
		for (uint32_t i = 0; i < pair_count; i++) {
			if (!pairs[i].ns)
				continue;
			add_pair(sched, &pairs[i].pair, &pairs[i].ns);
			pairs[i] = (struct sched_local_pair){};
			used_pairs++;
		}
	}
	bpf_registry_note_use(skeleton->maps.sched_own_waits, used_waits);
	bpf_registry_note_use(skeleton->maps.sched_own_pairs, used_pairs);
}

/* Even an empty hash map takes a walk of all its buckets. */
static void drain_spills(struct sched *sched, uint32_t copy)
{
	const struct switch_bpf *skeleton = sched->skeleton;
	const struct bpf_map *pairs =
		copy ? skeleton->maps.sched_pairs_1 : skeleton->maps.sched_pairs_0;
	struct sched_spill spill = TAKE(skeleton->bss->sched_spills[copy], (struct sched_spill){});
	struct growing_tables *waits = &sched->hook->sched_waits;
	int err = 0;

	growing_tables_note_use(waits, copy, 0);
	bpf_registry_note_use(pairs, 0);
	if (spill.waits != SPILL_NONE)
		err = growing_tables_drain(waits, copy, add_waits, sched);
	if (err == 0 && spill.pairs != SPILL_NONE)
		err = bpf_table_drain(pairs, add_pair, sched);
	if (err == 0) {
		growing_tables_shrink(waits, copy, sched->env->units->by_cgroup.count);
		return;
	}
	sched->failed_reads++;
	skeleton->bss->sched_spills[copy] = spill;
}

static void visit_cpus(struct sched *sched)
{
	const struct switch_bpf *skeleton = sched->skeleton;
	const struct bpf_program *program = skeleton->rodata->may_probe
						    ? skeleton->progs.cgmeter_queued
						    : skeleton->progs.cgmeter_barrier;

	sched->failed_reads += switch_hook_visit_cpus(program, NULL) < 0;
	cpus_for_each(cpu, excluded_cpus())
		if (skeleton->rodata->may_probe && cpu < libbpf_num_possible_cpus())
			sched->failed_reads += bpf_run(skeleton->progs.cgmeter_remote, cpu) < 0;
}

static void sched_drain(void *state)
{
	struct sched *sched = state;
	struct switch_bpf *skeleton = sched->skeleton;
	uint32_t copy = __atomic_fetch_xor(&skeleton->bss->sched_copy, 1, __ATOMIC_SEQ_CST);
	uint64_t now_ns = clock_monotonic_ns();
	uint64_t elapsed_ns = now_ns - TAKE(sched->drained_at_ns, now_ns);

	visit_cpus(sched);
	sched->env->sync_units(sched->env);
	/* Not after its use, since clearing it brings it into the cache. */
	idmap_clear(&sched->pair_numbers);
	drain_local_tables(sched, copy);
	drain_spills(sched, copy);
	array_for_each(pair, &sched->pairs)
		record_pair(sched, pair, elapsed_ns);
	sched->pairs.count = 0;
	array_for_each(victim, &sched->victims) {
		record_unpaired(sched, victim);
		victim->unit->slots[sched->env->slot] = NULL;
	}
	sched->victims.count = 0;
	blame_sample_groups(sched);
}

static void sched_make_room(void *state)
{
	struct sched *sched = state;
	struct sched_spill *spills = sched->skeleton->bss->sched_spills;

	if (!growing_tables_grow(&sched->hook->sched_waits, sched->env->units->by_cgroup.count))
		return;
	for (int copy = 0; copy < 2; copy++)
		__sync_bool_compare_and_swap(&spills[copy].waits, SPILL_FULL, SPILL_SOME);
}

static void sched_count_losses(void *state, uint64_t *totals)
{
	const struct sched *sched = state;

	for (int loss = 0; loss < SCHED_LOSSES; loss++)
		totals[loss] = bpf_table_sum(sched->skeleton->maps.sched_losses, loss);
	totals[LOSS_READS] = sched->failed_reads;
}

static struct run_cost sched_cost(void *state)
{
	const struct bpf_map *map = ((const struct sched *)state)->skeleton->maps.switch_costs;

	return bpf_table_cost(map, SWITCH_COST_SCHED);
}

/* It is called every second, which suits the aliases too. */
static void sched_sample(void *state, uint32_t second)
{
	struct sched *sched = state;

	sched->skeleton->bss->sched_sampling = second;
	aliases_update(&sched->aliases, sched->env->units);
}

static void sched_detach(void *state)
{
	struct sched *sched = state;

	sched->skeleton->bss->sched_epoch = 0;
	bpf_link__destroy(TAKE_PTR(sched->skeleton->links.cgmeter_migrate));
	switch_hook_watch_wakeups(sched->hook, false);
	switch_hook_run(sched->hook, SWITCH_SCHED, false);
}

/* The words of tasks are void once a switch may have been missed. */
static int forget_tasks(struct sched *sched)
{
	struct bpf_mapping words;
	int err = bpf_mapping_init(&words, sched->skeleton->maps.sched_tasks);

	if (err < 0)
		return err;
	memset(words.data, 0, words.size);
	bpf_mapping_done(&words);
	return bpf_table_clear(sched->skeleton->maps.sched_counted);
}

static int sched_attach(void *state)
{
	struct sched *sched = state;
	struct switch_bpf *skeleton = sched->skeleton;
	int err = forget_tasks(sched);

	if (err < 0)
		return err;
	sched_make_room(sched);
	aliases_update(&sched->aliases, sched->env->units);
	err = switch_hook_watch_wakeups(sched->hook, sched->support == SCHED_DELAYS_DEQUEUE);
	if (err < 0)
		return err;
	skeleton->links.cgmeter_migrate = bpf_program__attach(skeleton->progs.cgmeter_migrate);
	err = skeleton->links.cgmeter_migrate ? switch_hook_run(sched->hook, SWITCH_SCHED, true)
					      : -errno;
	if (err < 0) {
		sched_detach(sched);
		return err;
	}
	sched->epoch = sched->epoch % UINT32_MAX + 1;
	skeleton->bss->sched_epoch_began_ns = clock_monotonic_ns();
	skeleton->bss->sched_epoch = sched->epoch;
	visit_cpus(sched);
	return 0;
}

static void sched_close(void *state)
{
	struct sched *sched = state;

	bpf_mapping_done(&sched->local_waits);
	bpf_mapping_done(&sched->local_pairs);
	aliases_done(&sched->aliases);
	switch_hook_put(sched->hook, SWITCH_SCHED);
	free(sched->victims.items);
	free(sched->pairs.items);
	idmap_done(&sched->pair_numbers);
	free(sched);
}
DEFINE_CLEANUP(struct sched *, sched_close)

static int sched_open(const struct source_env *env, void **ret, struct error *error)
{
	_cleanup_(sched_closep) struct sched *sched = calloc(1, sizeof(*sched));
	struct bpf_test_run_opts probe = { .sz = sizeof(probe) };
	int err = sched ? switch_hook_get(env, SWITCH_SCHED, &sched->hook, error)
			: error_no_memory(error);

	if (err < 0)
		return err;
	sched->env = env;
	sched->drained_at_ns = clock_monotonic_ns();
	sched->skeleton = sched->hook->skeleton;
	err = bpf_mapping_init(&sched->local_waits, sched->skeleton->maps.sched_own_waits);
	err = err ?: bpf_mapping_init(&sched->local_pairs, sched->skeleton->maps.sched_own_pairs);
	err = err ?: bpf_mapping_init(&sched->aliases, sched->skeleton->maps.unit_aliases);
	if (err < 0)
		return bpf_load_failed(err, "map the tables of run-queue waits", error);
	if (bpf_prog_test_run_opts(bpf_program__fd(sched->skeleton->progs.cgmeter_barrier),
				   &probe) < 0)
		return error_set(error, -EOPNOTSUPP,
				 "cannot run a BPF program on demand: %m; that needs Linux 5.10");
	sched->support = probe.retval;
	if (sched->support == SCHED_UNSUPPORTED)
		return error_set(error, -EOPNOTSUPP,
				 "this kernel does not time run-queue waits; use one built with "
				 "CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED");
	component_set(env->component, COMPONENT_ACTIVE,
		      "run-queue waits, and who had the CPU meanwhile");
	if (!sched->skeleton->rodata->may_probe)
		component_raise(
			env->component, "waits in progress", "lockdown",
			"under kernel lockdown a wait counts only when it ends, and the root "
			"cgroup's tasks have no names; boot with lockdown=integrity");
	*ret = TAKE_PTR(sched);
	return 0;
}

static const struct wait_ops ops = {
	.open = sched_open,
	.close = sched_close,
	.attach = sched_attach,
	.detach = sched_detach,
	.cost = sched_cost,
	.sample = sched_sample,
	.drain = sched_drain,
	.make_room = sched_make_room,
	.count_losses = sched_count_losses,
	.losses = {
		[SCHED_LOSS_WAITS] = { "map_full", MAPS_FULL, "sched.map_entries", .loses_waits = true },
		[SCHED_LOSS_CULPRITS] = { "culprit_map_full", MAPS_FULL, "sched.map_entries", "map_full" },
		[SCHED_LOSS_TASKS] = { "task_slot_taken" },
		[LOSS_READS] = { "read_failed", .loses_waits = true },
	},
	.export = sched_export,
	.show = sched_show,
	.metrics = (const struct metric *const[]){ &metric_runqueue_wait, NULL },
};

const struct wait_kind sched_kind = {
	.source = "sched",
	.resource = "cpu",
	.bounds_seconds = sched_bounds,
	.bound_count = SCHED_BOUNDS,
	.words = &sched_words,
	.ops = &ops,
};

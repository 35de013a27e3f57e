/* The kernel's side, and how the two fit together, is described in bpf/counters.bpf.h. */
#include "source/counters/shared_engine.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/bpf_load.h"
#include "base/clock.h"
#include "base/diagnose.h"
#include "bpf/counters.h"
#include "source/cost_control.h"
#include "source/counters/moves.h"
#include "source/counters/open_error.h"
#include "source/switch_hook.h"

#define DISTRUST_NS (60 * NS_PER_SECOND)

_Static_assert(SHARED_EVENTS_MAX == COUNTERS_SLOTS, "each event needs a slot");

static DEFINE_METRIC(metric_unseen) = {
	.name = "cgmeter_agent_unseen_switches_total",
	.help = "Switches between cgroups that the kernel did not report to the shared engine.",
	.unit = "{switch}",
};

/* Which event is in which slot. */
struct layout {
	struct event *events[COUNTERS_SLOTS];
	unsigned int count;
	uint8_t kinds[COUNTERS_SLOTS]; /* enum counters_kind */
};

struct shared_engine {
	const struct source_env *env;
	struct readings *readings;
	shared_credit_fn *credit;
	void *context;
	struct switch_hook *hook;
	struct switch_bpf *bpf;
	struct moves moves;
	struct watch second_timer;
	struct cost_control control;
	uint64_t reported_ns;	/* of the programs' cost */
	unsigned int cpu_count; /* possible ones */
	struct counter_set counter_set;
	union counters_mode mode;
	struct layout layout; /* of the table that is drained next */
	struct layout staged;
	bool is_staged;
	uint64_t distrust_until_ns;			 /* that the kernel reports every switch */
	struct counters_mishaps *mishaps, *mishaps_seen; /* for each CPU */
};

/* It costs every switch a call, so it goes once the kernel has shown that it is not needed. */
static void watch_arrivals(struct shared_engine *engine, bool wanted)
{
	struct bpf_link **link = &engine->bpf->links.cgmeter_arrival;

	if (!wanted)
		bpf_link__destroy(TAKE_PTR(*link));
	else if (!*link && bpf_program__autoload(engine->bpf->progs.cgmeter_arrival))
		*link = bpf_program__attach(engine->bpf->progs.cgmeter_arrival);
}

static struct run_cost cost_of(const struct shared_engine *engine)
{
	return bpf_table_cost(engine->bpf->maps.switch_costs, SWITCH_COST_COUNTERS);
}

/* The most entries that an interval can need. */
static size_t count_keys(const struct shared_engine *engine)
{
	unsigned int slots = MAX(engine->layout.count, engine->staged.count);

	return engine->env->units->by_cgroup.count * howmany(slots, COUNTERS_CHUNK_SLOTS) *
	       (engine->bpf->rodata->counters_per_cpu ? engine->cpu_count : 1);
}

void shared_engine_make_room(struct shared_engine *engine)
{
	growing_tables_grow(&engine->hook->counters_gains, count_keys(engine));
}

/* The engine never pauses: a counter that stood still would pass for an idle unit's. */
static void on_second(void *context)
{
	struct shared_engine *engine = context;

	shared_engine_make_room(engine);
	engine->bpf->bss->counters_sampling =
		cost_control_judge(&engine->control, engine->env,
				   engine->env->config->counters.cpu_budget, cost_of(engine), 0);
}

static int attach(struct shared_engine *engine, struct error *error)
{
	int err = switch_hook_get(engine->env, SWITCH_COUNTERS, &engine->hook, error);

	if (err < 0)
		return err;
	engine->bpf = engine->hook->skeleton;
	err = switch_hook_visit_cpus(engine->bpf->progs.cgmeter_flush, NULL);
	if (err < 0)
		return error_set(error, err,
				 "cannot run a BPF program on each CPU: %s; that needs Linux 5.10",
				 strerror(-err));
	watch_timer(&engine->second_timer, engine->env->loop, on_second, engine);
	cost_control_start(&engine->control, cost_of(engine));
	watch_set_every_second(&engine->second_timer);
	engine->distrust_until_ns = clock_monotonic_ns() + DISTRUST_NS;
	watch_arrivals(engine, true);
	err = moves_watch(&engine->moves, engine->bpf, engine->env->loop)
		      ?: switch_hook_run(engine->hook, SWITCH_COUNTERS, true);
	return err < 0 ? bpf_load_failed(err, "attach the shared engine's programs", error) : 0;
}

int shared_engine_new(const struct source_env *env, struct readings *readings,
		      shared_credit_fn *credit, void *context, struct shared_engine **ret,
		      struct error *error)
{
	_cleanup_(shared_engine_freep) struct shared_engine *engine = NULL;
	int cpu_count = libbpf_num_possible_cpus(), err;

	if (cpu_count < 0)
		return error_set(error, cpu_count,
				 "cannot read /sys/devices/system/cpu/possible: %s",
				 ERRNO_TEXT(cpu_count));
	engine = malloc(sizeof(*engine));
	if (!engine)
		return error_no_memory(error);
	*engine = (struct shared_engine){ env, readings, credit, context, .cpu_count = cpu_count };
	engine->mishaps = calloc(2 * (size_t)cpu_count, sizeof(*engine->mishaps));
	if (!engine->mishaps)
		return error_no_memory(error);
	engine->mishaps_seen = engine->mishaps + cpu_count;
	err = attach(engine, error);
	if (err < 0)
		return err;
	*ret = TAKE_PTR(engine);
	return 0;
}

static unsigned int spare_bank(const struct shared_engine *engine)
{
	return (engine->mode.generation + 1) % 2;
}

/* Fills a slot of the spare bank, in each layer that the map has. A descriptor of -1 empties it. */
static int fill_slot(struct shared_engine *engine, unsigned int slot, unsigned int cpu,
		     const int fds[static COUNTERS_LAYERS])
{
	const struct bpf_map *map = engine->bpf->maps.counters_events;
	__u32 index = counters_event_index(spare_bank(engine), slot, cpu, engine->cpu_count);
	uint32_t layers = counters_layer_count(engine->bpf->rodata->counters_use_clocks);
	int err = 0;

	for (uint32_t layer = 0; err == 0 && layer < layers; layer++) {
		if (fds[layer] < 0)
			bpf_map_delete_elem(bpf_map__fd(map), &index);
		else
			err = bpf_map_update_elem(bpf_map__fd(map), &index, &fds[layer], BPF_ANY);
		index += counters_layer_size(engine->cpu_count);
	}
	return err;
}

static void clear_spare_bank(struct shared_engine *engine, const struct layout *layout)
{
	for (unsigned int slot = 0; slot < layout->count; slot++)
		for (unsigned int cpu = 0; cpu < engine->cpu_count; cpu++)
			fill_slot(engine, slot, cpu, (int[]){ -1, -1, -1 });
}

static uint8_t kind_of(const struct counter *counter, size_t member)
{
	const struct event_code *code = counter->members[member].code;

	return (counter->is_on_pmu ? COUNTERS_ON_PMU : 0) |
	       (code_counts_switches(code) ? COUNTERS_SWITCHES : 0) |
	       (code_counts_time(code) ? COUNTERS_CLOCK : 0);
}

static int install(struct shared_engine *engine, const struct counter *counter)
{
	unsigned int cpu = counter->place.cpu;
	uint64_t slots = 0;
	int err = cpu < engine->cpu_count ? 0 : -ERANGE;

	for (size_t i = 0; err == 0 && i < counter->count; i++) {
		const int fds[] = { [COUNTERS_EVENT] = counter->members[i].fd,
				    [COUNTERS_RUNNING_CLOCK] = counter->running_clock_fd,
				    [COUNTERS_ENABLED_CLOCK] = counter->enabled_clock_fd };
		unsigned int slot = 0;

		while (engine->staged.events[slot] != counter->members[i].event)
			slot++;
		slots |= 1ULL << slot;
		engine->staged.kinds[slot] |= kind_of(counter, i);
		err = fill_slot(engine, slot, cpu, fds);
	}
	/* Two slots have the same times only if no group on any CPU has one without the other. */
	for (unsigned int slot = 0; slot < engine->staged.count; slot++)
		if ((slots ^ slots << 1) >> slot & 1)
			engine->staged.kinds[slot] |= COUNTERS_LEADS;
	return err;
}

int shared_engine_stage(struct shared_engine *engine, const struct group_set *groups,
			const struct cpus *online, const struct cpus *restarted,
			struct error *error)
{
	struct counter_options options = { .cgroup_fd = -1,
					   .fd_limit = NODE_COUNTER_FD_LIMIT(),
					   .without_switches = true,
					   .with_clocks =
						   engine->bpf->rodata->counters_use_clocks };
	int err = 0;

	if (engine->is_staged)
		clear_spare_bank(engine, &engine->staged);
	engine->is_staged = true;
	engine->staged = (struct layout){};
	group_set_for_each(event, groups) {
		engine->staged.kinds[engine->staged.count] = COUNTERS_USED;
		if (engine->staged.count % COUNTERS_CHUNK_SLOTS == 0)
			engine->staged.kinds[engine->staged.count] |= COUNTERS_LEADS;
		engine->staged.events[engine->staged.count++] = event;
	}
	shared_engine_make_room(engine);
	counter_set_begin(&engine->counter_set, restarted);
	for (size_t i = 0; err == 0 && i < groups->count; i++)
		err = counter_set_want_everywhere(&engine->counter_set, &groups->items[i], online,
						  &options);
	counter_set_for_each(counter, &engine->counter_set) if (err == 0 && counter_stays(counter))
		err = install(engine, counter);
	memcpy(engine->bpf->bss->counters_kinds[spare_bank(engine)], engine->staged.kinds,
	       sizeof(engine->staged.kinds));
	if (err < 0)
		return error_set(error, err, "cannot open the shared engine's events: %s",
				 OPEN_ERROR_TEXT(err));
	return 0;
}

void shared_engine_flip(struct shared_engine *engine)
{
	engine->mode.side ^= 1;
	if (engine->is_staged) {
		engine->mode.generation++;
		engine->mode.slot_count = engine->staged.count;
	}
	__atomic_store_n(&engine->bpf->bss->counters_mode_word, engine->mode.word,
			 __ATOMIC_SEQ_CST);
	if (switch_hook_visit_cpus(engine->bpf->progs.cgmeter_flush,
				   engine->bpf->progs.cgmeter_offline) < 0)
		engine->readings->losses[LOSS_READ_FAILED]++;
}

/* The kernel's clocks for an event can step back a little, which the sums carry as a wrap. */
static uint64_t at_least_zero(__u64 sum)
{
	return (int64_t)sum < 0 ? 0 : sum;
}

static void credit_chunk(void *context, const void *entry_key, const void *entry_value)
{
	const struct shared_engine *engine = context;
	const struct counters_key *key = entry_key;
	const struct counters_chunk *chunk = entry_value;
	struct unit *unit = units_find(engine->env->units, key->cgroup_id);
	unsigned int first = key->chunk * COUNTERS_CHUNK_SLOTS;
	struct reading gain = { .is_estimate = chunk->is_estimate };

	unit_note_v2_cgroup(unit, key->cgroup_id);
	for (unsigned int i = 0; i < COUNTERS_CHUNK_SLOTS && first + i < engine->layout.count;
	     i++) {
		gain.count = at_least_zero(chunk->gains[i].counter);
		if (engine->layout.kinds[first + i] & COUNTERS_LEADS) {
			gain.enabled_ns = at_least_zero(chunk->gains[i].enabled);
			gain.running_ns = at_least_zero(chunk->gains[i].running);
		}
		engine->credit(unit, engine->layout.events[first + i], (int)key->cpu, &gain,
			       engine->context);
	}
}

static void count_mishaps(struct shared_engine *engine)
{
	int map = bpf_map__fd(engine->bpf->maps.counters_mishaps);

	if (bpf_map_lookup_elem(map, &(__u32){ 0 }, engine->mishaps) < 0)
		return;
	for (unsigned int cpu = 0; cpu < engine->cpu_count; cpu++) {
		__u64 added[COUNTERS_MISHAPS];

		for (int i = 0; i < COUNTERS_MISHAPS; i++)
			added[i] = engine->mishaps[cpu].counts[i] -
				   engine->mishaps_seen[cpu].counts[i];
		engine->mishaps_seen[cpu] = engine->mishaps[cpu];
		engine->readings->losses[LOSS_MAP_FULL] += added[COUNTERS_MAP_FULL];
		if (added[COUNTERS_READ_FAILED])
			readings_read_failed(engine->readings, (int)cpu,
					     added[COUNTERS_READ_FAILED]);
		if (added[COUNTERS_SWITCH_UNSEEN])
			engine->distrust_until_ns = clock_monotonic_ns() + DISTRUST_NS;
		series_store_add(engine->env->store, NULL, &metric_unseen, NULL,
				 (double)added[COUNTERS_SWITCH_UNSEEN]);
	}
	counter_set_for_each(counter,
			     &engine->counter_set) if (cpus_has(&engine->readings->failed_cpus,
								counter->place.cpu))
		counter_revive(counter);
}

void shared_engine_drain(struct shared_engine *engine)
{
	struct growing_tables *gains = &engine->hook->counters_gains;
	uint64_t spent_ns = cost_of(engine).spent_ns;

	cost_control_report(engine->env, spent_ns - TAKE(engine->reported_ns, spent_ns));
	/* Every cgroup in the idle table was made before the flip, so this finds them all. */
	engine->env->sync_units(engine->env);
	if (growing_tables_drain(gains, !engine->mode.side, credit_chunk, engine) < 0)
		engine->readings->losses[LOSS_READ_FAILED]++;
	readings_credit_gathered(engine->readings);
	growing_tables_shrink(gains, !engine->mode.side, count_keys(engine));
	count_mishaps(engine);
	watch_arrivals(engine, clock_monotonic_ns() < engine->distrust_until_ns);
	if (!TAKE(engine->is_staged, false))
		return;
	clear_spare_bank(engine, &engine->layout);
	engine->layout = engine->staged;
	counter_set_sweep(&engine->counter_set);
}

void shared_engine_free(struct shared_engine *engine)
{
	if (!engine)
		return;
	series_store_retire_all(engine->env->store, &metric_unseen, NULL);
	watch_done(&engine->second_timer);
	moves_done(&engine->moves);
	if (engine->bpf)
		watch_arrivals(engine, false);
	/* The program may stay for the scheduler source, and must then let go of our events. */
	if (engine->bpf && engine->layout.count) {
		shared_engine_stage(engine, &(struct group_set){}, NULL, NULL, &(struct error){});
		shared_engine_flip(engine);
		clear_spare_bank(engine, &engine->layout);
	}
	switch_hook_put(engine->hook, SWITCH_COUNTERS);
	counter_set_done(&engine->counter_set);
	free(engine->mishaps);
	free(engine);
}

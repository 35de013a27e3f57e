/*
 * The programs fill one copy of each table while the other rests. A drain may run beside them: it
 * takes callers out with atomic exchanges, and of totals what they have gained, so that a CPU adds
 * to its own total without atomics. Keys and totals are only cleared in the copy that has rested,
 * just before it is filled again, and after a last drain for programs that were still on their way
 * when it went to rest. So no addition is lost, and the entries of cgroups that are gone last for
 * two drains.
 */
#include "wait/locks/probe.h"

#include <bpf/bpf.h>
#include <locks.skel.h>
#include <stdio.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/clock.h"
#include "base/hash.h"
#include "wait/lock_timing.h"

/* No program runs for this long, even on a virtual CPU that its host has put aside. */
#define REST_NS (200 * NS_PER_MS)

/* A wait in progress is counted from this age on. */
#define LONG_WAIT_NS (100 * NS_PER_MS)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define DRAIN(place) __atomic_exchange_n(&(place), 0, __ATOMIC_ACQ_REL)
#define GAIN(place, drained)                         \
	({                                           \
		typeof(drained) before_ = (drained); \
		((drained) = LOAD(place)) - before_; \
	})
#define REPLACE(place, old, new) __sync_bool_compare_and_swap(&(place), old, new)

struct total_sums {
	uint64_t wait_ns, queued_ns;
	uint32_t counts[LOCK_BUCKETS];
};

struct lock_probe {
	struct locks_bpf *bpf;
	struct lock_control *control;
	struct bpf_mapping cpus, sleepers, tables[LOCK_TABLES];
	struct total_sums (*drained)[LOCK_COPIES]; /* by position in the list of used totals */
	uint32_t cpu_count, entries;
	uint64_t flipped_at_ns;
	uint64_t abandoned;
	uint64_t slots_released; /* by us, since the programs were attached */
	bool was_attached;
	bool frees_abandoned; /* in the next drain */
};

DEFINE_CLEANUP(struct lock_probe *, lock_probe_free)

static const size_t entry_sizes[LOCK_TABLES] = {
	[LOCK_TOTALS] = sizeof(struct lock_total),
	[LOCK_CALLERS] = sizeof(struct lock_caller),
};

static int load(struct lock_probe *probe, const struct source_env *env)
{
	struct locks_bpf *bpf = locks_bpf__open();
	int err;

	if (!bpf)
		return -errno;
	probe->bpf = bpf;
	bpf->rodata->map_entries = probe->entries;
	bpf->rodata->hash_start = hash_seed();
	bpf->rodata->agent_tgid = bpf_own_tgid();
	bpf->rodata->with_v1_ids = cgroupfs_has_v1_units(env->cgroupfs);
	bpf->rodata->wait_sample_hz = env->wait_sampler->frequency;
#ifdef __x86_64__
	bpf->rodata->stores_keep_order = true;
#endif
	/* These fail only once the object is loaded. */
	bpf_map__set_max_entries(bpf->maps.lock_cpus, probe->cpu_count);
	bpf_map__set_max_entries(bpf->maps.lock_sleepers, probe->entries);
	bpf_map__set_max_entries(bpf->maps.lock_totals, probe->entries);
	bpf_map__set_max_entries(bpf->maps.lock_callers,
				 lock_table_entries(LOCK_CALLERS, probe->entries));
	err = bpf_registry_share_maps(bpf->obj);
	err = err ?: wait_sampler_share_maps(env->wait_sampler, bpf->obj);
	err = err ?: locks_bpf__load(bpf);
	err = err ?: bpf_mapping_init(&probe->cpus, bpf->maps.lock_cpus);
	err = err ?: bpf_mapping_init(&probe->sleepers, bpf->maps.lock_sleepers);
	err = err ?: bpf_mapping_init(&probe->tables[LOCK_TOTALS], bpf->maps.lock_totals);
	return err ?: bpf_mapping_init(&probe->tables[LOCK_CALLERS], bpf->maps.lock_callers);
}

static int explain_load_failure(int err, uint32_t entries, struct error *error)
{
	size_t size = entries * sizeof(struct lock_sleeper);
	char step[128];

	if (err != -ENOMEM && err != -E2BIG)
		return bpf_load_failed(err, "load the lock programs", error);
	for (int table = 0; table < LOCK_TABLES; table++)
		size += LOCK_COPIES * entry_sizes[table] * lock_table_entries(table, entries);
	snprintf(step, sizeof(step), "get the %zu MiB that locks.map_entries %u takes",
		 howmany(size, 1 << 20), entries);
	return bpf_load_failed(err, step, error);
}

int lock_probe_new(const struct source_env *env, struct lock_probe **ret, struct error *error)
{
	static const char *const tracepoints[] = { "contention_begin", "contention_end", NULL };
	_cleanup_(lock_probe_freep) struct lock_probe *probe = NULL;
	int cpu_count, err = bpf_load_prepare(tracepoints, error);

	if (err == -EOPNOTSUPP)
		return error_set(error, err,
				 "this kernel lacks the tracepoints lock:contention_begin and "
				 "lock:contention_end; use Linux 5.19 or later");
	if (err < 0)
		return err;
	cpu_count = libbpf_num_possible_cpus();
	if (cpu_count < 0)
		return bpf_load_failed(cpu_count, "count the CPUs", error);
	probe = calloc(1, sizeof(*probe));
	if (!probe)
		return error_no_memory(error);
	probe->cpu_count = cpu_count;
	probe->entries = env->config->locks.map_entries;
	probe->drained = calloc(probe->entries, sizeof(*probe->drained));
	err = probe->drained ? load(probe, env) : -ENOMEM;
	if (err < 0)
		return explain_load_failure(err, probe->entries, error);
	bpf_registry_add(probe->bpf->obj);
	probe->control = &probe->bpf->bss->control;
	*ret = TAKE_PTR(probe);
	return 0;
}

void lock_probe_free(struct lock_probe *probe)
{
	if (!probe)
		return;
	bpf_mapping_done(&probe->cpus);
	bpf_mapping_done(&probe->sleepers);
	for (int table = 0; table < LOCK_TABLES; table++)
		bpf_mapping_done(&probe->tables[table]);
	if (probe->bpf)
		bpf_registry_remove(probe->bpf->obj);
	locks_bpf__destroy(probe->bpf);
	free(probe->drained);
	free(probe);
}

static void forget_waits(struct lock_probe *probe)
{
	struct lock_cpu *cpus = probe->cpus.data;

	memset(probe->sleepers.data, 0, probe->sleepers.size);
	memset(&probe->bpf->bss->lock_occupancy, 0, sizeof(struct occupancy));
	probe->slots_released = 0;
	for (uint32_t i = 0; i < probe->cpu_count; i++)
		cpus[i].spin.start_ns = cpus[i].slots_claimed = cpus[i].slots_released = 0;
}

/* The end program is attached first and detached last, so that no start goes without its end. */
int lock_probe_attach(struct lock_probe *probe)
{
	struct locks_bpf *bpf = probe->bpf;
	int err;

	if (TAKE(probe->was_attached, true))
		forget_waits(probe);
	bpf->links.lock_end = bpf_program__attach(bpf->progs.lock_end);
	if (bpf->links.lock_end)
		bpf->links.lock_begin = bpf_program__attach(bpf->progs.lock_begin);
	if (bpf->links.lock_begin) {
		lock_timing_set((struct lock_timing){ clock_monotonic_ns(), probe->sleepers.data,
						      probe->entries });
		return 0;
	}
	err = -errno;
	lock_probe_detach(probe);
	return err;
}

void lock_probe_detach(struct lock_probe *probe)
{
	lock_timing_set((struct lock_timing){});
	bpf_link__destroy(TAKE_PTR(probe->bpf->links.lock_begin));
	bpf_link__destroy(TAKE_PTR(probe->bpf->links.lock_end));
}

void lock_probe_sample(struct lock_probe *probe, uint32_t second)
{
	STORE(probe->control->sampling, second);
}

void lock_probe_set_anchor(struct lock_probe *probe, uint64_t anchor, int32_t globals_from,
			   int32_t globals_to)
{
	STORE(probe->control->globals_from, globals_from);
	STORE(probe->control->globals_to, globals_to);
	STORE(probe->control->anchor, anchor);
}

static struct lock_entry *entry_at(const struct lock_probe *probe, enum lock_table table,
				   uint32_t copy, size_t index)
{
	return (void *)((char *)probe->tables[table].data +
			(index * LOCK_COPIES + copy) * entry_sizes[table]);
}

/* NULL while the program that claimed the entry is still describing it. */
static struct lock_entry *listed_entry(const struct lock_probe *probe, enum lock_table table,
				       uint32_t copy, uint32_t position)
{
	uint32_t listed = LOAD(entry_at(probe, table, copy, position)->listed);

	return listed ? entry_at(probe, table, copy, listed - 1) : NULL;
}

static struct lock_entry take_entry(struct lock_entry *entry)
{
	return (struct lock_entry){
		.flags = entry->flags,
		.is_estimate = DRAIN(entry->is_estimate),
		.cgroup = entry->cgroup,
		.max_ns = DRAIN(entry->max_ns),
	};
}

static void drain_total(struct lock_total *total, struct total_sums *drained,
			const struct lock_reader *reader)
{
	struct lock_total taken = { .entry = take_entry(&total->entry), .holder = total->holder };
	uint64_t count = 0;

	taken.entry.wait_ns = GAIN(total->entry.wait_ns, drained->wait_ns);
	taken.queued_ns = GAIN(total->queued_ns, drained->queued_ns);
	STORE(total->unsampled_ns, 0);
	for (int i = 0; i < LOCK_BUCKETS; i++)
		count += taken.counts[i] = GAIN(total->counts[i], drained->counts[i]);
	if (count > 0 || taken.entry.wait_ns > 0)
		reader->total(reader->context, &taken);
}

static void drain_caller(struct lock_caller *caller, const struct lock_reader *reader)
{
	struct lock_caller taken = {
		.entry = take_entry(&caller->entry),
		.long_count = DRAIN(caller->long_count),
		.short_count_parts = DRAIN(caller->short_count_parts),
	};

	taken.entry.wait_ns = DRAIN(caller->entry.wait_ns);
	if (taken.entry.wait_ns == 0)
		return;
	taken.site = caller->site;
	reader->caller(reader->context, &taken);
}

static uint32_t used_entries(const struct lock_probe *probe, enum lock_table table, uint32_t copy)
{
	uint32_t used = LOAD(probe->control->used[table][copy]);

	return MIN(used, lock_table_entries(table, probe->entries));
}

/* Sets how far each table's list went. Returns whether every entry up to there was complete. */
static bool drain_copy(struct lock_probe *probe, uint32_t copy, const struct lock_reader *reader,
		       uint32_t *used)
{
	bool complete = true;

	/* Callers first, so that the total of each is among those that are read. */
	used[LOCK_CALLERS] = used_entries(probe, LOCK_CALLERS, copy);
	used[LOCK_TOTALS] = used_entries(probe, LOCK_TOTALS, copy);
	if (used[LOCK_TOTALS] > 0)
		reader->prepare(reader->context);
	for (int table = 0; table < LOCK_TABLES; table++) {
		for (uint32_t position = 0; position < used[table]; position++) {
			void *entry = listed_entry(probe, table, copy, position);

			if (!entry)
				complete = false;
			else if (table == LOCK_TOTALS)
				drain_total(entry, &probe->drained[position][copy], reader);
			else
				drain_caller(entry, reader);
		}
	}
	return complete;
}

static void clear_total(struct lock_total *total, struct total_sums *drained)
{
	total->entry.wait_ns = total->queued_ns = 0;
	memset(total->counts, 0, sizeof(total->counts));
	*drained = (struct total_sums){};
}

/* Fails if a late program has added an entry since the drain. */
static bool clear_table(struct lock_probe *probe, enum lock_table table, uint32_t copy,
			uint32_t used)
{
	if (!REPLACE(probe->control->used[table][copy], used, 0))
		return false;
	for (uint32_t position = 0; position < used; position++) {
		struct lock_entry *entry = listed_entry(probe, table, copy, position);

		STORE(entry_at(probe, table, copy, position)->listed, 0);
		if (entry && table == LOCK_TOTALS)
			clear_total((void *)entry, &probe->drained[position][copy]);
		if (entry)
			STORE(entry->key, 0);
	}
	return true;
}

/* The releases are read first, so a slot that is in use all along is never missed. */
static bool has_sleepers(const struct lock_probe *probe)
{
	const struct lock_cpu *cpus = probe->cpus.data;
	uint64_t released = probe->slots_released, claimed = 0;

	for (uint32_t i = 0; i < probe->cpu_count; i++)
		released += LOAD(cpus[i].slots_released);
	for (uint32_t i = 0; i < probe->cpu_count; i++)
		claimed += LOAD(cpus[i].slots_claimed);
	return claimed != released;
}

static void free_slot(struct lock_probe *probe, uint32_t index, uint64_t start_ns)
{
	struct lock_sleeper *slots = probe->sleepers.data, *slot = &slots[index];
	uint64_t key = LOAD(slot->key);
	uint32_t counter = LOAD(slot->counter);

	if (!key || !REPLACE(slot->wait.start_ns, start_ns, 0) || !REPLACE(slot->key, key, 0))
		return;
	if (LOCK_SLEEPER_HOME(key) != index) {
		__atomic_fetch_sub(&slots[LOCK_SLEEPER_HOME(key)].displaced, 1, __ATOMIC_ACQ_REL);
		occupancy_add(&probe->bpf->bss->lock_occupancy, counter, -1);
	}
	probe->slots_released++;
	probe->abandoned++;
}

/* A task that still sleeps keeps its slot, however long it has hung. */
static void count_unfinished(struct lock_probe *probe, const struct lock_reader *reader)
{
	const struct lock_sleeper *slots = probe->sleepers.data;
	uint64_t now_ns = clock_monotonic_ns();
	/* Before abandoned slots can make a unit's waits seem a crowd that must be sampled. */
	bool is_crowded = LOAD(probe->bpf->bss->lock_occupancy.total) > (int32_t)probe->entries / 8;
	bool frees_abandoned = TAKE(probe->frees_abandoned, false) || is_crowded;

	if (!probe->bpf->links.lock_end || !has_sleepers(probe))
		return;
	for (uint32_t i = 0; i < probe->entries; i++) {
		uint64_t start_ns = LOAD(slots[i].wait.start_ns);

		if (!start_ns || start_ns + LONG_WAIT_NS >= now_ns)
			continue;
		if (bpf_run(probe->bpf->progs.lock_inspect, i) > 0)
			reader->unfinished(reader->context, &probe->bpf->bss->unfinished);
		else if (frees_abandoned && start_ns + LOCK_ABANDONED_AFTER_NS <= now_ns)
			free_slot(probe, i, start_ns);
	}
}

void lock_probe_drain(struct lock_probe *probe, const struct lock_reader *reader)
{
	uint32_t filled = probe->control->active, rested = !filled, used[LOCK_TABLES];
	bool has_rested = clock_monotonic_ns() - probe->flipped_at_ns >= REST_NS;

	if (drain_copy(probe, rested, reader, used) && has_rested &&
	    clear_table(probe, LOCK_TOTALS, rested, used[LOCK_TOTALS]) &&
	    clear_table(probe, LOCK_CALLERS, rested, used[LOCK_CALLERS])) {
		STORE(probe->control->holders[rested], 0);
		STORE(probe->control->active, rested);
		probe->flipped_at_ns = clock_monotonic_ns();
	}
	drain_copy(probe, filled, reader, used);
	count_unfinished(probe, reader);
	bpf_registry_note_use(probe->bpf->maps.lock_totals, used[LOCK_TOTALS]);
	bpf_registry_note_use(probe->bpf->maps.lock_callers, used[LOCK_CALLERS]);
}

bool lock_probe_is_filling(const struct lock_probe *probe)
{
	for (int table = 0; table < LOCK_TABLES; table++)
		if (used_entries(probe, table, probe->control->active) >
		    lock_table_entries(table, probe->entries) / 4)
			return true;
	return false;
}

struct lock_counts lock_probe_counts(const struct lock_probe *probe)
{
	struct lock_counts counts = { .lost[LOCK_LOSS_STALE] = probe->abandoned };
	struct lock_cpu *cpu = probe->cpus.data;

	for (uint32_t i = 0; i < probe->cpu_count; i++, cpu++) {
		counts.cost.runs += LOAD(cpu->begin_cost.runs) + LOAD(cpu->end_cost.runs);
		counts.cost.spent_ns +=
			LOAD(cpu->begin_cost.spent_ns) + LOAD(cpu->end_cost.spent_ns);
		counts.nested += LOAD(cpu->nested);
		for (int loss = 0; loss < LOCK_LOSSES; loss++)
			counts.lost[loss] += LOAD(cpu->lost[loss]);
	}
	return counts;
}

uint64_t lock_probe_skipped_runs(const struct lock_probe *probe)
{
	struct bpf_program *program;
	uint64_t skipped = 0;

	bpf_object__for_each_program(program, probe->bpf->obj) {
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);

		if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
			skipped += info.recursion_misses;
	}
	return skipped;
}

void lock_probe_free_abandoned(struct lock_probe *probe)
{
	probe->frees_abandoned = true;
}

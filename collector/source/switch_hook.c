#include "source/switch_hook.h"

#include <bpf/bpf.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/excluded_cpus.h"
#include "bpf/counters.h"

#define COUNTERS_ENTRIES 10240
#define COUNTERS_ENTRIES_PER_CPU 512
/* The sizes of each CPU's own tables of run-queue waits. */
#define LOCAL_PAIRS_MIN 256
#define LOCAL_PAIRS_MAX 4096
#define LOCAL_PAIRS_PER_VICTIM 8
/* Tasks whose wait is counted while in progress. A visit finds 256 at most. */
#define LONG_WAITERS_PER_CPU 1024

DEFINE_CLEANUP(struct switch_bpf *, switch_bpf__destroy)

/* Has a part that was loaded for a source which is about to start. */
static struct switch_hook *waiting;

static void size_local_tables(struct switch_bpf *skeleton, uint32_t entries)
{
	uint32_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	uint32_t pairs = MIN(MAX(entries / cpus, LOCAL_PAIRS_MIN), MIN(entries, LOCAL_PAIRS_MAX));
	uint32_t waits = howmany(pairs, LOCAL_PAIRS_PER_VICTIM);

	skeleton->rodata->sched_local_pairs = pairs;
	skeleton->rodata->sched_local_waits = waits;
	bpf_map__set_max_entries(skeleton->maps.sched_own_pairs, sched_table_start(cpus, 0, pairs));
	bpf_map__set_max_entries(skeleton->maps.sched_own_waits, sched_table_start(cpus, 0, waits));
}

static void prepare_sched(struct switch_hook *hook, struct switch_bpf *skeleton, uint32_t entries,
			  bool wanted)
{
	uint32_t cpus = MAX(libbpf_num_possible_cpus(), 1);

	skeleton->rodata->with_sched = wanted;
	bpf_program__set_autoload(skeleton->progs.cgmeter_migrate, wanted);
	bpf_program__set_autoload(skeleton->progs.cgmeter_wakeup, wanted);
	bpf_program__set_autoload(skeleton->progs.cgmeter_queued,
				  wanted && skeleton->rodata->may_probe);
	bpf_program__set_autoload(skeleton->progs.cgmeter_remote,
				  wanted && skeleton->rodata->may_probe && excluded_cpus()->end);
	if (!wanted) {
		bpf_map__set_max_entries(skeleton->maps.sched_tasks, 1);
		return;
	}
	bpf_map__set_max_entries(skeleton->maps.sched_counted,
				 MIN(entries, LONG_WAITERS_PER_CPU * cpus));
	bpf_map__set_max_entries(skeleton->maps.sched_cpus, cpus);
	bpf_map__set_max_entries(skeleton->maps.sched_pairs_0, entries);
	bpf_map__set_max_entries(skeleton->maps.sched_pairs_1, entries);
	growing_tables_init(&hook->sched_waits, skeleton->maps.sched_waits,
			    skeleton->maps.sched_waits_0, skeleton->maps.sched_waits_1, entries);
	size_local_tables(skeleton, entries);
}

static void prepare_counters(struct switch_hook *hook, struct switch_bpf *skeleton,
			     const struct counters_config *config, bool wanted)
{
	static const char *const arrival[] = { "sched_exit_tp", NULL };
	long spread =
		config->per_cpu ? COUNTERS_ENTRIES_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN) : 0;
	uint32_t entries = config->map_entries ?: MAX(COUNTERS_ENTRIES, spread);
	uint32_t layers = counters_layer_count(skeleton->rodata->counters_use_clocks);
	int cpu_count = libbpf_num_possible_cpus();

	skeleton->rodata->with_counters = wanted;
	bpf_program__set_autoload(skeleton->progs.cgmeter_flush, wanted);
	bpf_program__set_autoload(skeleton->progs.cgmeter_offline, wanted);
	bpf_program__set_autoload(skeleton->progs.cgmeter_move, wanted);
	bpf_program__set_autoload(skeleton->progs.cgmeter_arrival,
				  wanted && bpf_load_prepare(arrival, &(struct error){}) == 0);
	bpf_map__set_max_entries(skeleton->maps.counters_moves, sysconf(_SC_PAGESIZE));
	if (!wanted)
		return;
	skeleton->rodata->counters_cpu_count = cpu_count;
	skeleton->rodata->counters_per_cpu = config->per_cpu;
	bpf_map__set_max_entries(skeleton->maps.counters_events,
				 layers * counters_layer_size(cpu_count));
	bpf_map__set_max_entries(skeleton->maps.counters_local, COUNTERS_LOCAL_ENTRIES * cpu_count);
	growing_tables_init(&hook->counters_gains, skeleton->maps.counters_sides,
			    skeleton->maps.counters_even, skeleton->maps.counters_odd, entries);
}

static int try_load(struct switch_hook *hook, const struct source_env *env, unsigned int parts,
		    bool use_clocks, bool with_tail_calls)
{
	_cleanup_(switch_bpf__destroyp) struct switch_bpf *skeleton = switch_bpf__open();
	int err;

	if (!skeleton)
		return -errno;
	skeleton->rodata->agent_tgid = bpf_own_tgid();
	skeleton->rodata->with_v1_ids = cgroupfs_has_v1_units(env->cgroupfs);
	skeleton->rodata->may_probe = !kernel_is_locked_down();
	skeleton->rodata->counters_use_clocks = use_clocks;
	skeleton->rodata->with_tail_calls = with_tail_calls;
	prepare_counters(hook, skeleton, &env->config->counters, parts & SWITCH_COUNTERS);
	prepare_sched(hook, skeleton, env->config->sched.map_entries, parts & SWITCH_SCHED);
	skeleton->rodata->wait_sample_hz = parts & SWITCH_SCHED ? env->wait_sampler->frequency : 0;
	err = bpf_registry_share_maps(skeleton->obj);
	err = err ?: wait_sampler_share_maps(env->wait_sampler, skeleton->obj);
	err = err ?: switch_bpf__load(skeleton);
	if (err < 0)
		return err;
	bpf_registry_add(skeleton->obj);
	hook->skeleton = TAKE_PTR(skeleton);
	hook->loaded = parts;
	return 0;
}

/*
 * By trying: libbpf's probe for a helper misreads the answer of the kernels that lack the one which
 * the clocks replace. A tail call beside subprograms takes the JIT, and on arm64 Linux 6.0.
 */
static int load(struct switch_hook *hook, const struct source_env *env, unsigned int parts)
{
	int err = -EINVAL;

	for (int with_tail_calls = 1; err == -EINVAL && with_tail_calls >= 0; with_tail_calls--) {
		err = try_load(hook, env, parts, false, with_tail_calls);
		if (err == -EINVAL && parts & SWITCH_COUNTERS)
			err = try_load(hook, env, parts, true, with_tail_calls);
	}
	return err;
}

int switch_hook_get(const struct source_env *env, enum switch_part part, struct switch_hook **ret,
		    struct error *error)
{
	static const char *const tracepoints[] = { "sched_switch", NULL };
	/* The kinds of wait start after the counters, so only their part is ever loaded in advance.
	 */
	unsigned int parts =
		part | (env->config->sched.enabled && env->others_follow ? SWITCH_SCHED : 0);
	_cleanup_free_ struct switch_hook *hook = NULL;
	int err;

	if (waiting && (waiting->loaded & ~waiting->claimed & part)) {
		waiting->claimed |= part;
		*ret = TAKE_PTR(waiting);
		return 0;
	}
	if (!cgroupfs_has_v2(env->cgroupfs))
		return error_set(error, -ENODEV, "needs cgroup v2, alone or beside v1");
	hook = calloc(1, sizeof(*hook));
	err = hook ? bpf_load_prepare(tracepoints, error) : error_no_memory(error);
	if (err < 0)
		return err;
	err = load(hook, env, parts);
	if (err < 0 && parts != part)
		err = load(hook, env, part);
	if (err < 0)
		return bpf_load_failed(err, "load the context switch program", error);
	hook->claimed = part;
	waiting = hook->loaded != part ? hook : NULL;
	*ret = TAKE_PTR(hook);
	return 0;
}

void switch_hook_put(struct switch_hook *hook, enum switch_part part)
{
	if (!hook)
		return;
	switch_hook_run(hook, part, false);
	hook->claimed &= ~part;
	if (hook->claimed)
		return;
	if (waiting == hook)
		waiting = NULL;
	bpf_chain_done(&hook->on_switch);
	bpf_chain_done(&hook->on_wakeup);
	growing_tables_done(&hook->sched_waits);
	growing_tables_done(&hook->counters_gains);
	bpf_registry_remove(hook->skeleton->obj);
	switch_bpf__destroy(hook->skeleton);
	free(hook);
}

static int set_attached(const struct switch_hook *hook, struct bpf_attachment *attachment,
			const struct bpf_program *program, const struct bpf_map *tail_call,
			bool wanted)
{
	int err = 0;

	if (wanted)
		err = bpf_chain_attach(attachment, program,
				       hook->skeleton->rodata->with_tail_calls ? tail_call : NULL);
	if (!wanted || err < 0)
		bpf_chain_detach(attachment);
	return err;
}

int switch_hook_run(struct switch_hook *hook, enum switch_part part, bool runs)
{
	unsigned int running = runs ? hook->running | part : hook->running & ~part;
	int err = set_attached(hook, &hook->on_switch, hook->skeleton->progs.cgmeter_switch,
			       hook->skeleton->maps.after_switch, running != 0);

	if (err == 0)
		hook->running = running;
	return err;
}

int switch_hook_watch_wakeups(struct switch_hook *hook, bool wanted)
{
	return set_attached(hook, &hook->on_wakeup, hook->skeleton->progs.cgmeter_wakeup,
			    hook->skeleton->maps.after_wakeup, wanted);
}

int switch_hook_visit_cpus(const struct bpf_program *program, const struct bpf_program *if_offline)
{
	int result = 0;

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		struct bpf_test_run_opts options = { .sz = sizeof(options),
						     .flags = BPF_F_TEST_RUN_ON_CPU,
						     .cpu = cpu };
		int err;

		if (cpus_has(excluded_cpus(), cpu))
			continue;
		err = bpf_prog_test_run_opts(bpf_program__fd(program), &options);
		/* ENXIO: that CPU is offline. */
		if (err == -ENXIO)
			err = if_offline ? bpf_run(if_offline, cpu) : 0;
		if (err < 0)
			result = err;
	}
	return result;
}

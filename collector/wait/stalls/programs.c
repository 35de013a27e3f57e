#include "wait/stalls/programs.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/file.h"
#include "base/text.h"

#define ALL_PARTS ((1U << STALLS_PARTS) - 1)
#define LRU_ENTRIES 3072
#define SLOTS_MIN 512
#define SLOTS_PER_CPU 32
#define REQUEST_BUCKETS_PER_SLOT 4
/* Each CPU keeps that many free entries of an LRU map for itself. */
#define LRU_ENTRIES_PER_CPU 128

/* Which parts need a program, by the start of its name. The first line that fits counts. */
static const struct {
	const char *prefix;
	unsigned int parts;
	bool is_optional; /* a kernel without its tracepoint has no such waits */
} needs[] = {
	{ "stall_wakeup", ALL_PARTS },	      { "stall_switch", ALL_PARTS },
	{ "io_", 1U << STALLS_IO },	      { "mem_", 1U << STALLS_MEMORY, true },
	{ "flock_", 1U << STALLS_FILE_LOCK }, { "irq_", 1U << STALLS_INTERRUPT },
};

static unsigned int parts_of(const struct bpf_program *program, bool with_optional)
{
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		if (text_after(bpf_program__name(program), needs[i].prefix))
			return with_optional || !needs[i].is_optional ? needs[i].parts : 0;
	return 0;
}

static bool has_pressure(const struct config *config)
{
	char path[PATH_MAX], text[256];

	snprintf(path, sizeof(path), "%s/pressure/memory", config->paths.proc);
	return file_read_small(AT_FDCWD, path, text, sizeof(text)) > 0;
}

static int load(struct stalls_bpf *bpf, const struct source_env *env, uint32_t entries)
{
	struct bpf_map *lru_maps[] = { bpf->maps.stall_places, bpf->maps.namespace_owners,
				       bpf->maps.io_groups };
	/* By default these are powers of two, to which the kernel rounds a hash map's buckets up.
	 */
	uint32_t sums = howmany(4 * entries, 5), requests = howmany(sums, 2);
	uint32_t cpus = MAX(libbpf_num_possible_cpus(), 1), slots = SLOTS_MIN;
	int err;

	while (slots < SLOTS_PER_CPU * cpus)
		slots *= 2;
	bpf->rodata->stall_slot_count = slots;
	bpf->rodata->request_buckets = REQUEST_BUCKETS_PER_SLOT * slots;
	bpf->rodata->stalls_open_entries = (int32_t)sums;
	bpf->rodata->stall_sums_entries = sums;
	bpf->rodata->requests_entries = requests;
	bpf->rodata->agent_tgid = bpf_own_tgid();
	bpf->rodata->with_v1_ids = cgroupfs_has_v1_units(env->cgroupfs);
	bpf->rodata->wait_sample_hz = env->wait_sampler->frequency;
	bpf->rodata->with_pressure = has_pressure(env->config);
	bpf->rodata->syscalls =
		(struct stall_syscalls){ SYS_futex,	   SYS_flock,	      SYS_fcntl,
					 SYS_io_getevents, SYS_io_pgetevents, SYS_io_uring_enter };
	for (size_t i = 0; i < ARRAY_SIZE(lru_maps); i++)
		bpf_map__set_max_entries(lru_maps[i], LRU_ENTRIES + LRU_ENTRIES_PER_CPU * cpus);
	bpf_map__set_max_entries(bpf->maps.stalls_open, sums);
	bpf_map__set_max_entries(bpf->maps.stall_sums_0, sums);
	bpf_map__set_max_entries(bpf->maps.stall_sums_1, sums);
	bpf_map__set_max_entries(bpf->maps.requests_0, requests);
	bpf_map__set_max_entries(bpf->maps.requests_1, requests);
	bpf_map__set_max_entries(bpf->maps.open_requests, bpf->rodata->request_buckets);
	bpf_map__set_max_entries(bpf->maps.stall_slots, slots);
	bpf_map__set_max_entries(bpf->maps.stall_own_sums, stall_table_start(cpus, 0));
	err = bpf_skip_missing_tracepoints(bpf->obj);
	err = err ?: bpf_registry_share_maps(bpf->obj);
	err = err ?: wait_sampler_share_maps(env->wait_sampler, bpf->obj);
	return err < 0 ? err : stalls_bpf__load(bpf);
}

int stall_programs_load(struct stall_programs *programs, const struct source_env *env,
			uint32_t entries, struct error *error)
{
	/* The programs do not use this one, but all that they do use is as old. */
	static const char *const tracepoints[] = { "contention_begin", NULL };
	int err;

	if (!cgroupfs_has_v2(env->cgroupfs))
		return error_set(error, -ENODEV, "needs cgroup v2, alone or beside v1");
	err = bpf_load_prepare(tracepoints, error);
	if (err == -EOPNOTSUPP)
		return error_set(error, err, "needs Linux 5.19 or later, with BPF and tracepoints");
	if (err < 0)
		return err;
	programs->bpf = stalls_bpf__open();
	err = programs->bpf ? load(programs->bpf, env, entries) : -errno;
	err = err ?: bpf_mapping_init(&programs->local_sums, programs->bpf->maps.stall_own_sums);
	if (err < 0)
		return bpf_load_failed(err, "load the programs that time sleeps", error);
	bpf_registry_add(programs->bpf->obj);
	return 0;
}

void stall_programs_done(struct stall_programs *programs)
{
	if (programs->bpf) {
		stall_programs_run(programs, 0);
		bpf_registry_remove(programs->bpf->obj);
	}
	stalls_bpf__destroy(programs->bpf);
	bpf_mapping_done(&programs->local_sums);
}

int stall_programs_check(const struct stall_programs *programs, enum stall_part part,
			 struct error *error)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->bpf->obj)
		if (parts_of(program, false) & 1U << part && !bpf_program__autoload(program))
			return error_set(error, -EOPNOTSUPP, "this kernel has no tracepoint %s",
					 strchr(bpf_program__section_name(program), '/') + 1);
	return 0;
}

int stall_programs_run(struct stall_programs *programs, unsigned int parts)
{
	const struct bpf_object_skeleton *skeleton = programs->bpf->skeleton;
	int count = MIN(skeleton->prog_cnt, STALL_PROGRAMS_MAX);
	unsigned int changed = programs->bpf->bss->stall_parts ^ parts;
	int err = 0;

	programs->bpf->bss->stall_parts = parts;
	if (changed & (1U << STALLS_IO | 1U << STALLS_MEMORY))
		programs->bpf->bss->stall_epoch++;
	if (changed & 1U << STALLS_INTERRUPT)
		programs->bpf->bss->interrupt_epoch++;
	for (int i = count; i-- > 0;)
		if (!(parts_of(*skeleton->progs[i].prog, true) & parts))
			bpf_chain_detach(&programs->attachments[i]);
	for (int i = 0; err == 0 && i < count; i++) {
		const struct bpf_program *program = *skeleton->progs[i].prog;

		if (parts_of(program, true) & parts && bpf_program__autoload(program))
			err = bpf_chain_attach(&programs->attachments[i], program, NULL);
	}
	return err;
}

int stall_programs_catch_up(struct stall_programs *programs)
{
	int err = bpf_run(programs->bpf->progs.stall_catch_up, 0);

	for (size_t i = 0; err == 0 && i < STALL_PROGRAMS_MAX; i++)
		err = bpf_chain_repair(&programs->attachments[i]);
	return err;
}

static bool take_sum(struct stall_sum *sum, struct stall_sum *ret)
{
	bool has_any;

	ret->ns = __atomic_exchange_n(&sum->ns, 0, __ATOMIC_ACQ_REL);
	ret->max_ns = TAKE(sum->max_ns, 0);
	ret->is_estimate = TAKE(sum->is_estimate, 0);
	has_any = ret->ns > 0;
	for (int i = 0; i <= STALL_BOUNDS; i++) {
		ret->counts[i] = __atomic_exchange_n(&sum->counts[i], 0, __ATOMIC_ACQ_REL);
		has_any |= ret->counts[i] > 0;
	}
	return has_any;
}

void stall_programs_take_local(const struct stall_programs *programs, uint32_t copy, bool frees,
			       bpf_entry_fn *each, void *context)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		struct stall_local_sum *entry = programs->local_sums.data;
		struct stall_sum sum;

		entry += stall_table_start(cpu, copy);
		for (int i = 0; i < STALL_LOCAL_SUMS; i++, entry++) {
			if (!entry->hash)
				continue;
			if (take_sum(&entry->sum, &sum))
				each(context, &entry->key, &sum);
			if (frees)
				entry->hash = 0;
		}
	}
}

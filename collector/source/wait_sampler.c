#include "source/wait_sampler.h"

#include <bpf/bpf.h>
#include <limits.h>
#include <stdio.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/diagnose.h"
#include "base/file.h"
#include "base/text.h"
#include "bpf/cgroup_id.h"
#include "source/bpf_table.h"

#include <off_cpu.skel.h>

#define IGNORED_CGROUPS_MAX 4096
#define ARRIVAL_FUNCTION "finish_task_switch"

static const char *const shared_maps[] = { "wait_piles",     "wait_losses",  "wait_pending",
					   "wait_stackless", "wait_ignored", "wait_events" };

/* Compilers give the function a suffix such as .isra.0. Its .cold part is not its start. */
static int attach_kprobe(struct off_cpu_bpf *bpf, const char *proc)
{
	_cleanup_(fclosep) FILE *file = NULL;
	char line[PATH_MAX], name[256];

	snprintf(line, sizeof(line), "%s/kallsyms", proc);
	file = fopen(line, "re");
	if (!file)
		return -errno;
	while (fgets(line, sizeof(line), file)) {
		const char *suffix = sscanf(line, "%*s %*s %255s", name) == 1
					     ? text_after(name, ARRIVAL_FUNCTION)
					     : NULL;

		if (!suffix || (suffix[0] && suffix[0] != '.') || strstr(suffix, ".cold"))
			continue;
		bpf->links.off_cpu_kprobe =
			bpf_program__attach_kprobe(bpf->progs.off_cpu_kprobe, false, name);
		return bpf->links.off_cpu_kprobe ? 0 : -errno;
	}
	return -ENOENT;
}

static int load(struct wait_sampler *sampler, const char *proc, struct error *error)
{
	static const char *const arrival[] = { "sched_exit_tp", NULL };
	bool has_tracepoint = bpf_load_prepare(arrival, &(struct error){}) == 0;
	struct off_cpu_bpf *bpf = sampler->bpf;
	int err;

	bpf->rodata->wait_sample_hz = sampler->frequency;
	bpf_program__set_autoload(bpf->progs.off_cpu_arrival, has_tracepoint);
	bpf_program__set_autoload(bpf->progs.off_cpu_kprobe, !has_tracepoint);
	bpf_map__set_max_entries(bpf->maps.wait_ignored, IGNORED_CGROUPS_MAX);
	err = off_cpu_bpf__load(bpf);
	err = err ?: off_cpu_bpf__attach(bpf);
	if (err < 0)
		return bpf_load_failed(err, "load the programs that sample waits", error);
	err = has_tracepoint ? 0 : attach_kprobe(bpf, proc);
	if (err < 0)
		return error_set(error, err,
				 "cannot put a kprobe on " ARRIVAL_FUNCTION ": %s; before Linux "
				 "6.15, off-CPU profiles need a kernel with CONFIG_KPROBE_EVENTS",
				 ERRNO_TEXT(err));
	bpf_registry_add(bpf->obj);
	return 0;
}

int wait_sampler_start(struct wait_sampler *sampler, uint32_t frequency, const char *proc,
		       struct error *error)
{
	/* The programs do not use this one, but all that they do use is as old. */
	static const char *const tracepoints[] = { "contention_begin", NULL };
	int err = bpf_load_prepare(tracepoints, error);

	if (err == -EOPNOTSUPP)
		return error_set(error, err, "off-CPU profiles need Linux 5.19 or later");
	if (err < 0)
		return err;
	*sampler = (struct wait_sampler){ frequency, sample_blames_new(), off_cpu_bpf__open() };
	err = sampler->blames && sampler->bpf ? load(sampler, proc, error) : error_no_memory(error);
	if (err < 0)
		wait_sampler_stop(sampler);
	return err;
}

void wait_sampler_stop(struct wait_sampler *sampler)
{
	if (sampler->bpf)
		bpf_registry_remove(sampler->bpf->obj);
	off_cpu_bpf__destroy(sampler->bpf);
	sample_blames_free(sampler->blames);
	*sampler = (struct wait_sampler){};
}

int wait_sampler_share_maps(const struct wait_sampler *sampler, struct bpf_object *object)
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < ARRAY_SIZE(shared_maps); i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, shared_maps[i]);

		if (sampler->bpf)
			err = bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(
							     sampler->bpf->obj, shared_maps[i]));
		else
			err = bpf_map__set_autocreate(map, false);
	}
	return err;
}

void wait_sampler_ignore(const struct wait_sampler *sampler, const uint64_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ids[i] <= CGROUP_ID_LOW_BITS)
			bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.wait_ignored),
					    &(uint32_t){ ids[i] }, &(uint8_t){ 1 }, BPF_ANY);
}

void wait_sampler_forget(const struct wait_sampler *sampler)
{
	bpf_table_clear(sampler->bpf->maps.wait_pending);
	bpf_table_clear(sampler->bpf->maps.wait_stackless);
}

uint64_t wait_sampler_take_lost(struct wait_sampler *sampler)
{
	uint64_t lost = bpf_table_sum(sampler->bpf->maps.wait_losses, 0);

	return lost - TAKE(sampler->lost, lost);
}

struct wait_descriptors wait_sampler_descriptors(const struct wait_sampler *sampler)
{
	const struct off_cpu_bpf *bpf = sampler->bpf;

	return (struct wait_descriptors){ {
		[WAIT_EVENTS_FD] = bpf_map__fd(bpf->maps.wait_events),
		[WAIT_PENDING_FD] = bpf_map__fd(bpf->maps.wait_pending),
		[WAIT_STACKLESS_FD] = bpf_map__fd(bpf->maps.wait_stackless),
		[WAIT_ITERATOR_FD] = bpf_link__fd(bpf->links.off_cpu_waiting),
	} };
}

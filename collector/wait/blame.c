#include "wait/blame.h"

#include <bpf/bpf.h>
#include <fnmatch.h>

#include "base/bpf_registry.h"
#include "base/clock.h"
#include "wait/kind.h"

/* Every unit waits a little for many of the host's threads. Those rows stay one. */
#define NAMED_MIN_NS (5 * NS_PER_MS)

struct host_name {
	const char *name, *kind;
	struct host_task task;
};

static void name_task(uint64_t id, struct host_name *ret)
{
	const struct bpf_map *map = bpf_registry_find_map("host_tasks");
	uint32_t slot = id % HOST_TASK_SLOTS;
	char *name = ret->task.name;

	if (!map || bpf_map_lookup_elem(bpf_map__fd(map), &slot, &ret->task) < 0 ||
	    ret->task.id != id)
		return;
	name[sizeof(ret->task.name) - 1] = '\0';
	/* What follows is a CPU's number or a device: kworker/3:1, ksoftirqd/0. */
	if (ret->task.is_kernel_thread)
		name[strcspn(name, "/")] = '\0';
	ret->name = name;
	ret->kind = ret->task.is_kernel_thread ? "kernel thread" : "process";
}

/* Only logind's own directory is believed to be a session: a user can name those below user@. */
static void name_cgroup(const struct source_env *env, uint64_t id, struct host_name *ret)
{
	const char *path =
		env->cgroup_path(env, cgroup_id_is_pair(id) ? id & CGROUP_ID_LOW_BITS : id);

	if (!path || !path[1])
		return;
	if (fnmatch("*/user.slice/user-*.slice/session-*.scope", path, 0) == 0 &&
	    !strstr(path, "/user@")) {
		ret->name = strrchr(path, '/') + 1;
		ret->kind = "login session";
	} else {
		ret->name = path;
		ret->kind = "cgroup";
	}
}

static struct labels *make_site(struct recorder *recorder, const struct site_items *site,
				const struct host_name *host)
{
	struct label items[SITE_ITEMS_MAX + 2];
	size_t count = 0;

	for (size_t i = 0; i < SITE_ITEMS_MAX; i++)
		if (site->items[i].value)
			items[count++] = site->items[i];
	if (host->name) {
		items[count++] = (struct label){ SITE_HOST, host->name };
		items[count++] = (struct label){ SITE_HOST_KIND, host->kind };
	}
	return count > 0 ? recorder_labels(recorder, items, count) : NULL;
}

static const struct unit *find_culprit(const struct source_env *env, uint64_t id,
				       struct wait_row *row)
{
	if (id == CULPRIT_HYPERVISOR)
		row->cause = CAUSE_HYPERVISOR;
	return id == 0 || id == CULPRIT_HYPERVISOR ? NULL : units_find(env->units, id);
}

static void name_host(const struct source_env *env, uint64_t id, struct host_name *ret)
{
	if (culprit_is_task(id))
		name_task(id, ret);
	else
		name_cgroup(env, id, ret);
}

void blame_record(const struct source_env *env, const struct unit *victim, uint64_t culprit_id,
		  struct wait_row row, struct site_items site)
{
	const struct unit *culprit = find_culprit(env, culprit_id, &row);
	struct host_name host = {};

	if (culprit == env->units->other && victim != culprit && row.ns >= NAMED_MIN_NS)
		name_host(env, culprit_id, &host);
	row.site = make_site(env->recorder, &site, &host);
	if (culprit)
		recorder_wait_on(env->recorder, victim, culprit, row);
	else
		recorder_wait(env->recorder, victim, row);
}

void blame_samples(const struct source_env *env, uint64_t key, const struct unit *victim,
		   uint64_t culprit_id, struct wait_row row)
{
	struct sample_blames *blames = env->wait_sampler->blames;
	const struct unit *culprit;
	struct host_name host = {};

	if (!blames || row.ns == 0)
		return;
	culprit = find_culprit(env, culprit_id, &row);
	if (culprit)
		row.cause = cause_of(victim, culprit);
	if (row.cause == CAUSE_SELF)
		culprit = NULL;
	if (culprit == env->units->other && row.ns >= NAMED_MIN_NS)
		name_host(env, culprit_id, &host);
	sample_blames_add(blames, key, wait_kinds[env->kind]->resource, &row, culprit, host.name);
}

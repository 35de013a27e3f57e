/*
 * The source of cAdvisor's series. Those have other labels than a unit's own, count from the
 * cgroup's birth, and include the cgroups below. They also exist for cgroups that are no units: the
 * root, a pod's, and its sandbox's. So each cgroup gets an entry here, with a stand-in for a unit.
 */
#include <limits.h>

#include "base/clock.h"
#include "base/diagnose.h"
#include "base/hash.h"
#include "base/text.h"
#include "source/cadvisor/entry.h"
#include "source/cadvisor/labels.h"
#include "source/cadvisor/pods.h"
#include "source/cadvisor/series.h"

/*
 * Prometheus shows cAdvisor's last samples for this long, as they have timestamps. The usual alerts
 * on a container that has gone, or died of an OOM kill, rely on that.
 */
#define LINGER_MS (5 * MS_PER_MINUTE)
#define LINGERING_MAX 1000
/* A new cgroup may wait this long for its names, and so for its first export. */
#define UNNAMED_MAX_MS 30000

struct cadvisor {
	const struct source_env *env;
	struct idmap entries; /* by a hash of the path */
	struct pods pods;
	struct unit machine;
	struct machine_ids ids;
	struct worker *node_worker, *layer_worker;
	uint64_t round;
	int64_t since_ms; /* a cgroup made after this that has no series yet is new */
	int64_t now_ms;
	size_t lingering;
	uint64_t failed_reads;
	int read_error;
	bool cuts_labels;
};

static unsigned int groups_of(const struct cadvisor *cadvisor)
{
	const struct cadvisor_config *config = &cadvisor->env->config->cadvisor;
	unsigned int groups = CADVISOR_ALL_GROUPS;

	for (size_t i = 0; i < config->disable_metrics.count; i++)
		groups &= ~config->disable_metrics.items[i];
	return groups;
}

static struct worker *worker_of(const struct cadvisor *cadvisor, const struct entry *entry)
{
	return entry->path[1] ? cadvisor->layer_worker : cadvisor->node_worker;
}

static void entry_free(struct cadvisor *cadvisor, struct entry *entry)
{
	series_store_release(cadvisor->env->store, &entry->series);
	filesystem_reading_done(&entry->filesystems, worker_of(cadvisor, entry));
	free(entry->figures.disks.items);
	free(entry);
}

static struct entry *find_entry(const struct cadvisor *cadvisor, const char *path)
{
	return idmap_get(&cadvisor->entries, hash_text(hash_seed(), path));
}

/* NULL if there is no memory. */
static struct entry *find_or_add_entry(struct cadvisor *cadvisor, const char *path)
{
	_cleanup_free_ struct entry *added = NULL;
	struct entry *entry = find_entry(cadvisor, path);

	if (entry)
		return entry;
	added = calloc(1, sizeof(*added) + strlen(path) + 1);
	if (!added || idmap_put(&cadvisor->entries, hash_text(hash_seed(), path), added) < 0)
		return NULL;
	added->series.path = strcpy(added->path, path);
	added->has_new_labels = true;
	added->started_ms = cgroup_made_ms(cadvisor->env, path);
	return TAKE_PTR(added);
}

/* Takes the reference. The counters of a new cgroup are pushed with a leading zero. */
static void set_labels(struct cadvisor *cadvisor, struct entry *entry, struct labels *labels)
{
	struct series_store *store = cadvisor->env->store;
	struct unit *series = &entry->series;

	if (labels && !labels_equal(labels, series_store_unit_labels(series))) {
		bool is_born = !series->unit_series && entry->started_ms > cadvisor->since_ms;

		series_store_release(store, series);
		series->origin = is_born ? UNIT_BORN : UNIT_AT_START;
		series->born_ms = entry->started_ms;
		series_store_tag_apart(store, series, labels);
	}
	entry->has_new_labels = !series_store_unit_labels(series);
	labels_unref(labels);
}

static void read_entry(struct cadvisor *cadvisor, struct entry *entry)
{
	int err = figures_read(&entry->figures, cadvisor->env, entry->path, groups_of(cadvisor));

	cadvisor->failed_reads += err < 0;
	cadvisor->read_error = cadvisor->read_error ?: err;
	entry->seen_ms = cadvisor->now_ms;
}

static void export_entry(struct cadvisor *cadvisor, struct entry *entry)
{
	const struct source_env *env = cadvisor->env;
	unsigned int groups = groups_of(cadvisor);
	struct figures figures = entry->figures;

	entry->round = cadvisor->round;
	entry->oom_kills = MAX(entry->oom_kills, entry->figures.values[MEMORY_OOM_KILLS]);
	if (entry->has_new_labels)
		return;
	for (int figure = 0; figure < CPU_TIMES; figure++)
		figures.values[figure] += figures.cpu_offsets_ns[figure];
	series_set_figures(env, &entry->series, &figures, groups);
	series_set_start(env, &entry->series, entry->started_ms);
	series_set_last_seen(env, &entry->series, entry->seen_ms);
	if (groups & CADVISOR_OOM_EVENT)
		series_set_oom_kills(env, &entry->series,
				     entry->earlier_oom_kills + entry->oom_kills);
	if (groups & CADVISOR_DISK)
		series_set_filesystems(env, &entry->series, &entry->filesystems);
}

/*
 * Whether the CPU time is read from a v1 cgroup that can come and go while the unit lives on. A
 * runtime makes a container's cgroups together.
 */
static bool has_time_apart(const struct cadvisor *cadvisor, const struct figures *figures,
			   const struct unit *unit)
{
	return figures->cpu_time_version == 1 && unit->kind != UNIT_CONTAINER &&
	       cgroupfs_unit_is_v2(cadvisor->env->cgroupfs, unit);
}

/*
 * If its CPU time has fallen, the path has a new cgroup, whose unit comes in the next round. But
 * systemd also makes a running service's v1 cgroup anew, so there the reading goes on.
 */
static void read_unit(struct cadvisor *cadvisor, struct entry *entry, const struct unit *unit)
{
	struct figures *figures = &entry->figures, before = *figures;

	entry_stop_carrying(entry);
	read_entry(cadvisor, entry);
	if (figures->values[CPU_USAGE] >= before.values[CPU_USAGE] ||
	    figures->cpu_time_version != before.cpu_time_version)
		return;
	if (has_time_apart(cadvisor, figures, unit))
		figures_continue_cpu_time(figures, before.values);
	else
		memcpy(figures->values, before.values, sizeof(before.values));
}

/* A cgroup that is gone has no files, so the last CPU time and kills come from BPF. */
static void update_from_unit(struct cadvisor *cadvisor, struct entry *entry,
			     const struct unit *unit)
{
	struct figures *figures = &entry->figures;
	bool is_first = !figures->all_read_at_ns;

	if (!unit->ended)
		read_unit(cadvisor, entry, unit);
	else if (!has_time_apart(cadvisor, figures, unit) &&
		 whole_us(unit->removed.cpu_ns) >= MAX(figures->values[CPU_USAGE], 1))
		figures_set_cpu_time(figures, &unit->removed);
	entry_count_oom_kills(entry, unit, is_first);
}

/* Between two runs of its only container, a pod keeps the names that it had. */
static struct entry *export_part_of_pod(struct cadvisor *cadvisor, const struct pod_units *pod,
					const char *path, const char *sandbox_id)
{
	const struct identity *names = pod->named ? &pod->named->identity : NULL;
	struct entry *entry =
		names ? find_or_add_entry(cadvisor, path) : find_entry(cadvisor, path);

	if (!entry || (!names && !entry->is_of_pod))
		return NULL;
	entry->has_new_labels |= !TAKE(entry->is_of_pod, true);
	if (names && entry->has_new_labels)
		set_labels(cadvisor, entry,
			   labels_of_pod(cadvisor->env, path, names->namespace, names->pod,
					 sandbox_id));
	read_entry(cadvisor, entry);
	export_entry(cadvisor, entry);
	return entry;
}

static void export_pod(struct cadvisor *cadvisor, struct pod_units *pod)
{
	const struct unit *oldest = pod->oldest;
	char path[PATH_MAX];

	if (pod_cgroup_path(pod, path))
		pod->network_owner = export_part_of_pod(cadvisor, pod, path, NULL);
	if (oldest && pods_is_sandbox(&cadvisor->pods, oldest))
		pod->network_owner = export_part_of_pod(cadvisor, pod, oldest->path,
							oldest->identity.container_id);
}

static bool is_wanted(const struct cadvisor *cadvisor, const struct unit *unit)
{
	if (!unit_is_reported(unit) || unit->kind == UNIT_OTHER || unit->kind == UNIT_AGENT)
		return false;
	if (unit->kind != UNIT_CONTAINER)
		return !cadvisor->env->config->cadvisor.containers_only;
	return !pods_is_sandbox(&cadvisor->pods, unit);
}

/* Of two units with one path the older comes first, and is done with when the newer is there. */
static void export_unit(struct cadvisor *cadvisor, const struct unit *unit)
{
	const struct source_env *env = cadvisor->env;
	struct entry *entry = find_or_add_entry(cadvisor, unit->path);
	pid_t pid = networks_find_process(&cadvisor->env->shared->networks, unit);

	if (!entry || (unit->ended && entry->unit_id > unit->id) ||
	    (entry->is_of_pod && entry->round == cadvisor->round))
		return;
	entry->is_of_pod = false;
	entry_follow_unit(entry, unit, cadvisor->now_ms);
	entry->lingers |= unit->kind == UNIT_CONTAINER && !unit->ended;
	if (entry->has_new_labels && unit->kind == UNIT_CONTAINER)
		set_labels(cadvisor, entry, labels_of_container(env, unit, &cadvisor->cuts_labels));
	else if (entry->has_new_labels)
		set_labels(cadvisor, entry, labels_of_cgroup(env, unit->path));
	update_from_unit(cadvisor, entry, unit);
	/* A user could name any directory as the upper one of a mount. */
	if (pid > 0 && !unit->identity.user && groups_of(cadvisor) & CADVISOR_DISK)
		filesystems_ask_for_layer(&entry->filesystems, cadvisor->layer_worker, env->config,
					  pid);
	export_entry(cadvisor, entry);
}

static void export_root(struct cadvisor *cadvisor)
{
	struct entry *entry = find_or_add_entry(cadvisor, "/");
	const struct traffic *traffic = NULL;

	if (!entry)
		return;
	if (entry->has_new_labels)
		set_labels(cadvisor, entry, labels_of_cgroup(cadvisor->env, "/"));
	if (groups_of(cadvisor) & CADVISOR_DISK)
		filesystems_ask_for_node(&entry->filesystems, cadvisor->node_worker);
	read_entry(cadvisor, entry);
	export_entry(cadvisor, entry);
	if (groups_of(cadvisor) & CADVISOR_NETWORK && !entry->has_new_labels)
		traffic = networks_read_node(&cadvisor->env->shared->networks);
	if (traffic)
		series_set_traffic(cadvisor->env, &entry->series, traffic);
}

static void export_machine(struct cadvisor *cadvisor)
{
	_cleanup_(labels_unrefp) struct labels *labels =
		cadvisor->machine.tagged ? NULL : labels_of_cgroup(cadvisor->env, NULL);

	if (labels)
		series_store_tag_apart(cadvisor->env->store, &cadvisor->machine, labels);
	series_set_machine(cadvisor->env, &cadvisor->machine, &cadvisor->ids);
}

static void export_traffic(void *context, struct unit *unit, const struct traffic *traffic)
{
	struct cadvisor *cadvisor = context;
	const struct pod_units *pod = pods_find(&cadvisor->pods, unit);
	struct entry *entry = pod ? pod->network_owner : NULL;

	if (!entry)
		entry = find_entry(cadvisor, unit->path);
	if (entry && entry->round == cadvisor->round && !entry->has_new_labels &&
	    groups_of(cadvisor) & CADVISOR_NETWORK)
		series_set_traffic(cadvisor->env, &entry->series, traffic);
}

static bool linger_or_drop(void *value, void *context)
{
	struct cadvisor *cadvisor = context;
	struct entry *entry = value;
	uint64_t oom_kills = entry->earlier_oom_kills + entry->oom_kills;

	/* A series that comes later, or comes back, may have been counting for long. */
	if (entry->series.unit_series)
		entry->series.origin = UNIT_AT_START;
	if (entry->round == cadvisor->round)
		return false;
	if (!entry->lingers || entry->has_new_labels ||
	    llabs(cadvisor->now_ms - entry->seen_ms) > LINGER_MS ||
	    cadvisor->lingering >= LINGERING_MAX) {
		entry_free(cadvisor, entry);
		return true;
	}
	cadvisor->lingering++;
	entry->round = cadvisor->round;
	series_set_last_seen(cadvisor->env, &entry->series, entry->seen_ms);
	if (oom_kills > 0 && groups_of(cadvisor) & CADVISOR_OOM_EVENT)
		series_set_oom_kills(cadvisor->env, &entry->series, oom_kills);
	return false;
}

static void report_problems(struct cadvisor *cadvisor)
{
	struct component *component = cadvisor->env->component;
	int err = TAKE(cadvisor->read_error, 0);

	if (err)
		component_raise(component, "files", PROBLEM_UNREADABLE,
				"cannot read some cgroup files, so their figures stand still: %s%s",
				ERRNO_TEXT(err), cgroup_error_fix(err));
	else
		component_resolve(component, "files");
	series_store_lost(cadvisor->env->store, component->name, "read_failed",
			  TAKE(cadvisor->failed_reads, 0));
	if (cadvisor->cuts_labels)
		component_raise(
			component, "cadvisor.container_labels", "too_many_labels",
			"a container has so many of these labels that its series would have "
			"over %d, so those that sort last are left out; choose fewer",
			SERIES_LABELS_MAX);
	else
		component_resolve(component, "cadvisor.container_labels");
	if (groups_of(cadvisor) & CADVISOR_NETWORK &&
	    !networks_see_node(&cadvisor->env->shared->networks))
		component_raise(component, "network", "no_host_proc",
				"%s does not show the node's processes, so there are no network "
				"series; run in the host's PID namespace, or set paths.proc to a "
				"mount of the host's /proc",
				cadvisor->env->config->paths.proc);
	else
		component_resolve(component, "network");
}

static void cadvisor_export(void *source)
{
	struct cadvisor *cadvisor = source;
	struct pod_units *pod;

	shared_readings_update(cadvisor->env);
	cadvisor->round++;
	cadvisor->since_ms = MAX(cadvisor->since_ms, cadvisor->now_ms - UNNAMED_MAX_MS);
	cadvisor->now_ms = clock_wall_ms();
	/* The clock may have been set back. */
	cadvisor->since_ms = MIN(cadvisor->since_ms, cadvisor->now_ms);
	cadvisor->lingering = 0;
	pods_group(&cadvisor->pods, cadvisor->env->units);
	export_machine(cadvisor);
	export_root(cadvisor);
	idmap_for_each(pod, &cadvisor->pods.by_uid)
		export_pod(cadvisor, pod);
	units_for_each(unit, cadvisor->env->units)
		if (is_wanted(cadvisor, unit))
			export_unit(cadvisor, unit);
	networks_for_each(&cadvisor->env->shared->networks, export_traffic, cadvisor);
	idmap_prune(&cadvisor->entries, linger_or_drop, cadvisor);
	report_problems(cadvisor);
}

static void cadvisor_unit_changed(void *source, struct unit *unit)
{
	struct entry *entry = find_entry(source, unit->path);

	if (entry)
		entry->has_new_labels = true;
}

/* What lingers may be what the new configuration leaves out. */
static bool cadvisor_reconfigure(void *source, const struct config *old)
{
	struct cadvisor *cadvisor = source;
	const struct config *config = cadvisor->env->config;
	struct entry *entry;

	if (config_same(old, config, "cadvisor") && config_same(old, config, "namespaces") &&
	    config_same(old, config, "cgroups"))
		return true;
	cadvisor->cuts_labels = false;
	cadvisor->since_ms = cadvisor->now_ms;
	idmap_for_each(entry, &cadvisor->entries) {
		entry->has_new_labels = true;
		entry->lingers = false;
		entry->figures.all_read_at_ns = MIN(entry->figures.all_read_at_ns, 1);
	}
	return true;
}

static bool drop_entry(void *entry, void *cadvisor)
{
	entry_free(cadvisor, entry);
	return true;
}

static void cadvisor_stop(void *source)
{
	struct cadvisor *cadvisor = source;

	idmap_prune(&cadvisor->entries, drop_entry, cadvisor);
	idmap_done(&cadvisor->entries);
	pods_done(&cadvisor->pods);
	series_store_release(cadvisor->env->store, &cadvisor->machine);
	shared_readings_leave(cadvisor->env);
	worker_free(cadvisor->node_worker);
	worker_free(cadvisor->layer_worker);
	free(cadvisor);
}

static int cadvisor_start(const struct source_env *env, void **ret, struct error *error)
{
	struct cadvisor *cadvisor = malloc(sizeof(*cadvisor));
	int err;

	if (!cadvisor)
		return error_no_memory(error);
	*cadvisor = (struct cadvisor){ env, .machine.path = "", .since_ms = clock_wall_ms() };
	shared_readings_join(env);
	err = worker_new("cgmeter-statfs", env->loop, &cadvisor->node_worker);
	err = err ?: worker_new("cgmeter-layers", env->loop, &cadvisor->layer_worker);
	if (err < 0) {
		cadvisor_stop(cadvisor);
		return error_set(error, err, "cannot start a thread: %s", ERRNO_TEXT(err));
	}
	machine_ids_read(env->config, &cadvisor->ids);
	component_set(env->component, COMPONENT_ACTIVE,
		      "cAdvisor's series; a kubelet has them too, so stop scraping its "
		      "/metrics/cadvisor, or every sum counts twice");
	*ret = cadvisor;
	return 0;
}

static bool cadvisor_enabled(const struct source_env *env)
{
	return env->config->cadvisor.enabled;
}

const struct source_ops cadvisor_source = {
	.name = "cadvisor",
	.enabled = cadvisor_enabled,
	.start = cadvisor_start,
	.export = cadvisor_export,
	.stop = cadvisor_stop,
	.unit_changed = cadvisor_unit_changed,
	.reconfigure = cadvisor_reconfigure,
};

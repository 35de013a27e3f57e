#include "discovery/discovery.h"

#include "base/clock.h"
#include "base/diagnose.h"
#include "base/log.h"
#include "discovery/mounts.h"
#include "discovery/notifier.h"
#include "discovery/selection.h"
#include "discovery/v1_only.h"
#include "discovery/walk.h"

#define RESCAN_PERIOD_NS (60 * NS_PER_SECOND)

static DEFINE_METRIC(metric_units) = {
	.name = "cgmeter_agent_units",
	.help = "Units that are measured now, besides other and the agent's own.",
	.unit = "{unit}",
	.type = METRIC_GAUGE,
};

struct discovery {
	struct tree tree;
	const struct cgroupfs *cgroupfs;
	struct series_store *store;
	struct component *component;
	const struct notifier_ops *ops; /* NULL if there is no way to be notified */
	void *notifier;
	struct watch watch;
	bool rescan_wanted;
	bool blind;
	bool has_strays;
	uint64_t rescanned_ns;
};

const char *discovery_cgroup_path(const struct discovery *discovery, uint64_t id)
{
	const struct cgroup_node *node = idmap_get(&discovery->tree.nodes, id);

	return node && !selection_excludes(discovery->tree.config, node->path) ? node->path : NULL;
}

void discovery_sync(struct discovery *discovery)
{
	STOPWATCH_SCOPE(&discovery->component->stopwatch);
	struct notifier_losses losses;

	if (!discovery->ops)
		return;
	losses = discovery->ops->read(discovery->notifier);
	series_store_lost(discovery->store, "discovery", "notification", losses.events);
	series_store_lost(discovery->store, "discovery", "gone_before_seen", losses.cgroups);
	discovery->rescan_wanted |= losses.events > 0;
	discovery->blind = losses.blind;
}

static void on_notification(void *context)
{
	discovery_sync(context);
}

static int start_notifier(struct discovery *discovery, const struct notifier_ops *ops,
			  struct loop *loop, struct error *error)
{
	int fd = ops->start(&discovery->tree, discovery->cgroupfs, &discovery->notifier, error);
	int err;

	if (fd < 0)
		return fd;
	err = watch_fd(&discovery->watch, loop, fd, on_notification, discovery);
	if (err < 0) {
		ops->stop(discovery->notifier);
		return error_set(error, err, "cannot wait for notifications: %m");
	}
	discovery->ops = ops;
	return 0;
}

static void choose_notifier(struct discovery *discovery, const struct discovery_env *env)
{
	struct error error;

	if (cgroupfs_has_v2(env->cgroupfs) || env->cgroupfs->hierarchies[HIERARCHY_CPUACCT].path) {
		if (start_notifier(discovery, &bpf_notifier, env->loop, &error) == 0)
			return;
		log_debug("discovery falls back to inotify: %s", error.text);
	}
	if (start_notifier(discovery, &inotify_notifier, env->loop, &error) < 0)
		component_raise(env->component, "", "no_notifications",
				"%s; cgroups are found once an interval only", error.text);
}

static size_t count_live_units(const struct units *units)
{
	size_t count = 0;

	units_for_each(unit, units)
		count += !unit->ended && unit != units->other && unit != units->agent;
	return count;
}

int discovery_new(const struct discovery_env *env, struct discovery **ret, struct error *error)
{
	_cleanup_(discovery_freep) struct discovery *discovery = calloc(1, sizeof(*discovery));
	const struct hierarchy *hierarchy = &env->cgroupfs->hierarchies[HIERARCHY_UNITS];
	STOPWATCH_SCOPE(&env->component->stopwatch);
	int err;

	if (!discovery)
		return error_no_memory(error);
	discovery->cgroupfs = env->cgroupfs;
	discovery->store = env->store;
	discovery->component = env->component;
	discovery->tree = (struct tree){
		.config = env->config,
		.units = env->units,
		.listener = env->listener,
		.hierarchy = hierarchy,
		.is_loading = true,
		.origin = UNIT_AT_START,
	};
	if (cgroupfs_has_v1_units(env->cgroupfs))
		discovery->tree.v1_hierarchy = &env->cgroupfs->hierarchies[HIERARCHY_CPUACCT];
	err = tree_init(&discovery->tree);
	if (err < 0)
		return error_set(error, err, "cannot read %s: %m", hierarchy->path);
	choose_notifier(discovery, env);
	walk_all(&discovery->tree);
	if (tree_finish_loading(&discovery->tree) < 0)
		return error_no_memory(error);
	discovery->tree.origin = UNIT_BORN;
	v1_only_find_v2_cgroups(&discovery->tree);
	mounts_report(env->cgroupfs, env->config, env->component);
	discovery->has_strays =
		v1_only_report_strays(env->cgroupfs, &discovery->tree, env->component);
	discovery->rescanned_ns = clock_monotonic_ns();
	component_set(env->component, COMPONENT_ACTIVE,
		      "cgroup %s at %s%s, watched with %s; units at start: %zu",
		      cgroupfs_layout(env->cgroupfs), hierarchy->path,
		      hierarchy->reach == REACH_NESTED_NODE
			      ? " (the node is a container; all outside it is other)"
			      : "",
		      discovery->ops ? discovery->ops->name : "rescans",
		      count_live_units(env->units));
	*ret = TAKE_PTR(discovery);
	return 0;
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	watch_done(&discovery->watch);
	if (discovery->ops)
		discovery->ops->stop(discovery->notifier);
	tree_done(&discovery->tree);
	free(discovery);
}

static void report(struct discovery *discovery)
{
	struct tree *tree = &discovery->tree;

	if (discovery->blind)
		component_raise(discovery->component, "inotify", "no_watches",
				"some cgroups cannot be watched and are read once an interval "
				"only; raise fs.inotify.max_user_watches");
	else
		component_resolve(discovery->component, "inotify");
	if (tree->read_error)
		component_raise(discovery->component, "directories", PROBLEM_UNREADABLE,
				"cannot read %s, so the containers in it may be missing: %s%s",
				tree->unread_path, ERRNO_TEXT(tree->read_error),
				cgroup_error_fix(tree->read_error));
	else
		component_resolve(discovery->component, "directories");
	v1_only_report(tree->units, discovery->cgroupfs, discovery->component);
	if (tree->over_limit > 0 || tree->awaiting_room > 0)
		component_raise(
			discovery->component, "units", "too_many",
			"more than %d, or %d in delegated cgroups; the rest count as the unit "
			"above them, or as other. Use cgroups.exclude",
			TREE_UNITS_MAX, TREE_USERS_UNITS_MAX);
	else if (tree->units->count < TREE_UNITS_MAX / 2)
		component_resolve(discovery->component, "units");
	series_store_lost(discovery->store, "discovery", "too_many_units",
			  TAKE(tree->over_limit, 0));
	series_store_lost(discovery->store, "discovery", "untracked_cgroup",
			  TAKE(tree->untracked, 0));
	series_store_set(discovery->store, NULL, &metric_units, NULL,
			 (double)count_live_units(tree->units));
}

void discovery_prepare(struct discovery *discovery)
{
	STOPWATCH_SCOPE(&discovery->component->stopwatch);
	struct tree *tree = &discovery->tree;
	uint64_t now_ns = clock_monotonic_ns();
	bool is_due = now_ns - discovery->rescanned_ns >= RESCAN_PERIOD_NS;

	discovery_sync(discovery);
	if (is_due || discovery->rescan_wanted || discovery->blind || !discovery->ops ||
	    tree->read_error) {
		discovery->rescan_wanted = false;
		tree->read_error = 0;
		walk_all(tree);
	}
	if (is_due)
		discovery->rescanned_ns = now_ns;
	if (is_due || discovery->has_strays)
		discovery->has_strays =
			v1_only_report_strays(discovery->cgroupfs, tree, discovery->component);
	v1_only_find_v2_cgroups(tree);
	report(discovery);
}

void discovery_age(struct discovery *discovery)
{
	tree_age(&discovery->tree);
	tree_admit(&discovery->tree);
}

void discovery_reconfigure(struct discovery *discovery, const struct config *config)
{
	tree_reconfigure(&discovery->tree, config);
}

#include "discovery/notifier.h"

#include <cgroups.skel.h>
#include <sys/stat.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/text.h"
#include "bpf/cgroups.h"
#include "discovery/walk.h"

/* So many events at a time, so that a storm of them cannot keep the loop from collecting. */
#define EVENTS_PER_READ 16384

struct notifier {
	struct tree *tree;
	struct cgroups_bpf *skeleton;
	struct ring_buffer *ring;
	uint64_t lost_events;
	unsigned int budget;
};

static void note_last_time(const struct tree *tree, const struct cgroup_node *node,
			   const struct cgroup_time *time)
{
	if (!node_hierarchy(tree, node)->is_v2) {
		if (node->is_unit)
			node->unit->removed = *time;
		return;
	}
	for (struct unit *unit = node->unit; unit; unit = unit->parent) {
		unit->removed.cpu_ns += time->cpu_ns;
		unit->removed.user_ticks_ns += time->user_ticks_ns;
		unit->removed.system_ticks_ns += time->system_ticks_ns;
	}
}

static void apply_to_tree(struct tree *tree, const struct cgroup_event *event)
{
	/* A cgroup that we do not know lies outside our root, or waits for the rescan after a loss.
	 */
	struct cgroup_node *node = idmap_get(&tree->nodes, event->parent_id ?: event->id);

	if (node && event->type != CGROUP_REMOVED) {
		node = tree_add(tree, node, event->name, event->id, &event->owners);
		if (node && event->type == CGROUP_RENAMED)
			walk_below(tree, node);
	} else if (node && node->parent) {
		note_last_time(tree, node, &event->time);
		tree_remove(tree, node);
	}
}

/* The unit may have ended a moment ago. Of those with one path, the newest is the last. */
static void note_last_oom_kills(const struct units *units, const struct cgroup_oom_event *event)
{
	const char *path = event->path + strlen(event->path);
	struct unit *newest = NULL;

	for (uint32_t part = 0; path && part < event->depth; part++)
		path = memrchr(event->path, '/', path - event->path);
	units_for_each(unit, units)
		if (text_equal(unit->path, path))
			newest = unit;
	if (newest)
		newest->removed_oom_kills = event->kills;
}

static int apply_event(void *context, void *event, _unused_ size_t size)
{
	struct notifier *notifier = context;

	if (*(const enum cgroup_event_type *)event == CGROUP_LAST_OOM_KILLS)
		note_last_oom_kills(notifier->tree->units, event);
	else
		apply_to_tree(notifier->tree, event);
	return --notifier->budget > 0 ? 0 : -EAGAIN;
}

static void notifier_stop(void *state)
{
	struct notifier *notifier = state;

	ring_buffer__free(notifier->ring);
	if (notifier->skeleton)
		bpf_registry_remove(notifier->skeleton->obj);
	cgroups_bpf__destroy(notifier->skeleton);
	free(notifier);
}
DEFINE_CLEANUP(struct notifier *, notifier_stop)

static uint64_t v1_top_id(const struct hierarchy *hierarchy)
{
	struct stat status;

	if (!hierarchy->path || hierarchy->is_v2 || fstat(hierarchy->fd, &status) < 0)
		return 0;
	return status.st_ino;
}

static int notifier_start(struct tree *tree, const struct cgroupfs *cgroupfs, void **ret,
			  struct error *error)
{
	static const char *const tracepoints[] = { "cgroup_mkdir", "cgroup_rename", "cgroup_rmdir",
						   NULL };
	_cleanup_(notifier_stopp) struct notifier *notifier = calloc(1, sizeof(*notifier));
	int err = notifier ? bpf_load_prepare(tracepoints, error) : error_no_memory(error), fd;

	if (err < 0)
		return err;
	notifier->tree = tree;
	notifier->skeleton = cgroups_bpf__open();
	if (!notifier->skeleton)
		return bpf_load_failed(-errno, "load the cgroup programs", error);
	notifier->skeleton->rodata->units_are_v1 = !tree->hierarchy->is_v2;
	notifier->skeleton->rodata->with_v1_ids = tree->v1_root || !tree->hierarchy->is_v2;
	notifier->skeleton->rodata->v1_memory_top_id =
		v1_top_id(&cgroupfs->hierarchies[HIERARCHY_MEMORY]);
	bpf_program__set_autoload(notifier->skeleton->progs.cgmeter_kills,
				  notifier->skeleton->rodata->v1_memory_top_id != 0);
	notifier->skeleton->rodata->possible_cpus = MAX(libbpf_num_possible_cpus(), 0);
	err = cgroups_bpf__load(notifier->skeleton);
	if (err < 0)
		return bpf_load_failed(err, "load the cgroup programs", error);
	bpf_registry_add(notifier->skeleton->obj);
	fd = bpf_map__fd(notifier->skeleton->maps.events);
	notifier->ring = ring_buffer__new(fd, apply_event, notifier, NULL);
	err = notifier->ring ? cgroups_bpf__attach(notifier->skeleton) : -errno;
	if (err < 0)
		return bpf_load_failed(err, "attach the cgroup programs", error);
	*ret = TAKE_PTR(notifier);
	return fd;
}

static struct notifier_losses notifier_read(void *state)
{
	struct notifier *notifier = state;
	uint64_t lost;

	notifier->budget = EVENTS_PER_READ;
	ring_buffer__consume(notifier->ring);
	lost = __atomic_load_n(&notifier->skeleton->bss->lost_events, __ATOMIC_RELAXED);
	return (struct notifier_losses){ .events = lost - TAKE(notifier->lost_events, lost) };
}

const struct notifier_ops bpf_notifier = {
	.name = "BPF",
	.start = notifier_start,
	.read = notifier_read,
	.stop = notifier_stop,
};

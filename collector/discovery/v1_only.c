#include "discovery/v1_only.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "discovery/layout.h"
#include "discovery/selection.h"

/* A runtime makes a container's cgroups one after the other, that of v2 last. */
#define SET_UP_MS 2000
#define STRAY_DEPTH_MAX 12

/* The id of the process's v2 cgroup, or 0. */
static uint64_t find_v2_cgroup_of(const struct tree *tree, long pid)
{
	char file[64], text[4 * PATH_MAX], *path;
	struct stat status;

	snprintf(file, sizeof(file), "/proc/%ld/cgroup", pid);
	if (file_read_small(AT_FDCWD, file, text, sizeof(text)) < 0)
		return 0;
	path = strstr(text, "\n0::/");
	if (!path)
		return 0;
	path += strlen("\n0::/");
	/* From a cgroup namespace, the way to the node's other cgroups leads up first. */
	while (text_after(path, "../"))
		path += strlen("../");
	if (fstatat(tree->hierarchy->fd, path, &status, AT_EMPTY_PATH) < 0 ||
	    !idmap_get(&tree->nodes, status.st_ino))
		return 0;
	return status.st_ino;
}

static uint64_t find_v2_cgroup_below(const struct tree *tree, const struct cgroup_node *node)
{
	const struct cgroup_node *child;
	char path[PATH_MAX + sizeof("/tasks")], tasks[32];
	uint64_t id = 0;

	snprintf(path, sizeof(path), "%s/tasks", cgroup_relative_path(node->path));
	if (file_read_small(tree->v1_hierarchy->fd, path, tasks, sizeof(tasks)) > 0)
		id = find_v2_cgroup_of(tree, strtol(tasks, NULL, 10));
	for (child = LIST_FIRST(&node->children); child && !id; child = LIST_NEXT(child, link))
		id = find_v2_cgroup_below(tree, child);
	return id;
}

void v1_only_find_v2_cgroups(struct tree *tree)
{
	units_for_each(unit, tree->units) {
		const struct cgroup_node *node;

		if (!unit_is_v1_only(unit) || unit->ended || unit->v2_id)
			continue;
		node = idmap_get(&tree->nodes, unit->id);
		if (node)
			unit->v2_id = find_v2_cgroup_below(tree, node);
	}
}

void v1_only_report(const struct units *units, const struct cgroupfs *cgroupfs,
		    struct component *component)
{
	bool perf_is_v2 = cgroupfs->hierarchies[HIERARCHY_PERF_EVENT].is_v2;
	int64_t now_ms = clock_wall_ms();

	units_for_each(unit, units) {
		/* Without a v2 id, no task was seen in it: it may be left over. */
		if (!unit_is_v1_only(unit) || unit->ended || !unit->v2_id ||
		    (unit->origin == UNIT_BORN && llabs(now_ms - unit->born_ms) < SET_UP_MS))
			continue;
		component_raise(component, "cgroup v1", "v1_only",
				"some containers have no v2 cgroup, %s among them, so their "
				"pressure%s as that of the service that started them. Use a "
				"runtime that joins cgroup v2 too, or boot with cgroup v2 alone",
				unit->path,
				perf_is_v2 ? ", profiles and events of the cgroup engine count"
					   : " counts");
		return;
	}
	component_resolve(component, "cgroup v1");
}

struct stray_search {
	const struct cgroupfs *cgroupfs;
	const struct tree *tree;
	int root_fd;
	char path[PATH_MAX];
};

static bool has_directory(const struct stray_search *search, enum hierarchy_use use)
{
	return faccessat(search->cgroupfs->hierarchies[use].fd, search->path + 1, F_OK, 0) == 0 ||
	       errno != ENOENT;
}

static bool is_stray(const struct stray_search *search)
{
	_cleanup_(identity_done) struct identity identity = {};
	int kind;

	if (has_directory(search, HIERARCHY_UNITS) ||
	    (cgroupfs_has_v1_units(search->cgroupfs) && has_directory(search, HIERARCHY_CPUACCT)) ||
	    selection_excludes(search->tree->config, search->path))
		return false;
	kind = layout_classify(search->path, &identity);
	if (kind != UNIT_CONTAINER && kind != UNIT_MACHINE)
		return false;
	/* A container's path can differ between the hierarchies. */
	units_for_each(unit, search->tree->units)
		if (identity.container_id &&
		    text_equal(unit->identity.container_id, identity.container_id))
			return false;
	return true;
}

/* Leaves the path of the first stray in the search. */
static bool find_stray_below(struct stray_search *search, int depth)
{
	const char *relative = depth > 0 ? search->path + 1 : ".";
	_cleanup_(closedirp) DIR *directory = NULL;
	size_t length = strlen(search->path);
	const struct dirent *entry;
	struct stat status;

	if (depth == STRAY_DEPTH_MAX || fstatat(search->root_fd, relative, &status, 0) < 0 ||
	    status.st_nlink == 2)
		return false;
	directory = cgroup_open_directory(search->root_fd, relative);
	while (directory && (entry = cgroup_next_child(directory))) {
		snprintf(search->path + length, sizeof(search->path) - length, "/%s",
			 entry->d_name);
		if (is_stray(search) || find_stray_below(search, depth + 1))
			return true;
	}
	return false;
}

bool v1_only_report_strays(const struct cgroupfs *cgroupfs, const struct tree *tree,
			   struct component *component)
{
	static const enum hierarchy_use uses[] = { HIERARCHY_CPU, HIERARCHY_MEMORY };

	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		const struct hierarchy *hierarchy = &cgroupfs->hierarchies[uses[i]];
		struct stray_search search = { cgroupfs, tree, hierarchy->fd };

		if (!hierarchy->path || hierarchy->is_v2 ||
		    text_equal(hierarchy->path, cgroupfs->hierarchies[HIERARCHY_CPUACCT].path) ||
		    !find_stray_below(&search, 0))
			continue;
		component_raise(
			component, "cpuacct", "no_cpuacct_cgroup",
			"some containers have neither a v2 nor a cpuacct cgroup and are not "
			"measured, %s%s among them. Have their runtime use one of the two; "
			"for Slurm, set JobAcctGatherType=jobacct_gather/cgroup",
			hierarchy->path, search.path);
		return true;
	}
	component_resolve(component, "cpuacct");
	return false;
}

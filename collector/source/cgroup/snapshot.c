#include "source/cgroup/snapshot.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

#define USAGE_PARTS (CGROUP_TIME | CGROUP_PRESSURE | CGROUP_CPU | CGROUP_MEMORY | CGROUP_FREEZER)
#define CADVISOR_PARTS (CGROUP_PROCESSES | CGROUP_PIDS | CGROUP_CPUACCT | CGROUP_IO)
#define CONTROLLERS \
	(CGROUP_CPU | CGROUP_MEMORY | CGROUP_PIDS | CGROUP_FREEZER | CGROUP_CPUACCT | CGROUP_IO)
/*
 * A walk covers the cgroups that are no units too, and a tenant can make any number of those. With
 * more than this the files are cheaper, and the next try comes some rounds later.
 */
#define CGROUPS_PER_UNIT 4
#define CGROUPS_SPARE 512
#define CGROUPS_MAX 8192
#define ROUNDS_BETWEEN_TRIES 64

struct entry {
	uint64_t walked_round, used_round;
	struct cgroup_stats stats;
	uint64_t stat_round; /* in which memory_stat was read; 0 if never */
	uint64_t stat_hash;  /* as the walk before that had it; 0 if none did */
	struct memory_stat memory_stat;
};

static uint64_t key_of(const char *path)
{
	return hash_text(hash_seed(), path);
}

uint64_t cgroup_pages_to_bytes(uint64_t pages)
{
	uint64_t bytes = pages * (uint64_t)getpagesize();

	return bytes < CGROUP_UNLIMITED_FROM ? bytes : 0;
}

void cgroup_snapshot_start(struct cgroup_snapshot *snapshot, const struct source_env *env)
{
	struct error error;

	if (cgroupfs_has_v2(env->cgroupfs) &&
	    cgroup_iterator_new(env->cgroupfs, env->loop, &snapshot->iterator, &error) < 0)
		log_debug("reading cgroup files one by one: %s", error.text);
}

static bool drop_entry(void *value, void *round)
{
	if (((struct entry *)value)->used_round == *(uint64_t *)round)
		return false;
	free(value);
	return true;
}

void cgroup_snapshot_done(struct cgroup_snapshot *snapshot)
{
	cgroup_iterator_free(snapshot->iterator);
	idmap_prune(&snapshot->cgroups, drop_entry, &(uint64_t){ UINT64_MAX });
	idmap_done(&snapshot->cgroups);
	idmap_done(&snapshot->flushed);
	*snapshot = (struct cgroup_snapshot){};
}

/*
 * The kernel adds up a cgroup's CPU time when its cpu.stat, or one above it, is read. The root's
 * does not count. That also makes the units' own files cheaper to read right afterwards.
 */
static bool flush_cpu_times(struct cgroup_snapshot *snapshot, const struct source_env *env)
{
	int root_fd = env->cgroupfs->hierarchies[HIERARCHY_UNITS].fd;
	char path[PATH_MAX], text[32];
	const char *last = NULL;
	bool is_whole = true;

	idmap_clear(&snapshot->flushed);
	units_for_each(unit, env->units) {
		const char *top = unit->path + 1;
		size_t length;
		ssize_t result;

		if (unit->path[0] != '/' || !top[0] || unit->ended || unit_is_v1_only(unit))
			continue;
		length = strcspn(top, "/");
		if ((last && strncmp(last, top, length + 1) == 0) ||
		    (!top[length] && !snapshot->iterator))
			continue;
		last = top;
		snprintf(path, sizeof(path), "%.*s/cpu.stat", (int)length, top);
		if (idmap_get(&snapshot->flushed, key_of(path)))
			continue;
		idmap_put(&snapshot->flushed, key_of(path), snapshot);
		result = file_read_small(root_fd, path, text, sizeof(text));
		is_whole &= result >= 0 || cgroup_is_gone((int)result);
	}
	return is_whole;
}

static void take_record(void *context, const char *path, const struct cgroup_record *record,
			bool is_v2)
{
	struct cgroup_snapshot *snapshot = context;
	struct entry *entry = is_v2 ? idmap_ensure(&snapshot->cgroups, key_of(path), sizeof(*entry))
				    : idmap_get(&snapshot->cgroups, key_of(path));

	if (!entry)
		return;
	if (is_v2) {
		entry->walked_round = entry->used_round = snapshot->round;
		entry->stats.id = record->id;
		entry->stats.has = 0;
		entry->stats.lacks = snapshot->parts & CONTROLLERS;
	}
	entry->stats.has |= record->parts;
	entry->stats.lacks &= ~record->controllers;
	cgroup_record_copy_parts(record, &entry->stats.parts);
}

void cgroup_snapshot_take(struct cgroup_snapshot *snapshot, const struct source_env *env)
{
	size_t cgroups_max = MIN(CGROUPS_SPARE + CGROUPS_PER_UNIT * env->units->count, CGROUPS_MAX);
	int err;

	idmap_prune(&snapshot->cgroups, drop_entry, &snapshot->round);
	snapshot->round++;
	snapshot->is_walked = false;
	if (!cgroupfs_has_v2(env->cgroupfs) || !flush_cpu_times(snapshot, env) ||
	    !snapshot->iterator || snapshot->round < snapshot->next_walk_round)
		return;
	snapshot->parts = USAGE_PARTS | (env->config->cadvisor.enabled ? CADVISOR_PARTS : 0);
	err = cgroup_iterator_walk(snapshot->iterator, snapshot->parts, cgroups_max,
				   &(struct cgroup_visitor){ take_record, snapshot });
	snapshot->is_walked = err == 0;
	if (err == -E2BIG)
		snapshot->next_walk_round = snapshot->round + ROUNDS_BETWEEN_TRIES;
}

static const struct cgroup_stats *stats_of(const struct cgroup_snapshot *snapshot,
					   const struct entry *entry)
{
	return entry && entry->walked_round == snapshot->round ? &entry->stats : NULL;
}

const struct cgroup_stats *cgroup_snapshot_find(const struct cgroup_snapshot *snapshot,
						const char *path)
{
	return snapshot->is_walked ? stats_of(snapshot, idmap_get(&snapshot->cgroups, key_of(path)))
				   : NULL;
}

int cgroup_snapshot_memory_stat(struct cgroup_snapshot *snapshot, const struct cgroupfs *cgroupfs,
				const char *path, struct memory_stat *ret)
{
	struct entry *entry = idmap_ensure(&snapshot->cgroups, key_of(path), sizeof(*entry));
	const struct cgroup_stats *stats = stats_of(snapshot, entry);
	uint64_t hash = cgroup_stats_have(stats, CGROUP_MEMORY) ? stats->parts.memory.stat_hash : 0;

	if (!entry)
		return -ENOMEM;
	entry->used_round = snapshot->round;
	if (entry->stat_round != snapshot->round && (!hash || hash != entry->stat_hash)) {
		int err = memory_stat_read(cgroupfs, path, &entry->memory_stat);

		if (err < 0)
			return err;
		entry->stat_round = snapshot->round;
		entry->stat_hash = hash;
	}
	*ret = entry->memory_stat;
	return 0;
}

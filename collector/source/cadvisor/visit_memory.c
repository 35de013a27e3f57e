#include "source/cadvisor/visit.h"

static void take_memory(struct visit *visit, const struct cgroup_memory *memory)
{
	struct figures *figures = visit->figures;

	figures_set(figures, SPEC_MEMORY_LIMIT, cgroup_pages_to_bytes(memory->limit));
	figures_set(figures, SPEC_SWAP_LIMIT, cgroup_pages_to_bytes(memory->swap_limit));
	figures_set(figures, SPEC_RESERVATION, cgroup_pages_to_bytes(memory->reservation));
	figures_set(figures, MEMORY_USAGE, cgroup_pages_to_bytes(memory->usage));
	figures_set(figures, MEMORY_MAX_USAGE, cgroup_pages_to_bytes(memory->peak));
	figures_set(figures, MEMORY_OOM_KILLS, memory->oom_kills);
	if (visit_is_v2(visit, HIERARCHY_MEMORY))
		figures_set(figures, MEMORY_SWAP, cgroup_pages_to_bytes(memory->swap));
	else
		figures_set(figures, MEMORY_FAILCNT, memory->limit_hits);
}

static void read_memory_limits(struct visit *visit)
{
	bool on_v2 = visit_is_v2(visit, HIERARCHY_MEMORY);

	if (visit_is_root(visit)) {
		figures_set(visit->figures, SPEC_MEMORY_LIMIT,
			    meminfo_bytes(visit->env, "MemTotal:"));
		figures_set(visit->figures, SPEC_SWAP_LIMIT,
			    meminfo_bytes(visit->env, "SwapTotal:"));
		figures_set(visit->figures, SPEC_RESERVATION, 0);
	} else if (visit_take_file(visit, SPEC_MEMORY_LIMIT, HIERARCHY_MEMORY,
				   on_v2 ? "memory.max" : "memory.limit_in_bytes")) {
		figures_set(visit->figures, SPEC_SWAP_LIMIT, 0);
		visit_take_file(visit, SPEC_SWAP_LIMIT, HIERARCHY_MEMORY,
				on_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes");
		visit_take_file(visit, SPEC_RESERVATION, HIERARCHY_MEMORY,
				on_v2 ? "memory.min" : "memory.soft_limit_in_bytes");
	}
}

void visit_memory_usage(struct visit *visit, bool reads_limits)
{
	if (visit_has(visit, CGROUP_MEMORY))
		take_memory(visit, &visit->stats->parts.memory);
	if (!visit_needs_files(visit, CGROUP_MEMORY))
		return;
	if (reads_limits)
		read_memory_limits(visit);
	visit_take_file(visit, MEMORY_USAGE, HIERARCHY_MEMORY,
			visit_is_v2(visit, HIERARCHY_MEMORY) ? "memory.current"
							     : "memory.usage_in_bytes");
}

/* The v2 root has none of these files. */
void visit_memory_counters(struct visit *visit)
{
	bool on_v2 = visit_is_v2(visit, HIERARCHY_MEMORY);

	if (on_v2 && visit_is_root(visit))
		return;
	if (on_v2)
		visit_take_file(visit, MEMORY_SWAP, HIERARCHY_MEMORY, "memory.swap.current");
	else
		visit_take_file(visit, MEMORY_FAILCNT, HIERARCHY_MEMORY, "memory.failcnt");
	visit_take_file(visit, MEMORY_MAX_USAGE, HIERARCHY_MEMORY,
			on_v2 ? "memory.peak" : "memory.max_usage_in_bytes");
	if (visit_read(visit, HIERARCHY_MEMORY, on_v2 ? "memory.events" : "memory.oom_control"))
		visit_take(visit, MEMORY_OOM_KILLS, "\noom_kill ", 1);
}

void visit_memory_stat(struct visit *visit)
{
	const struct source_env *env = visit->env;
	struct figures *figures = visit->figures;
	struct memory_stat stat;
	uint64_t usage;

	if (!visit_note_result(visit,
			       cgroup_snapshot_memory_stat(&env->shared->cgroups, env->cgroupfs,
							   visit->path, &stat)))
		return;
	/* cAdvisor reports these as 0 where the kernel lacks them. */
	figures->has |= 1ULL << MEMORY_SWAP | 1ULL << MEMORY_MAX_USAGE | 1ULL << MEMORY_FAILCNT;
	figures_set(figures, MEMORY_FAULTS, stat.faults);
	figures_set(figures, MEMORY_MAJOR_FAULTS, stat.major_faults);
	figures_set(figures, MEMORY_RSS, stat.anonymous);
	figures_set(figures, MEMORY_CACHE, stat.cache);
	figures_set(figures, MEMORY_MAPPED_FILE, stat.mapped_file);
	if (!visit_is_v2(visit, HIERARCHY_MEMORY)) {
		figures_set(figures, MEMORY_SWAP, stat.swap);
	} else if (visit_is_root(visit)) {
		figures_set(figures, MEMORY_USAGE, stat.anonymous + stat.cache);
		figures_set(figures, MEMORY_SWAP,
			    meminfo_bytes(env, "SwapTotal:") - meminfo_bytes(env, "SwapFree:"));
	}
	usage = figures->values[MEMORY_USAGE];
	figures_set(figures, MEMORY_WORKING_SET, usage - MIN(usage, stat.inactive_file));
}

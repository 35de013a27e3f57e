#include "source/cadvisor/entry.h"

#include "base/clock.h"

/* The totals of earlier cgroups with a path are carried on until any scraper has seen them. */
#define CARRY_NS (120 * NS_PER_SECOND)

void entry_follow_unit(struct entry *entry, const struct unit *unit, int64_t now_ms)
{
	uint64_t earlier_id = TAKE(entry->unit_id, unit->id);
	struct figures earlier;

	if (earlier_id == unit->id)
		return;
	entry->lingers = unit->kind == UNIT_CONTAINER;
	entry->has_new_labels = true;
	entry->seen_ms = now_ms;
	if (unit->origin == UNIT_BORN)
		entry->started_ms = unit->born_ms;
	/* Any figures are of this cgroup, as a part of its pod. */
	if (earlier_id == 0)
		return;
	entry->earlier_oom_kills += TAKE(entry->oom_kills, 0);
	entry->unseen_oom_kills = 0;
	earlier = TAKE(entry->figures, (struct figures){});
	for (int figure = 0; figure < CPU_TIMES; figure++)
		entry->figures.cpu_offsets_ns[figure] =
			earlier.cpu_offsets_ns[figure] + earlier.values[figure];
	free(earlier.disks.items);
}

/*
 * A restarted agent does not know the earlier totals. The counter would fall to the cgroup's own,
 * and a backend would count all of that again. So it starts again from zero soon, and is then never
 * above the cgroup's own.
 */
void entry_stop_carrying(struct entry *entry)
{
	uint64_t *offsets = entry->figures.cpu_offsets_ns, now_ns = clock_monotonic_ns();
	uint64_t carried = offsets[CPU_USAGE] + entry->earlier_oom_kills;

	if (TAKE(entry->carried, carried) != carried)
		entry->carried_since_ns = now_ns;
	if (now_ns - entry->carried_since_ns < CARRY_NS)
		return;
	for (int figure = 0; figure < CPU_TIMES; figure++)
		if ((int64_t)offsets[figure] > 0)
			offsets[figure] = -entry->figures.values[figure];
	if ((int64_t)entry->earlier_oom_kills > 0)
		entry->earlier_oom_kills = -entry->oom_kills;
}

void entry_count_oom_kills(struct entry *entry, const struct unit *unit, bool is_first)
{
	const struct figures *figures = &entry->figures;

	if (is_first && unit->origin != UNIT_BORN)
		entry->unseen_oom_kills =
			figures->values[MEMORY_OOM_KILLS] -
			MIN(figures->values[MEMORY_OOM_KILLS], unit->traced_oom_kills);
	entry->oom_kills = MAX(entry->oom_kills, unit->counted_oom_kills);
	entry->oom_kills = MAX(entry->oom_kills, unit->removed_oom_kills);
	entry->oom_kills = MAX(entry->oom_kills, entry->unseen_oom_kills + unit->traced_oom_kills);
}

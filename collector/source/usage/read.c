#include "source/usage/read.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "source/usage/limits.h"

/*
 * memory.stat is long. Of a unit that neither runs nor changes its size, it is read this often. The
 * size alone tells too little: at the limit it stays while anonymous memory replaces page cache.
 */
#define MEMORY_STAT_EVERY_NS (9500 * NS_PER_MS)

static const struct {
	enum usage_figure reading;
	const char *file;
	enum stall stall;
} pressures[] = {
	{ USAGE_CPU_PRESSURE_NS, "cpu.pressure", STALL_CPU_SOME },
	{ USAGE_MEMORY_PRESSURE_NS, "memory.pressure", STALL_MEMORY_SOME },
	{ USAGE_IO_PRESSURE_NS, "io.pressure", STALL_IO_SOME },
};

struct visit {
	struct usage_source *usage;
	struct unit *unit;
	unsigned int still;		  /* a bit for each reading that cannot have changed */
	unsigned int grown;		  /* and one for each that has */
	const struct cgroup_stats *stats; /* may be NULL */
	bool is_collection;
	bool tried_v2;
	int v2_fd;
	char text[4096];
};

static bool is_v2(const struct visit *visit, enum hierarchy_use use)
{
	return visit->usage->env->cgroupfs->hierarchies[use].is_v2;
}

void usage_note_failure(struct usage_source *usage, const struct unit *unit, const char *name,
			int err)
{
	usage->failed_reads++;
	if (usage->read_error)
		return;
	usage->read_error = err;
	snprintf(usage->unread_path, sizeof(usage->unread_path), "%s of %s", name, unit->path);
}

static bool note_result(struct visit *visit, const char *name, ssize_t result)
{
	/* These mean that the cgroup has left, or that the controller or PSI is off. */
	if (result < 0 && !cgroup_is_gone((int)result) && result != -EOPNOTSUPP)
		usage_note_failure(visit->usage, visit->unit, name, (int)result);
	return result >= 0;
}

static bool read_file(struct visit *visit, enum hierarchy_use use, const char *name)
{
	const struct cgroupfs *cgroupfs = visit->usage->env->cgroupfs;
	ssize_t result;

	if (is_v2(visit, use) && !TAKE(visit->tried_v2, true))
		visit->v2_fd = cgroupfs_open(cgroupfs, HIERARCHY_UNITS, visit->unit);
	result = visit->v2_fd;
	if (!is_v2(visit, use))
		result = cgroupfs_read(cgroupfs, use, visit->unit, name, visit->text,
				       sizeof(visit->text));
	else if (result >= 0)
		result = file_read_small(visit->v2_fd, name, visit->text, sizeof(visit->text));
	return note_result(visit, name, result) && result > 0;
}

/*
 * A unit that was there at our start shows its whole life, as its files do. One that holds other
 * units starts at zero, since the share of those that ended before our start is unknown.
 */
static bool counts_from_birth(const struct usage_source *usage, const struct unit *unit)
{
	return !usage->collected && !usage->env->started_late && !unit->folded &&
	       unit->kind != UNIT_OTHER && !usage_of(usage, unit)->holds_units;
}

/* Whether the unit's CPU time is in a v2 cgroup that does not enclose it. */
static bool runs_in_other_cgroup(const struct unit *unit)
{
	return unit_is_v1_only(unit) && !(unit->parent && unit_is_v1_only(unit->parent));
}

struct unit *usage_find_v2_unit(const struct usage_source *usage, const struct unit *unit)
{
	return unit->v2_id ? units_find(usage->env->units, unit->v2_id) : NULL;
}

void usage_subtract_owed(const struct usage_source *usage, const struct unit *unit)
{
	struct unit_usage *state = usage_of(usage, unit);
	struct unit *holder = usage_find_v2_unit(usage, unit);

	if (holder && state && state->owed_ns > 0)
		recorder_usage(usage->env->recorder, holder, USAGE_CPU_NS,
			       -(int64_t)TAKE(state->owed_ns, 0));
}

/* The reading of another unit has this CPU time too. */
static void subtract_from_holder(const struct usage_source *usage, const struct unit *unit,
				 uint64_t ns)
{
	const struct unit_usage *above = usage_of(usage, unit->parent);

	if (runs_in_other_cgroup(unit)) {
		usage_of(usage, unit)->owed_ns += ns;
		usage_subtract_owed(usage, unit);
	} else if (above && above->has_last[USAGE_CPU_NS]) {
		recorder_usage(usage->env->recorder, unit->parent, USAGE_CPU_NS, -(int64_t)ns);
	}
}

static void add_reading(struct visit *visit, enum usage_figure reading, uint64_t now_ns)
{
	struct unit *unit = visit->unit;
	struct unit_usage *state = usage_of(visit->usage, unit);
	bool had_last = state->has_last[reading];
	uint64_t grown_ns = 0;

	if (had_last || counts_from_birth(visit->usage, unit))
		grown_ns = now_ns - MIN(now_ns, state->last_ns[reading]);
	state->last_ns[reading] = now_ns;
	state->has_last[reading] = state->was_read[reading] = true;

	if (grown_ns > 0)
		visit->grown |= 1U << reading;
	recorder_usage(visit->usage->env->recorder, unit, reading, (int64_t)grown_ns);
	if (reading == USAGE_CPU_NS && had_last)
		subtract_from_holder(visit->usage, unit, grown_ns);
}

static void add_from_file(struct visit *visit, enum usage_figure reading, const char *key,
			  uint64_t unit_ns)
{
	uint64_t value;

	if (text_find_number(visit->text, key, &value))
		add_reading(visit, reading, value * unit_ns);
}

static void add_throttling(struct visit *visit, const struct cgroup_cpu *cpu)
{
	struct unit_usage *state = usage_of(visit->usage, visit->unit);

	add_reading(visit, USAGE_THROTTLED_NS, whole_us(cpu->throttled_ns));
	if (cpu->periods == 0) {
		state->has_last[USAGE_PERIODS] = state->has_last[USAGE_THROTTLED_PERIODS] = true;
		return;
	}
	add_reading(visit, USAGE_PERIODS, cpu->periods);
	add_reading(visit, USAGE_THROTTLED_PERIODS, cpu->throttled_periods);
}

static void read_throttling(struct visit *visit, bool has_v2_file)
{
	bool on_v2 = is_v2(visit, HIERARCHY_CPU);
	uint64_t throttled, periods = 0, throttled_periods = 0;

	if (cgroup_stats_have(visit->stats, CGROUP_CPU)) {
		add_throttling(visit, &visit->stats->parts.cpu);
		return;
	}
	if (cgroup_stats_lack(visit->stats, CGROUP_CPU) ||
	    (!(on_v2 && has_v2_file) && !read_file(visit, HIERARCHY_CPU, "cpu.stat")) ||
	    !text_find_number(visit->text, on_v2 ? "throttled_usec " : "throttled_time ",
			      &throttled))
		return;
	text_find_number(visit->text, "nr_periods ", &periods);
	text_find_number(visit->text, "nr_throttled ", &throttled_periods);
	add_throttling(visit, &(struct cgroup_cpu){ periods, throttled_periods,
						    on_v2 ? throttled * NS_PER_US : throttled });
}

static void read_cpu(struct visit *visit)
{
	bool has_v2 = cgroupfs_unit_is_v2(visit->usage->env->cgroupfs, visit->unit);
	bool has_time = cgroup_stats_have(visit->stats, CGROUP_TIME);

	/* Every v2 cgroup counts its CPU time, also where the controller is on v1. */
	if (has_time)
		add_reading(visit, USAGE_CPU_NS, whole_us(visit->stats->parts.time.cpu_ns));
	else if (has_v2 && read_file(visit, HIERARCHY_UNITS, "cpu.stat"))
		add_from_file(visit, USAGE_CPU_NS, "usage_usec ", NS_PER_US);
	else if (!has_v2 && read_file(visit, HIERARCHY_CPUACCT, "cpuacct.usage"))
		add_from_file(visit, USAGE_CPU_NS, "", 1);
	else
		return;
	if (visit->unit->kind != UNIT_OTHER)
		read_throttling(visit, has_v2 && !has_time);
}

void usage_add_rest(const struct usage_source *usage, struct unit *unit)
{
	const struct unit_usage *state = usage_of(usage, unit);
	int64_t rest_ns =
		state ? (int64_t)(unit->removed.cpu_ns - state->last_ns[USAGE_CPU_NS]) : 0;

	if (rest_ns <= 0 || !state->has_last[USAGE_CPU_NS])
		return;
	/* With an unknown holder the time would count twice, so for now it stays the holder's. */
	if (runs_in_other_cgroup(unit) && !usage_find_v2_unit(usage, unit)) {
		unit->unclaimed_cpu_ns = rest_ns;
		return;
	}
	recorder_usage(usage->env->recorder, unit, USAGE_CPU_NS, rest_ns);
	subtract_from_holder(usage, unit, rest_ns);
}

void usage_claim_rest(const struct usage_source *usage, struct unit *unit)
{
	struct unit *holder = unit->unclaimed_cpu_ns ? usage_find_v2_unit(usage, unit) : NULL;
	int64_t ns = (int64_t)unit->unclaimed_cpu_ns;

	if (!holder)
		return;
	unit->unclaimed_cpu_ns = 0;
	recorder_usage(usage->env->recorder, unit, USAGE_CPU_NS, ns);
	recorder_usage(usage->env->recorder, holder, USAGE_CPU_NS, -ns);
}

static bool read_inactive_file(struct visit *visit, uint64_t *ret)
{
	const struct source_env *env = visit->usage->env;
	const char *path = visit->unit->path;
	struct memory_stat stat;
	int err = visit->is_collection ? cgroup_snapshot_memory_stat(&env->shared->cgroups,
								     env->cgroupfs, path, &stat)
				       : memory_stat_read(env->cgroupfs, path, &stat);

	if (!note_result(visit, "memory.stat", err))
		return false;
	*ret = stat.inactive_file;
	return true;
}

static void read_working_set(struct visit *visit)
{
	const struct source_env *env = visit->usage->env;
	struct unit_usage *state = usage_of(visit->usage, visit->unit);
	bool may_have_changed =
		visit->grown & 1U << USAGE_CPU_NS || state->memory != state->memory_then;
	bool is_due = !state->limit_read_ns ||
		      clock_monotonic_ns() - state->limit_read_ns > MEMORY_STAT_EVERY_NS;
	bool had_limit = state->memory_max > 0;

	if ((is_due || may_have_changed) && read_inactive_file(visit, &state->inactive_file))
		state->memory_then = state->memory;
	if (cgroup_stats_have(visit->stats, CGROUP_MEMORY))
		state->memory_max = unit_memory_limit_in_snapshot(env, visit->unit, visit->stats);
	else if (is_due)
		state->memory_max = unit_memory_limit(env, visit->unit);
	if (is_due)
		state->limit_read_ns = clock_monotonic_ns();
	recorder_usage(env->recorder, visit->unit, USAGE_WORKING_SET_BYTES,
		       (int64_t)(state->memory - MIN(state->memory, state->inactive_file)));
	if (had_limit || state->memory_max > 0)
		recorder_usage(env->recorder, visit->unit, USAGE_MEMORY_MAX_BYTES,
			       (int64_t)state->memory_max);
}

static bool read_memory(struct visit *visit, uint64_t *ret)
{
	if (cgroup_stats_have(visit->stats, CGROUP_MEMORY)) {
		*ret = cgroup_pages_to_bytes(visit->stats->parts.memory.usage);
		return true;
	}
	return !cgroup_stats_lack(visit->stats, CGROUP_MEMORY) &&
	       read_file(visit, HIERARCHY_MEMORY,
			 is_v2(visit, HIERARCHY_MEMORY) ? "memory.current"
							: "memory.usage_in_bytes") &&
	       text_find_number(visit->text, "", ret);
}

/* A total can be below the last one that came from the snapshot; see struct cgroup_pressure. */
static void add_stall(struct visit *visit, enum usage_figure reading, uint64_t total_us)
{
	const struct unit_usage *state = usage_of(visit->usage, visit->unit);

	add_reading(visit, reading, MAX(total_us * NS_PER_US, state->last_ns[reading]));
}

static void read_pressure(struct visit *visit)
{
	struct unit_usage *state = usage_of(visit->usage, visit->unit);

	for (size_t i = 0; i < ARRAY_SIZE(pressures) && is_v2(visit, HIERARCHY_UNITS); i++) {
		enum usage_figure reading = pressures[i].reading;
		uint64_t total_us;

		if (cgroup_stats_have(visit->stats, CGROUP_PRESSURE)) {
			add_stall(visit, reading,
				  visit->stats->parts.pressure.stall_ns[pressures[i].stall] /
					  NS_PER_US);
		} else if (visit->still & 1U << reading && state->was_read[reading]) {
			recorder_usage(visit->usage->env->recorder, visit->unit, reading, 0);
		} else {
			state->was_read[reading] = false;
			/* The line for "some" comes first. */
			if (read_file(visit, HIERARCHY_UNITS, pressures[i].file) &&
			    text_find_number(visit->text, "total=", &total_us))
				add_stall(visit, reading, total_us);
		}
	}
}

/* A unit's stall is the root's too, so the root tells which files need not be opened. */
unsigned int usage_find_still_pressures(struct usage_source *usage)
{
	const struct hierarchy *root = &usage->env->cgroupfs->hierarchies[HIERARCHY_UNITS];
	unsigned int still = 0;
	char text[256];
	uint64_t stall_us;

	for (size_t i = 0; i < ARRAY_SIZE(pressures) && root->is_v2; i++) {
		enum usage_figure reading = pressures[i].reading;

		if (file_read_small(root->fd, pressures[i].file, text, sizeof(text)) > 0 &&
		    text_find_number(text, "total=", &stall_us) &&
		    TAKE(usage->root_stall_us[reading], stall_us) == stall_us)
			still |= 1U << reading;
	}
	return still;
}

void usage_read_unit(struct usage_source *usage, struct unit *unit, unsigned int still,
		     struct state_hints hints)
{
	struct unit_usage *state = usage_of(usage, unit);
	struct visit visit;

	if (!state)
		return;
	visit.usage = usage;
	visit.unit = unit;
	visit.still = still;
	visit.grown = 0;
	visit.stats = hints.stats;
	visit.is_collection = hints.is_collection;
	visit.tried_v2 = false;
	visit.v2_fd = -ENOENT;
	read_cpu(&visit);
	/* The root's stalls and memory are the whole node's, and the units' cannot be taken out. */
	if (unit->kind != UNIT_OTHER) {
		read_pressure(&visit);
		state->has_memory = read_memory(&visit, &state->memory);
		unit->memory_bytes = state->has_memory ? state->memory : 0;
		if (state->has_memory)
			read_working_set(&visit);
	}
	closep(&visit.v2_fd);
	hints.has_changed |= state->watch <= 0 && cgroupfs_unit_is_v2(usage->env->cgroupfs, unit);
	hints.was_idle = !(visit.grown & 1U << USAGE_CPU_NS);
	hints.was_throttled = visit.grown & 1U << USAGE_THROTTLED_NS;
	hints.lacked_memory =
		TAKE(unit->hit_memory_limit, false) || visit.grown & 1U << USAGE_MEMORY_PRESSURE_NS;
	unit_state_read(usage->env, unit, &state->state, hints);
}

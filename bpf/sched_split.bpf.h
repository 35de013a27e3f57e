/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Blame for run-queue waits, by occupancy. Each CPU keeps a ring of the cgroups that it ran. When a
 * task gets the CPU, or is moved to another while it waits, its wait is split among the entries
 * that overlap it, less the time in which its own group was throttled. The part of an entry that
 * interrupts or the hypervisor took goes to them.
 *
 * A CPU's state is touched only under that CPU's run-queue lock, with interrupts off. To bound that
 * time, a wait that overlaps many entries is split by a sample of them.
 */
#pragma once

#include "bpf/sampler.bpf.h"
#include "bpf/sched_quota.bpf.h"
#include "bpf/sched_sums.bpf.h"
#include "bpf/wait_sample.bpf.h"

#define RING_SIZE 1024
/* A wait of more turns is cut into equal strata. Each goes to the occupant of a random instant. */
#define EXACT_TURNS_MAX 64
#define STRATA 32
/* A storm fills the ring within a millisecond, so a second one has the occupant of every such step.
 */
#define STEP_NS (1ULL << 20)
#define WAY_BITS 3ULL
#define WAY_IS_LONG_TURN 4ULL
#define LONG_TURN_NS 500000
#define REALTIME 1ULL
/* The share of a turn that was stolen is in these parts, and counts from the least on. */
#define STOLEN_PARTS 1024
#define STOLEN_PARTS_LEAST 64
/* A CPU's number, and whether the split is that of sched_queued.bpf.h, which holds no lock. */
#define SPLIT_ID(cpu_number, is_unlocked) ((cpu_number) << 1 | (is_unlocked))

struct occupant {
	__u64 cgroup; /* as in culprit_id.h; 0: idle */
	__u64 since;  /* its lowest bit is REALTIME */
	struct stolen_time stolen;
};

struct step {
	__u64 culprit; /* of each step since the entry before; 0: idle */
	__u64 until;   /* the last of those; its lowest bits are the enum sched_way */
};

/* The wait that is being split. */
struct split {
	__u64 victim, from, to; /* the part that is left to split */
	__u64 now;
	__u64 age_ns;	    /* of the whole wait, if it counts for the maximum */
	__u32 turns, tasks; /* measures of the work done */
	__u64 self_ns, idle_ns, quota_ns, class_ns[SCHED_CLASS_UNKNOWN];
	__u64 waiter, unsampled_ns; /* for an off-CPU profile: the task's address, and the rest */
	struct sums_place place;
	struct sched_local_pair part; /* not on the stack, which has too little room */
	__u32 weight;
	__u32 throttle_count;
	struct span throttles[QUOTA_SPANS];
};

struct sched_cpu {
	__u64 epoch;
	__u64 since;	  /* when that began here: earlier waiting is not counted */
	__u64 written;	  /* entries of the ring, ever */
	__u64 migrations; /* being accounted for right now, by another CPU */
	__u64 steps_written, last_step;
	struct split splits[2];
	struct occupant ring[RING_SIZE];
	struct step steps[RING_SIZE];
	struct throttles_set throttles[QUOTA_SETS];
	char padding[CACHE_LINE_BYTES]; /* before the next CPU's */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* possible CPUs */
	__type(key, __u32);
	__type(value, struct sched_cpu);
} sched_cpus SEC(".maps");

static __always_inline struct sched_cpu *cpu_of_split(__u32 split_id)
{
	__u32 cpu_number = split_id >> 1;

	return bpf_map_lookup_elem(&sched_cpus, &cpu_number);
}

static __always_inline struct split *split_at(__u32 split_id)
{
	struct sched_cpu *cpu = cpu_of_split(split_id);

	return cpu ? &cpu->splits[split_id & 1] : NULL;
}

static __always_inline const struct occupant *occupant_at(const struct sched_cpu *cpu, __u32 age)
{
	return &cpu->ring[(cpu->written - 1 - age) % RING_SIZE];
}

static __always_inline __u64 throttled_between(const struct split *split, __u64 from, __u64 to)
{
	__u64 ns = 0;

	for (__u32 i = 0; i < QUOTA_SPANS && i < split->throttle_count; i++)
		ns += overlap(from, to, &split->throttles[i]);
	return ns;
}

/* A container that has no v2 cgroup is in its runtime's, so a pair with the host's may be either.
 */
static __always_inline enum sched_class class_of(__u64 culprit, __u64 way)
{
	if (way == SCHED_WAY_STOLEN)
		return SCHED_CLASS_UNKNOWN;
	if (culprit_is_task(culprit) || culprit == AGENT_CGROUP_ID)
		return SCHED_CLASS_HOST;
	if (!(unit_alias(culprit) & UNIT_ALIAS_IS_HOST))
		return SCHED_CLASS_NEIGHBOUR;
	return cgroup_id_is_pair(culprit) ? SCHED_CLASS_UNKNOWN : SCHED_CLASS_HOST;
}

static __always_inline void sample_part(struct split *split, __u64 key, __u64 ns)
{
	if (!wait_sample_hz)
		return;
	split->unsampled_ns -= min_u64(ns, split->unsampled_ns);
	wait_sample_later(split->waiter, split->victim, WAIT_GROUP_CPU_CLASS, key, ns);
}

/* The functions that are not static are verified once each, not once for each turn of a loop. */
__noinline int sched_blame(__u32 split_id, __u64 culprit, __u64 way, __u64 ns)
{
	struct split *split = split_at(split_id);
	struct sched_local_pair *part;

	if (!split || !ns)
		return 0;
	part = &split->part;
	part->ns = weighted(ns, split->weight);
	part->pair = (struct sched_pair){ split->victim, culprit, way & WAY_BITS,
					  .parts = way & WAY_IS_LONG_TURN ? HEAVY_PARTS : 1 };
	if (culprit == 0) {
		split->idle_ns += part->ns;
		sample_part(split, WAIT_GROUP_CPU_IDLE, part->ns);
		return 0;
	}
	if (part->pair.way != SCHED_WAY_STOLEN &&
	    (culprit == split->victim ||
	     (split->victim == ROOT_CGROUP_ID && culprit_is_task(culprit)))) {
		split->self_ns += part->ns;
		sample_part(split, WAIT_GROUP_CPU_SELF, part->ns);
		return 0;
	}
	part->pair.class = class_of(culprit, part->pair.way);
	if (part->pair.class != SCHED_CLASS_UNKNOWN)
		split->class_ns[part->pair.class & 1] += part->ns;
	if (wait_sample_hz)
		sample_part(split, sched_pair_key(&part->pair), part->ns);
	add_pair(&split->place, part);
	return 0;
}

static __always_inline __u64 length_flag(__s64 turn_ns)
{
	return turn_ns >= LONG_TURN_NS ? WAY_IS_LONG_TURN : 0;
}

static __always_inline __u64 way_of(const struct occupant *occupant, __u64 turn_end)
{
	return (occupant->since & REALTIME) | length_flag(turn_end - occupant->since);
}

/* The share of a wait within that turn which interrupts or the hypervisor took. */
static __always_inline __u64 stolen_ns(const struct occupant *occupant, __u64 turn_end, __u64 ns)
{
	__u64 parts = occupant->stolen.ns * STOLEN_PARTS /
		      (turn_end - min_u64(turn_end, occupant->since) + 1);

	return parts < STOLEN_PARTS_LEAST ? 0 : ns * min_u64(parts, STOLEN_PARTS) / STOLEN_PARTS;
}

/* Takes the time since `from` off the wait's end, and blames the occupant of that age. */
__noinline int sched_blame_occupant(__u32 split_id, __u32 age, __u64 from)
{
	struct sched_cpu *cpu = cpu_of_split(split_id);
	const struct occupant *occupant;
	struct split *split;
	__u64 ns, turn_end;

	if (!cpu)
		return 0;
	split = &cpu->splits[split_id & 1];
	occupant = occupant_at(cpu, age);
	turn_end = age ? occupant_at(cpu, age - 1)->since : split->now;
	ns = split->to - from;
	ns -= min_u64(ns, throttled_between(split, from, split->to));
	if (occupant->stolen.ns) {
		__u64 stolen = stolen_ns(occupant, turn_end, ns);

		sched_blame(split_id, occupant->stolen.culprit ?: ROOT_CGROUP_ID,
			    SCHED_WAY_STOLEN | length_flag(occupant->stolen.ns), stolen);
		ns -= stolen;
	}
	split->to = from;
	return sched_blame(split_id, occupant->cgroup, way_of(occupant, turn_end), ns);
}

/* Takes the turn of one occupant off the end of the wait. Returns whether there is more to take. */
__noinline int sched_split_turn(__u32 split_id, __u32 age)
{
	struct sched_cpu *cpu = cpu_of_split(split_id);
	struct split *split;

	if (!cpu || age >= cpu->written)
		return 0;
	split = &cpu->splits[split_id & 1];
	split->turns++;
	sched_blame_occupant(
		split_id, age,
		min_u64(max_u64(occupant_at(cpu, age)->since, split->from), split->to));
	return split->to > split->from;
}

/* Whether the turn of that age had not begun at that time, and the ring has an older one. */
__noinline int sched_is_later(__u32 split_id, __u32 age, __u64 time)
{
	const struct sched_cpu *cpu = cpu_of_split(split_id);

	return cpu && age + 1 < min_u64(cpu->written, RING_SIZE) &&
	       occupant_at(cpu, age)->since > time;
}

static __always_inline const struct step *step_at(const struct sched_cpu *cpu, __u32 age)
{
	return &cpu->steps[(cpu->steps_written - 1 - age) % RING_SIZE];
}

/* Whether there is an entry of that age, and it lasts until that time. */
__noinline int sched_step_reaches(__u32 split_id, __u32 age, __u64 time)
{
	const struct sched_cpu *cpu = cpu_of_split(split_id);

	return cpu && age < min_u64(cpu->steps_written, RING_SIZE) &&
	       step_at(cpu, age)->until >= time;
}

/* Blames the occupant at the first step after an instant. What is older than all stays unknown. */
__noinline int sched_blame_step(__u32 split_id, __u64 instant, __u64 ns)
{
	const struct sched_cpu *cpu = cpu_of_split(split_id);
	const struct step *step;
	__u32 later = 0;

	for (__u32 stride = RING_SIZE / 2; stride > 0; stride /= 2)
		later += stride * (sched_step_reaches(split_id, later + stride - 1, instant) & 1);
	if (!cpu || later == 0 || later >= min_u64(cpu->steps_written, RING_SIZE - 1))
		return 0;
	step = step_at(cpu, later - 1);
	/* The shortest turn can have one step. */
	return sched_blame(split_id, step->culprit,
			   (step->until & WAY_BITS) |
				   length_flag(step->until - step_at(cpu, later)->until - STEP_NS),
			   ns);
}

/* Takes the last of that many strata off the wait. */
__noinline int sched_split_stratum(__u32 split_id, __u32 strata)
{
	const struct sched_cpu *cpu = cpu_of_split(split_id);
	struct split *split = split_at(split_id);
	__u64 from, instant;
	__u32 age = 0;

	if (!cpu || !split || !strata || split->to - split->from < strata)
		return 0;
	from = split->to - (split->to - split->from) / strata;
	instant = from + bpf_get_prandom_u32() % (split->to - from);
	split->turns += EXACT_TURNS_MAX / STRATA;
	/* Who ran while the group was throttled is innocent, so then the stratum has no culprit. */
	if (throttled_between(split, instant, instant + 1)) {
		split->to = from;
		return 0;
	}
	if (instant < occupant_at(cpu, min_u64(cpu->written, RING_SIZE) - 1)->since) {
		__u64 ns = split->to - from;

		ns -= min_u64(ns, throttled_between(split, from, split->to));
		split->to = from;
		return sched_blame_step(split_id, instant, ns);
	}
	for (__u32 stride = RING_SIZE / 2; stride > 0; stride /= 2)
		age += stride * (sched_is_later(split_id, age + stride - 1, instant) & 1);
	return sched_blame_occupant(split_id, age, from);
}

static __always_inline void split_among_occupants(const struct sched_cpu *cpu, struct split *split,
						  __u32 split_id)
{
	const struct occupant *last = occupant_at(cpu, 0);

	split->self_ns = split->idle_ns = 0;
	split->class_ns[SCHED_CLASS_NEIGHBOUR] = split->class_ns[SCHED_CLASS_HOST] = 0;
	split->now = split->to;
	/* Most waits lie within one turn, and all of such a wait is its occupant's. */
	if (cpu->written && last->since <= split->from && !last->stolen.ns &&
	    !split->throttle_count) {
		sched_blame(split_id, last->cgroup, way_of(last, split->now),
			    split->to - split->from);
		return;
	}
	if (!sched_split_turn(split_id, 0))
		return;
	if (!sched_is_later(split_id, EXACT_TURNS_MAX - 1, split->from)) {
		for (__u32 age = 1; age < EXACT_TURNS_MAX && sched_split_turn(split_id, age); age++)
			;
		return;
	}
	for (__u32 strata = STRATA; strata > 0; strata--)
		sched_split_stratum(split_id, strata);
}

/* At times, spills the entry in one of the victim's places, and keeps that for its next waits. */
__noinline int sched_displace_waits(__u32 split_id)
{
	const struct split *split = split_at(split_id);
	struct sched_local_waits *entry;

	if (!split || !split->place.is_alone || bpf_get_prandom_u32() % DISPLACING_WAITS)
		return 0;
	entry = local_entry(&sched_own_waits, sched_local_waits, &split->place,
			    hash_add(0, split->victim), bpf_get_prandom_u32() % LOCAL_PROBES);
	if (entry && spill_waits(&split->place, entry))
		*entry = (struct sched_local_waits){ split->victim };
	return 0;
}

/* Splits the wait that the split describes, and adds it to its cgroup. */
__noinline int sched_split_wait(__u32 split_id, __u64 total_ns, bool has_ended)
{
	struct sched_cpu *cpu = cpu_of_split(split_id);
	__u64 bound = SCHED_FIRST_BOUND_NS;
	struct sched_waits *waits;
	struct split *split;
	__u32 bucket = 0;
	bool is_shared;

	if (!cpu)
		return 0;
	split = &cpu->splits[split_id & 1];
	split->place.cpu_number = split_id >> 1;
	/* A visit has the resting copy, which only a migration that began earlier can write. */
	split->place.is_alone = !(split_id & 1) || !cpu->migrations;
	waits = local_waits(&split->place, split->victim);
	is_shared = !waits;
	if (is_shared)
		sched_displace_waits(split_id);
	if (is_shared)
		waits = shared_waits(&split->place, split->victim);
	if (!waits) {
		sched_lose(SCHED_LOSS_WAITS);
		return 0;
	}
	if (wait_sample_hz)
		split->unsampled_ns = weighted(total_ns, split->weight);
	split_among_occupants(cpu, split, split_id);
	if (wait_sample_hz) {
		sample_part(split, WAIT_GROUP_CPU_QUOTA, weighted(split->quota_ns, split->weight));
		sample_part(split, WAIT_GROUP_CPU_CLASS + SCHED_CLASS_UNKNOWN, split->unsampled_ns);
	}

	add_to(&waits->total_ns, weighted(total_ns, split->weight), is_shared);
	add_to(&waits->self_ns, split->self_ns, is_shared);
	add_to(&waits->idle_ns, split->idle_ns, is_shared);
	for (int class = 0; class < SCHED_CLASS_UNKNOWN; class ++)
		add_to(&waits->class_ns[class], split->class_ns[class], is_shared);
	add_to(&waits->quota_ns, weighted(split->quota_ns, split->weight), is_shared);
	if (split->weight != WEIGHT_ONE)
		waits->is_estimate = true;
	/* Linux 5.10 has no exchange. Of two maxima in one instant, the lesser may stay. */
	if (split->age_ns > waits->max_ns)
		waits->max_ns = split->age_ns;
	if (!has_ended)
		return 0;
	for (; bucket < SCHED_BOUNDS && split->age_ns > bound; bound *= 10)
		bucket++;
	if (is_shared)
		__sync_fetch_and_add(&waits->counts[bucket], weighted_count(split->weight));
	else
		waits->counts[bucket] += weighted_count(split->weight);
	return 0;
}

/* Notes a throttle if it overlaps the wait. */
__noinline int sched_take_throttle(__u32 split_id, __u64 from, __u64 to)
{
	struct split *split = split_at(split_id);
	struct span span = { from, to };

	if (!split || to <= split->from)
		return 0;
	split->throttles[split->throttle_count++ % QUOTA_SPANS] = span;
	split->quota_ns += overlap(split->from, split->to, &span);
	return 0;
}

/* Gives the present occupant of this CPU what has been stolen from it lately. */
static __always_inline void sched_take_stolen(struct sched_cpu *cpu, bool ends_turn)
{
	__u32 zero = 0;
	struct stolen_lately *lately = bpf_map_lookup_elem(&stolen_time, &zero);

	if (!lately)
		return;
	if (lately->present_turn.ns) {
		stolen_add(&cpu->ring[(cpu->written - 1) % RING_SIZE].stolen, lately->present_turn);
		lately->present_turn.ns = 0;
	}
	if (ends_turn && lately->next_turn.ns) {
		lately->present_turn = lately->next_turn;
		lately->next_turn.ns = 0;
	}
}

/* Gives the steps since the last call to the present occupant, or to what stole its time. */
__noinline int sched_note_steps(__u32 cpu_number, __u64 now)
{
	struct sched_cpu *cpu = bpf_map_lookup_elem(&sched_cpus, &cpu_number);
	const struct occupant *occupant;
	struct step step, *last;

	if (!cpu)
		return 0;
	occupant = occupant_at(cpu, 0);
	cpu->last_step = now & -STEP_NS;
	step = (struct step){ occupant->cgroup, cpu->last_step | (occupant->since & REALTIME) };
	if (bpf_get_prandom_u32() % STOLEN_PARTS < stolen_ns(occupant, now, STOLEN_PARTS))
		step = (struct step){ occupant->stolen.culprit ?: ROOT_CGROUP_ID,
				      cpu->last_step | SCHED_WAY_STOLEN };
	last = &cpu->steps[(cpu->steps_written - 1) % RING_SIZE];
	/* The oldest entry has no start, so it is only there to be the start of the next. */
	if (cpu->steps_written > 1 && last->culprit == step.culprit &&
	    !((last->until ^ step.until) & WAY_BITS))
		*last = step;
	else
		cpu->steps[cpu->steps_written++ % RING_SIZE] = step;
	return 0;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The shared engine. Each CPU remembers which cgroup it is working for and what its events read
 * when that began. When the cgroup changes, the gains go to that cgroup's entry in a table.
 *
 * There are two tables, and two banks of events. User space changes counters_mode_word and then
 * flushes every CPU. A CPU settles under the mode that it has, and only then takes the new one. So
 * after the flush nobody writes to the old table, which can be emptied, and a new bank has taken
 * over from the old one at one instant.
 *
 * Each CPU first sums up in a small table of its own, which it empties when it takes a new mode. So
 * as a rule a switch writes to no memory that other CPUs write to.
 *
 * Over the CPU budget, the short turns of a cgroup that has very many are sampled: the events are
 * read only around the turns that are picked, and after long ones. A long turn is likely to be
 * followed by more, so its cgroup's next few are all measured.
 *
 * Switches, moves and flushes cannot interrupt each other, so a CPU's state needs no lock.
 * It loads on Linux 5.10: no atomic that returns a value, no bpf_loop.
 */
#pragma once

#include "bpf/agent.h"
#include "bpf/counters_sums.bpf.h"
#include "bpf/culprit.bpf.h"
#include "bpf/sampler.bpf.h"
#include "bpf/switch_cost.h"

#define COUNTERS_UNREAD (~0ULL) /* the last count of an event whose reading failed */
#define COUNTERS_ENOENT 2
#define COUNTERS_ERRNO_MAX 4095
#define COUNTERS_LONG_TURN_NS 100000

struct counters_cpu {
	__u64 cgroup_id;
	__u32 pid;
	volatile bool is_arriving; /* counters_on_arrival() is at work */
	volatile bool owes_flush;  /* one came meanwhile */
	union counters_mode mode;
	__u32 weight; /* of the present turn, as in sampler.bpf.h */
	__u64 switches;
	__u64 turn_since, read_at; /* by the run queue's clock while turns are sampled; else 0 */
	struct counters_chunk last[COUNTERS_CHUNKS];
	struct counters_chunk unweighted; /* the gains of a sampled turn, or of nobody's */
};

const volatile __u32 counters_cpu_count = 1;
const volatile bool counters_per_cpu;
const volatile bool counters_use_clocks; /* see enum counters_layer */
volatile __u32 counters_mode_word;
__u8 counters_kinds[2][COUNTERS_SLOTS]; /* enum counters_kind, for each bank */
volatile __u32 counters_move_is_announced;
volatile __u32 counters_sampling; /* see sampler.bpf.h */

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} counters_events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct counters_cpu);
} counters_cpus SEC(".maps");

/* Asks user space for a flush. The loader makes it one page. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} counters_moves SEC(".maps");

static __always_inline long counters_read_count(__u32 index, enum counters_layer layer, __u64 *ret)
{
	*ret = bpf_perf_event_read(&counters_events,
				   index + layer * counters_layer_size(counters_cpu_count));
	return *ret >= (__u64)-COUNTERS_ERRNO_MAX ? (long)*ret : 0;
}

/* The running time was read at most *blur_ns before the enabled time. */
static __always_inline long counters_read_clocks(__u32 index, struct bpf_perf_event_value *now,
						 __u64 *blur_ns)
{
	__u64 before;
	long err = counters_read_count(index, COUNTERS_ENABLED_CLOCK, &before);

	/* A group without clocks is not on the PMU, and so always runs. */
	if (err == -COUNTERS_ENOENT) {
		now->enabled = now->running = bpf_ktime_get_ns();
		return 0;
	}
	err = err ?: counters_read_count(index, COUNTERS_RUNNING_CLOCK, &now->running);
	err = err ?: counters_read_count(index, COUNTERS_ENABLED_CLOCK, &now->enabled);
	*blur_ns = now->enabled - before;
	return err;
}

/* A group that needs no counter of the PMU always runs, and a clock is cheaper than its times. */
static __always_inline long counters_read_leader(__u32 index, bool is_on_pmu,
						 struct bpf_perf_event_value *now, __u64 *blur_ns)
{
	long err;

	if (is_on_pmu && !counters_use_clocks)
		return bpf_perf_event_read_value(&counters_events, index, now, sizeof(*now));
	err = counters_read_count(index, COUNTERS_EVENT, &now->counter);
	if (is_on_pmu)
		return err ?: counters_read_clocks(index, now, blur_ns);
	now->enabled = now->running = bpf_ktime_get_ns();
	return err;
}

/* A group that ran all along must not seem to have missed the time between two reads. */
static __always_inline __u64 counters_running_ns(__u64 enabled, __u64 running, __u64 blur_ns)
{
	return counters_use_clocks && running && running + blur_ns >= enabled ? enabled : running;
}

/* Reads a chunk's events, and adds what they have gained since their last reading. */
static __always_inline void counters_read_chunk(struct counters_cpu *state, __u32 chunk,
						struct counters_chunk *sum)
{
	__u32 bank = state->mode.generation % 2;
	__u32 index = counters_event_index(bank, chunk * COUNTERS_CHUNK_SLOTS,
					   bpf_get_smp_processor_id(), counters_cpu_count);
	const __u8 *kinds = &counters_kinds[bank][chunk * COUNTERS_CHUNK_SLOTS];
	struct bpf_perf_event_value now = {};
	long err = 0;

#pragma unroll
	for (__u32 i = 0; i < COUNTERS_CHUNK_SLOTS; i++, index += counters_cpu_count) {
		struct bpf_perf_event_value *last = &state->last[chunk].gains[i];
		struct bpf_perf_event_value *gain = &sum->gains[i];
		__u8 kind = kinds[i];
		__u64 blur_ns = 0;

		if (!kind)
			break;
		/* A count is of no use without its times. */
		if (kind & COUNTERS_LEADS)
			err = counters_read_leader(index, kind & COUNTERS_ON_PMU, &now, &blur_ns);
		else if (!err && !(kind & (COUNTERS_SWITCHES | COUNTERS_CLOCK)))
			err = counters_read_count(index, COUNTERS_EVENT, &now.counter);
		if (err) {
			/* The next reading would span two cgroups. An empty slot is no failure. */
			last->counter = COUNTERS_UNREAD;
			if (err != -COUNTERS_ENOENT)
				counters_note(COUNTERS_READ_FAILED);
			continue;
		}
		if (kind & COUNTERS_SWITCHES)
			now.counter = state->switches;
		else if (kind & COUNTERS_CLOCK)
			now.counter = now.running;
		if (last->counter != COUNTERS_UNREAD) {
			gain->counter += now.counter - last->counter;
			if (kind & COUNTERS_LEADS) {
				gain->enabled += now.enabled - last->enabled;
				gain->running +=
					counters_running_ns(now.enabled - last->enabled,
							    now.running - last->running, blur_ns);
			}
		}
		*last = now;
	}
}

static __always_inline struct counters_key counters_key_of(const struct counters_cpu *state,
							   __u32 chunk)
{
	return (struct counters_key){ state->cgroup_id,
				      counters_per_cpu ? bpf_get_smp_processor_id() : 0, chunk };
}

/* Credits the gains of a sampled turn. */
__noinline int counters_credit_unweighted(__u32 chunk, __s32 weight)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	struct counters_chunk *entry;
	struct counters_key key;

	if (!state)
		return 0;
	state->unweighted.is_estimate = true;
	/* The hypervisor took the CPU during a reading, which stands for no other. */
	for (__u32 i = 0; i < COUNTERS_CHUNK_SLOTS; i++)
		if (state->unweighted.gains[i].enabled > COUNTERS_LONG_TURN_NS &&
		    (weight < 0 || weight > WEIGHT_ONE))
			weight = WEIGHT_ONE;
	key = counters_key_of(state, chunk);
	entry = counters_local_entry(&key, state->mode.side);
	if (entry)
		counters_add(entry, &state->unweighted, weight, false);
	return 0;
}

/* Reads a chunk's events and credits their gains. Not static, so that it is verified only once. */
__noinline int counters_settle_chunk(__u32 chunk, __s32 weight)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	struct counters_chunk *entry = NULL;
	struct counters_key key;
	bool is_credited;

	if (!state || chunk >= COUNTERS_CHUNKS)
		return 0;
	key = counters_key_of(state, chunk);
	is_credited = weight && key.cgroup_id != COUNTERS_NOBODY;
	if (is_credited && weight == WEIGHT_ONE)
		entry = counters_local_entry(&key, state->mode.side);
	else if (is_credited)
		__builtin_memset(&state->unweighted, 0, sizeof(state->unweighted));
	barrier_var(chunk);
	counters_read_chunk(state, chunk % COUNTERS_CHUNKS, entry ?: &state->unweighted);
	return is_credited && !entry ? counters_credit_unweighted(chunk, weight) : 0;
}

static __always_inline void counters_settle(const struct counters_cpu *state, __s32 weight)
{
	for (__u32 chunk = 0;
	     chunk < COUNTERS_CHUNKS && chunk * COUNTERS_CHUNK_SLOTS < state->mode.slot_count;
	     chunk++)
		counters_settle_chunk(chunk, weight);
}

/*
 * Some kernels do not report every switch. The gains since the last one that we saw are then a mix,
 * and go to the task that is found running, so that a container misses none of its own work.
 */
static __always_inline void counters_catch_up(struct counters_cpu *state, __u32 pid)
{
	__u64 cgroup_id = pid ? current_cgroup_id() : COUNTERS_NOBODY;

	if (cgroup_id != state->cgroup_id && state->mode.slot_count)
		counters_note(COUNTERS_SWITCH_UNSEEN);
	state->cgroup_id = cgroup_id;
	state->switches++;
	state->turn_since = 0;
}

/*
 * The weight of what the events have gained since their last reading. For a long turn that was not
 * picked, that is its share of the time since then.
 */
static __always_inline __u32 counters_weigh_turn(const struct counters_cpu *state, __u64 now)
{
	__u64 turn_ns = now - state->turn_since;

	if (!now || !state->turn_since)
		return WEIGHT_ONE;
	if (turn_ns < COUNTERS_LONG_TURN_NS)
		return state->weight;
	return state->weight ? WEIGHT_ONE : (turn_ns << WEIGHT_BITS) / (now - state->read_at);
}

/* Ends a turn, and begins one of that cgroup. With the run queue's clock, turns are sampled. */
__noinline int counters_turn(__u64 cgroup_id, __u64 now)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	union counters_mode mode = { .word = counters_mode_word };
	__u32 weight, next_weight = now ? 0 : WEIGHT_ONE;

	if (!state)
		return 0;
	weight = counters_weigh_turn(state, now);
	if (now && state->cgroup_id != COUNTERS_NOBODY &&
	    now - state->turn_since >= COUNTERS_LONG_TURN_NS)
		sampler_exempt(SAMPLER_TURNS, counters_sampling, unit_cgroup_id(state->cgroup_id));
	if (now && cgroup_id != COUNTERS_NOBODY)
		next_weight = sampler_weigh_event(SAMPLER_TURNS, counters_sampling,
						  unit_cgroup_id(cgroup_id));
	if (weight || next_weight || mode.word != state->mode.word) {
		counters_settle(state, weight);
		state->read_at = now;
	}
	/* The turn contained a reading, unlike those that it stands for. A second one measures
	 * that. */
	if (weight > WEIGHT_ONE)
		counters_settle(state, (__s32)(WEIGHT_ONE - weight));
	if (mode.word != state->mode.word) {
		bool has_new_events = mode.generation != state->mode.generation;

		counters_spill_all(bpf_get_smp_processor_id(), state->mode.side);
		state->mode.word = mode.word;
		if (has_new_events)
			counters_settle(state, 0);
	}
	state->cgroup_id = cgroup_id;
	state->weight = next_weight;
	state->turn_since = now;
	return 0;
}

/* The CPU goes from the current task to that one. Unless forced, one cgroup's turns cost nothing.
 */
static __always_inline void counters_switch(__u32 pid, __u32 next_pid, __u64 cgroup_id, __u64 now,
					    bool force)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	struct run_cost *cost;
	__u64 entered_ns;

	if (!state)
		return;
	if (state->pid != pid)
		counters_catch_up(state, pid);
	state->switches += pid != next_pid;
	state->pid = next_pid;
	if (state->cgroup_id == cgroup_id && !force)
		return;
	cost = switch_cost(SWITCH_COST_COUNTERS);
	if (!cost)
		return;
	entered_ns = cost_enter(cost);
	/* While nothing is sampled and the mode stays, that is all that counters_turn() would do.
	 */
	if (!now && !state->turn_since && state->mode.word == counters_mode_word) {
		counters_settle(state, WEIGHT_ONE);
		state->cgroup_id = cgroup_id;
	} else {
		counters_turn(cgroup_id, now);
	}
	cost_leave(cost, entered_ns);
}

/* Settles for the current task, which keeps the CPU. */
static __always_inline void counters_flush(bool force)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	__u32 pid = bpf_get_current_pid_tgid();

	if (state && state->is_arriving)
		state->owes_flush = true;
	else
		counters_switch(pid, pid, pid ? current_cgroup_id() : COUNTERS_NOBODY, 0, force);
}

/*
 * Runs in a task that has just got the CPU. If we did not see that switch, the turn before ends
 * here and is not mixed with this one. Interrupts are on, so a flush must keep out meanwhile.
 */
static __always_inline void counters_on_arrival(void)
{
	struct counters_cpu *state = bpf_map_lookup_elem(&counters_cpus, &(__u32){ 0 });
	__u32 pid = bpf_get_current_task_btf()->pid;
	__u64 cgroup_id;

	if (!state || state->pid == pid)
		return;
	state->is_arriving = true;
	cgroup_id = pid ? current_cgroup_id() : COUNTERS_NOBODY;
	if (cgroup_id != state->cgroup_id && state->mode.slot_count)
		counters_note(COUNTERS_SWITCH_UNSEEN);
	state->pid = pid;
	state->switches++;
	counters_switch(pid, pid, cgroup_id, 0, false);
	state->is_arriving = false;
	if (!state->owes_flush)
		return;
	state->is_arriving = true;
	state->owes_flush = false;
	counters_switch(pid, pid, cgroup_id, 0, true);
	state->is_arriving = false;
}

static __always_inline bool counters_may_run_elsewhere(const struct task_struct *task,
						       bool with_threads)
{
	if (with_threads && task->signal->nr_threads > 1)
		return true;
	if (task->pid == (int)bpf_get_current_pid_tgid() || !bpf_core_field_exists(task->on_cpu))
		return false;
	return READ_SMALL_FIELD(task, on_cpu) != 0;
}

/*
 * A task can change cgroup and keep its CPU. The move is done by now, and interrupts are off. On a
 * real-time kernel they are on, so there the flush is always left to user space.
 */
static __always_inline void counters_on_move(const struct cgroup *to,
					     const struct task_struct *task, bool with_threads)
{
	if (!cgroup_is_followed(to))
		return;
	if (!kernel_is_realtime())
		counters_flush(false);
	if (counters_move_is_announced ||
	    (!kernel_is_realtime() && !counters_may_run_elsewhere(task, with_threads)))
		return;
	counters_move_is_announced = 1;
	if (bpf_ringbuf_output(&counters_moves, &(__u32){ 0 }, sizeof(__u32), 0) < 0)
		counters_move_is_announced = 0;
}

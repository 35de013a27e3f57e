// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Times the waits between lock:contention_begin and lock:contention_end.
 *
 * These programs run inside the kernel's locking code, at times with the lock held, so they must
 * never take a lock or allocate. Hash, stack, ring buffer and storage maps do, and so does
 * bpf_printk(). Only arrays are used: the tables are open-addressed, an entry is claimed with one
 * compare-and-exchange, and every search gives up after a few probes and counts the loss.
 */
#include "bpf/culprit.bpf.h"
#include "bpf/locks_holder.bpf.h"
#include "bpf/locks_tables.h"
#include "bpf/occupancy.bpf.h"
#include "bpf/pid_table.bpf.h"
#include "bpf/wait_sample.bpf.h"

/* Nothing spins for this long on a kernel that is still alive. */
#define SPIN_MAX_NS 10000000000ULL

/* Whether other CPUs see a store only after all that came before it, as on x86. */
const volatile bool stores_keep_order = false;

struct occupancy lock_occupancy;

static __always_inline bool is_spinning(__u32 flags)
{
	return (flags & (LOCK_SPIN | LOCK_MUTEX)) == LOCK_SPIN;
}

static __always_inline struct task_struct___locks *current_task(void)
{
	return (void *)bpf_get_current_task_btf();
}

/*
 * An end can be missed, and the start that it leaves must not pass for a wait in progress. A
 * waiting task runs no user code, and a spinning one does not leave its CPU either.
 */
static __always_inline __u64 sleeper_progress(void)
{
	return current_task()->utime;
}

static __always_inline __u64 spinner_progress(void)
{
	const struct task_struct___locks *task = current_task();

	return task->utime + task->nvcsw + task->nivcsw;
}

/* The kernel adds to it when the task gets a CPU, so it is up to date while the task runs. */
static __always_inline __u64 run_queue_ns(void)
{
	const struct task_struct___locks *task = current_task();

	return bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0;
}

/* Where a task's slot is, unless another task had that one first. */
struct home {
	struct lock_sleeper *slot;
	__u64 key; /* LOCK_SLEEPER_KEY() */
};

/* The shift leaves the lowest bits to the probe's number. */
static __always_inline __u32 sleeper_index(__u32 tid, __u32 probe)
{
	__u32 others = map_entries / 2, homes = map_entries - others;
	__u64 hash = hash_start ^ (__u64)tid << 8;

	return probe ? homes + probe_index(hash, probe, others) : probe_index(hash, 0, homes);
}

/* The idle tasks share an id and never sleep, so they have no slot. */
static __always_inline struct home home_of(__u32 tid)
{
	__u32 index = sleeper_index(tid, 0);

	return (struct home){ tid ? bpf_map_lookup_elem(&lock_sleepers, &index) : NULL,
			      LOCK_SLEEPER_KEY(index, tid) };
}

static __noinline struct lock_sleeper *displaced_find(__u64 key)
{
	for (__u32 probe = 1; probe < PROBES; probe++) {
		__u32 index = sleeper_index(key, probe);
		struct lock_sleeper *slot = bpf_map_lookup_elem(&lock_sleepers, &index);

		if (!slot || LOAD(slot->key) == key)
			return slot;
	}
	return NULL;
}

static __always_inline struct lock_sleeper *sleeper_find(struct home home)
{
	if (!home.slot || LOAD(home.slot->key) == home.key)
		return home.slot;
	return LOAD(home.slot->displaced) ? displaced_find(home.key) : NULL;
}

static __always_inline bool slot_claim(struct lock_sleeper *slot, __u64 key)
{
	return !LOAD(slot->key) && !__sync_val_compare_and_swap(&slot->key, 0, key);
}

/*
 * A quarter of these slots stays free, so that the probes find one. A mutex's wait begins several
 * times, so a hash and not chance picks the sample.
 */
static __noinline struct lock_sleeper *displaced_claim(struct lock_sleeper *home_slot, __u64 key,
						       bool *ret_is_left_out)
{
	__u32 counter = occupancy_counter(bpf_get_current_task());
	__s32 capacity = (__s32)(map_entries / 2 - map_entries / 8);
	__u32 bits = occupancy_sampling_bits(&lock_occupancy, counter, capacity);

	*ret_is_left_out =
		hash_add(hash_add(hash_start, key), sleeper_progress()) >> 32 & ((1U << bits) - 1);
	if (*ret_is_left_out || !occupancy_has_room(&lock_occupancy, counter, capacity))
		return NULL;
	for (__u32 probe = 1; probe < PROBES; probe++) {
		__u32 index = sleeper_index(key, probe);
		struct lock_sleeper *slot = bpf_map_lookup_elem(&lock_sleepers, &index);

		if (!slot || !slot_claim(slot, key))
			continue;
		slot->counter = counter;
		slot->sampling_bits = bits;
		occupancy_add(&lock_occupancy, counter, 1);
		__sync_fetch_and_add(&home_slot->displaced, 1);
		return slot;
	}
	return NULL;
}

static __always_inline struct lock_sleeper *sleeper_claim(struct home home, bool *ret_is_left_out)
{
	if (!home.slot || slot_claim(home.slot, home.key))
		return home.slot;
	return displaced_claim(home.slot, home.key, ret_is_left_out);
}

/* Fails if user space has taken the slot for abandoned a moment ago. */
static __always_inline bool sleeper_release(struct lock_cpu *cpu, struct lock_sleeper *slot,
					    struct home home, __u64 age_ns)
{
	__u32 counter = LOAD(slot->counter);

	LOAD(slot->wait.start_ns) = 0;
	barrier();
	if (stores_keep_order && age_ns < LOCK_ABANDONED_AFTER_NS / 2)
		LOAD(slot->key) = 0;
	else if (__sync_val_compare_and_swap(&slot->key, home.key, 0) != home.key)
		return false;
	if (home.slot && home.slot != slot) {
		__sync_fetch_and_add(&home.slot->displaced, -1);
		occupancy_add(&lock_occupancy, counter, -1);
	}
	cpu->slots_released++;
	return true;
}

/* Spares the stall programs the walk of a stack, which would only tell them the same. */
static __always_inline void note_sleeper(__u32 tid)
{
	__u32 *sleeper = bpf_map_lookup_elem(&lock_sleeper, &(__u32){ 0 });

	if (sleeper)
		*sleeper = tid;
}

/* The waits that were skipped for a start without an end are lost with it. */
static __always_inline void lose_stale(struct lock_cpu *cpu, const struct lock_wait *wait)
{
	lose(cpu, LOCK_LOSS_STALE, 1 + (__u64)wait->nested);
}

static __always_inline void nest(struct lock_cpu *cpu, struct lock_wait *outer, __u64 lock)
{
	outer->nested++;
	outer->namesakes += outer->lock == lock;
	cpu->nested++;
}

static __always_inline void begin_sleep(struct lock_cpu *cpu, __u32 tid, __u64 lock, __u32 flags)
{
	struct home home = home_of(tid);
	struct lock_sleeper *slot = sleeper_find(home);
	__u64 owner = owner_of(lock, flags), progress = sleeper_progress();
	bool is_left_out = false;

	if (!(flags & LOCK_SPIN))
		note_sleeper(tid);
	/*
	 * A mutex begins again each time that its waiter changes between spinning and sleeping. One
	 * that spins again has slept, and so has marked the mutex.
	 */
	if (slot && (flags & LOCK_MUTEX) && slot->wait.lock == lock &&
	    slot->wait.progress == progress &&
	    (!(flags & LOCK_SPIN) || (owner & MUTEX_HAS_WAITERS))) {
		if (!slot->wait.holder)
			slot->wait.holder = holder_of_current(&cpu->last_holder, owner);
		return;
	}
	/* On a real-time kernel a reader goes on to wait for the lock's mutex, and spinlocks sleep.
	 */
	if (slot && flags == LOCK_RT && slot->wait.flags != LOCK_RT &&
	    slot->wait.progress == progress) {
		nest(cpu, &slot->wait, lock);
		return;
	}
	if (slot) {
		lose_stale(cpu, &slot->wait);
	} else {
		slot = sleeper_claim(home, &is_left_out);
		cpu->slots_claimed += slot != NULL;
	}
	if (!slot) {
		note_sleeper(0);
		if (flags != LOCK_MUTEX && !is_left_out)
			lose(cpu, LOCK_LOSS_STARTS, 1);
		return;
	}
	slot->wait.lock = lock;
	slot->wait.progress = progress;
	slot->wait.holder = holder_of_current(&cpu->last_holder, owner);
	slot->wait.flags = flags & LOCK_MUTEX ? LOCK_MUTEX : flags;
	slot->wait.queued_ns = run_queue_ns();
	slot->wait.nested = slot->wait.namesakes = 0;
	slot->wait.start_ns = bpf_ktime_get_ns();
}

/* The wait of this task, if any, that a spin is part of: on an inner lock, or in an interrupt. */
static __always_inline struct lock_wait *outer_wait(struct lock_cpu *cpu, __u32 tid, __u64 lock,
						    __u64 now_ns)
{
	struct lock_wait *spin = &cpu->spin;
	struct lock_sleeper *slot;
	struct home home;

	if (spin->start_ns) {
		/* Only a reader can wait for a lock that it already waits for. */
		if (cpu->spin_tid == tid && spin->progress == spinner_progress() &&
		    (spin->lock != lock || (spin->flags & LOCK_READ)) &&
		    now_ns - spin->start_ns < SPIN_MAX_NS)
			return spin;
		lose_stale(cpu, spin);
		spin->start_ns = 0;
	}
	home = home_of(tid);
	slot = sleeper_find(home);
	if (!slot)
		return NULL;
	if (slot->wait.progress == sleeper_progress())
		return &slot->wait;
	lose_stale(cpu, &slot->wait);
	sleeper_release(cpu, slot, home, now_ns - slot->wait.start_ns);
	return NULL;
}

static __always_inline void begin_spin(struct lock_cpu *cpu, __u32 tid, __u64 lock, __u32 flags)
{
	struct lock_wait *outer;
	__u64 now_ns;

	/* The kernel is going to skip this wait's end, and counts that as a recursion miss. */
	if (LOAD(cpu->ending))
		return;
	now_ns = bpf_ktime_get_ns();
	outer = outer_wait(cpu, tid, lock, now_ns);
	if (outer) {
		nest(cpu, outer, lock);
		return;
	}
	cpu->spin_tid = tid;
	cpu->spin.lock = lock;
	cpu->spin.progress = spinner_progress();
	cpu->spin.flags = flags;
	cpu->spin.nested = cpu->spin.namesakes = 0;
	barrier();
	cpu->spin.start_ns = now_ns;
}

/* An end carries no flags, so its address tells whether it ends the outermost wait. */
static __always_inline bool is_ended(struct lock_wait *wait, __u64 lock)
{
	if (wait->lock != lock)
		return false;
	if (!wait->namesakes)
		return true;
	wait->namesakes--;
	return false;
}

/* Fills in the sample's wait and its length, if this is the end of one. */
static __always_inline bool take_wait(struct lock_cpu *cpu, __u32 tid, __u64 lock,
				      struct sample *sample)
{
	struct lock_sleeper *slot = NULL;
	struct home home = {};
	__s64 wait_ns;

	if (cpu->spin.start_ns && cpu->spin_tid == tid && is_ended(&cpu->spin, lock)) {
		sample->wait = cpu->spin;
		cpu->spin.start_ns = 0;
	} else {
		home = home_of(tid);
		slot = sleeper_find(home);
		if (!slot || !is_ended(&slot->wait, lock))
			return false;
		sample->wait = slot->wait;
		sample->sampling_bits = slot->sampling_bits;
		note_sleeper(0);
	}
	wait_ns = bpf_ktime_get_ns() - sample->wait.start_ns;
	/* This clock may step back by a little between CPUs. */
	sample->wait_ns = wait_ns > 0 ? wait_ns : 1;
	if (slot && !sleeper_release(cpu, slot, home, sample->wait_ns))
		return false;
	if (sample->wait.start_ns &&
	    sample->wait.progress == (slot ? sleeper_progress() : spinner_progress()))
		return true;
	lose_stale(cpu, &sample->wait);
	return false;
}

static __always_inline struct lock_cpu *this_cpu(void)
{
	__u32 index = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&lock_cpus, &index);
}

SEC("tp_btf/contention_begin")
int lock_begin(__u64 *ctx)
{
	struct lock_cpu *cpu = this_cpu();
	__u32 tid = bpf_get_current_task_btf()->pid, flags = ctx[1];
	__u64 entered_ns;

	if (!cpu)
		return 0;
	entered_ns = cost_enter(&cpu->begin_cost);
	if (is_spinning(flags))
		begin_spin(cpu, tid, ctx[0], flags);
	else
		begin_sleep(cpu, tid, ctx[0], flags);
	cost_leave(&cpu->begin_cost, entered_ns);
	return 0;
}

static __noinline void sample_for_profile(void *ctx, const struct sample *sample)
{
	wait_sample_now(ctx, sample->cgroup, WAIT_GROUP_LOCK,
			lock_sample_key(unit_cgroup_id(sample->cgroup),
					unit_cgroup_id(sample->wait.holder)),
			scaled(sample, sample->wait_ns - sample->queued_ns));
}

static __always_inline __u32 sample_weight(const struct sample *sample, __u32 second)
{
	if (sample->sampling_bits)
		return WEIGHT_ONE;
	return wait_weight(SAMPLER_WAITS, second, second ? unit_cgroup_id(sample->cgroup) : 0,
			   sample->wait_ns);
}

/* A wait that a signal or a timeout ends has taken its time all the same. */
SEC("tp_btf/contention_end")
int lock_end(__u64 *ctx)
{
	struct lock_cpu *cpu = this_cpu();
	struct sample sample = {};
	__u64 entered_ns;

	/* Before Linux 6.1 the kernel lets an interrupt run this program within itself. */
	if (!cpu || LOAD(cpu->ending))
		return 0;
	LOAD(cpu->ending) = true;
	entered_ns = cost_enter(&cpu->end_cost);
	if (take_wait(cpu, bpf_get_current_task_btf()->pid, ctx[0], &sample)) {
		if (!is_spinning(sample.wait.flags))
			sample.queued_ns =
				LESSER(run_queue_ns() - sample.wait.queued_ns, sample.wait_ns);
		sample.cgroup = task_cgroup_id(bpf_get_current_task_btf());
		if (sample.wait.holder == LOCK_HOLDER_IS_WAITER)
			sample.wait.holder = culprit_id(bpf_get_current_task_btf(), sample.cgroup);
		sample.copy = LOAD(control.active);
		sample.weight = sample_weight(&sample, LOAD(control.sampling));
		if (sample.weight)
			add_total(cpu, &sample);
		if (sample.weight_ns)
			add_caller(ctx, cpu, &sample);
		if (wait_sample_hz)
			sample_for_profile(ctx, &sample);
	}
	cost_leave(&cpu->end_cost, entered_ns);
	LOAD(cpu->ending) = false;
	return 0;
}

struct lock_unfinished unfinished = {};

/*
 * Run on demand, for a slot whose wait is old. If its task still sleeps there, this counts the wait
 * up to now and returns 1. The end then leaves that part out, as it does the waits for a CPU.
 */
SEC("raw_tp")
int lock_inspect(__u64 *args)
{
	__u32 index = args[0];
	struct lock_sleeper *slot = bpf_map_lookup_elem(&lock_sleepers, &index);
	const struct task_struct___locks *task = NULL;
	struct pid_search search = {};
	struct lock_wait wait;
	__u64 key, other_ns;

	if (!slot || !bpf_core_field_exists(task->sched_info))
		return 0;
	key = LOAD(slot->key);
	wait = slot->wait;
	pid_find((__u32)key, &search);
	task = (const void *)search.task;
	if (!task || !wait.start_ns || BPF_CORE_READ(task, utime) != wait.progress ||
	    !(BPF_CORE_READ(task, __state) & TASK_ASLEEP))
		return 0;
	unfinished.age_ns = bpf_ktime_get_ns() - wait.start_ns;
	other_ns = BPF_CORE_READ(task, sched_info.run_delay) - wait.queued_ns;
	unfinished.ns = unfinished.age_ns - LESSER(other_ns, unfinished.age_ns);
	unfinished.cgroup = probe_cgroup_id((const void *)task);
	unfinished.holder = holder_id(owner_of(wait.lock, wait.flags));
	if (LOAD(slot->key) != key || LOAD(slot->wait.start_ns) != wait.start_ns ||
	    __sync_val_compare_and_swap(&slot->wait.queued_ns, wait.queued_ns,
					wait.queued_ns - unfinished.ns) != wait.queued_ns)
		return 0;
	unfinished.sampling_bits = slot->sampling_bits;
	unfinished.ns <<= unfinished.sampling_bits;
	wait_sample_later(search.task, unfinished.cgroup, WAIT_GROUP_LOCK,
			  lock_sample_key(unfinished.cgroup, unfinished.holder), unfinished.ns);
	return 1;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

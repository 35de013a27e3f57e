#include "wait/stalls/adoption.h"

#include <string.h>

#include "wait/lock_timing.h"

/* The waits that a sample leaves out have no slot, so only their unit tells them. */
static void mark_lock_crowds(const struct stall_programs *programs, const struct lock_timing *locks)
{
	bool *is_crowded = programs->bpf->bss->has_lock_crowd;

	memset(is_crowded, 0, sizeof(programs->bpf->bss->has_lock_crowd));
	for (size_t i = 0; i < locks->slot_count; i++)
		if (locks->slots[i].wait.start_ns && locks->slots[i].sampling_bits)
			is_crowded[locks->slots[i].counter % OCCUPANCY_COUNTERS] = true;
}

/* Without a stack, an adopted sleep does not show that it is a wait for a lock. */
static int drop_timed_lock_waits(const struct stall_programs *programs,
				 const struct lock_timing *locks)
{
	const struct lock_sleeper *slots = locks->slots;
	int err = 0;

	for (size_t i = 0; err == 0 && i < locks->slot_count; i++)
		if (slots[i].wait.start_ns)
			err = bpf_run(programs->bpf->progs.stall_drop,
				      slots[i].wait.progress << 32 | (uint32_t)slots[i].key);
	return err;
}

int stalls_adopt(struct stall_programs *programs, bool with_uninterruptible)
{
	/* The sampled sleeps are replaced, so their time so far is counted first. */
	int err = stall_programs_catch_up(programs), pid = err < 0 ? err : 1;

	programs->bpf->bss->adopts_uninterruptible = with_uninterruptible;
	if (with_uninterruptible)
		mark_lock_crowds(programs, lock_timing_get());
	while (pid > 0)
		pid = bpf_run(programs->bpf->progs.stall_adopt, pid);
	return pid == 0 && with_uninterruptible ? drop_timed_lock_waits(programs, lock_timing_get())
						: pid;
}

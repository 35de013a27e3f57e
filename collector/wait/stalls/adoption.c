#include "wait/stalls/adoption.h"

#include "base/bpf_registry.h"
#include "bpf/locks.h"

/* Without a stack, an adopted sleep does not show that it is a wait for a lock. */
static int drop_timed_lock_waits(const struct stall_programs *programs)
{
	const struct bpf_map *table = bpf_registry_find_map("lock_sleepers");
	_cleanup_(bpf_mapping_done) struct bpf_mapping mapping = {};
	int err = table ? bpf_mapping_init(&mapping, table) : 0;
	const struct lock_sleeper *slots = mapping.data;

	for (size_t i = 0; err == 0 && i < mapping.size / sizeof(*slots); i++)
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
	while (pid > 0)
		pid = bpf_run(programs->bpf->progs.stall_adopt, pid);
	return pid == 0 && with_uninterruptible ? drop_timed_lock_waits(programs) : pid;
}

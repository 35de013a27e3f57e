#include "wait/lock_timing.h"

#include <bpf/bpf.h>

#include "base/bpf_registry.h"

static struct lock_timing present;

void lock_timing_set(struct lock_timing timing)
{
	const struct bpf_map *map = bpf_registry_find_map("locks_timed_since");

	present = timing;
	/* An update of an array fails only for a key that is out of its range. */
	if (map)
		bpf_map_update_elem(bpf_map__fd(map), &(uint32_t){ 0 }, &timing.since_ns, BPF_ANY);
}

const struct lock_timing *lock_timing_get(void)
{
	return &present;
}

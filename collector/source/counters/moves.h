/*
 * Tasks that change cgroup while they run. The BPF program settles its own CPU at once; it cannot
 * reach the others, so it asks us to flush them.
 */
#pragma once

#include "base/loop.h"

struct switch_bpf;

/* All zeros is one that is not watching. */
struct moves {
	struct switch_bpf *bpf;
	struct ring_buffer *requests;
	struct watch request_watch;
	struct watch pause_timer;
	uint64_t pause_until_ns;
};

/* Call moves_done() after a failure too. */
int moves_watch(struct moves *moves, struct switch_bpf *bpf, struct loop *loop);
void moves_done(struct moves *moves);

/*
 * Call stacks from the last-branch records. In call-stack mode the CPU pushes each call onto a ring
 * and pops it at the return, so a stack deeper than the ring overwrites its outermost callers.
 * Stitching takes those from the thread's previous sample, if that had the same call at the place
 * in the ring where this stack breaks off. Like `perf script --stitch-lbr`, it cannot tell when
 * that call has meanwhile been reached at the same depth by another path.
 */
#pragma once

#include "profile/tasks.h"

/* Set ring_size and leave the rest zero. */
struct lbr_stitcher {
	uint32_t ring_size;
	struct idmap by_tid;
};

void lbr_stitcher_done(struct lbr_stitcher *stitcher);
/*
 * Writes the addresses of a sample's calls, innermost first, and returns how many: at most
 * PROFILE_DEPTH_MAX. A thread's samples must come in the order of time.
 */
size_t lbr_stitcher_calls(struct lbr_stitcher *stitcher, const struct record *record,
			  uint64_t *ret_calls);
/* For a thread that starts, ends or runs another program. */
void lbr_stitcher_forget(struct lbr_stitcher *stitcher, uint32_t tid);
/* Forgets the threads that the tasks no longer have. */
void lbr_stitcher_sweep(struct lbr_stitcher *stitcher, const struct tasks *tasks);

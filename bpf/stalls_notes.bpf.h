/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a task did lately, which explains its next sleep. A note matters for a short time, so the
 * table need only hold those of the tasks that are at work. Each task has two slots to choose from,
 * and replaces the note that is needed less.
 */
#pragma once

#include "bpf/stalls_tables.bpf.h"

#define NOTE_SLOTS 16384
/* Threads with consecutive ids must not share a cache line. */
#define NOTE_STRIDE 3

enum disk_use {
	DISK_WRITTEN,
	DISK_READ,
	DISK_DIRTIED,
};

struct task_note {
	__u32 tid;
	__u32 disk;
	__u16 epoch;
	__u16 sleeps;	   /* how often it had slept when it last used the disk or waited for it */
	__u8 use;	   /* enum disk_use */
	__u8 is_unawaited; /* it has not slept since that use */
	__u8 reclaim;	   /* the enum stall_reason of the reclaim that it is in, or 0 */
	__u8 last_reclaim; /* the same for the last that it began */
	union {
		/* When that began, less the time since then in which the task had no CPU. */
		__u64 reclaim_clock_ns;
		__u64 io_bytes; /* outside reclaim; see io_limiting_group() */
	};
	__u64 works_for; /* a flusher thread: who dirtied the file that it writes back */
};

ARRAY_MAP(task_notes, struct task_note, NOTE_SLOTS);

static __always_inline struct task_note *note_slot(__u32 tid, bool is_second)
{
	return SLOT_OF(&task_notes, is_second ? hash_add(0, tid) : tid * NOTE_STRIDE, NOTE_SLOTS);
}

static __always_inline bool note_is_of(const struct task_note *note, __u32 tid)
{
	return note && note->tid == tid && note->epoch == stall_epoch;
}

static __always_inline struct task_note *note_find(__u32 tid)
{
	struct task_note *note = note_slot(tid, false);

	if (note_is_of(note, tid))
		return note;
	note = note_slot(tid, true);
	return note_is_of(note, tid) ? note : NULL;
}

enum note_need {
	NOTE_FREE,
	NOTE_KEPT,   /* it may explain one more sleep, or its task may have ended */
	NOTE_IN_USE, /* its task is in reclaim or in writeback */
};

static __always_inline enum note_need note_need(const struct task_note *note)
{
	if (!note->tid || note->epoch != stall_epoch)
		return NOTE_FREE;
	return note->reclaim || note->works_for ? NOTE_IN_USE : NOTE_KEPT;
}

/* Chance breaks a tie, so two tasks that take each other's slot soon part. */
static __always_inline struct task_note *note_claim(__u32 tid)
{
	struct task_note *note = note_find(tid), *second;

	if (note)
		return note;
	note = note_slot(tid, false);
	second = note_slot(tid, true);
	if (!note || !second)
		return NULL;
	if (note_need(second) < note_need(note) ||
	    (note_need(second) == note_need(note) && note_need(note) != NOTE_FREE &&
	     bpf_get_prandom_u32() % 2))
		note = second;
	*note = (struct task_note){ tid, .epoch = stall_epoch };
	return note;
}

#include "profile/lbr_stitcher.h"

#include <string.h>

#include "model/profile.h"

/* At most 4.6 KiB each. Further threads get no stitching. */
#define THREADS_MAX 8192

struct previous {
	uint32_t tid, index, entry_count, call_count;
	struct lbr_entry entries[LBR_SIZE_MAX];
	uint64_t calls[]; /* the entries', then those that were stitched on */
};

/* Appends the callers that the previous sample had beyond this one's outermost entry. */
static size_t stitch(const struct previous *previous, const struct sample_record *sample,
		     uint32_t ring_size, uint64_t *calls)
{
	size_t count = sample->lbr_count, more;
	size_t base = (sample->lbr_index + ring_size - (count - 1)) % ring_size;
	size_t at = (previous->index + ring_size - base) % ring_size;

	if (at >= previous->entry_count ||
	    memcmp(&previous->entries[at], &sample->lbr[count - 1], sizeof(*sample->lbr)) != 0)
		return count;
	more = MIN(previous->call_count - (at + 1), PROFILE_DEPTH_MAX - count);
	memcpy(calls + count, previous->calls + at + 1, more * sizeof(*calls));
	return count + more;
}

static void remember(struct lbr_stitcher *stitcher, const struct record *record,
		     const uint64_t *calls, size_t count)
{
	const struct sample_record *sample = &record->sample;
	struct previous *previous;

	if (stitcher->by_tid.count >= THREADS_MAX)
		return;
	previous = malloc(sizeof(*previous) + count * sizeof(*calls));
	if (!previous || idmap_put(&stitcher->by_tid, record->tid, previous) < 0) {
		free(previous);
		return;
	}
	*previous = (struct previous){ record->tid, sample->lbr_index, sample->lbr_count, count };
	memcpy(previous->entries, sample->lbr, sample->lbr_count * sizeof(*sample->lbr));
	memcpy(previous->calls, calls, count * sizeof(*calls));
}

size_t lbr_stitcher_calls(struct lbr_stitcher *stitcher, const struct record *record,
			  uint64_t *ret_calls)
{
	_cleanup_free_ struct previous *previous = idmap_remove(&stitcher->by_tid, record->tid);
	const struct sample_record *sample = &record->sample;
	size_t count = sample->lbr_count;

	for (size_t i = 0; i < count; i++)
		ret_calls[i] = sample->lbr[i].from;
	/* Tasks outside our PID namespace all have the number 0. */
	if (count == 0 || count > stitcher->ring_size || sample->lbr_index >= stitcher->ring_size ||
	    record->tid == 0)
		return count;
	if (previous)
		count = stitch(previous, sample, stitcher->ring_size, ret_calls);
	remember(stitcher, record, ret_calls, count);
	return count;
}

void lbr_stitcher_forget(struct lbr_stitcher *stitcher, uint32_t tid)
{
	free(idmap_remove(&stitcher->by_tid, tid));
}

static bool drop_if_gone(void *value, void *context)
{
	const struct tasks *tasks = context;
	struct previous *previous = value;

	if (tasks && idmap_get(&tasks->threads, previous->tid))
		return false;
	free(previous);
	return true;
}

void lbr_stitcher_sweep(struct lbr_stitcher *stitcher, const struct tasks *tasks)
{
	idmap_prune(&stitcher->by_tid, drop_if_gone, (void *)tasks);
}

void lbr_stitcher_done(struct lbr_stitcher *stitcher)
{
	idmap_prune(&stitcher->by_tid, drop_if_gone, NULL);
	idmap_done(&stitcher->by_tid);
}

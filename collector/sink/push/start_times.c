#include "sink/push/start_times.h"

#include <string.h>

#include "sink/push/clock_guard.h"

/* Series begin when the agent starts, some time before its first batch. */
#define FIRST_LEAD_MS (10 * MS_PER_MINUTE)

static int64_t length_of(const struct stretch *stretch)
{
	return stretch->last_ms - stretch->first_ms;
}

/* The fewest series have begun in the shortest. The first stays, as the fallback. */
static void forget_shortest(struct start_times *times)
{
	struct stretch *shortest = &times->stretches[1], *end = &times->stretches[times->count];

	for (struct stretch *at = shortest; at < end; at++)
		if (length_of(at) < length_of(shortest))
			shortest = at;
	memmove(shortest, shortest + 1, (end - shortest - 1) * sizeof(*shortest));
	times->count--;
}

void start_times_note(struct start_times *times, const struct batch *batch, int64_t time_ms)
{
	int64_t correction_ms = time_ms - batch->time_ms, elapsed_ms = FIRST_LEAD_MS;
	uint64_t elapsed_ns = batch->monotonic_ns - times->last_monotonic_ns;

	times->last_monotonic_ns = batch->monotonic_ns;
	if (times->count > 0) {
		struct stretch *last = &times->stretches[times->count - 1];

		if (llabs(correction_ms - last->correction_ms) <= CLOCK_JUMP_MIN_MS) {
			last->last_ms = MAX(last->last_ms, batch->time_ms);
			return;
		}
		/* The jump came at some point between the two batches. */
		elapsed_ms = (int64_t)(elapsed_ns / NS_PER_MS) + 1;
		last->last_ms += elapsed_ms;
	}
	if (times->count == START_TIMES_STRETCHES)
		forget_shortest(times);
	times->stretches[times->count++] =
		(struct stretch){ batch->time_ms - elapsed_ms, batch->time_ms, correction_ms };
}

void start_times_shift(struct start_times *times, int64_t by_ms)
{
	for (size_t i = 0; i < times->count; i++)
		times->stretches[i].correction_ms += by_ms;
}

/* After a jump back, a reading may lie in two stretches. The first wins, so that the result for a
 * series never changes, and is never later than its real start. */
int64_t start_times_correct(const struct start_times *times, int64_t start_ms)
{
	for (size_t i = 0; i < times->count; i++)
		if (start_ms >= times->stretches[i].first_ms &&
		    start_ms <= times->stretches[i].last_ms)
			return start_ms + times->stretches[i].correction_ms;
	return MIN(start_ms, times->stretches[0].first_ms) + times->stretches[0].correction_ms;
}

struct batch *start_times_apply(const struct start_times *times, const struct batch *batch)
{
	size_t families_size = metric_count() * sizeof(batch->families[0]);
	struct sample *sample, **link;
	struct batch *view;

	if (times->count < 2 && times->stretches[0].correction_ms == 0)
		return NULL;
	view = calloc(1, sizeof(*view) + families_size + batch->sample_count * sizeof(*sample));
	if (!view)
		return NULL;
	view->time_ms = batch->time_ms;
	view->sample_count = batch->sample_count;
	view->has_new_samples = batch->has_new_samples;
	memcpy(view->families, batch->families, families_size);
	sample = (struct sample *)(view->families + metric_count());
	link = &view->first;
	batch_for_each(original, batch) {
		*sample = *original;
		sample->start_ms = start_times_correct(times, original->start_ms);
		*link = view->last = sample;
		link = &sample++->next;
	}
	return view;
}

#include "core/frames.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/frame_series.h"

#define PROBLEMS_MAX 32
#define PROBLEM_NAME_SIZE 96

struct reading_time reading_time_now(void)
{
	return (struct reading_time){ clock_wall_ms(), clock_monotonic_ns() };
}

void frames_done(struct frames *frames)
{
	recorder_done(&frames->recorder);
	frame_unref(frames->unexported);
	labels_unref(frames->problems);
}

static void note_problems(struct frames *frames, const struct status *status)
{
	char names[PROBLEMS_MAX][PROBLEM_NAME_SIZE];
	struct label items[PROBLEMS_MAX];
	const struct component *component;
	const struct problem *problem;
	struct labels *problems;
	size_t count = 0;

	TAILQ_FOREACH(component, &status->components, link) {
		TAILQ_FOREACH(problem, &component->problems, link) {
			if (count == PROBLEMS_MAX)
				break;
			snprintf(names[count], PROBLEM_NAME_SIZE, "%s%s%s", component->name,
				 problem->subject[0] ? "/" : "", problem->subject);
			items[count] = (struct label){ names[count], problem->reason };
			count++;
		}
	}
	problems = count > 0 ? labels_new(items, count) : NULL;
	/* Frames share the labels for as long as they stay the same. */
	if (!labels_equal(problems, frames->problems))
		problems = TAKE(frames->problems, problems);
	labels_unref(problems);
}

/* A source starts and stops only right after a full reading, but loading its programs takes time.
 */
static void cover(struct coverage *coverage, const struct running_source *source,
		  const struct frame *frame, uint64_t span_ns)
{
	span_ns = MIN(span_ns, frame->read_at_ns - MIN(frame->read_at_ns, source->started_ns));
	coverage->state = source->env.component->state;
	coverage->paused_ns = MIN(coverage->paused_ns, span_ns);
	if (source->running && coverage->state != COMPONENT_UNAVAILABLE)
		coverage->measured_ns = span_ns - coverage->paused_ns;
}

static void fill_coverage(struct frame *frame, const struct sources *sources, uint64_t read_span_ns)
{
	for (size_t i = 0; i < sources->count; i++) {
		const struct running_source *source = &sources->items[i];

		if (source->env.kind >= 0)
			cover(&frame->kinds[source->env.kind], source, frame, frame->duration_ns);
		else if (text_equal(source->env.component->name, "usage"))
			cover(&frame->usage, source, frame, read_span_ns);
		else if (text_equal(source->env.component->name, "counters"))
			cover(&frame->counters, source, frame, read_span_ns);
	}
}

struct frame *frames_cut(struct frames *frames, const struct sources *sources,
			 const struct status *status, struct reading_time time, bool is_full)
{
	struct frame *frame =
		recorder_cut(&frames->recorder, time.wall_ms, time.monotonic_ns, is_full);
	uint64_t read_span_ns = 0;

	if (!frame)
		return NULL;
	if (is_full)
		read_span_ns = time.monotonic_ns - TAKE(frames->full_reading_ns, time.monotonic_ns);
	fill_coverage(frame, sources, read_span_ns);
	note_problems(frames, status);
	frame->problems = labels_ref(frames->problems);
	frame_accumulate(&frames->unexported, frame);
	return frame;
}

void frames_export(struct frames *frames, struct series_store *store)
{
	_cleanup_(frame_unrefp) struct frame *sum = TAKE_PTR(frames->unexported);
	bool is_whole =
		sum && frame_export(sum, frames->recorder.units, store) == 0 && !sum->failed;

	series_store_lost(store, "core", "no_memory", !is_whole);
}

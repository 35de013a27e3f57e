/*
 * Frames on disk. The agent's history and a file of `cgmeter record` have the same format, and are
 * read by the same code. A handle is for one thread at a time.
 *
 * A reader misses the last seconds. One that needs those too asks the agent for a reading, and
 * waits until history_extent() has reached its end.
 */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "model/frame.h"

/* A frame is stored with the first one that ends this much later, if not before. */
#define HISTORY_DELAY_MS 3500

/* Wall clock. */
struct time_range {
	int64_t since_ms, until_ms;
};

/* Gets frames in the order of time. A negative errno ends the reading, and no error text is set. */
typedef int frame_fn(struct frame *frame, void *context);

struct config;

/* Where an agent with that configuration keeps its history: out, or NULL if it keeps none. */
const char *history_dir(const struct config *config, char out[PATH_MAX]);

struct history_reader;

/* The path is a history.dir or a recording. It only reads, also beside an agent that writes. */
int history_reader_open(const char *path, struct history_reader **ret, struct error *error);
void history_reader_free(struct history_reader *reader);
DEFINE_CLEANUP(struct history_reader *, history_reader_free)
/* From the start of the oldest frame to the end of the newest. -ENODATA if there is none. */
int history_extent(struct history_reader *reader, struct time_range *ret, struct error *error);
/*
 * Calls back with the frames whose middle is in the range, added up into slices of about step_ms:
 * longer where the history is coarser, shorter where they would grow too large, and none for a gap.
 * With a step of 0 each frame comes by itself, at the finest resolution that is kept; with
 * INT64_MAX they come in as few slices as can be. A range that holds no frame's middle gives the
 * frame that it lies in. Each call sees what is on disk by then.
 */
int history_read(struct history_reader *reader, struct time_range range, int64_t step_ms,
		 frame_fn *each, void *context, struct error *error);
/*
 * What the reader has had to skip so far, such as a damaged file, as a sentence for the user; or
 * NULL. That is no failure: the time that is lost is a gap.
 */
const char *history_damage(const struct history_reader *reader);

struct recording;

/* The file appears, whole, only at recording_finish(). The path "-" is standard output. */
int recording_new(const char *path, struct recording **ret, struct error *error);
/* Frames come in the order of time. */
int recording_add(struct recording *recording, const struct frame *frame, struct error *error);
int recording_finish(struct recording *recording, struct error *error);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/* A frame as a message of proto/frame.proto, and back. */
#pragma once

#include "base/message.h"
#include "history/dictionary.h"

/* Of a message, before compression. */
#define MESSAGE_SIZE_MAX (32 << 20)
/* The start of the year 10000. Times are from 0 to this, so sums of a few cannot overflow. */
#define TIME_MAX_MS 253402300800000LL

/* The columns of each table. They are stored: new ones go at the end. */
enum {
	WAIT_CULPRIT,
	WAIT_NS,
	WAIT_SPAN_XOR_NS,
	WAIT_MAX,
	WAIT_FIRST_BUCKET,
	WAIT_IS_ESTIMATE = WAIT_FIRST_BUCKET + WAIT_BUCKETS
};
enum {
	SITE_LABELS,
	SITE_SPAN,
	SITE_MAX,
	SITE_CERTAIN,
	SITE_ESTIMATED = SITE_CERTAIN + 2
};
enum {
	COUNT_ENABLED,
	COUNT_RUNNING_XOR_ENABLED,
	COUNT_VALUE,
	COUNT_IS_ESTIMATE = COUNT_VALUE + 2
};
enum {
	EVENT_COUNT,
	EVENT_FIRST,
	EVENT_LAST
};
enum {
	USAGE_VALUE,
	USAGE_IS_NEGATIVE
};
#define COLUMNS_MAX (WAIT_IS_ESTIMATE + 1)

extern const char *const usage_figure_names[USAGE_FIGURES];

/* Appends the message, and adds the names that it needs to the table. Failure is out->failed. */
void frame_pack(const struct frame *frame, struct dictionary *names, bool with_names,
		struct buf *out);

/* Whether the message makes sense, and all the names that it refers to are there. */
bool frame_message_is_valid(const Stored__Frame *message, const struct dictionary *names);
/* Adds a valid message as frame_add() would add its frame. */
int frame_unpack(const Stored__Frame *message, const struct dictionary *names, struct frame *sum);

static inline void message_freep(void *slot)
{
	if (*(void **)slot)
		protobuf_c_message_free_unpacked(*(void **)slot, NULL);
}

/* Prometheus's text format, a sample at a time, so that a large batch need not be held as text. */
#pragma once

#include "base/buf.h"
#include "model/batch.h"

#define TEXT_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* How far an encoder has come. Start it as { .batch = batch }. */
struct batch_cursor {
	const struct batch *batch;
	const struct sample *last; /* the one that was written last */
	size_t family;
};

/* Appends the next piece. Returns false, having added nothing, at the end. */
bool text_encode_next(struct batch_cursor *cursor, struct buf *out);

/* The PUTVAL lines of collectd's exec plugin. */
#pragma once

#include "base/buf.h"
#include "model/batch.h"

struct collectd_options {
	const char *host;     /* NULL: the `node` label */
	uint64_t interval_ns; /* when collectd is to expect the next value */
};

/* Appends a line for each of the sample's series. docs/host-agents.md describes their names. */
void collectd_encode(const struct batch *batch, const struct sample *sample,
		     const struct collectd_options *options, struct buf *out);

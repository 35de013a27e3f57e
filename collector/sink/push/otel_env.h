/* The standard OTEL_* variables, which fill in what an OTLP entry of `push` leaves out. */
#pragma once

#include "base/buf.h"
#include "config/config.h"
#include "model/labels.h"

struct otel_entry {
	struct push_config push; /* borrows from the entry, the environment and the rest of this */
	bool gzip;
	struct labels *resource;
	struct buf url;
	char *header_text;
};

/* Zero the entry first, and call _done() either way. An error never quotes a value. */
int otel_entry_load(struct otel_entry *entry, const struct push_config *push, struct error *error);
void otel_entry_done(struct otel_entry *entry);

/* One backend, with its own thread and spool. These functions are for the collecting thread. */
#pragma once

#include "model/profile.h"
#include "sink/push/settings.h"
#include "sink/push/stats.h"

struct destination;

/*
 * Takes the settings, even on failure. Touches no file. The offset is the wall clock's from the
 * time since the boot, as far as it is believed.
 */
int destination_new(struct push_settings *settings, const char *node, int64_t clock_offset_ms,
		    struct destination **ret);
/* Takes the spool's lock now; -EBUSY if another agent has it. Otherwise the thread sees to it. */
int destination_lock(struct destination *destination, struct error *error);
int destination_start(struct destination *destination, struct error *error);
/* Asks the thread to deliver what it can by the deadline, and to end. */
void destination_stop(struct destination *destination, uint64_t deadline_ns);
bool destination_has_ended(struct destination *destination);
/* Waits for the thread, if it was started; it must have been stopped. */
void destination_free(struct destination *destination);

/* None of these waits for I/O. The settings must have the destination's name. */
void destination_submit(struct destination *destination, struct batch *batch);
void destination_submit_profile(struct destination *destination, struct profile *profile);
void destination_update(struct destination *destination, struct push_settings *settings);

const char *destination_name(const struct destination *destination);
const char *destination_label(const struct destination *destination);
/* Adds what has happened since the last call to the series store, and returns how things stand. */
const struct push_stats *destination_count(struct destination *destination,
					   struct series_store *store);

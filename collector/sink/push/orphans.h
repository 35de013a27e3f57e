/*
 * Spools that no running agent holds: their destinations were changed or removed. They are kept in
 * case the destination comes back, and deleted when all their data is older than spool.max_age.
 */
#pragma once

#include "config/config.h"
#include "model/status.h"

struct orphans;

/* Starts a thread that looks after them. NULL if it cannot. */
struct orphans *orphans_start(const struct config *config);
void orphans_stop(struct orphans *orphans);
void orphans_reconfigure(struct orphans *orphans, const struct config *config);
void orphans_report(struct orphans *orphans, struct tally *tally, struct component *component);

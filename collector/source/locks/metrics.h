/* What the locks source exports, for the commands that read it. */
#pragma once

#include "model/metric.h"

extern const struct metric metric_lock_wait, metric_lock_contentions, metric_lock_caller_wait;

/* Only in snapshots. A site is a unit's waits of one type, on one lock, with one stack. */
extern const struct metric metric_lock_site_wait, metric_lock_site_certain,
	metric_lock_site_estimated;
/*
 * A maximum cannot be had from the difference of two snapshots. So a site, and a type as a whole,
 * has a few peaks, each with the number of the last drain that it holds for. The longest wait after
 * drain N is the highest of the peaks that have a greater number.
 */
extern const struct metric metric_lock_peak, metric_lock_peak_drain;
extern const struct metric metric_lock_drains, metric_lock_last_drain;

/* The reasons of cgmeter_agent_lost_total for which a whole wait is lost. Ends with NULL. */
extern const char *const lock_wait_losses[];

#define LOCK_FRAME_SEPARATOR ";"

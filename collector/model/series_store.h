/*
 * The running totals of every series. Sources say by how much something grew; the series store adds
 * it up per unit and turns the totals into batches. Totals therefore outlive a child cgroup, a
 * reopened counter and a restarted source, and they never fall. For the collecting thread only.
 *
 * A series is named by a unit (NULL: the agent itself), a metric, and the values of the metric's
 * own labels in the descriptor's order: VALUES("mutex"), or NULL for none. A value that is NULL or
 * empty leaves its label out. Nothing is allocated but for a new series.
 */
#pragma once

#include "model/batch.h"
#include "model/unit.h"

#define VALUES(...) ((const char *const[METRIC_LABELS_MAX]){ __VA_ARGS__ })

struct series_store;

/* For sources. Amounts are in the source's unit; the descriptor's divisor converts them. */

/* Adds to a counter. Adding 0 makes the series exist. */
void series_store_add(struct series_store *store, struct unit *unit, const struct metric *metric,
		      const char *const *values, double amount);
/*
 * Adds to one of many entries, of which only the `keep` that grew most lately are exported. What
 * the others gain goes to the series named by rest_values, which also names the top-k list.
 */
void series_store_add_ranked(struct series_store *store, struct unit *unit,
			     const struct metric *metric, const char *const *values,
			     const char *const *rest_values, unsigned int keep, double amount);
/* Adds to a histogram: bound_count + 1 counts, and the sum of what they count. */
void series_store_observe(struct series_store *store, struct unit *unit,
			  const struct metric *metric, const char *const *values,
			  const uint64_t *counts, double sum);
/* Sets a gauge, or a counter that the kernel keeps. If not set again by the next batch, it ends. */
void series_store_set(struct series_store *store, struct unit *unit, const struct metric *metric,
		      const char *const *values, double value);
/* Says that a counter which has just been set was 0 at the last batch. A push then starts with
 * that. */
void series_store_mark_new(struct series_store *store, struct unit *unit,
			   const struct metric *metric, const char *const *values);
/* Ends the unit's gauges of that metric now, but for those that are set again. */
void series_store_unset_all(struct series_store *store, struct unit *unit,
			    const struct metric *metric);
/* Feeds a gauge that shows the interval's parts over its wholes. It starts at 0 and, in an interval
 * whose whole is 0, keeps its value. */
void series_store_ratio(struct series_store *store, struct unit *unit, const struct metric *metric,
			const char *const *values, double part, double whole);
/* Ends a series after one more batch, unless it is added to before then. */
void series_store_retire(struct series_store *store, struct unit *unit, const struct metric *metric,
			 const char *const *values);
/* Retires a metric's series in all units; with a value, only those whose first label has it. */
void series_store_retire_all(struct series_store *store, const struct metric *metric,
			     const char *value);
/* Adds to cgmeter_agent_lost_total. Call it with 0 too, so that each way to lose data is shown. */
void series_store_lost(struct series_store *store, const char *source, const char *reason,
		       uint64_t count);
/* The labels that the unit's series carry; NULL until it is tagged. */
const struct labels *series_store_unit_labels(const struct unit *unit);

/* Tags a stand-in for a unit, which shares no series with a real one. */
int series_store_tag_apart(struct series_store *store, struct unit *unit, struct labels *labels);

/* For the core. */

struct series_store *series_store_new(struct pool *pool, struct labels *agent_labels);
void series_store_free(struct series_store *store);
DEFINE_CLEANUP(struct series_store *, series_store_free)
/* Gives a unit its labels; until then its series are held back. Units with equal labels share their
 * series, so a path that is made again counts on. */
int series_store_tag(struct series_store *store, struct unit *unit, struct labels *labels);
/* Counts the unit's work, past and future, as that of another unit, which is tagged. */
void series_store_fold(struct series_store *store, struct unit *unit, struct unit *into);
/* Takes a unit's labels away. Its series get one more batch and go stale; if they were never in a
 * batch, they are held back again instead, for the labels to come. */
void series_store_untag(struct series_store *store, struct unit *unit);
/* Call before a unit is freed. When no unit is left that shares its series, they go stale. */
void series_store_release(struct series_store *store, struct unit *unit);
/* Retires the agent's counters about a source or sink: those with its name as the label `source`,
 * and those named cgmeter_agent_SOURCE_*. */
void series_store_retire_source(struct series_store *store, const char *source);
/* Leaves out these parts (enum metric_part) of a metric from now on. The next batch ends them. */
void series_store_drop(struct series_store *store, const struct metric *metric, unsigned int parts);
/* Call after a reload: when the units that it leaves out end, so do the series that blame them. */
void series_store_review_culprits(struct series_store *store);
/* Closes the interval and returns what is to be exported. NULL if there is no memory. */
struct batch *series_store_batch(struct series_store *store, int64_t now_ms);

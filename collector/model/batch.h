/*
 * One collection's samples, in pooled chunks. Once built, a batch never changes, and any thread may
 * hold a reference. Samples of one unit follow each other, and are also chained by metric.
 */
#pragma once

#include "base/pool.h"
#include "model/labels.h"
#include "model/metric.h"

/* The most labels that a point can have, with its name and `le`. */
#define POINT_LABELS_MAX 64

struct sample {
	const struct metric *metric;
	struct labels *unit_labels; /* the same object in all of a unit's samples; no `id` for the
				       agent's */
	struct labels *own_labels;  /* may be NULL */
	double value;		    /* in the exported unit; a histogram's sum */
	const uint64_t
		*buckets; /* a histogram's bound_count + 1 counts, each for its bucket alone */
	int64_t start_ms; /* when the series was zero; before the batch's time */
	bool is_new;	  /* began since the batch before: push a zero at start_ms first */
	bool is_stale;	  /* has ended: push a stale marker, and show nothing */
	/* Of a stale sample, as enum metric_part: those that the batch before did not have, and
	 * those that a histogram keeps. If it keeps any, its live sample follows. */
	uint8_t unsent_parts, kept_parts;
	struct labels *path_labels; /* what the unit's cgroup path says about it; may be NULL */
	struct sample *next;
	struct sample *next_of_metric;
};

/* The series that make up a histogram; other types have only a value. */
enum metric_part {
	PART_VALUE = 1 << 0,
	PART_BUCKETS = 1 << 1,
	PART_SUM = 1 << 2,
	PART_COUNT = 1 << 3,
};

struct histogram_names {
	char bucket[128], sum[128], count[128];
	char bounds[METRIC_BOUNDS_MAX + 1][16]; /* the values of `le` */
};

struct batch_family {
	struct sample *first, *last;
	const struct histogram_names *names; /* if it is a histogram and has samples */
	unsigned int dropped_parts; /* enum metric_part: what the user does not want exported */
};

#define BATCH_RECENT_LABELS 256

struct batch {
	atomic_uint references;
	int64_t time_ms; /* wall clock */
	uint64_t monotonic_ns;
	size_t sample_count;
	bool has_new_samples;
	struct sample *first, *last;
	struct arena arena;
	struct held_labels *held;			  /* on which it has a reference */
	const struct labels *recent[BATCH_RECENT_LABELS]; /* some of those, by their address */
	struct batch_family families[];			  /* by metric_index() */
};

struct batch *batch_new(struct pool *pool, int64_t time_ms, uint64_t monotonic_ns);
/* Appends a copy of the sample and its buckets, and keeps its labels alive. */
int batch_add(struct batch *batch, const struct sample *sample);
struct batch *batch_ref(struct batch *batch);
void batch_unref(struct batch *batch);
DEFINE_CLEANUP(struct batch *, batch_unref)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define batch_for_each(item, batch) \
	for (const struct sample *item = (batch)->first; item; item = item->next)
#define batch_for_each_of(item, batch, metric)                                                \
	for (const struct sample *item = (batch)->families[metric_index(metric)].first; item; \
	     item = item->next_of_metric)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The value of one of the sample's labels, its own or its unit's, or NULL. */
const char *sample_label(const struct sample *sample, const char *name);
/* The parts that a metric of this type has. */
unsigned int metric_parts(const struct metric *metric);
/* The parts of the sample to export: those that are not dropped, or for a stale one, that end. */
unsigned int sample_parts(const struct batch *batch, const struct sample *sample);
/* How many observations a histogram holds. */
uint64_t sample_observations(const struct sample *sample);

/* A histogram's buckets, with +Inf, and its sum and count. */
#define SAMPLE_POINTS_MAX (METRIC_BOUNDS_MAX + 3)
/* The values of the points of sample_expand(), in their order. Returns their number. */
size_t sample_values(const struct batch *batch, const struct sample *sample,
		     double values[SAMPLE_POINTS_MAX]);

/* A series as Prometheus sees it. Its strings last as long as the batch. */
struct point {
	const char *name;
	struct label labels[POINT_LABELS_MAX]; /* sorted by name; `__name__` is among them */
	size_t label_count;
	double value;
};

/* Calls back with the points of sample_parts(): a histogram has several. */
void sample_expand(const struct batch *batch, const struct sample *sample,
		   void (*each)(const struct point *point, void *context), void *context);

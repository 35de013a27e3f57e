/* The series store's inside: a unit_series holds the series that share one set of unit labels. */
#pragma once

#include "model/series_store.h"

enum series_kind {
	SERIES_SUM,	   /* a counter or histogram */
	SERIES_TOPK_ENTRY, /* a counter that is exported only while it leads its top-k list */
	SERIES_GAUGE,
	SERIES_RATIO,
};

enum series_life {
	SERIES_LIVE,
	SERIES_RETIRING, /* has one more batch */
	SERIES_OVER,	 /* goes stale in the next batch */
};

struct series {
	uint64_t key; /* a hash of the metric and the label values */
	const struct metric *metric;
	struct labels *labels;
	double total; /* a sum can dip: a unit and one nested in it are not read at one instant */
	double exported; /* in the last batch; for a sum, the most that it has been */
	union {
		struct {
			uint64_t *buckets;
		} sum;
		struct {
			double gain;   /* in this interval */
			double score;  /* earlier gains, fading */
			uint64_t topk; /* the key of the sum that takes the rest */
		} topk_entry;
		struct {
			double part, whole;
		} ratio;
	};
	int64_t start_ms;
	uint8_t kind;  /* enum series_kind */
	uint8_t life;  /* enum series_life */
	uint8_t keep;  /* on a sum that takes the rest: how many entries lead */
	uint8_t shown; /* enum metric_part: what the last batch had of it */
	bool leads;
	bool is_from_zero; /* on a counter that is set: it began at 0 while we watched */
	bool is_absent;	   /* on a top-k entry, until the next batch: its culprit has no series */
};

struct unit_series {
	struct labels *labels;	    /* NULL while its series are held back */
	struct labels *path_labels; /* see struct sample; set with the labels */
	uint64_t key;		    /* in by_labels */
	unsigned int units;	    /* how many share it */
	unsigned int leavers; /* of those, how many have left, and count until the next batch */
	int64_t born_ms;      /* 0 if it is as old as the agent */
	struct series *series;
	uint8_t *tags; /* the low byte of each one's key, so that a search touches little memory */
	size_t count, capacity;
	struct idmap index; /* key to position + 1, in large ones */
	TAILQ_ENTRY(unit_series) link;
};

struct series_store {
	struct pool *pool;
	TAILQ_HEAD(, unit_series) all_series;
	struct unit_series *agent;
	struct idmap by_labels;
	struct idmap own_labels; /* by series key: units share them */
	int64_t started_ms;
	int64_t last_batch_ms;	      /* 0 before the first */
	uint64_t unrecorded;	      /* additions that found no memory */
	unsigned int reviews_left;    /* batches in which to look for absent culprits */
	unsigned int dropped_parts[]; /* by metric_index() */
};

/* A pointer to a series lasts until the next one is added to its unit_series or removed from it. */
struct series *unit_series_find(struct unit_series *unit_series, uint64_t key);
/* Appends a copy, which takes over the labels and buckets. */
struct series *unit_series_append(struct unit_series *unit_series, const struct series *series);
/* Moves the last series into its place. */
void unit_series_remove(struct unit_series *unit_series, struct series *series);
/* Adds series that were never exported to those of `into`. Returns how many were lost. */
size_t unit_series_merge(struct unit_series *into, struct unit_series *from);
void unit_series_free(struct unit_series *unit_series);

/* Whether a new entry may join a top-k list; it may push out a weaker one. */
bool topk_admit(struct unit_series *unit_series, uint64_t topk, double gain);
/* Marks the entries whose culprit_id is no unit's. They keep their place only if they gain. */
void topk_mark_absent(struct series_store *store);
/* Ends the interval: picks each top-k list's leaders, and spills what the others gained. */
void topk_settle_all(struct unit_series *unit_series);

/* How the commands judge a kind of wait and speak of it. Each kind has these in its words.c. */
#pragma once

#include "base/buf.h"
#include "wait/kind.h"

#define SITE_LABELS_MAX 4

/* What runs a unit, and so where its limits are set. */
enum platform {
	PLATFORM_CGROUP, /* none of the others */
	PLATFORM_POD,
	PLATFORM_DOCKER,
	PLATFORM_PODMAN,
	PLATFORM_SERVICE,
	PLATFORMS,
};

/* One cause of a unit's waiting, as far as words depend on it. */
struct wait_finding {
	enum cause cause;
	const struct labels *site; /* of its largest row; may be NULL */
	const struct usage *usage; /* of the victim */
	const char *path;	   /* likewise */
	enum platform platform, culprit_platform;
	bool has_culprit; /* with a name */
	bool takes_turns; /* most of it is the short waits of normal work */
	bool is_endless;  /* no wait of this kind has ended */
	bool is_stand_in; /* it comes from the cgroup's files, and not from timed waits */
	bool is_measured; /* the kind timed this unit's waits throughout */
};

struct wait_words {
	const char *object;   /* follows "waits for": "a CPU" */
	const char *column;   /* heads its column and its bars, and precedes "waits": "CPU" */
	const char *own_work; /* follows "its own", for CAUSE_SELF; NULL: "threads" */
	int column_order;     /* the lowest stands leftmost */
	bool is_always_shown; /* the others have a column only while some unit waits */
	bool has_holder;      /* the culprit holds something, and may be waiting itself meanwhile */
	bool may_be_parking;  /* programs also put idle threads to sleep that way */
	bool has_devices;     /* its site rows are the requests to the device in site_labels[0] */
	bool has_rivals;      /* all who want it wait alike, so a hog can look like a victim */
	bool leads_to_oom_kills; /* its limit is the one that an OOM kill enforces */

	/*
	 * Waits that are shorter than this on average belong to normal work, however many there
	 * are. Of those, only the ones above long_wait_seconds count, which is a bucket's bound.
	 * Both are 0 if every wait counts.
	 */
	double ordinary_mean_seconds, long_wait_seconds;
	const char *ordinary_reason; /* follows "as is normal" */
	double stall_seconds;	     /* a single wait this long is trouble; 0: none is */
	/* Each second of it costs that many more, which pass for the unit's work. */
	double hidden_ratio;

	/*
	 * Optional. The nanoseconds for which the cgroup's files show this wait, or -1 if they were
	 * not read. They stand in for waits that were not timed.
	 */
	int64_t (*stand_in)(const struct usage *usage, enum cause *cause);
	/* It may miss a wait that has not ended, so the stand-in counts even while it measures. */
	bool misses_unfinished;

	/* Optional. Whether a unit that kept that many CPUs busy got all that its own limit allows.
	 */
	bool (*uses_whole_limit)(const struct wait_finding *finding, double cpus);
	/* Optional. Appends "its CPU limit of 0.5 CPUs". It is not yet printable. */
	void (*name_limit)(const struct wait_finding *finding, struct buf *out);
	/* Optional. A remark on the culprit, such as "real-time", or NULL. */
	const char *(*remark)(const struct wait_finding *finding);
	/* Appends what to try, in whole sentences. */
	void (*advise)(const struct wait_finding *finding, struct buf *out);

	/* The labels that tell places apart, the chief one first: of site rows, or else wait rows.
	 */
	const char *site_labels[SITE_LABELS_MAX];
	/* Appends the place: "in do_mmap (mmap_lock)", "on vda". Its names are not yet printable.
	 */
	void (*name_site)(const struct labels *site, struct buf *out);
};

/* A resource is the number of its kind in wait_kinds[]. */
const char *resource_name(int resource);
const struct wait_words *resource_words(int resource);
/* The kind in that column of a table, counted from the left. */
int wait_kind_in_column(int column);
/* The kind that `has_devices`, which also counts the units' bytes. */
int wait_kind_of_devices(void);
/* The start of a sentence: "Raise its memory limit (MemoryMax=)". */
const char *advice_on_memory_limit(enum platform platform);
/*
 * Appends "its CPU limit of 0.5 CPUs", or "the CPU limit of 0.5 CPUs on batch.slice" for a cgroup
 * that many levels above the victim's. The amount may be empty.
 */
void write_limit(const struct wait_finding *finding, const char *resource, const char *amount,
		 int64_t level, struct buf *out);
void advise_on_shared_limit(struct buf *out);
/* For time that interrupts or the hypervisor took from a CPU. */
void advise_on_stolen_time(const struct wait_finding *finding, struct buf *out);

/* A figure of the usage, or -1 if it was not read. */
static inline int64_t usage_figure(const struct usage *usage, enum usage_figure figure)
{
	return usage_has(usage, figure) ? MAX(usage->figures[figure], 0) : -1;
}

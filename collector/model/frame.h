/*
 * A frame is all that the agent measured between two instants. Frames add: the sum of two is a
 * frame. That one operation gives a collection, a command's window and a range of the history.
 *
 * Whoever makes a frame fills it with the frame_add functions. Once it is shared it never changes,
 * and any thread may hold a reference. Running out of memory is sticky: look at `failed` once.
 */
#pragma once

#include "base/array.h"
#include "model/status.h"

#define FRAME_KINDS_MAX 8
#define WAIT_BUCKETS 8
/* As the number of a unit or of a row: there is none. */
#define FRAME_NONE UINT32_MAX

enum cause {
	CAUSE_UNKNOWN,
	CAUSE_SELF,
	CAUSE_NEIGHBOUR,
	CAUSE_SYSTEM,
	CAUSE_QUOTA,
	CAUSE_HYPERVISOR,
	CAUSES,
};

/* As the label `cause` has it. */
const char *cause_name(enum cause cause);

enum usage_figure {
	/* Amounts, which add. One can be a little below zero in a unit that holds other units. */
	USAGE_CPU_NS,
	USAGE_THROTTLED_NS,
	USAGE_CPU_PRESSURE_NS,
	USAGE_MEMORY_PRESSURE_NS,
	USAGE_IO_PRESSURE_NS,
	/* From and to disks. These two come with the waits, and cover the time that those do. */
	USAGE_READ_BYTES,
	USAGE_WRITTEN_BYTES,
	USAGE_PERIODS, /* of its own CPU limit, in which it ran */
	USAGE_THROTTLED_PERIODS,
	/* Of a network namespace, with the oldest container in it. */
	USAGE_RECEIVED_BYTES,
	USAGE_SENT_BYTES,
	USAGE_AMOUNTS,
	/* Levels, of which a sum keeps the latest. */
	USAGE_MEMORY_BYTES = USAGE_AMOUNTS,
	USAGE_MEMORY_LIMIT_BYTES, /* read at an OOM kill and under memory pressure; 0 is none */
	USAGE_MEMORY_LIMIT_LEVEL, /* how far that limit's cgroup is above the unit's */
	USAGE_CPU_LIMIT_MILLI,	  /* read while it is throttled; 0 is none */
	USAGE_CPU_LIMIT_LEVEL,
	USAGE_IS_FROZEN,
	USAGE_IS_EMPTY,		 /* it has no process */
	USAGE_WORKING_SET_BYTES, /* memory less inactive page cache, with the units in it */
	USAGE_MEMORY_MAX_BYTES,	 /* the limit that kills, its own or one above; absent if none */
	USAGE_FIGURES,
};

struct usage {
	uint32_t has; /* a bit for each figure that was read */
	int64_t figures[USAGE_FIGURES];
};

static inline bool usage_has(const struct usage *usage, enum usage_figure figure)
{
	return usage->has & 1U << figure;
}

/* Each row starts with this. A unit's rows of one table are a list, in no particular order. */
struct row_link {
	uint32_t unit; /* its number in the frame */
	uint32_t next;
};

/*
 * A part of a victim's waiting. Each nanosecond of a thread is in the `ns` of one row at most. Only
 * the sum of a victim's rows of one kind need have the right count, maximum and buckets: a kind
 * that cannot split those by culprit puts them in one row, whose `ns` may be 0.
 */
struct wait_row {
	struct row_link link;
	uint8_t kind;	  /* its place in wait_kinds[] */
	uint8_t cause;	  /* enum cause */
	bool is_estimate; /* short waits of this victim and kind were sampled */
	uint32_t culprit; /* a unit; FRAME_NONE for one without a name, and for the other causes */
	struct labels *site; /* the kind's own detail, such as a lock's type; may be NULL */
	uint64_t ns;
	uint64_t span_ns; /* from each wait's start to its end, with other kinds' waits within it */
	uint64_t max_ns;
	uint64_t buckets[WAIT_BUCKETS]; /* how many waits, by the kind's bounds */
};

/* Labels of a wait row's site that mean the same for all kinds. */
#define SITE_HOST "host"	   /* with CAUSE_SYSTEM: the name of a culprit that is no unit */
#define SITE_HOST_KIND "host_kind" /* "process", "kernel thread", "login session" or "cgroup" */
#define SITE_FILE "file"	   /* its directory's name and its own */
#define SITE_ON_CPU                                                                  \
	"on_cpu" /* "1" if the kernel may count this time as the unit's CPU time too \
		  */

/*
 * Where some of those waits were: in the code, or on a device. For the code, short waits are
 * sampled, so this is an estimate. For a device it has the unit's requests, waited for or not,
 * which are sampled only over the CPU budget.
 */
struct site_row {
	struct row_link link;
	uint8_t kind;
	struct labels *site; /* has the labels of the wait rows that it is a part of, and more */
	uint64_t span_ns;
	uint64_t max_ns;
	double certain, estimated; /* how many waits there were at least, and how many more */
};

/* A perf event's count, scaled to the whole time. */
struct count_row {
	struct row_link link;
	struct labels
		*labels; /* `event` and `cpu`; for an uncore event `event`, `socket` and `pmu` */
	double value;
	uint64_t enabled_ns, running_ns;
	bool is_estimate; /* the unit's short turns on a CPU were sampled */
};

enum event_type {
	EVENT_STARTED,
	EVENT_ENDED,
	EVENT_OOM_KILL,
	EVENT_FROZEN,
	EVENT_THAWED,
	EVENT_OOM_VICTIM, /* what BPF saw of an OOM kill, in the labels below */
	EVENT_TYPES,
};

#define OOM_PROCESS "process"		/* the one that was killed */
#define OOM_TRIGGER "trigger"		/* the process whose request for memory could not be met */
#define OOM_TRIGGER_UNIT "trigger_unit" /* the name of its unit, if that is another */
#define OOM_SCOPE "scope"		/* what had run out: "limit" or "node" */

const char *event_type_name(enum event_type type);

struct event_row {
	struct row_link link;
	uint8_t type; /* enum event_type */
	uint64_t count;
	int64_t first_ms, last_ms;
	struct labels *detail; /* may be NULL. Events that differ in it are different rows */
};

enum frame_table {
	FRAME_WAITS,
	FRAME_SITES,
	FRAME_COUNTS,
	FRAME_EVENTS,
	FRAME_TABLES,
};

/*
 * Units are the same if their label `id` is. In a sum, the later names replace the earlier. The
 * counts of uncore events belong to the node, an entry of the kind UNIT_NONE that has no `id`.
 */
struct frame_unit {
	uint64_t key; /* frame_unit_key() of its id */
	enum unit_kind kind;
	struct labels *labels; /* those of its series; just `id` while its names are not known */
	struct labels *info;   /* those of cgmeter_container_info; may be NULL */
	uint32_t unmeasured;   /* a bit for each kind of wait that cannot see this unit's tasks */
	struct usage usage;
	uint32_t first[FRAME_TABLES];
};

/* How much of a frame's time one source measured. */
struct coverage {
	uint64_t measured_ns;
	uint64_t paused_ns;	    /* by its CPU budget */
	uint64_t lost;		    /* waits that it lost whole, of whichever units */
	enum component_state state; /* at the frame's end */
};

struct frame {
	atomic_uint references;
	bool failed;
	int64_t start_ms, end_ms; /* wall clock; both 0 in a frame that covers no time */
	uint64_t duration_ns; /* the time that the agent saw; the rest from start to end is gaps */
	struct coverage kinds[FRAME_KINDS_MAX];
	/*
	 * Usage and counters are read less often than waits. A frame that has a reading has all
	 * that happened since the reading before, so their measured_ns is what a rate is divided
	 * by. Such a frame lists every unit; any other lists only those that its rows mention.
	 */
	struct coverage usage, counters;
	uint64_t prorated_ns; /* of their time, by cli/proration.h. Not stored */
	bool lists_all_units;
	struct labels *problems; /* at its end: "SOURCE" or "SOURCE/SUBJECT" to the reason */
	uint64_t read_at_ns;	 /* monotonic: when the reading that ended it began. Not stored */

	ARRAY(struct frame_unit) units;
	ARRAY(struct wait_row) waits;
	ARRAY(struct site_row) sites;
	ARRAY(struct count_row) counts;
	ARRAY(struct event_row) events;
	/* From a key to a number + 1. That of the rows is empty or whole, and is made when needed.
	 */
	struct idmap unit_index, row_index;
	uint32_t next_found[FRAME_TABLES]; /* a guess at the next lookup's result */
	bool adds_distinct_rows;	   /* see frame_expect_distinct_rows() */
};

struct frame *frame_new(void);
/* An empty one, with room for as many units and waits as that frame has. */
struct frame *frame_new_like(const struct frame *model);
struct frame *frame_ref(struct frame *frame);
void frame_unref(struct frame *frame);
DEFINE_CLEANUP(struct frame *, frame_unref)

/* The memory that it takes, without its labels. */
size_t frame_size(const struct frame *frame);

/* For tables in memory only: it differs from run to run. */
uint64_t frame_unit_key(const char *id);
/* The unit's number, or FRAME_NONE. */
uint32_t frame_find_unit(const struct frame *frame, uint64_t key);
/*
 * Adds a unit, or adds the usage and takes the names if the frame has it. Its `first` is ignored,
 * and a key of 0 is worked out. Returns its number, or FRAME_NONE if there is no memory.
 */
uint32_t frame_add_unit(struct frame *frame, const struct frame_unit *unit);
/*
 * Each adds a row to the one that is about the same thing, or starts that one. They take their own
 * references on labels. A row whose link.unit is FRAME_NONE is left out.
 */
void frame_add_wait(struct frame *frame, const struct wait_row *row);
void frame_add_site(struct frame *frame, const struct site_row *row);
void frame_add_count(struct frame *frame, const struct count_row *row);
void frame_add_event(struct frame *frame, const struct event_row *row);
/*
 * Makes room for that many rows in a frame that has none yet. Until frame_drop_row_index(), each
 * row is taken to be about another thing than the rest, which spares the index and its lookups.
 */
void frame_expect_distinct_rows(struct frame *frame, const uint32_t counts[FRAME_TABLES]);
/* Saves memory in a frame that is complete. It can still be added to. */
void frame_drop_row_index(struct frame *frame);
/* Adds a frame that is later than all that the sum holds. Returns -ENOMEM if the sum has failed. */
int frame_add(struct frame *sum, const struct frame *frame);
/* The same for a sum that starts as NULL. One frame alone is shared, not copied. */
void frame_accumulate(struct frame **sum, struct frame *frame);
/* The part of that which is not about units: times, coverage and problems. */
void frame_add_coverage(struct frame *sum, const struct frame *frame);

/* How many waits a row stands for. */
uint64_t wait_row_count(const struct wait_row *row);
/* Each adds the figures of one row to another's. */
void wait_row_add(struct wait_row *sum, const struct wait_row *row);
void count_row_add(struct count_row *sum, const struct count_row *row);

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define frame_row_at(array, number) ((number) == FRAME_NONE ? NULL : &(array).items[number])
#define frame_for_each_(row, array, first)                                        \
	for (const typeof(*(array).items) *row = frame_row_at(array, first); row; \
	     row = frame_row_at(array, row->link.next))
/* NOLINTEND(bugprone-macro-parentheses) */
/* The rows of one unit, which is a pointer into the frame's units. */
#define frame_for_each_wait(row, frame, unit) \
	frame_for_each_(row, (frame)->waits, (unit)->first[FRAME_WAITS])
#define frame_for_each_site(row, frame, unit) \
	frame_for_each_(row, (frame)->sites, (unit)->first[FRAME_SITES])
#define frame_for_each_count(row, frame, unit) \
	frame_for_each_(row, (frame)->counts, (unit)->first[FRAME_COUNTS])
#define frame_for_each_event(row, frame, unit) \
	frame_for_each_(row, (frame)->events, (unit)->first[FRAME_EVENTS])

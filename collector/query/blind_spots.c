#include "query/blind_spots.h"

#include <math.h>

#include "base/text.h"
#include "model/cgroupfs.h"

/* Two clocks time a frame, and the wall clock is slewed by up to 0.05%. */
#define CLOCK_SLACK_SECONDS 0.05
#define CLOCK_SLACK_SHARE 0.0005
#define CLOCK_SLACK_MAX_SECONDS 5
/* Pressure is a mean over the unit's busy CPUs: one starved thread beside a hundred makes 1%. */
#define UNTIMED_OF_TIME 0.005
#define UNTIMED_OF_WAITED 2
/* A range is answered in whole frames, and the history's older frames are longer. */
static const struct {
	double age_seconds, slack_seconds;
} edge_slacks[] = { { 23 * 3600, 31 }, { 55 * 60, 6 }, { -INFINITY, 1.5 } };

const char *blind_reason_name(enum blind_reason reason)
{
	static const char *const names[BLIND_REASONS] = {
		[BLIND_GAP] = "gap",	       [BLIND_HIDDEN] = "hidden_cgroups",
		[BLIND_DISABLED] = "disabled", [BLIND_UNAVAILABLE] = "unavailable",
		[BLIND_PAUSED] = "paused",     [BLIND_STOPPED] = "stopped",
		[BLIND_UNIT] = "unit",	       [BLIND_CPUS] = "excluded_cpus",
		[BLIND_LOST] = "lost",
	};

	return names[reason];
}

static bool has_problem(const struct frame *frame, const char *reason)
{
	for (size_t i = 0; i < labels_count(frame->problems); i++)
		if (text_equal(frame->problems->items[i].value, reason))
			return true;
	return false;
}

bool frame_sees_only_own_cgroup(const struct frame *frame)
{
	return has_problem(frame, PROBLEM_OWN_CGROUP);
}

bool frame_has_excluded_cpus(const struct frame *frame)
{
	return has_problem(frame, PROBLEM_CPU_EXCLUDED);
}

const char *frame_hidden_cgroups(const struct frame *frame)
{
	if (has_problem(frame, PROBLEM_SUBTREE))
		return "the agent sees only a part of the node's cgroups";
	if (has_problem(frame, PROBLEM_UNREADABLE))
		return "the agent cannot read some cgroups";
	return NULL;
}

static void add(struct blind_spots *spots, struct blind_spot spot)
{
	spots->items[spots->count++] = spot;
}

/* The time between an end of the range and that of its frames, unless rounding explains it. */
static double edge_gap(const struct evidence *evidence, int64_t from_ms, int64_t to_ms)
{
	double gap = seconds_between(from_ms, to_ms);
	size_t at = 0;

	while (seconds_between(from_ms, evidence->now_ms) < edge_slacks[at].age_seconds)
		at++;
	return evidence->is_past && gap > edge_slacks[at].slack_seconds ? gap : 0;
}

static void find_gaps(const struct evidence *evidence, struct blind_spots *spots)
{
	const struct frame *sum = evidence->sum;
	double whole = seconds_between(sum->start_ms, sum->end_ms) +
		       edge_gap(evidence, evidence->since_ms, sum->start_ms) +
		       edge_gap(evidence, sum->end_ms, evidence->until_ms);
	double missing = whole - frame_seconds(sum);

	if (missing >
	    fmin(CLOCK_SLACK_SECONDS + CLOCK_SLACK_SHARE * whole, CLOCK_SLACK_MAX_SECONDS))
		add(spots, (struct blind_spot){ BLIND_GAP, -1, missing, whole });
}

static enum blind_reason reason_of(const struct coverage *coverage)
{
	if (coverage->state == COMPONENT_DISABLED)
		return BLIND_DISABLED;
	if (coverage->state == COMPONENT_UNAVAILABLE)
		return BLIND_UNAVAILABLE;
	if (coverage->state == COMPONENT_PAUSED || coverage->paused_ns > 0)
		return BLIND_PAUSED;
	return BLIND_STOPPED;
}

static double missed_seconds(const struct frame *frame, const struct coverage *coverage)
{
	return ns_to_seconds(frame->duration_ns - MIN(coverage->measured_ns, frame->duration_ns));
}

static bool ran_throughout(const struct frame *frame, const struct coverage *coverage)
{
	return coverage->measured_ns > 0 && coverage->paused_ns == 0 &&
	       missed_seconds(frame, coverage) <= CLOCK_SLACK_SECONDS;
}

bool kind_saw_all(const struct sums *sums, int kind)
{
	return ran_throughout(sums->frame, &sums->frame->kinds[kind]) &&
	       !(sums->unmeasured & 1U << kind);
}

static double waiting_share(const struct frame *frame, const struct frame_unit *unit, int kind)
{
	uint64_t ns = 0;

	frame_for_each_wait(row, frame, unit)
		ns += row->kind == kind ? row->ns : 0;
	return (double)ns / (double)MAX(frame->duration_ns, 1);
}

/* A unit's pressure includes that of the units nested in it. */
static bool has_untimed_pressure(const struct frame *frame, const struct frame_unit *unit, int kind)
{
	enum cause cause;
	double pressure = (double)resource_words(kind)->stand_in(&unit->usage, &cause) /
			  (double)MAX(frame->usage.measured_ns, 1);
	double waiting = waiting_share(frame, unit, kind);
	const char *id = labels_get(unit->labels, "id") ?: "";

	if (pressure <= fmax(UNTIMED_OF_TIME, UNTIMED_OF_WAITED * waiting))
		return false;
	array_for_each(other, &frame->units) {
		const char *rest = text_after(labels_get(other->labels, "id") ?: "", id);

		if (rest && *rest == '/')
			waiting += waiting_share(frame, other, kind);
	}
	return pressure > UNTIMED_OF_WAITED * waiting;
}

/* On an excluded CPU, a wait counts only when it ends. In a sum, others' waits would hide it. */
static bool may_wait_on_excluded_cpu(const struct frame *frame, const struct unit_set *units,
				     int kind)
{
	if (!resource_words(kind)->misses_unfinished || !frame_has_excluded_cpus(frame))
		return false;
	for (size_t i = 0; i < units->count; i++) {
		const struct frame_unit *unit = unit_set_at_in(units, i, frame);

		if (unit && has_untimed_pressure(frame, unit, kind))
			return true;
	}
	return false;
}

static void find_of_kind(const struct unit_set *units, const struct sums *sums, int kind,
			 struct blind_spots *spots)
{
	const struct coverage *coverage = &sums->frame->kinds[kind];
	double whole = frame_seconds(sums->frame);

	if (!ran_throughout(sums->frame, coverage))
		add(spots, (struct blind_spot){ reason_of(coverage), kind,
						missed_seconds(sums->frame, coverage), whole });
	if (coverage->measured_ns > 0 && sums->unmeasured & 1U << kind)
		add(spots, (struct blind_spot){ BLIND_UNIT, kind, NAN, whole });
	if (coverage->measured_ns > 0 && may_wait_on_excluded_cpu(sums->frame, units, kind))
		add(spots, (struct blind_spot){ BLIND_CPUS, kind, NAN, whole });
	if (coverage->lost > 0)
		add(spots, (struct blind_spot){ BLIND_LOST, kind, NAN, whole, coverage->lost });
}

void blind_spots_find(const struct evidence *evidence, const struct unit_set *units,
		      const struct sums *sums, struct blind_spots *ret)
{
	const char *hidden = frame_hidden_cgroups(evidence->sum);

	ret->count = 0;
	find_gaps(evidence, ret);
	if (hidden)
		add(ret, (struct blind_spot){ BLIND_HIDDEN, -1, NAN, frame_seconds(evidence->sum),
					      .detail = hidden });
	for (int column = 0; column < WAIT_KINDS; column++)
		find_of_kind(units, sums, wait_kind_in_column(column), ret);
}

#include "model/recorder.h"

#include "base/clock.h"
#include "base/hash.h"

#define SPARE_LABELS 1024
/* More than the clock is slewed in a frame, and less than it is stepped. */
#define CLOCK_STEP_MIN_MS 100
#define CLOCK_SLEW_MAX 0.001

int recorder_init(struct recorder *recorder, const struct units *units)
{
	*recorder = (struct recorder){ .units = units,
				       .frame = frame_new(),
				       .started_ms = clock_wall_ms(),
				       .started_ns = clock_monotonic_ns() };
	return recorder->frame ? 0 : -ENOMEM;
}

void recorder_done(struct recorder *recorder)
{
	struct labels *labels;

	frame_unref(recorder->frame);
	free(recorder->live.items);
	idmap_for_each(labels, &recorder->labels)
		labels_unref(labels);
	idmap_done(&recorder->labels);
}

uint32_t recorder_unit(struct recorder *recorder, const struct unit *unit)
{
	struct frame *frame = recorder->frame;
	const struct unit **slot;
	uint32_t number;
	uint64_t key;

	if (unit && unit->folded)
		unit = recorder->units->other;
	key = unit ? unit->key : frame_unit_key(NULL);
	number = frame_find_unit(frame, key);
	if (number != FRAME_NONE) {
		/* Of two units with one path, the one that lives has the names that count. */
		if (unit && !unit->ended)
			recorder->live.items[number] = unit;
		return number;
	}
	slot = array_append(&recorder->live);
	if (!slot) {
		frame->failed = true;
		return FRAME_NONE;
	}
	*slot = unit;
	number = frame_add_unit(frame, &(struct frame_unit){ .key = key });
	recorder->live.count = frame->units.count;
	return number;
}

struct labels *recorder_labels(struct recorder *recorder, const struct label *items, size_t count)
{
	uint64_t key = hash_seed();
	struct labels *labels;

	for (size_t i = 0; i < count; i++)
		key = hash_text(hash_text(key, items[i].name), items[i].value);
	labels = idmap_get(&recorder->labels, key);
	if (labels)
		return labels;
	labels = labels_new(items, count);
	if (labels && idmap_put(&recorder->labels, key, labels) == 0)
		return labels;
	labels_unref(labels);
	recorder->frame->failed = true;
	return NULL;
}

void recorder_usage(struct recorder *recorder, const struct unit *unit, enum usage_figure figure,
		    int64_t value)
{
	uint32_t number;
	struct usage *usage;

	/* Only CPU time has a meaning for `other`. */
	if (unit->folded && figure != USAGE_CPU_NS)
		return;
	number = recorder_unit(recorder, unit);
	if (number == FRAME_NONE)
		return;
	usage = &recorder->frame->units.items[number].usage;
	usage->has |= 1U << figure;
	if (figure < USAGE_AMOUNTS)
		usage->figures[figure] += value;
	else
		usage->figures[figure] = value;
}

void recorder_event(struct recorder *recorder, const struct unit *unit, enum event_type type,
		    uint64_t count)
{
	recorder_detailed_event(recorder, unit, type, count, NULL);
}

void recorder_detailed_event(struct recorder *recorder, const struct unit *unit,
			     enum event_type type, uint64_t count, struct labels *detail)
{
	int64_t now_ms = clock_wall_ms();

	if (!unit->folded)
		frame_add_event(recorder->frame,
				&(struct event_row){ { recorder_unit(recorder, unit) },
						     type,
						     count,
						     now_ms,
						     now_ms,
						     detail });
}

static void add_wait(struct recorder *recorder, const struct unit *victim,
		     const struct unit *culprit, struct wait_row *row)
{
	if (row->ns == 0 && row->span_ns == 0 && wait_row_count(row) == 0)
		return;
	row->link.unit = recorder_unit(recorder, victim);
	row->culprit = culprit ? recorder_unit(recorder, culprit) : FRAME_NONE;
	frame_add_wait(recorder->frame, row);
}

void recorder_wait(struct recorder *recorder, const struct unit *victim, struct wait_row row)
{
	add_wait(recorder, victim, NULL, &row);
}

enum cause cause_of(const struct unit *victim, const struct unit *culprit)
{
	if (culprit == victim || (culprit->key == victim->key && !culprit->folded))
		return CAUSE_SELF;
	return unit_is_of_host(culprit) ? CAUSE_SYSTEM : CAUSE_NEIGHBOUR;
}

void recorder_wait_on(struct recorder *recorder, const struct unit *victim,
		      const struct unit *culprit, struct wait_row row)
{
	row.cause = cause_of(victim, culprit);
	if (row.cause == CAUSE_SELF || culprit->folded || culprit->kind == UNIT_OTHER)
		culprit = NULL;
	add_wait(recorder, victim, culprit, &row);
}

static void name_units(const struct recorder *recorder)
{
	for (uint32_t number = 0; number < recorder->live.count; number++) {
		struct frame_unit *entry = &recorder->frame->units.items[number];
		const struct unit *unit = recorder->live.items[number];
		bool has_names = unit && unit->tagged && !unit->folded;

		if (!unit) {
			entry->labels = labels_new(NULL, 0);
			recorder->frame->failed |= !entry->labels;
			continue;
		}
		entry->kind = unit->kind;
		entry->labels =
			labels_ref(has_names ? (struct labels *)series_store_unit_labels(unit)
					     : unit->id_label);
		entry->info = labels_ref(has_names ? unit->info : NULL);
	}
}

/* Frames follow each other without a seam, unless the clock has been stepped. */
static int64_t start_of(const struct recorder *recorder, int64_t now_ms, uint64_t duration_ns)
{
	int64_t duration_ms = (int64_t)(duration_ns / NS_PER_MS);
	int64_t drift_ms = now_ms - recorder->started_ms - duration_ms;

	if ((double)llabs(drift_ms) > CLOCK_STEP_MIN_MS + CLOCK_SLEW_MAX * (double)duration_ms)
		return now_ms - duration_ms;
	return MIN(recorder->started_ms, now_ms);
}

struct frame *recorder_cut(struct recorder *recorder, int64_t now_ms, uint64_t now_ns,
			   bool list_all_units)
{
	struct frame *frame = recorder->frame, *next = frame_new_like(frame);

	if (!next)
		return NULL;
	if (list_all_units)
		units_for_each(unit, recorder->units)
			if (!unit->ended)
				recorder_unit(recorder, unit);
	name_units(recorder);
	frame->lists_all_units = list_all_units;
	frame->read_at_ns = now_ns;
	frame->duration_ns = now_ns - recorder->started_ns;
	frame->start_ms = start_of(recorder, now_ms, frame->duration_ns);
	frame->end_ms = now_ms;

	recorder->frame = next;
	recorder->live.count = 0;
	recorder->started_ms = now_ms;
	recorder->started_ns = now_ns;
	if (recorder->labels.count > SPARE_LABELS + frame->sites.count)
		idmap_prune(&recorder->labels, labels_drop_if_unused, NULL);
	return frame;
}

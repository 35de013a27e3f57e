#include "model/frame.h"

#include <string.h>

#include "base/hash.h"

#define PREFETCHED_ROWS 16

const char *cause_name(enum cause cause)
{
	static const char *const names[CAUSES] = {
		[CAUSE_UNKNOWN] = "unknown",	 [CAUSE_SELF] = "self",
		[CAUSE_NEIGHBOUR] = "neighbour", [CAUSE_SYSTEM] = "system",
		[CAUSE_QUOTA] = "quota",	 [CAUSE_HYPERVISOR] = "hypervisor",
	};

	return names[cause];
}

const char *event_type_name(enum event_type type)
{
	static const char *const names[EVENT_TYPES] = {
		[EVENT_STARTED] = "started",   [EVENT_ENDED] = "ended",
		[EVENT_OOM_KILL] = "oom_kill", [EVENT_FROZEN] = "frozen",
		[EVENT_THAWED] = "thawed",     [EVENT_OOM_VICTIM] = "oom_victim",
	};

	return names[type];
}

struct frame *frame_new(void)
{
	struct frame *frame = calloc(1, sizeof(*frame));

	if (frame)
		frame->references = 1;
	return frame;
}

struct frame *frame_new_like(const struct frame *model)
{
	struct frame *frame = frame_new();

	if (frame)
		frame->failed =
			!array_reserve(&frame->units, model->units.count) ||
			!array_reserve(&frame->waits,
				       model->waits.count + model->waits.count / 8) ||
			!array_reserve(&frame->counts, model->counts.count) ||
			idmap_reserve(&frame->unit_index, model->units.count) < 0 ||
			idmap_reserve(&frame->row_index, model->waits.count + model->sites.count +
								 model->counts.count) < 0;
	return frame;
}

struct frame *frame_ref(struct frame *frame)
{
	if (frame)
		frame->references++;
	return frame;
}

void frame_unref(struct frame *frame)
{
	if (!frame || --frame->references > 0)
		return;
	array_for_each(unit, &frame->units) {
		labels_unref(unit->labels);
		labels_unref(unit->info);
	}
	array_for_each(row, &frame->waits)
		labels_unref(row->site);
	array_for_each(row, &frame->sites)
		labels_unref(row->site);
	array_for_each(row, &frame->counts)
		labels_unref(row->labels);
	array_for_each(row, &frame->events)
		labels_unref(row->detail);
	labels_unref(frame->problems);
	free(frame->units.items);
	free(frame->waits.items);
	free(frame->sites.items);
	free(frame->counts.items);
	free(frame->events.items);
	idmap_done(&frame->unit_index);
	idmap_done(&frame->row_index);
	free(frame);
}

size_t frame_size(const struct frame *frame)
{
	return sizeof(*frame) + frame->units.capacity * sizeof(*frame->units.items) +
	       frame->waits.capacity * sizeof(*frame->waits.items) +
	       frame->sites.capacity * sizeof(*frame->sites.items) +
	       frame->counts.capacity * sizeof(*frame->counts.items) +
	       frame->events.capacity * sizeof(*frame->events.items) +
	       (frame->unit_index.capacity + frame->row_index.capacity) * sizeof(struct idmap_slot);
}

uint64_t frame_unit_key(const char *id)
{
	return hash_text(hash_seed(), id);
}

/* Gives FRAME_NONE for a key that is not there. */
static uint32_t find(const struct idmap *index, uint64_t key)
{
	return (uint32_t)((uintptr_t)idmap_get(index, key) - 1);
}

static bool put(struct frame *frame, struct idmap *index, uint64_t key, size_t number)
{
	bool is_put = idmap_put(index, key, (void *)(number + 1)) == 0;

	frame->failed |= !is_put;
	return is_put;
}

uint32_t frame_find_unit(const struct frame *frame, uint64_t key)
{
	return find(&frame->unit_index, key);
}

/* Indexes the item that was just appended to an array of `*count`, or takes it out again. */
static bool index_last(struct frame *frame, struct idmap *index, uint64_t key, const void *item,
		       uint32_t *count)
{
	if (item && (!index || put(frame, index, key, *count - 1)))
		return true;
	*count -= item != NULL;
	frame->failed = true;
	return false;
}

static void usage_add(struct usage *sum, const struct usage *usage)
{
	for (int figure = 0; usage->has && figure < USAGE_FIGURES; figure++) {
		if (!usage_has(usage, figure))
			continue;
		if (figure >= USAGE_AMOUNTS)
			sum->figures[figure] = 0;
		/* As unsigned, since a damaged file can hold any number. */
		sum->figures[figure] = (int64_t)((uint64_t)sum->figures[figure] +
						 (uint64_t)usage->figures[figure]);
	}
	sum->has |= usage->has;
}

uint32_t frame_add_unit(struct frame *frame, const struct frame_unit *unit)
{
	uint64_t key = unit->key ? unit->key : frame_unit_key(labels_get(unit->labels, "id"));
	uint32_t number = frame_find_unit(frame, key);
	struct frame_unit *sum;

	if (number >= frame->units.count) {
		sum = array_append(&frame->units);
		if (!index_last(frame, &frame->unit_index, key, sum, &frame->units.count))
			return FRAME_NONE;
		*sum = (struct frame_unit){ .key = key };
		memset(sum->first, 0xff, sizeof(sum->first));
		number = frame->units.count - 1;
	}
	sum = &frame->units.items[number];
	sum->kind = unit->kind;
	/* A path that is made again has only its id for a moment, and keeps the names that it had.
	 */
	if (labels_count(unit->labels) > 1 || labels_count(sum->labels) <= 1)
		labels_replace(&sum->labels, unit->labels);
	if (unit->info)
		labels_replace(&sum->info, unit->info);
	sum->unmeasured |= unit->unmeasured;
	usage_add(&sum->usage, &unit->usage);
	return number;
}

static uint64_t row_key(enum frame_table table, uint32_t unit, uint64_t detail,
			const struct labels *labels)
{
	uint64_t key = hash_u64(hash_u64(hash_seed(), (uint64_t)table << 32 | unit), detail);

	return hash_u64(key, labels ? labels->hash : 0);
}

static uint64_t wait_key(const struct wait_row *row)
{
	return row_key(FRAME_WAITS, row->link.unit,
		       (uint64_t)row->culprit << 16 | row->kind << 8 | row->cause, row->site);
}

static uint64_t site_key(const struct site_row *row)
{
	return row_key(FRAME_SITES, row->link.unit, row->kind, row->site);
}

static uint64_t count_key(const struct count_row *row)
{
	return row_key(FRAME_COUNTS, row->link.unit, 0, row->labels);
}

static uint64_t event_key(const struct event_row *row)
{
	return row_key(FRAME_EVENTS, row->link.unit, row->type, row->detail);
}

static void make_row_index(struct frame *frame)
{
	array_for_each(row, &frame->waits)
		put(frame, &frame->row_index, wait_key(row), row - frame->waits.items);
	array_for_each(row, &frame->sites)
		put(frame, &frame->row_index, site_key(row), row - frame->sites.items);
	array_for_each(row, &frame->counts)
		put(frame, &frame->row_index, count_key(row), row - frame->counts.items);
	array_for_each(row, &frame->events)
		put(frame, &frame->row_index, event_key(row), row - frame->events.items);
}

/* NULL if the rows need none. */
static struct idmap *row_index_of(struct frame *frame)
{
	if (frame->adds_distinct_rows)
		return NULL;
	if (frame->row_index.count == 0)
		make_row_index(frame);
	return &frame->row_index;
}

void frame_expect_distinct_rows(struct frame *frame, const uint32_t counts[FRAME_TABLES])
{
	frame->adds_distinct_rows = true;
	frame->failed |= !array_reserve(&frame->waits, counts[FRAME_WAITS]) ||
			 !array_reserve(&frame->sites, counts[FRAME_SITES]) ||
			 !array_reserve(&frame->counts, counts[FRAME_COUNTS]) ||
			 !array_reserve(&frame->events, counts[FRAME_EVENTS]);
}

void frame_drop_row_index(struct frame *frame)
{
	frame->adds_distinct_rows = false;
	idmap_done(&frame->row_index);
}

/*
 * The row that is about the same thing as `row`, or NULL. One that is not there yet starts with the
 * last arguments. Frames list their rows in much the same order, so the row after the last one that
 * was found is tried before the index, which on a large node does not fit in the cache.
 */
#define find_or_start(frame, table, array, key_of, row, ...)                               \
	({                                                                                 \
		struct idmap *index_ = row_index_of(frame);                                \
		uint64_t key_ = index_ ? key_of(row) : 0;                                  \
		uint32_t number_ = index_ ? (frame)->next_found[table] : FRAME_NONE;       \
		typeof(*(array).items) *row_;                                              \
                                                                                           \
		if (index_ &&                                                              \
		    (number_ >= (array).count || key_of(&(array).items[number_]) != key_)) \
			number_ = find(index_, key_);                                      \
		(frame)->next_found[table] = number_ + 1;                                  \
		row_ = frame_row_at(array, number_);                                       \
		if (!row_) {                                                               \
			row_ = array_append(&(array));                                     \
			if (index_last(frame, index_, key_, row_, &(array).count)) {       \
				*row_ = (typeof(*row_)){ __VA_ARGS__ };                    \
				link_row(frame, table, &row_->link, (array).count - 1);    \
			} else {                                                           \
				row_ = NULL;                                               \
			}                                                                  \
		}                                                                          \
		row_;                                                                      \
	})

static void link_row(struct frame *frame, enum frame_table table, struct row_link *link,
		     uint32_t number)
{
	link->next = TAKE(frame->units.items[link->unit].first[table], number);
}

uint64_t wait_row_count(const struct wait_row *row)
{
	uint64_t count = 0;

	for (int i = 0; i < WAIT_BUCKETS; i++)
		count += row->buckets[i];
	return count;
}

void wait_row_add(struct wait_row *sum, const struct wait_row *row)
{
	sum->ns += row->ns;
	sum->span_ns += row->span_ns;
	sum->is_estimate |= row->is_estimate;
	sum->max_ns = MAX(sum->max_ns, row->max_ns);
	for (int i = 0; i < WAIT_BUCKETS; i++)
		sum->buckets[i] += row->buckets[i];
}

void frame_add_wait(struct frame *frame, const struct wait_row *row)
{
	struct wait_row *sum;

	if (row->link.unit == FRAME_NONE)
		return;
	sum = find_or_start(frame, FRAME_WAITS, frame->waits, wait_key, row, row->link, row->kind,
			    row->cause, .culprit = row->culprit, labels_ref(row->site));
	if (sum)
		wait_row_add(sum, row);
}

void frame_add_site(struct frame *frame, const struct site_row *row)
{
	struct site_row *sum;

	if (row->link.unit == FRAME_NONE)
		return;
	sum = find_or_start(frame, FRAME_SITES, frame->sites, site_key, row, row->link, row->kind,
			    labels_ref(row->site));
	if (!sum)
		return;
	sum->span_ns += row->span_ns;
	sum->max_ns = MAX(sum->max_ns, row->max_ns);
	sum->certain += row->certain;
	sum->estimated += row->estimated;
}

void count_row_add(struct count_row *sum, const struct count_row *row)
{
	sum->value += row->value;
	sum->enabled_ns += row->enabled_ns;
	sum->running_ns += row->running_ns;
	sum->is_estimate |= row->is_estimate;
}

void frame_add_count(struct frame *frame, const struct count_row *row)
{
	struct count_row *sum;

	if (row->link.unit == FRAME_NONE)
		return;
	sum = find_or_start(frame, FRAME_COUNTS, frame->counts, count_key, row, row->link,
			    labels_ref(row->labels));
	if (sum)
		count_row_add(sum, row);
}

void frame_add_event(struct frame *frame, const struct event_row *row)
{
	struct event_row *sum;

	if (row->link.unit == FRAME_NONE)
		return;
	sum = find_or_start(frame, FRAME_EVENTS, frame->events, event_key, row, row->link,
			    row->type, .first_ms = row->first_ms,
			    .detail = labels_ref(row->detail));
	if (!sum)
		return;
	sum->count += row->count;
	sum->last_ms = row->last_ms;
}

static void coverage_add(struct coverage *sum, const struct coverage *coverage)
{
	sum->measured_ns += coverage->measured_ns;
	sum->paused_ns += coverage->paused_ns;
	sum->lost += coverage->lost;
	sum->state = coverage->state;
}

void frame_add_coverage(struct frame *sum, const struct frame *frame)
{
	if (frame->end_ms == 0)
		return;
	if (sum->end_ms == 0)
		sum->start_ms = frame->start_ms;
	sum->end_ms = frame->end_ms;
	sum->duration_ns += frame->duration_ns;
	sum->read_at_ns = frame->read_at_ns;
	for (int kind = 0; kind < FRAME_KINDS_MAX; kind++)
		coverage_add(&sum->kinds[kind], &frame->kinds[kind]);
	coverage_add(&sum->usage, &frame->usage);
	coverage_add(&sum->counters, &frame->counters);
	sum->lists_all_units |= frame->lists_all_units;
	labels_replace(&sum->problems, frame->problems);
}

static struct wait_row renumbered(const struct wait_row *row, const uint32_t *numbers)
{
	struct wait_row moved = *row;

	moved.link.unit = numbers[row->link.unit];
	if (row->culprit != FRAME_NONE)
		moved.culprit = numbers[row->culprit];
	return moved;
}

/* Culprits differ from frame to frame, so their rows need the index. */
static void add_waits(struct frame *sum, const struct frame *frame, const uint32_t *numbers)
{
	const struct wait_row *rows = frame->waits.items;

	for (uint32_t i = 0, ahead = PREFETCHED_ROWS; i < frame->waits.count; i++, ahead++) {
		struct wait_row row;

		if (ahead < frame->waits.count && rows[ahead].culprit != FRAME_NONE) {
			row = renumbered(&rows[ahead], numbers);
			idmap_prefetch(&sum->row_index, wait_key(&row));
		}
		row = renumbered(&rows[i], numbers);
		frame_add_wait(sum, &row);
	}
}

int frame_add(struct frame *sum, const struct frame *frame)
{
	_cleanup_free_ uint32_t *numbers = calloc(frame->units.count + 1, sizeof(*numbers));

	sum->failed |= frame->failed || !numbers;
	if (!numbers)
		return -ENOMEM;
	frame_add_coverage(sum, frame);
	for (uint32_t i = 0; i < frame->units.count; i++)
		numbers[i] = frame_add_unit(sum, &frame->units.items[i]);
	add_waits(sum, frame, numbers);
	array_for_each(row, &frame->sites) {
		struct site_row moved = *row;

		moved.link.unit = numbers[row->link.unit];
		frame_add_site(sum, &moved);
	}
	array_for_each(row, &frame->counts) {
		struct count_row moved = *row;

		moved.link.unit = numbers[row->link.unit];
		frame_add_count(sum, &moved);
	}
	array_for_each(row, &frame->events) {
		struct event_row moved = *row;

		moved.link.unit = numbers[row->link.unit];
		frame_add_event(sum, &moved);
	}
	return sum->failed ? -ENOMEM : 0;
}

void frame_accumulate(struct frame **sum, struct frame *frame)
{
	struct frame *copy;

	if (!*sum) {
		*sum = frame_ref(frame);
		return;
	}
	if ((*sum)->references > 1) {
		copy = frame_new_like(frame);
		if (!copy)
			return;
		frame_add(copy, *sum);
		frame_unref(TAKE(*sum, copy));
	}
	frame_add(*sum, frame);
}

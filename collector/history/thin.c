/*
 * A frame has a budget of culprits and one of sites, which grow with its units. A frame within them
 * loses nothing. In any other the longest waits get the room, whoever the victim is, so a unit in
 * trouble keeps its detail while its healthy neighbours keep just their main culprits.
 */
#include "history/thin.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

#define CULPRITS_MIN 256
#define CULPRITS_PER_UNIT 2
#define NAMES_MAX 64
#define SITES_MIN 64
#define UNITS_PER_SITE 2
#define EXACT_COUNTS_MAX 256
#define EXACT_USAGE_UNITS_MAX 64
/* Rounding to these changes a figure by less than 1%, and by less than 0.1%. */
#define USAGE_BITS 7
#define TIME_BITS 10
/*
 * A culprit with a tenth of a victim's waiting always stays. One below a hundredth goes, and above
 * that the first of each kind stays.
 */
#define HEAVY_DIVISOR 10
#define LIGHT_DIVISOR 100
/* A site's label that only the heavier half of the sites keep. */
#define STACK_LABEL "stack"
#define CPU_LABEL "cpu"
/* From here on a count is rounded, as a fraction takes more room than the rest. */
#define ROUND_FROM 1e6

/* Finds the largest of many values without sorting them. Each power of two has eight classes. */
struct ranking {
	uint32_t counts[64 * 8];
};

/* A culprit's part in one kind of one victim's waiting. */
struct share {
	uint64_t ns;
	uint8_t kind;
	enum {
		SHARE_RANKED,
		SHARE_KEPT,
		SHARE_FOLDED
	} fate;
};

struct thinner {
	const struct frame *frame;
	struct frame *out;
	struct idmap shortened; /* the hash of labels, to the same without one label */
};

static unsigned int class_of(uint64_t value)
{
	int power = 63 - __builtin_clzll(value | 8);

	return value < 8 ? value : (power - 2) * 8 + (value >> (power - 3) & 7);
}

/* The lowest class from which on there are no more than `budget` values, or the highest in use. */
static unsigned int lowest_class(const struct ranking *ranking, size_t budget)
{
	size_t count = 0;

	for (unsigned int class = ARRAY_SIZE(ranking->counts); class -- > 0;) {
		if (count > 0 && count + ranking->counts[class] > budget)
			return class + 1;
		count += ranking->counts[class];
	}
	return 0;
}

static uint64_t weight_of(const struct wait_row *row)
{
	return MAX(row->ns, row->span_ns);
}

struct culprits {
	struct share *shares;
	uint32_t count;
	uint32_t *share_of_row;
	uint32_t *share_of_culprit; /* + 1, by unit and kind, for the victim at hand */
	struct ranking ranking;
	size_t kept_count;
};

static void culprits_done(struct culprits *culprits)
{
	free(culprits->shares);
	free(culprits->share_of_row);
	free(culprits->share_of_culprit);
}

static void weigh_culprits(struct culprits *culprits, const struct frame *frame,
			   const struct frame_unit *victim)
{
	struct share *top[FRAME_KINDS_MAX] = {};
	uint32_t first = culprits->count;
	uint64_t total_ns = 0;

	frame_for_each_wait(row, frame, victim) {
		struct share *share;
		uint32_t *number;

		total_ns += row->ns;
		if (row->culprit == FRAME_NONE)
			continue;
		number = &culprits->share_of_culprit[row->culprit * FRAME_KINDS_MAX + row->kind];
		if (*number <= first)
			*number = ++culprits->count;
		share = &culprits->shares[*number - 1];
		share->kind = row->kind;
		share->ns += weight_of(row);
		culprits->share_of_row[row - frame->waits.items] = *number - 1;
		if (!top[row->kind] || share->ns > top[row->kind]->ns)
			top[row->kind] = share;
	}
	for (uint32_t i = first; i < culprits->count; i++) {
		struct share *share = &culprits->shares[i];

		if (share->ns < total_ns / LIGHT_DIVISOR) {
			share->fate = SHARE_FOLDED;
		} else if (share == top[share->kind] || share->ns > total_ns / HEAVY_DIVISOR) {
			share->fate = SHARE_KEPT;
			culprits->kept_count++;
		} else {
			culprits->ranking.counts[class_of(share->ns)]++;
		}
	}
}

/* A culprit that stays keeps its whole microseconds. The row without a culprit gets the rest. */
static void fold_wait(struct frame *out, struct wait_row row, bool stays)
{
	if (stays) {
		struct wait_row kept = row;

		row = (struct wait_row){ row.link,
					 row.kind,
					 row.cause,
					 .site = row.site,
					 .ns = row.ns % NS_PER_US,
					 .span_ns = row.span_ns % NS_PER_US };
		kept.ns -= row.ns;
		kept.span_ns -= row.span_ns;
		frame_add_wait(out, &kept);
	}
	row.culprit = FRAME_NONE;
	if (!stays || weight_of(&row) > 0)
		frame_add_wait(out, &row);
}

/* The thinner holds the reference. */
static struct labels *without_label(struct thinner *thinner, struct labels *labels,
				    const char *name)
{
	_cleanup_free_ struct label *items = NULL;
	struct labels *shorter = labels ? idmap_get(&thinner->shortened, labels->hash) : NULL;
	size_t count = 0;

	if (!labels || shorter || !labels_get(labels, name))
		return shorter ?: labels;
	items = calloc(labels->count, sizeof(*items));
	for (size_t i = 0; items && i < labels->count; i++)
		if (!text_equal(labels->items[i].name, name))
			items[count++] = labels->items[i];
	shorter = items ? labels_new(items, count) : NULL;
	if (shorter && idmap_put(&thinner->shortened, labels->hash, shorter) == 0)
		return shorter;
	labels_unref(shorter);
	thinner->out->failed = true;
	return labels;
}

static bool has_name(const struct wait_row *row)
{
	return labels_get(row->site, SITE_HOST) || labels_get(row->site, SITE_FILE);
}

static size_t count_names(const struct frame *frame)
{
	size_t count = 0;

	array_for_each(row, &frame->waits)
		count += has_name(row);
	return count;
}

static uint64_t total_ns_of(const struct frame *frame, uint32_t victim)
{
	uint64_t total_ns = 0;

	frame_for_each_wait(row, frame, &frame->units.items[victim])
		total_ns += row->ns;
	return total_ns;
}

/* Processes and files come and go. Of many, only those that are heavy for their victim stay. */
static void fold_names(struct thinner *thinner, struct wait_row *row, uint64_t total_ns)
{
	static const char *const names[] = { SITE_HOST, SITE_HOST_KIND, SITE_FILE };

	for (size_t i = 0; i < ARRAY_SIZE(names) && row->ns <= total_ns / HEAVY_DIVISOR; i++)
		row->site = without_label(thinner, row->site, names[i]);
}

static void thin_waits(struct thinner *thinner)
{
	const struct frame *frame = thinner->frame;
	struct frame *out = thinner->out;
	bool has_many_names = count_names(frame) > NAMES_MAX;
	uint32_t summed = FRAME_NONE;
	uint64_t total_ns = 0;
	size_t budget = MAX(CULPRITS_MIN, (size_t)CULPRITS_PER_UNIT * frame->units.count);
	_cleanup_(culprits_done) struct culprits culprits = {
		.shares = calloc(frame->waits.count + 1, sizeof(struct share)),
		.share_of_row = calloc(frame->waits.count + 1, sizeof(uint32_t)),
		.share_of_culprit =
			calloc(frame->units.count + 1, FRAME_KINDS_MAX * sizeof(uint32_t)),
	};
	unsigned int lowest;

	if (!culprits.shares || !culprits.share_of_row || !culprits.share_of_culprit) {
		out->failed = true;
		return;
	}
	array_for_each(victim, &frame->units)
		weigh_culprits(&culprits, frame, victim);
	lowest = lowest_class(&culprits.ranking, budget - MIN(budget, culprits.kept_count));
	for (uint32_t i = 0; i < frame->waits.count; i++) {
		const struct share *share = &culprits.shares[culprits.share_of_row[i]];
		struct wait_row row = frame->waits.items[i];
		bool stays = share->fate == SHARE_KEPT ||
			     (share->fate == SHARE_RANKED && class_of(share->ns) >= lowest);

		if (has_many_names && has_name(&row)) {
			if (TAKE(summed, row.link.unit) != row.link.unit)
				total_ns = total_ns_of(frame, summed);
			fold_names(thinner, &row, total_ns);
		}
		if (culprits.count > budget && row.culprit != FRAME_NONE)
			fold_wait(out, row, stays);
		else
			frame_add_wait(out, &row);
	}
}

static unsigned int lowest_site_class(const struct frame *frame, size_t budget)
{
	struct ranking ranking = {};

	array_for_each(row, &frame->sites)
		ranking.counts[class_of(row->span_ns)]++;
	return lowest_class(&ranking, budget);
}

/* A frame with the same units under the same numbers. */
static struct frame *copy_units(const struct frame *frame)
{
	struct frame *copy = frame_new_like(frame);

	if (copy)
		array_for_each(unit, &frame->units)
			frame_add_unit(copy, unit);
	return copy;
}

/* The waits of a site that is left out are still in the wait rows. */
static void thin_sites(struct thinner *thinner)
{
	const struct frame *frame = thinner->frame;
	size_t budget = MAX(SITES_MIN, frame->units.count / UNITS_PER_SITE);
	_cleanup_(frame_unrefp) struct frame *merged = NULL;
	unsigned int lowest;

	if (frame->sites.count <= budget) {
		array_for_each(row, &frame->sites)
			frame_add_site(thinner->out, row);
		return;
	}
	merged = copy_units(frame);
	if (!merged || merged->failed) {
		thinner->out->failed = true;
		return;
	}
	lowest = lowest_site_class(frame, budget / 2);
	array_for_each(row, &frame->sites) {
		struct site_row site = *row;

		if (class_of(row->span_ns) < lowest)
			site.site = without_label(thinner, row->site, STACK_LABEL);
		frame_add_site(merged, &site);
	}
	lowest = lowest_site_class(merged, budget);
	array_for_each(row, &merged->sites) {
		if (class_of(row->span_ns) < lowest)
			continue;
		row->estimated = round(row->certain + row->estimated) - round(row->certain);
		row->certain = round(row->certain);
		frame_add_site(thinner->out, row);
	}
	thinner->out->failed |= merged->failed;
}

static uint64_t round_to_bits(uint64_t value, int bits)
{
	int dropped = 64 - __builtin_clzll(value | 1) - bits;

	return dropped > 0 ? ((value >> (dropped - 1)) + 1) >> 1 << dropped : value;
}

static void round_usage(struct frame *frame)
{
	static const enum usage_figure rounded[] = { USAGE_MEMORY_BYTES, USAGE_WORKING_SET_BYTES,
						     USAGE_RECEIVED_BYTES, USAGE_SENT_BYTES };

	if (frame->units.count <= EXACT_USAGE_UNITS_MAX)
		return;
	array_for_each(unit, &frame->units)
		for (size_t i = 0; i < ARRAY_SIZE(rounded); i++)
			unit->usage.figures[rounded[i]] =
				(int64_t)round_to_bits(unit->usage.figures[rounded[i]], USAGE_BITS);
}

static bool has_counts_by_cpu(const struct frame *frame)
{
	array_for_each(row, &frame->counts)
		if (labels_get(row->labels, CPU_LABEL))
			return true;
	return false;
}

static void fold_counts(struct thinner *thinner)
{
	bool folds = has_counts_by_cpu(thinner->frame);

	thinner->out->adds_distinct_rows = !folds;
	array_for_each(row, &thinner->frame->counts) {
		struct count_row count = *row;

		if (folds)
			count.labels = without_label(thinner, row->labels, CPU_LABEL);
		frame_add_count(thinner->out, &count);
	}
	array_for_each(row, &thinner->out->counts) {
		if (row->value >= ROUND_FROM)
			row->value = round(row->value);
		/* Only their ratio is shown. */
		if (thinner->out->counts.count > EXACT_COUNTS_MAX) {
			row->enabled_ns = round_to_bits(row->enabled_ns, TIME_BITS);
			row->running_ns = round_to_bits(row->running_ns, TIME_BITS);
		}
	}
}

struct frame *frame_thin(const struct frame *frame)
{
	_cleanup_(frame_unrefp) struct frame *out = copy_units(frame);
	struct thinner thinner = { frame, out };
	struct labels *labels;

	if (!out || out->failed || frame->failed)
		return NULL;
	frame_add_coverage(out, frame);
	thin_waits(&thinner);
	thin_sites(&thinner);
	fold_counts(&thinner);
	round_usage(out);
	array_for_each(row, &frame->events)
		frame_add_event(out, row);
	frame_drop_row_index(out);
	idmap_for_each(labels, &thinner.shortened)
		labels_unref(labels);
	idmap_done(&thinner.shortened);
	return out->failed ? NULL : TAKE_PTR(out);
}

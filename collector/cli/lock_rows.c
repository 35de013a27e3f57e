#include "cli/lock_rows.h"

#include <math.h>

#include "base/hash.h"
#include "base/text.h"
#include "source/locks/metrics.h"

/* Less than this is what rounding leaves. */
#define SECONDS_MIN 1e-9

struct builder {
	enum lock_grouping grouping;
	double first_drain; /* the one before the window */
	struct lock_rows rows;
	struct idmap by_key;
	struct idmap samples; /* one unit's, by sample_key() */
	bool failed;
};

static void builder_done(struct builder *builder)
{
	lock_rows_done(&builder->rows);
	idmap_done(&builder->by_key);
	idmap_done(&builder->samples);
}

static uint64_t sample_key(const struct metric *metric, const char *site, const char *type,
			   const char *rank)
{
	return hash_text(hash_text(hash_u64(hash_seed(), (uintptr_t)metric), site ?: type), rank);
}

static void index_samples(struct builder *builder, const struct unit_view *view)
{
	idmap_done(&builder->samples);
	builder->samples = (struct idmap){};
	view_for_each(sample, view) {
		uint64_t key =
			sample_key(sample->metric, sample_label(sample, "site"),
				   sample_label(sample, "type"), sample_label(sample, "rank"));

		builder->failed |= idmap_put(&builder->samples, key, (void *)sample) < 0;
	}
}

/* Of a site, or without one of a type. NAN if there is no such sample. */
static double value_of(const struct builder *builder, const struct metric *metric, const char *site,
		       const char *type, const char *rank)
{
	const struct sample *sample =
		idmap_get(&builder->samples, sample_key(metric, site, type, rank));

	return sample ? sample->value : NAN;
}

/* Files the highest of each site's peaks in the window under no rank. */
static void index_peaks(struct builder *builder, const struct unit_view *view)
{
	view_for_each(sample, view) {
		const char *site = sample_label(sample, "site"),
			   *type = sample_label(sample, "type");
		const char *rank = sample_label(sample, "rank");

		if (sample->metric != &metric_lock_peak ||
		    !(value_of(builder, &metric_lock_peak_drain, site, type, rank) >
		      builder->first_drain) ||
		    value_of(builder, &metric_lock_peak, site, type, NULL) >= sample->value)
			continue;
		builder->failed |= idmap_put(&builder->samples,
					     sample_key(&metric_lock_peak, site, type, NULL),
					     (void *)sample) < 0;
	}
}

static double longest_wait(const struct builder *builder, const char *site, const char *type)
{
	return value_of(builder, &metric_lock_peak, site, type, NULL);
}

static void add_row(struct builder *builder, struct lock_row row)
{
	uint64_t key = hash_u64(hash_u64(hash_seed(), (uintptr_t)row.unit), row.is_rest);
	struct lock_row *sum;

	key = hash_text(hash_text(hash_text(hash_text(key, row.type), row.lock), row.caller),
			row.stack);
	if (row.max_seconds > row.seconds)
		row.max_seconds = row.seconds;
	sum = idmap_get(&builder->by_key, key);
	if (sum) {
		sum->contended += row.contended;
		sum->seconds += row.seconds;
		sum->max_seconds = fmax(sum->max_seconds, row.max_seconds);
		return;
	}
	sum = &builder->rows.items[builder->rows.count++];
	*sum = row;
	builder->failed |= idmap_put(&builder->by_key, key, sum) < 0;
}

static bool is_site_of(const struct sample *sample, const char *type)
{
	return sample->metric == &metric_lock_site_wait && sample->value > 0 &&
	       text_equal(sample_label(sample, "type"), type);
}

static struct lock_row site_row(const struct builder *builder, const struct sample *sample)
{
	const char *site = sample_label(sample, "site"), *lock = sample_label(sample, "lock");

	/* A lock without a name is best known by who takes it. */
	return (struct lock_row){
		.type = sample_label(sample, "type"),
		.lock = lock,
		.caller = builder->grouping == BY_LOCK && lock ? NULL
							       : sample_label(sample, "caller"),
		.stack = builder->grouping == BY_STACK ? sample_label(sample, "stack") : NULL,
		.seconds = sample->value,
		.max_seconds = longest_wait(builder, site, NULL),
	};
}

static double site_count(const struct builder *builder, const struct metric *metric,
			 const struct sample *site)
{
	return fmax(value_of(builder, metric, sample_label(site, "site"), NULL, NULL), 0);
}

/*
 * Splits a type's exact total among its sites and a rest. One very short wait in the sample can
 * stand for more waits than there were, so the estimates share what the certain counts leave.
 */
static void add_sites(struct builder *builder, const struct unit_view *view, struct lock_row rest)
{
	double certain = 0, estimated = 0, certain_scale, estimated_scale;

	view_for_each(sample, view) {
		if (is_site_of(sample, rest.type)) {
			certain += site_count(builder, &metric_lock_site_certain, sample);
			estimated += site_count(builder, &metric_lock_site_estimated, sample);
			rest.seconds -= sample->value;
			rest.max_seconds = NAN;
		}
	}
	certain_scale = certain > rest.contended ? rest.contended / certain : 1;
	rest.contended -= certain * certain_scale;
	estimated_scale = estimated > rest.contended ? rest.contended / estimated : 1;
	rest.contended = fmax(rest.contended - estimated * estimated_scale, 0);
	view_for_each(sample, view) {
		if (is_site_of(sample, rest.type)) {
			struct lock_row row = site_row(builder, sample);

			row.contended = site_count(builder, &metric_lock_site_certain, sample) *
						certain_scale +
					site_count(builder, &metric_lock_site_estimated, sample) *
						estimated_scale;
			add_row(builder, row);
		}
	}
	rest.is_rest = true;
	if (rest.seconds >= SECONDS_MIN)
		add_row(builder, rest);
}

static void add_unit(struct builder *builder, const struct unit_view *view)
{
	index_samples(builder, view);
	index_peaks(builder, view);
	view_for_each(sample, view) {
		const char *type = sample_label(sample, "type");
		struct lock_row row = { .type = type, .seconds = sample->value };

		if (sample->metric != &metric_lock_wait || sample->value <= 0)
			continue;
		row.contended =
			fmax(value_of(builder, &metric_lock_contentions, NULL, type, NULL), 0);
		row.max_seconds = longest_wait(builder, NULL, type);
		if (builder->grouping == BY_CONTAINER) {
			row.type = NULL;
			row.unit = view;
		}
		if (builder->grouping == BY_CONTAINER || builder->grouping == BY_TYPE)
			add_row(builder, row);
		else
			add_sites(builder, view, row);
	}
}

static double agent_value(const struct batch *window, const struct metric *metric)
{
	const struct sample *sample = window->families[metric_index(metric)].first;

	return sample ? sample->value : 0;
}

double lock_row_average(const struct lock_row *row)
{
	if (row->contended < 0.5 || (row->is_rest && isnan(row->max_seconds)))
		return NAN;
	return fmin(row->seconds / row->contended, row->max_seconds);
}

static int compare_rows(const void *left, const void *right)
{
	const struct lock_row *a = left, *b = right;

	if (a->rank != b->rank)
		return a->rank < b->rank ? 1 : -1;
	return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void sort_rows(struct lock_rows *rows, enum lock_order order)
{
	for (struct lock_row *row = rows->items; row < rows->items + rows->count; row++) {
		const double ranks[] = {
			[ORDER_TOTAL] = row->seconds,
			[ORDER_CONTENDED] = row->contended,
			[ORDER_MAX] = row->max_seconds,
			[ORDER_AVERAGE] = lock_row_average(row),
		};

		row->rank = fmax(ranks[order], 0);
	}
	qsort(rows->items, rows->count, sizeof(*rows->items), compare_rows);
}

int lock_rows_make(const struct batch *window, const struct unit_views *views,
		   enum lock_grouping grouping, enum lock_order order, struct lock_rows *ret)
{
	/* Each row comes from a sample of its own. */
	_cleanup_(builder_done) struct builder builder = {
		.grouping = grouping,
		.first_drain = agent_value(window, &metric_lock_last_drain) -
			       agent_value(window, &metric_lock_drains),
		.rows.items = calloc(window->sample_count + 1, sizeof(struct lock_row)),
	};

	if (!builder.rows.items)
		return -ENOMEM;
	for (size_t i = 0; i < views->count; i++)
		add_unit(&builder, &views->items[i]);
	if (builder.failed)
		return -ENOMEM;
	sort_rows(&builder.rows, order);
	*ret = TAKE(builder.rows, (struct lock_rows){});
	return 0;
}

void lock_rows_done(struct lock_rows *rows)
{
	free(rows->items);
	*rows = (struct lock_rows){};
}

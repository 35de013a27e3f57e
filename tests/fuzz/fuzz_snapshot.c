/* What the commands and plugins read from whatever listens on the agent's port. */
#include "support.h"

#include "base/text.h"
#include "encode/snapshot.h"

static DEFINE_METRIC(metric_plain) = { .name = "c", .labels = { "a" } };
static DEFINE_METRIC(metric_histogram) = {
	.name = "h",
	.type = METRIC_HISTOGRAM,
	.bounds = (const double[]){ 1, 2 },
	.bound_count = 2,
};

static void check_point(const struct point *point, _unused_ void *context)
{
	CHECK(point->label_count <= POINT_LABELS_MAX);
	for (size_t i = 1; i < point->label_count; i++)
		CHECK(strcmp(point->labels[i - 1].name, point->labels[i].name) < 0);
}

static bool rewrite(const char *text, struct buf *out)
{
	_cleanup_(pool_freep) struct pool *pool = pool_new();
	_cleanup_(batch_unrefp) struct batch *batch = NULL;
	struct batch_cursor cursor = {};
	uint64_t interval_ns;

	if (snapshot_decode(text, pool, &batch, &interval_ns) < 0)
		return false;
	batch_for_each(sample, batch)
		sample_expand(batch, sample, check_point, NULL);
	cursor.batch = batch;
	snapshot_encode_head(batch, interval_ns, out);
	while (snapshot_encode_next(&cursor, out))
		;
	CHECK(!out->failed);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buf_done) struct buf once = {}, twice = {}, part = {};
	_cleanup_free_ char *text = text_of(data, size);

	if (!rewrite(text, &once))
		return 0;
	CHECK(rewrite(once.data, &twice) && text_equal(once.data, twice.data));
	/* A transfer that broke off is never taken for a whole one. */
	once.data[size * 7 % (once.size - 1)] = '\0';
	CHECK(!rewrite(once.data, &part));
	return 0;
}

/* Waits for disks. bpf/stalls_io.bpf.h measures them, and disk.h says who is to blame. */
#include <math.h>

#include "wait/io/disks.h"
#include "wait/io/sites.h"
#include "wait/stalls/tracker.h"

/* The disk below a stacked device is named in its place if it explains this much more. */
#define LOWER_RATIO 1.2

extern const struct wait_words io_words;

static DEFINE_METRIC(metric_bytes) = {
	.name = "cgmeter_io_bytes_total",
	.help = "Bytes that the unit read from and wrote to disks, by `kind`: read or write. "
		"Writeback belongs to who dirtied the file.",
	.unit = "By",
	.labels = { "kind" },
};

struct io {
	struct stall_client client;
	struct disks disks;
};

struct finding {
	const struct disk_model *disk;
	struct disk_blame blame;
};

/* Of a stacked device and the disks below it, finds the one on which others cost the most. */
static struct finding find_culprits(const struct io *io, const struct disk_model *top,
				    const struct stall_row *row)
{
	struct finding best = { top, disk_model_blame(top, row) };
	double top_ns = disk_model_latency_ns(top, row);
	/* A mapped device has no requests of its own. */
	bool is_blank = top->users.count == 0;

	for (uint32_t i = 0; i < top->lower_count; i++) {
		const struct disk_model *lower = idmap_get(&io->disks.by_sequence, top->lowers[i]);
		double lower_ns = lower ? disk_model_latency_ns(lower, row) : 0;
		double part = top_ns > 0 ? fmin(lower_ns / top_ns, 1) : 1;
		struct disk_blame blame;

		if (!lower || (lower_ns == 0 && !(is_blank && top->lower_count == 1)))
			continue;
		blame = disk_model_blame(lower, row);
		blame.others *= part;
		for (size_t at = 0; at < blame.count; at++)
			blame.culprits[at].share *= part;
		if (TAKE(is_blank, false) || blame.others > LOWER_RATIO * best.blame.others)
			best = (struct finding){ lower, blame };
	}
	return best;
}

static const char *stage_of(const struct stall_row *row)
{
	if (row->key.reason == STALL_JOURNAL)
		return IO_STAGE_JOURNAL;
	return row->key.reason == STALL_DISK_DIRTY ? IO_STAGE_DIRTY : NULL;
}

static void record_split(const struct io *io, const struct disk_model *disk, struct stall_row row)
{
	const struct source_env *env = io->client.env;
	struct finding finding = find_culprits(io, disk, &row);
	struct site_items site =
		SITE({ IO_SITE_DEVICE, finding.disk->name }, { IO_SITE_STAGE, stage_of(&row) });
	uint64_t own_ns, whole_ns, ns;

	/* A task that collects its requests' results goes on to wait for new work in the same call.
	 */
	if (row.key.reason == STALL_DISK_ASYNC) {
		row.sum.ns = MIN(row.sum.ns, (uint64_t)disk_model_latency_ns(finding.disk, &row));
		row.sum.max_ns = MIN(row.sum.max_ns, row.sum.ns);
	}
	own_ns = row.sum.ns;
	whole_ns = row.sum.ns + row.taken_ns;
	for (size_t i = 0; i < finding.blame.count; i++) {
		ns = MIN((uint64_t)(finding.blame.culprits[i].share * (double)whole_ns), own_ns);
		own_ns -= ns;
		stall_blame(env, &row, finding.blame.culprits[i].id,
			    stall_part(env->kind, CAUSE_UNKNOWN, ns), site);
	}
	ns = MIN((uint64_t)(finding.blame.unknown * (double)row.sum.ns), own_ns);
	stall_blame(env, &row, 0, stall_part(env->kind, CAUSE_UNKNOWN, ns), site);
	stall_blame(env, &row, 0, stall_whole(&row, env->kind, CAUSE_SELF, own_ns - ns), site);
}

static void record_wait(struct io *io, const struct stall_batch *batch, const struct stall_row *row)
{
	const struct source_env *env = io->client.env;
	const struct disk_model *disk =
		row->key.reason == STALL_OTHER_IO
			? NULL
			: disks_get(&io->disks, row->key.disk, batch->now_ns);
	bool is_limit = row->key.reason == STALL_DISK_LIMIT;

	if (disk && !is_limit)
		record_split(io, disk, *row);
	else if (row->key.reason != STALL_DISK_ASYNC)
		stall_blame(env, row, 0,
			    stall_whole(row, env->kind, is_limit ? CAUSE_QUOTA : CAUSE_UNKNOWN,
					row->sum.ns),
			    SITE({ IO_SITE_DEVICE, disk ? disk->name : NULL },
				 { IO_SITE_STAGE, stage_of(row) }));
}

/* What a loop device passes on was counted there. Kernel threads' requests are the host's. */
static void record_requests(struct io *io, const struct stall_batch *batch,
			    const struct request_row *row)
{
	const struct source_env *env = io->client.env;
	const struct disk_model *disk = disks_get(&io->disks, row->key.disk, batch->now_ns);
	const struct unit *owner = row->owner ? row->owner : env->units->other;
	struct site_row site = { .kind = env->kind,
				 .span_ns = row->sum.ns,
				 .max_ns = row->sum.max_ns };

	if (!disk)
		return;
	if (owner->folded)
		owner = env->units->other;
	if (row->sum.is_estimate)
		site.estimated = (double)row->sum.count;
	else
		site.certain = (double)row->sum.count;
	site.link.unit = recorder_unit(env->recorder, owner);
	site.site = RECORDER_LABELS(env->recorder, { IO_SITE_DEVICE, disk->name });
	frame_add_site(env->recorder->frame, &site);
	if (row->sum.bytes > 0 && !row->key.loop)
		recorder_usage(env->recorder, owner,
			       row->key.class < REQUEST_SMALL_WRITE ? USAGE_READ_BYTES
								    : USAGE_WRITTEN_BYTES,
			       (int64_t)row->sum.bytes);
}

static bool is_for_disk(enum stall_reason reason)
{
	return (reason >= STALL_DISK && reason <= STALL_DISK_ASYNC) || reason == STALL_JOURNAL ||
	       reason == STALL_OTHER_IO;
}

static bool is_for_read(enum stall_reason reason)
{
	return reason == STALL_DISK_READ || reason == STALL_MEMORY || reason == STALL_SWAP_IN;
}

static void prepare(struct stall_client *client, struct stall_batch *batch)
{
	struct io *io = (struct io *)client;

	io->disks.sys = client->env->config->paths.sys;
	client->env->recorder->frame->failed |= disks_take(&io->disks, batch) < 0;
	array_for_each(row, &batch->rows) {
		const struct disk_model *disk =
			is_for_read(row->key.reason)
				? disks_get(&io->disks, row->key.disk, batch->now_ns)
				: NULL;

		if (disk)
			row->loaded_share = find_culprits(io, disk, row).blame.others;
	}
}

static void take(struct stall_client *client, struct stall_batch *batch)
{
	struct io *io = (struct io *)client;

	array_for_each(row, &batch->requests)
		record_requests(io, batch, row);
	array_for_each(row, &batch->rows)
		if (is_for_disk(row->key.reason))
			record_wait(io, batch, row);
}

static void export(struct series_store *store, struct unit *unit,
		   _unused_ const struct frame *frame, const struct frame_unit *rows)
{
	if (usage_has(&rows->usage, USAGE_READ_BYTES))
		series_store_add(store, unit, &metric_bytes, VALUES("read"),
				 (double)rows->usage.figures[USAGE_READ_BYTES]);
	if (usage_has(&rows->usage, USAGE_WRITTEN_BYTES))
		series_store_add(store, unit, &metric_bytes, VALUES("write"),
				 (double)rows->usage.figures[USAGE_WRITTEN_BYTES]);
}

static int io_open(const struct source_env *env, void **ret, struct error *error)
{
	_cleanup_free_ struct io *io = malloc(sizeof(*io));
	int err;

	if (!io)
		return error_no_memory(error);
	*io = (struct io){ { env, STALLS_IO, take, prepare } };
	err = stall_client_open(&io->client, "waits for disks, and who loaded them meanwhile",
				error);
	if (err < 0)
		return err;
	io->disks.names_fd = bpf_map__fd(stall_client_programs(&io->client)->maps.disks);
	*ret = TAKE_PTR(io);
	return 0;
}

static void io_close(void *state)
{
	disks_done(&((struct io *)state)->disks);
	stall_client_free(state);
}

static const struct wait_ops ops = {
	.open = io_open,
	.close = io_close,
	.export = export,
	.metrics = (const struct metric *const[]){ &metric_bytes, NULL },
	STALL_CLIENT_OPS,
};

const struct wait_kind io_kind = {
	.source = "io",
	.resource = "io",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &io_words,
	.ops = &ops,
};

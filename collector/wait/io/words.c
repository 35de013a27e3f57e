#include "wait/words.h"

#include "base/text.h"
#include "wait/io/sites.h"

static const char *const limits[PLATFORMS] = {
	[PLATFORM_CGROUP] = "io.max",
	[PLATFORM_POD] = "its runtime's block I/O class",
	[PLATFORM_DOCKER] = "`--device-{read,write}-{bps,iops}`",
	[PLATFORM_PODMAN] = "`--device-{read,write}-{bps,iops}`",
	[PLATFORM_SERVICE] = "IOReadBandwidthMax=, IOWriteBandwidthMax= and their like",
};

static int64_t stand_in(const struct usage *usage, _unused_ enum cause *cause)
{
	return usage_figure(usage, USAGE_IO_PRESSURE_NS);
}

static void name_limit(_unused_ const struct wait_finding *finding, struct buf *out)
{
	buf_add_text(out, "its I/O limit");
}

static const char *remark(const struct wait_finding *finding)
{
	return labels_get(finding->site, IO_SITE_STAGE);
}

static void advise_on_culprit(const struct wait_finding *finding, struct buf *out)
{
	if (text_equal(remark(finding), IO_STAGE_JOURNAL))
		buf_add_text(
			out,
			"A commit of the filesystem's journal waits for all who write there. ");
	if (!finding->has_culprit)
		buf_add_text(
			out,
			"Run less beside it on that disk, or give this unit a disk of its own.");
	else if (finding->culprit_platform == PLATFORM_POD)
		buf_add_text(
			out,
			"Put the two on different disks, or move one of them to another node.");
	else
		buf_printf(out,
			   "Give the culprit an I/O limit (%s), or put the two on different disks.",
			   limits[finding->culprit_platform]);
}

static void advise(const struct wait_finding *finding, struct buf *out)
{
	if (finding->is_stand_in)
		buf_add_text(out,
			     "Only the io source finds the cause. Until it runs, look at the disks "
			     "(`iostat -x`). The unit's own reads and writes cause pressure too.");
	else if (finding->cause == CAUSE_NEIGHBOUR || finding->cause == CAUSE_SYSTEM)
		advise_on_culprit(finding, out);
	else if (finding->cause == CAUSE_QUOTA)
		buf_printf(out,
			   "Raise or remove its I/O limit (%s). If it has none, it shares that of "
			   "a cgroup above.",
			   limits[finding->platform]);
	else if (finding->cause == CAUSE_SELF)
		buf_add_text(
			out,
			"Its own requests take most of that time. If it must be faster, make it "
			"read, write or sync less, or give it a faster disk.");
	else if (labels_get(finding->site, IO_SITE_DEVICE))
		buf_add_text(
			out,
			"No one container or service explains why the disk is slow. Look at "
			"its whole load (`iostat -x`), its health, and its provider's limits.");
	else
		buf_add_text(out, "These waits are for no one local disk, as in sync() or on a "
				  "network filesystem.");
}

static void name_site(const struct labels *site, struct buf *out)
{
	buf_printf(out, "on %s", labels_get(site, IO_SITE_DEVICE));
}

const struct wait_words io_words = {
	.object = "disk I/O",
	.column = "I/O",
	.own_work = "requests",
	.column_order = 30,
	.has_devices = true,
	.stall_seconds = 1,
	.stand_in = stand_in,
	.name_limit = name_limit,
	.remark = remark,
	.advise = advise,
	.site_labels = { IO_SITE_DEVICE },
	.name_site = name_site,
};

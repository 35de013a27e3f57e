#include "cli/print/work_text.h"

#include <math.h>

#include "cli/print/figures.h"
#include "query/disks.h"
#include "query/resource_use.h"
#include "query/running.h"

#define DEVICES_SHOWN 4

static void write_device(const struct device *device, double usual, struct buf *out)
{
	start_sentence(out);
	buf_printf(out, "Its %s request%s to ", COUNT(device->requests),
		   device->requests == 1 ? "" : "s");
	write_printable(device->name, out);
	buf_printf(out, " took %s on average", SECONDS(device->seconds / device->requests));
	if (!isnan(usual))
		buf_printf(out, " (usually %s)", SECONDS(usual));
	buf_printf(out, " and %s at most.", SECONDS(device->longest));
}

void write_disks(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct evidence *evidence = &diagnosis->evidence;
	double read = sums_disk_bytes(&diagnosis->sums, USAGE_READ_BYTES);
	double written = sums_disk_bytes(&diagnosis->sums, USAGE_WRITTEN_BYTES);
	_cleanup_(devices_done) struct devices now = {}, usual = {};

	out->failed |= devices_find(evidence->sum, diagnosis->units, &now) < 0;
	if (read + written > 0) {
		start_sentence(out);
		buf_printf(out, "%s read %s and wrote %s.",
			   now.are_estimates ? "By a sample of its requests, it" : "It",
			   BYTES(read), BYTES(written));
	}
	if (evidence->usual)
		out->failed |= devices_find(evidence->usual, diagnosis->units, &usual) < 0;
	for (size_t at = 0; at < MIN(now.list.count, DEVICES_SHOWN); at++)
		write_device(&now.list.items[at], devices_latency(&usual, now.list.items[at].name),
			     out);
	if (now.list.count > DEVICES_SHOWN)
		buf_printf(out, " `cgmeter stat` has all %u devices.", now.list.count);
}

void write_resource_use(const struct diagnosis *diagnosis, struct buf *out)
{
	struct resource_use use = resource_use_of(&diagnosis->sums);

	if (!isnan(use.working_set_share)) {
		start_sentence(out);
		buf_printf(out, "%s %s, %s of its memory limit.",
			   diagnosis->evidence.is_past ? "At the last reading its working set was"
						       : "Its working set is",
			   BYTES(use.working_set_bytes), PERCENT(use.working_set_share));
	}
	if (use.throttled_share > 0) {
		start_sentence(out);
		buf_printf(out, "It reached its CPU limit in %s of the periods in which it ran.",
			   PERCENT(use.throttled_share));
	}
	if (use.network_rate > 0) {
		start_sentence(out);
		buf_printf(out, "Its network received %s and sent %s.", BYTES(use.received_bytes),
			   BYTES(use.sent_bytes));
	}
}

static void write_ratio(const char *name, double now, double usual, struct buf *out)
{
	if (isnan(now))
		return;
	start_sentence(out);
	buf_printf(out, "%s: %.2f", name, now);
	if (!isnan(usual))
		buf_printf(out, " (usually %.2f)", usual);
	buf_add_text(out, ".");
}

void write_efficiency(const struct diagnosis *diagnosis, struct buf *out)
{
	struct efficiency now = efficiency_in(diagnosis->evidence.sum, diagnosis->units);
	struct efficiency usual = efficiency_in(diagnosis->evidence.usual, diagnosis->units);

	write_ratio("Instructions per cycle (IPC)", now.ipc, usual.ipc, out);
	write_ratio("Cache misses in 1000 instructions", now.misses, usual.misses, out);
	if ((isnan(now.ipc) && isnan(now.misses)) ||
	    !unit_set_counts_are_estimates(diagnosis->units))
		return;
	start_sentence(out);
	buf_add_text(out, "Its counters are estimates, from a sample of its turns on a CPU.");
}

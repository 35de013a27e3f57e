#include "wait/words.h"

#include <stdio.h>

#include "base/text.h"
#include "wait/memory/sites.h"

/* Memory counts as at its limit from this share on: reclaim keeps it a little below. */
#define AT_LIMIT 0.9

static int64_t stand_in(const struct usage *usage, enum cause *cause)
{
	double limit = (double)usage_figure(usage, USAGE_MEMORY_LIMIT_BYTES);

	if (limit > 0 && (double)usage_figure(usage, USAGE_MEMORY_BYTES) >= AT_LIMIT * limit)
		*cause = CAUSE_QUOTA;
	return usage_figure(usage, USAGE_MEMORY_PRESSURE_NS);
}

static bool is_shared(const struct wait_finding *finding)
{
	return usage_figure(finding->usage, USAGE_MEMORY_LIMIT_LEVEL) > 0;
}

/* The limit that kills is read with the working set, so a lower one is memory.high. */
static bool is_high(const struct wait_finding *finding)
{
	int64_t bytes = usage_figure(finding->usage, USAGE_MEMORY_LIMIT_BYTES);
	int64_t max = usage_figure(finding->usage, USAGE_MEMORY_MAX_BYTES);

	return bytes > 0 && !is_shared(finding) &&
	       usage_has(finding->usage, USAGE_WORKING_SET_BYTES) && (max <= 0 || bytes < max);
}

static void name_limit(const struct wait_finding *finding, struct buf *out)
{
	int64_t bytes = usage_figure(finding->usage, USAGE_MEMORY_LIMIT_BYTES);
	char amount[32] = "";

	if (bytes > 0)
		snprintf(amount, sizeof(amount), "%.0f MiB", (double)bytes / (1 << 20));
	write_limit(finding, is_high(finding) ? "memory.high" : "memory", amount,
		    usage_figure(finding->usage, USAGE_MEMORY_LIMIT_LEVEL), out);
}

static void advise(const struct wait_finding *finding, struct buf *out)
{
	if (finding->cause == CAUSE_QUOTA && is_shared(finding))
		advise_on_shared_limit(out);
	else if (finding->cause == CAUSE_QUOTA && is_high(finding))
		buf_printf(out, "Raise its %s, or make it use less.",
			   finding->platform == PLATFORM_SERVICE ? "MemoryHigh=" : "memory.high");
	else if (finding->cause == CAUSE_QUOTA)
		buf_printf(out, "%s, or make it use less.",
			   advice_on_memory_limit(finding->platform));
	else if (finding->cause == CAUSE_NEIGHBOUR || finding->cause == CAUSE_SYSTEM)
		buf_add_text(out, "The node is out of memory, and the culprit is who grew. Give it "
				  "a memory limit, or move it to another node.");
	else if (finding->cause == CAUSE_SELF)
		buf_add_text(out, "The node is out of memory, and this unit is who grew. Make it "
				  "use less, or move it to a larger node.");
	else if (text_equal(labels_get(finding->site, MEMORY_SITE_STAGE), MEMORY_STAGE_COMPACTION))
		buf_add_text(
			out,
			"Free memory is fragmented. Set /sys/kernel/mm/transparent_hugepage/defrag "
			"to defer, so that faults do not wait for huge pages.");
	else
		buf_add_text(out, "See whether the node, or a cgroup above this one, is or was "
				  "short of memory. `cgmeter stat` shows who uses it.");
}

static void name_site(const struct labels *site, struct buf *out)
{
	buf_printf(out, "in %s", labels_get(site, MEMORY_SITE_STAGE));
}

const struct wait_words memory_words = {
	.object = "memory",
	.column = "memory",
	.own_work = "growth",
	.column_order = 40,
	.leads_to_oom_kills = true,
	.stall_seconds = 1,
	/* From a fast disk, reading the pages back takes CPU time and hardly any sleep. */
	.hidden_ratio = 4,
	.stand_in = stand_in,
	.name_limit = name_limit,
	.advise = advise,
	.site_labels = { MEMORY_SITE_STAGE },
	.name_site = name_site,
};

#include "wait/words.h"

#include "base/text.h"
#include "wait/blocked/sites.h"

static bool is_stopped(const struct labels *site)
{
	return text_equal(labels_get(site, BLOCKED_SITE_FUNCTION), BLOCKED_STOPPED_IN);
}

static void advise(const struct wait_finding *finding, struct buf *out)
{
	if (is_stopped(finding->site))
		buf_add_text(out, "Find out who sends SIGSTOP to its processes, as batch "
				  "schedulers and cpulimit do. "
				  "`ps` shows them in state T, and `kill -CONT` resumes them.");
	else
		buf_add_text(
			out,
			"Its threads are in uninterruptible sleep (state D), often on a network "
			"or frozen filesystem. /proc/PID/stack shows where.");
}

static void name_site(const struct labels *site, struct buf *out)
{
	if (is_stopped(site))
		buf_add_text(out, "after SIGSTOP");
	else
		buf_printf(out, "in %s", labels_get(site, BLOCKED_SITE_FUNCTION));
}

const struct wait_words blocked_words = {
	.object = "the kernel",
	.column = "blocked",
	.column_order = 80,
	.stall_seconds = 1,
	.advise = advise,
	.site_labels = { BLOCKED_SITE_FUNCTION },
	.name_site = name_site,
};

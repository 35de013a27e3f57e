#include "cli/print/alarms.h"

#include "base/text.h"
#include "cli/print/figures.h"

static bool node_ran_out(const struct event_row *kills)
{
	return text_equal(labels_get(kills->detail, OOM_SCOPE), "node");
}

static void write_oom_detail(const struct event_row *kills, struct buf *out)
{
	const char *process = labels_get(kills->detail, OOM_PROCESS);
	const char *trigger = labels_get(kills->detail, OOM_TRIGGER);
	const char *unit = labels_get(kills->detail, OOM_TRIGGER_UNIT);

	if (!process)
		return;
	buf_add_text(out, " The kernel killed ");
	write_printable(process, out);
	if (trigger) {
		buf_add_text(out, " when ");
		write_printable(trigger, out);
		buf_add_text(out, unit ? " in " : "");
		write_printable(unit ?: "", out);
		buf_add_text(out, " asked for more memory");
		if (labels_get(kills->detail, OOM_SCOPE))
			buf_add_text(out, node_ran_out(kills) ? " than the node had"
							      : " than the limit allows");
	}
	buf_add_text(out, ".");
}

void write_oom_kills(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct event_row *kills = &diagnosis->oom_kills;
	const struct usage *usage = &diagnosis->oom_unit->usage;
	int64_t limit = usage_figure(usage, USAGE_MEMORY_LIMIT_BYTES);
	bool is_shared = usage_figure(usage, USAGE_MEMORY_LIMIT_LEVEL) > 0;

	if (kills->count == 1)
		buf_printf(out, "%s had an OOM kill at ", diagnosis->name);
	else
		buf_printf(out, "%s had %llu OOM kills, the last at ", diagnosis->name,
			   (unsigned long long)kills->count);
	buf_add_text(out, TIME(kills->last_ms, diagnosis->evidence.sum->start_ms));
	if (limit > 0 && !node_ran_out(kills))
		buf_printf(out, "; %s %s",
			   is_shared ? "it shares a memory limit of" : "its memory limit is",
			   BYTES((double)limit));
	buf_add_text(out, ".");
	write_oom_detail(kills, out);
}

void write_earlier_oom_kill(const struct diagnosis *diagnosis, struct buf *out)
{
	buf_printf(out, "%s had an OOM kill at %s, before this measurement.", diagnosis->name,
		   TIME(diagnosis->earlier_oom_kills->last_ms, diagnosis->evidence.sum->start_ms));
	write_oom_detail(diagnosis->earlier_oom_kills, out);
	buf_add_text(out, " ");
}

void advise_on_oom(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct event_row *kills = &diagnosis->oom_kills;
	const struct frame_unit *unit = diagnosis->oom_unit;

	if (node_ran_out(kills))
		buf_add_text(out, "The node ran out of memory. Find what grew (`cgmeter stat`), "
				  "and give it a memory limit.");
	else if (usage_figure(&unit->usage, USAGE_MEMORY_LIMIT_LEVEL) > 0)
		buf_add_text(out, "Raise the memory limit of its pod or parent cgroup, or find "
				  "what grew there.");
	else if (usage_figure(&unit->usage, USAGE_MEMORY_LIMIT_BYTES) > 0 ||
		 labels_get(kills->detail, OOM_SCOPE))
		buf_printf(out, "%s, or find what grew.",
			   advice_on_memory_limit(unit_platform(unit)));
	else
		buf_add_text(out, "The node, or a cgroup above this one, may be out of memory.");
	if (!labels_get(kills->detail, OOM_PROCESS))
		buf_add_text(out, " The kernel's log names the process that was killed.");
}

void write_freezes(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct event_row *frozen = &diagnosis->sums.events[EVENT_FROZEN];
	const struct event_row *thawed = &diagnosis->sums.events[EVENT_THAWED];
	int64_t day_ms = diagnosis->evidence.sum->start_ms;

	if (!diagnosis->is_frozen && frozen->count == 0 && thawed->count == 0)
		return;
	start_sentence(out);
	buf_printf(out, "%s %s frozen", diagnosis->name,
		   diagnosis->is_frozen && !diagnosis->evidence.is_past ? "is" : "was");
	if (frozen->count > 1)
		buf_printf(out, " %llu times, last", (unsigned long long)frozen->count);
	if (frozen->count > 0)
		buf_printf(out, " from %s", TIME(frozen->last_ms, day_ms));
	if (thawed->count > 0 && thawed->last_ms >= frozen->last_ms && !diagnosis->is_frozen)
		buf_printf(out, " until %s", TIME(thawed->last_ms, day_ms));
	else if (frozen->count > 0)
		buf_add_text(out, " on");
	buf_add_text(out, ", so its processes could not run.");
}

void advise_on_freeze(enum platform platform, struct buf *out)
{
	static const char *const ways[PLATFORMS] = {
		[PLATFORM_CGROUP] = "write 0 to its cgroup.freeze, or to its parent's",
		[PLATFORM_POD] = "ask its runtime to resume it",
		[PLATFORM_DOCKER] = "run `docker unpause`",
		[PLATFORM_PODMAN] = "run `podman unpause`",
		[PLATFORM_SERVICE] = "run `systemctl thaw`",
	};

	start_sentence(out);
	buf_printf(out, "Find out who froze it. To thaw it, %s.", ways[platform]);
}

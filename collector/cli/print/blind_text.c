#include "cli/print/blind_text.h"

#include "base/text.h"
#include "cli/print/figures.h"

/* The kinds of the spots that differ in nothing else, and so make one clause. */
struct kinds {
	int items[WAIT_KINDS];
	size_t count;
};

static bool is_alike(const struct blind_spot *a, const struct blind_spot *b)
{
	return a->resource >= 0 && a->reason != BLIND_LOST && a->reason == b->reason &&
	       text_equal(SPAN(a->seconds), SPAN(b->seconds));
}

static void write_reason_of_one(enum blind_reason reason, const char *source, struct buf *out)
{
	if (reason == BLIND_DISABLED)
		buf_printf(out, " (%s.enabled is off)", source);
	else if (reason == BLIND_PAUSED)
		buf_printf(out, " (paused by %s.cpu_budget)", source);
	else if (reason == BLIND_STOPPED)
		buf_printf(out, " (the %s source did not run)", source);
}

static void write_reason_of_many(enum blind_reason reason, struct buf *out)
{
	if (reason == BLIND_DISABLED)
		buf_add_text(out, " (their sources are not enabled)");
	else if (reason == BLIND_PAUSED)
		buf_add_text(out, " (paused by their cpu_budget)");
	else if (reason == BLIND_STOPPED)
		buf_add_text(out, " (their sources did not run)");
}

static void write_unmeasured(const struct blind_spot *spot, const struct kinds *kinds,
			     struct buf *out)
{
	for (size_t at = 0; at < kinds->count; at++)
		buf_printf(out, "%s%s", list_separator(at, kinds->count),
			   resource_words(kinds->items[at])->column);
	buf_add_text(out, " waits were not measured");
	if (spot->reason == BLIND_UNIT)
		buf_add_text(out, " for some cgroups");
	else if (!text_equal(SPAN(spot->seconds), SPAN(spot->of_seconds)))
		buf_printf(out, " for %s of %s", SPAN(spot->seconds), SPAN(spot->of_seconds));
	if (spot->reason == BLIND_UNAVAILABLE)
		buf_add_text(out, " (`cgmeter check` says why)");
	else if (kinds->count == 1)
		write_reason_of_one(spot->reason, wait_kinds[spot->resource]->source, out);
	else
		write_reason_of_many(spot->reason, out);
}

void write_blind_spots(const struct blind_spots *spots, struct buf *out)
{
	bool is_told[ARRAY_SIZE(spots->items)] = {};

	for (size_t at = 0; at < spots->count; at++) {
		const struct blind_spot *spot = &spots->items[at];
		struct kinds kinds = { { spot->resource }, 1 };

		if (is_told[at])
			continue;
		for (size_t later = at + 1; later < spots->count; later++) {
			if (!is_alike(spot, &spots->items[later]))
				continue;
			is_told[later] = true;
			kinds.items[kinds.count++] = spots->items[later].resource;
		}
		buf_add_text(out, at > 0 ? "; " : "");
		if (spot->reason == BLIND_GAP)
			buf_printf(out, "nothing was recorded for %s of %s", SPAN(spot->seconds),
				   SPAN(spot->of_seconds));
		else if (spot->reason == BLIND_HIDDEN)
			buf_printf(out, "%s (`cgmeter check` says why)", spot->detail);
		else if (spot->reason == BLIND_CPUS)
			buf_add_text(
				out,
				"a wait for an isolated or excluded CPU counts only when it ends, "
				"and the pressure suggests one");
		else if (spot->reason == BLIND_LOST)
			buf_printf(out, "the node lost %s of its %s waits",
				   COUNT((double)spot->lost),
				   resource_words(spot->resource)->column);
		else
			write_unmeasured(spot, &kinds, out);
	}
}

void write_incomplete(const struct blind_spots *spots, struct buf *out)
{
	if (spots->count == 0)
		return;
	buf_add_text(out, "This is incomplete: ");
	write_blind_spots(spots, out);
	buf_add_text(out, ".\n");
}

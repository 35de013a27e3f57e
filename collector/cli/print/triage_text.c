#include "cli/print/triage_text.h"

#include <string.h>

#define VICTIMS_SHOWN 10
#define INDENT "    "

void write_triage_summary(const struct triage *triage, struct buf *out)
{
	uint32_t count = triage->victims.count;
	const char *verb = count == 1 ? "is" : "are";

	if (triage->evidence.is_past)
		verb = count == 1 ? "was" : "were";
	if (count > 0)
		buf_printf(out, "%u of %u units %s in trouble.", count, triage->groups.sets.count,
			   verb);
	if (triage->blind_spots.count > 0) {
		buf_add_text(out, count > 0 ? " But " : "Cannot tell for sure: ");
		write_blind_spots(&triage->blind_spots, out);
		buf_add_text(out, count > 0 ? "." : ". What was measured shows no trouble.");
	} else if (count == 0) {
		buf_printf(out, "Nothing is wrong with the %u units of this node%s.",
			   triage->groups.sets.count,
			   triage->evidence.is_past ? " in this range" : "");
	}
}

static void write_details(const struct diagnosis *victim, struct buf *text)
{
	const struct wait_share *verdict = diagnosis_verdict(victim);
	double longest = victim->resources[verdict->resource].load.longest, usual = 0;

	array_for_each(share, &victim->shares)
		usual += share->is_verdict ? share->usual_seconds : 0;
	buf_printf(text, "%s %s%s",
		   verdict->finding.is_stand_in ? "Pressure, a stand-in, for" : "For",
		   victim->sums.waits[verdict->resource].is_estimate ? "an estimated " : "",
		   SECONDS(victim->verdict_seconds));
	if (verdict->rise_seconds == 0 && usual > 0)
		buf_printf(text, " (usually %s)", SECONDS(usual));
	if (longest > 0 && !verdict->finding.is_stand_in)
		buf_printf(text, ", at most %s at a time", SECONDS(longest));
	buf_add_text(text, ".");
	write_rivalry(victim, text);
	write_episodes(victim, text);
}

static void write_victim(const struct diagnosis *victim, size_t width, struct buf *out)
{
	_cleanup_(buf_done) struct buf text = {}, lines = {};

	write_findings(victim, &text);
	write_paragraph(&text, width, out);
	if (!victim->in_trouble)
		return;
	write_details(victim, &text);
	write_paragraph(&text, width - strlen(INDENT), &lines);
	out->failed |= lines.failed;
	for (const char *line = lines.data; line && *line && !lines.failed;
	     line = strchr(line, '\n') + 1)
		buf_printf(out, INDENT "%.*s\n", (int)strcspn(line, "\n"), line);
}

void write_triage(const struct triage *triage, size_t width, struct buf *out)
{
	_cleanup_(buf_done) struct buf text = {};

	write_triage_summary(triage, &text);
	write_paragraph(&text, width, out);
	for (size_t i = 0; i < MIN(triage->victims.count, VICTIMS_SHOWN); i++)
		write_victim(&triage->victims.items[i], width, out);
	buf_add_text(&text, "Over ");
	write_time_covered(&triage->evidence, &text);
	buf_add_text(&text, ".");
	if (triage->victims.count > VICTIMS_SHOWN)
		buf_printf(&text, " --format json has the other %u.",
			   triage->victims.count - VICTIMS_SHOWN);
	if (triage->victims.count > 0)
		buf_add_text(&text, " `cgmeter why UNIT` says more, and what to try.");
	write_paragraph(&text, width, out);
}

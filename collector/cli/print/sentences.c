#include "cli/print/sentences.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/print/alarms.h"
#include "cli/times.h"

#define HURTS_SHOWN 3

const char *share_culprit_name(const struct wait_share *share, char out[UNIT_NAME_SIZE])
{
	if (share->culprit)
		return unit_name(share->culprit, out);
	return share->host ? text_printable(out, UNIT_NAME_SIZE, share->host) : NULL;
}

void write_site(int resource, const struct labels *site, struct buf *out)
{
	_cleanup_(buf_done) struct buf place = {};

	resource_words(resource)->name_site(site, &place);
	out->failed |= place.failed;
	write_printable(place.data ?: "", out);
}

static void write_host(const struct wait_share *share, const char *name, struct buf *out)
{
	const char *kind = labels_get(share->finding.site, SITE_HOST_KIND);

	buf_add_text(out, name ? "the host's " : "the host");
	if (share->host && kind) {
		write_printable(kind, out);
		buf_add_text(out, " ");
	}
	buf_add_text(out, name ?: "");
}

static void write_name_of_limit(const struct wait_share *share, struct buf *out)
{
	_cleanup_(buf_done) struct buf name = {};

	resource_words(share->resource)->name_limit(&share->finding, &name);
	out->failed |= name.failed;
	write_printable(name.data ?: "", out);
}

void write_cause(const struct wait_share *share, struct buf *out)
{
	const struct wait_words *words = resource_words(share->resource);
	const char *remark = words->remark ? words->remark(&share->finding) : NULL;
	char room[UNIT_NAME_SIZE];
	const char *name = share_culprit_name(share, room);

	if (share->finding.cause == CAUSE_NEIGHBOUR)
		buf_printf(out, "%s%s", name ? "neighbour " : "other neighbours", name ?: "");
	else if (share->finding.cause == CAUSE_SYSTEM)
		write_host(share, name, out);
	else if (share->finding.cause == CAUSE_HYPERVISOR)
		buf_add_text(out, "the hypervisor");
	else if (share->finding.cause == CAUSE_SELF && share->victim->kind == UNIT_OTHER)
		buf_add_text(out, "the host's own processes");
	else if (share->finding.cause == CAUSE_SELF)
		buf_printf(out, "its own %s", words->own_work ? words->own_work : "threads");
	else if (share->finding.cause == CAUSE_QUOTA && words->name_limit)
		write_name_of_limit(share, out);
	else if (share->finding.cause == CAUSE_QUOTA)
		buf_add_text(out, "its limit");
	else
		buf_add_text(out, share->finding.is_stand_in ? "pressure" : "unknown");
	if (remark) {
		buf_add_text(out, " (");
		write_printable(remark, out);
		buf_add_text(out, ")");
	}
}

const char *culprit_in_brief(const struct diagnosis *diagnosis, char out[UNIT_NAME_SIZE])
{
	const struct wait_share *verdict = diagnosis_verdict(diagnosis);

	if (diagnosis_has_alarm(diagnosis))
		return strcpy(out, diagnosis->oom_unit ? "(OOM kill)" : "(frozen)");
	if (!verdict)
		return strcpy(out, "");
	if (share_culprit_name(verdict, out))
		return out;
	/* The table has no column for that pressure. */
	if (verdict->finding.is_stand_in && !resource_words(verdict->resource)->is_always_shown)
		snprintf(out, UNIT_NAME_SIZE, "(%s)", resource_name(verdict->resource));
	else
		snprintf(out, UNIT_NAME_SIZE, "(%s)", cause_name(verdict->finding.cause));
	return out;
}

void write_time_covered(const struct evidence *evidence, struct buf *out)
{
	const struct frame *sum = evidence->sum;

	buf_add_text(out, SPAN(frame_seconds(sum)));
	if (evidence->is_past)
		buf_printf(out, " from %s",
			   range_text((char[RANGE_TEXT_SIZE]){},
				      (struct time_range){ sum->start_ms, sum->end_ms }));
}

static void write_events(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct event_row *ended = &diagnosis->sums.events[EVENT_ENDED];

	if (diagnosis->oom_unit)
		write_oom_kills(diagnosis, out);
	write_freezes(diagnosis, out);
	if (diagnosis->has_ended && !diagnosis->in_trouble) {
		start_sentence(out);
		buf_printf(out, "%s ended at %s.", diagnosis->name,
			   TIME(ended->last_ms, diagnosis->evidence.sum->start_ms));
	} else if (diagnosis->is_empty && !diagnosis->has_ended) {
		start_sentence(out);
		buf_printf(out, "%s %s.", diagnosis->name,
			   diagnosis->evidence.is_past ? "had no processes at the end of the range"
						       : "has no processes");
	}
}

/* " for disk I/O on vda because of neighbour fio" */
static void write_wait(const struct wait_share *share, struct buf *out)
{
	const struct wait_words *words = resource_words(share->resource);

	buf_printf(out, " for %s", words->object);
	if (words->site_labels[0] && labels_get(share->finding.site, words->site_labels[0])) {
		buf_add_text(out, " ");
		write_site(share->resource, share->finding.site, out);
	}
	if (share->finding.cause == CAUSE_UNKNOWN) {
		buf_add_text(out, ", and the cause is unknown");
		return;
	}
	buf_add_text(out, " because of ");
	write_cause(share, out);
}

static void write_chain(const struct diagnosis *diagnosis, struct buf *out)
{
	for (size_t at = 0; at < diagnosis->chain_length; at++) {
		const struct wait_share *link = &diagnosis->chain[at];
		bool is_root =
			at + 1 == diagnosis->chain_length && link->finding.cause != CAUSE_UNKNOWN;

		buf_printf(out, " %s waited %s",
			   at == 0 ? "The holder itself" : "That holder in turn",
			   SECONDS(link->seconds));
		write_wait(link, out);
		buf_add_text(out, is_root ? ", which is the root." : ".");
	}
}

static void write_verdict(const struct diagnosis *diagnosis, struct buf *out)
{
	buf_printf(out, "%s %s", diagnosis->name, diagnosis->evidence.is_past ? "waited" : "waits");
	write_wait(diagnosis_verdict(diagnosis), out);
	if (diagnosis->accomplices > 0)
		buf_printf(out, " and %zu more", diagnosis->accomplices);
	buf_add_text(out, ".");
	write_chain(diagnosis, out);
}

static void write_hurts(const struct diagnosis *diagnosis, bool has_findings, struct buf *out)
{
	size_t count = diagnosis->hurts.count, shown = MIN(count, HURTS_SHOWN);
	char name[UNIT_NAME_SIZE];

	if (count == 0)
		return;
	start_sentence(out);
	buf_printf(out, has_findings ? "%s also %s " : "But %s %s ", diagnosis->name,
		   diagnosis->evidence.is_past ? "hurt" : "hurts");
	for (size_t at = 0; at < shown; at++) {
		const struct hurt *hurt = &diagnosis->hurts.items[at];

		buf_printf(out, "%s%s (%s waiting for %s)",
			   list_separator(at, shown + (count > shown)), unit_name(hurt->unit, name),
			   SECONDS(hurt->seconds), resource_words(hurt->resource)->object);
	}
	if (count > shown)
		buf_printf(out, " and %zu more", count - shown);
	buf_add_text(out, ".");
}

static bool saw_nothing(const struct diagnosis *diagnosis)
{
	for (int kind = 0; kind < WAIT_KINDS; kind++)
		if (!isnan(sums_wait_seconds(&diagnosis->sums, kind)))
			return false;
	return true;
}

/* Why the waits are no trouble. */
static const char *calm_words(const struct diagnosis *diagnosis)
{
	const char *words = diagnosis->evidence.is_past ? "it hardly waited" : "it hardly waits";

	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		const struct wait_load *load = &diagnosis->resources[resource].load;

		if (!wait_is_heavy(load->waited + load->stand_in, load->seconds, 0))
			continue;
		if (!resource_is_ordinary(&diagnosis->resources[resource]))
			return "its waits are small beside its work";
		words = "its waits are those of normal work";
	}
	return words;
}

static void write_calm(const struct diagnosis *diagnosis, struct buf *out)
{
	if (diagnosis->blind_spots.count > 0)
		buf_printf(out, " What was measured of %s shows no trouble.", diagnosis->name);
	else if (diagnosis->earlier_oom_kills)
		buf_printf(out, "Now %s.", calm_words(diagnosis));
	else
		buf_printf(out, "Nothing is wrong with %s%s: %s.", diagnosis->name,
			   diagnosis->evidence.is_past ? " in this range" : "",
			   calm_words(diagnosis));
}

void write_findings(const struct diagnosis *diagnosis, struct buf *out)
{
	write_events(diagnosis, out);
	if (diagnosis->in_trouble) {
		start_sentence(out);
		write_verdict(diagnosis, out);
	}
}

void write_summary(const struct diagnosis *diagnosis, struct buf *out)
{
	bool is_blind = diagnosis->blind_spots.count > 0, has_findings;
	size_t before;

	if (diagnosis->earlier_oom_kills)
		write_earlier_oom_kill(diagnosis, out);
	before = out->size;
	write_findings(diagnosis, out);
	has_findings = out->size > before;
	if (is_blind) {
		start_sentence(out);
		if (has_findings)
			buf_add_text(out, "But ");
		else if (saw_nothing(diagnosis))
			buf_printf(out, "Cannot tell what %s waits for: ", diagnosis->name);
		else
			buf_add_text(out, "Cannot tell for sure: ");
		write_blind_spots(&diagnosis->blind_spots, out);
		buf_add_text(out, ".");
	}
	if (!has_findings && !saw_nothing(diagnosis))
		write_calm(diagnosis, out);
	write_hurts(diagnosis, has_findings, out);
}

void write_rivalry(const struct diagnosis *diagnosis, struct buf *out)
{
	static const char *const reasons[] = {
		[SUSPICION_THREADS] = " This unit has more busy threads.",
		[SUSPICION_HARM] = "",
		[SUSPICION_NEWCOMER] = " This unit is the one that got busy.",
	};
	const struct rivalry *rivalry = &diagnosis->rivalry;
	char name[UNIT_NAME_SIZE];

	if (rivalry->suspicion == SUSPICION_NONE)
		return;
	start_sentence(out);
	buf_printf(out, "But %s waited %s for it in turn, and may be the real victim.%s",
		   unit_name(diagnosis_verdict(diagnosis)->culprit, name),
		   SECONDS(rivalry->returned_seconds), reasons[rivalry->suspicion]);
}

static void write_episode(const struct episode *episode, const struct evidence *evidence,
			  struct buf *out)
{
	int64_t day_ms = evidence->sum->start_ms;

	buf_printf(out, "%s %s", episode->began_earlier ? "was there by" : "began at about",
		   TIME(episode->began_ms, day_ms));
	if (evidence->is_past)
		buf_printf(out, " and %s %s",
			   episode->goes_on ? "still went on at" : "ended at about",
			   TIME(episode->ended_ms, day_ms));
	buf_add_text(out, ".");
}

void write_episodes(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct timeline *timeline = &diagnosis->timeline;
	int64_t day_ms = diagnosis->evidence.sum->start_ms;

	if (timeline->episode_count == 0)
		return;
	start_sentence(out);
	if (timeline->episode_count == 1)
		buf_add_text(out, "The trouble ");
	else
		buf_printf(out, "The trouble came %zu times between %s and %s; the worst ",
			   timeline->episode_count, TIME(timeline->first.began_ms, day_ms),
			   TIME(timeline->last.ended_ms, day_ms));
	write_episode(&timeline->worst, &diagnosis->evidence, out);
}

/* Whether the advice on the wait would add nothing to that on an OOM kill. */
static bool is_part_of_oom(const struct diagnosis *diagnosis, const struct wait_share *root)
{
	if (!diagnosis->oom_unit || diagnosis->chain_length > 0)
		return false;
	return root->finding.is_stand_in || (resource_words(root->resource)->leads_to_oom_kills &&
					     root->finding.cause == CAUSE_QUOTA);
}

void write_advice(const struct diagnosis *diagnosis, struct buf *out)
{
	const struct wait_share *root = diagnosis_root(diagnosis);
	char name[UNIT_NAME_SIZE];

	if (diagnosis->oom_unit)
		advise_on_oom(diagnosis, out);
	if (diagnosis->is_frozen)
		advise_on_freeze(unit_platform(unit_set_at(diagnosis->units, 0)), out);
	if (!root || is_part_of_oom(diagnosis, root))
		return;
	start_sentence(out);
	if (diagnosis->oom_unit || diagnosis->is_frozen)
		buf_add_text(out, "As for the wait: ");
	if (diagnosis->rivalry.suspicion != SUSPICION_NONE)
		buf_add_text(out, "First see whether this unit is the one to limit. If not: ");
	/* The words say "its limit" and "this unit" of the one that waits. */
	if (!unit_set_has(diagnosis->units, root->victim))
		buf_printf(out, "For the holder, %s: ", unit_name(root->victim, name));
	resource_words(root->resource)->advise(&root->finding, out);
}

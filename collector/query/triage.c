#include "query/triage.h"

#include <math.h>
#include <string.h>

/* Most units of a large node hardly wait, and need no timeline to show that. */
static bool may_be_in_trouble(const struct evidence *evidence, const struct unit_set *units)
{
	struct sums sums;

	sums_make(evidence->sum, units, &sums);
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		struct wait_load load = wait_load_of(&sums, &sums, resource);

		if (wait_is_heavy(load.waited + load.stand_in, 0, 0))
			return true;
	}
	return false;
}

static int examine(struct triage *triage, const struct unit_set *units)
{
	_cleanup_(diagnosis_done) struct diagnosis diagnosis = {};
	struct evidence evidence = triage->evidence;
	struct diagnosis *victim;
	int err;

	if (!may_be_in_trouble(&evidence, units))
		evidence.slice_count = 0;
	err = diagnosis_make(&evidence, units, &diagnosis);
	if (err < 0 || (!diagnosis.in_trouble && !diagnosis_has_alarm(&diagnosis)))
		return err;
	victim = array_append(&triage->victims);
	if (!victim)
		return -ENOMEM;
	timeline_drop_moments(&diagnosis.timeline);
	*victim = TAKE(diagnosis, (struct diagnosis){});
	return 0;
}

static int mark_culprits(struct triage *triage)
{
	_cleanup_(idmap_done) struct idmap culprits = {};

	array_for_each(victim, &triage->victims) {
		const struct wait_share *root = diagnosis_root(victim);

		if (root && root->culprit && !diagnosis_may_be_hog(victim) &&
		    idmap_put(&culprits, unit_name_key(root->culprit), victim) < 0)
			return -ENOMEM;
	}
	array_for_each(victim, &triage->victims)
		victim->is_culprit =
			idmap_get(&culprits, unit_name_key(unit_set_at(victim->units, 0)));
	return 0;
}

static bool waits_for_itself(const struct diagnosis *diagnosis)
{
	const struct wait_share *root = diagnosis_root(diagnosis);

	return root->finding.cause == CAUSE_SELF && unit_set_has(diagnosis->units, root->victim);
}

/*
 * OOM kills and freezes come first. A hog waits too, for its own threads, the host or its victims.
 * It comes late, with `other`, which is no one workload, and last if a victim names it. Otherwise a
 * wait that has risen goes ahead.
 */
static int urgency(const struct diagnosis *diagnosis)
{
	const struct wait_share *verdict = diagnosis_verdict(diagnosis);

	if (diagnosis_has_alarm(diagnosis))
		return 3;
	if (waits_for_itself(diagnosis) && diagnosis->is_culprit)
		return -1;
	if (waits_for_itself(diagnosis) || diagnosis_may_be_hog(diagnosis) ||
	    (diagnosis->is_culprit && verdict->finding.cause != CAUSE_NEIGHBOUR) ||
	    unit_set_at(diagnosis->units, 0)->kind == UNIT_OTHER)
		return 0;
	/* A unit that is new has no usual, and all its waits are news. */
	return verdict->rise_seconds > 0 || isnan(verdict->usual_seconds) ? 2 : 1;
}

static int compare_victims(const void *left, const void *right)
{
	const struct diagnosis *a = left, *b = right;

	if (urgency(a) != urgency(b))
		return urgency(b) - urgency(a);
	if (a->verdict_seconds != b->verdict_seconds)
		return a->verdict_seconds < b->verdict_seconds ? 1 : -1;
	return strcmp(a->name, b->name);
}

int triage_make(const struct evidence *evidence, const struct unit_set *units, struct triage *ret)
{
	_cleanup_(triage_done) struct triage triage = { .evidence = *evidence };
	int err = unit_groups_make(units, &triage.groups);
	struct sums sums;

	sums_make(evidence->sum, units, &sums);
	blind_spots_find(evidence, units, &sums, &triage.blind_spots);
	for (size_t i = 0; i < triage.groups.sets.count && err == 0; i++)
		if (unit_set_at(&triage.groups.sets.items[i], 0)->kind != UNIT_AGENT)
			err = examine(&triage, &triage.groups.sets.items[i]);
	if (err == 0)
		err = mark_culprits(&triage);
	if (err < 0)
		return err;
	if (triage.victims.count > 0)
		qsort(triage.victims.items, triage.victims.count, sizeof(struct diagnosis),
		      compare_victims);
	*ret = TAKE(triage, (struct triage){});
	return 0;
}

void triage_done(struct triage *triage)
{
	array_for_each(victim, &triage->victims)
		diagnosis_done(victim);
	free(triage->victims.items);
	unit_groups_done(&triage->groups);
	*triage = (struct triage){};
}

#include "query/shares.h"

#include <math.h>

#include "base/hash.h"

/* The share that a row of any frame belongs to, without its figures. */
static struct wait_share classify(const struct unit_set *units, const struct frame *frame,
				  const struct wait_row *row)
{
	struct wait_share share = {
		.resource = row->kind,
		.finding.cause = row->cause,
		.culprit = frame_row_at(frame->units, row->culprit),
	};

	/* `other` stands for many, who have nothing to do with each other. */
	if (share.culprit && share.culprit->kind == UNIT_OTHER)
		share.culprit = NULL;
	if (share.culprit && unit_set_has(units, share.culprit)) {
		share.finding.cause = CAUSE_SELF;
		share.culprit = NULL;
	}
	if (!share.culprit && share.finding.cause == CAUSE_SYSTEM)
		share.host = labels_get(row->site, SITE_HOST);
	if (share.culprit)
		share.key = unit_name_key(share.culprit);
	else if (share.host)
		share.key = hash_text(hash_seed(), share.host);
	share.key = hash_u64(share.key, (uint64_t)share.resource << 8 | share.finding.cause);
	return share;
}

double share_seconds_in(const struct wait_share *share, const struct unit_set *units,
			const struct frame *frame)
{
	double seconds = 0;

	for (size_t i = 0; i < units->count; i++) {
		const struct frame_unit *victim = unit_set_at_in(units, i, frame);

		if (!victim)
			continue;
		frame_for_each_wait(row, frame, victim)
			if (row->kind == share->resource &&
			    classify(units, frame, row).key == share->key)
				seconds += ns_to_seconds(row->ns);
	}
	return seconds;
}

static struct wait_share *find_share(const struct share_index *index, uint64_t key)
{
	uintptr_t number = (uintptr_t)idmap_get(&index->by_key, key);

	return number ? &index->diagnosis->shares.items[number - 1] : NULL;
}

static struct wait_share *start_share(struct share_index *index, const struct wait_share *blank)
{
	struct wait_share *share = array_append(&index->diagnosis->shares);
	uintptr_t number = index->diagnosis->shares.count;

	if (!share)
		return NULL;
	*share = *blank;
	share->usual_seconds = NAN;
	return idmap_put(&index->by_key, share->key, (void *)number) < 0 ? NULL : share;
}

static void set_finding(struct wait_share *share, const struct diagnosis *diagnosis,
			const struct frame_unit *victim)
{
	share->victim = victim;
	share->finding.usage = &victim->usage;
	share->finding.path = labels_get(victim->labels, "id");
	share->finding.platform = unit_platform(victim);
	share->finding.has_culprit = share->culprit;
	share->finding.culprit_platform =
		share->culprit ? unit_platform(share->culprit) : PLATFORM_CGROUP;
	share->finding.is_endless = wait_row_count(&diagnosis->sums.waits[share->resource]) == 0;
	share->finding.is_measured = kind_saw_all(&diagnosis->sums, share->resource);
}

static int add_rows(struct share_index *index, const struct frame_unit *victim)
{
	const struct unit_set *units = index->diagnosis->units;

	frame_for_each_wait(row, units->frame, victim) {
		struct wait_share blank = classify(units, units->frame, row), *share;
		double seconds = ns_to_seconds(row->ns);

		if (row->ns == 0)
			continue;
		share = find_share(index, blank.key) ?: start_share(index, &blank);
		if (!share)
			return -ENOMEM;
		share->seconds += seconds;
		if (seconds <= share->largest_row)
			continue;
		share->largest_row = seconds;
		share->culprit = blank.culprit;
		share->finding.site = row->site;
		set_finding(share, index->diagnosis, victim);
	}
	return 0;
}

static uint64_t stand_in_key(int resource)
{
	return hash_u64(0, (uint64_t)resource << 8 | CAUSES);
}

static int add_stand_in(struct share_index *index, int resource)
{
	const struct diagnosis *diagnosis = index->diagnosis;
	const struct stand_in *stand_in = &diagnosis->sums.stand_ins[resource];
	struct wait_share share = {
		.resource = resource,
		.finding = { .cause = stand_in->cause, .is_stand_in = true },
		.seconds = diagnosis->resources[resource].load.stand_in,
		.key = stand_in_key(resource),
	};

	if (share.seconds <= 0)
		return 0;
	set_finding(&share, diagnosis, stand_in->unit);
	return start_share(index, &share) ? 0 : -ENOMEM;
}

void shares_visit_rows(const struct share_index *index, const struct frame *frame, share_fn *each,
		       void *context)
{
	const struct unit_set *units = index->diagnosis->units;

	for (size_t i = 0; i < units->count; i++) {
		const struct frame_unit *victim = unit_set_at_in(units, i, frame);

		if (!victim)
			continue;
		frame_for_each_wait(row, frame, victim) {
			struct wait_share *share =
				find_share(index, classify(units, frame, row).key);

			if (share)
				each(share, ns_to_seconds(row->ns), context);
		}
	}
}

void shares_visit_moment(const struct share_index *index, const struct moment *moment,
			 share_fn *each, void *context)
{
	shares_visit_rows(index, moment->slice, each, context);
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		struct wait_share *share = find_share(index, stand_in_key(resource));

		if (share)
			each(share, moment->loads[resource].stand_in, context);
	}
}

int shares_make(struct share_index *index)
{
	const struct unit_set *units = index->diagnosis->units;
	int err = 0;

	for (size_t i = 0; i < units->count && err == 0; i++)
		err = add_rows(index, unit_set_at(units, i));
	for (int resource = 0; resource < WAIT_KINDS && err == 0; resource++)
		err = add_stand_in(index, resource);
	return err;
}

/* Replacing a key cannot fail. */
void shares_reindex(struct share_index *index)
{
	for (uintptr_t i = 0; i < index->diagnosis->shares.count; i++)
		idmap_put(&index->by_key, index->diagnosis->shares.items[i].key, (void *)(i + 1));
}

void share_index_done(struct share_index *index)
{
	idmap_done(&index->by_key);
}

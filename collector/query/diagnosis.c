#include "query/diagnosis.h"

#include <math.h>

#include "base/hash.h"
#include "query/chain.h"
#include "query/ranking.h"

/* The cgroup's file is read up to this long after BPF saw the kill. */
#define OOM_READ_LAG_SECONDS 12

/* Adds up nanoseconds by place, and keeps the place with the most. */
struct places {
	const char *const *names;
	struct idmap sums;
	const struct labels *top;
	uintptr_t most;
	bool failed;
};

static void add_place(struct places *places, const struct labels *site, uint64_t ns)
{
	uint64_t key = hash_seed();
	uintptr_t sum;

	if (ns == 0 || !labels_get(site, places->names[0]))
		return;
	for (size_t name = 0; name < SITE_LABELS_MAX && places->names[name]; name++)
		key = hash_text(key, labels_get(site, places->names[name]));
	sum = (uintptr_t)idmap_get(&places->sums, key) + ns;
	places->failed |= idmap_put(&places->sums, key, (void *)MAX(sum, 1)) < 0;
	if (sum > places->most) {
		places->most = sum;
		places->top = site;
	}
}

static int find_top_site(struct diagnosis *diagnosis, int kind)
{
	const struct wait_words *words = resource_words(kind);
	const struct wait_row *total = &diagnosis->sums.waits[kind];
	struct resource_diagnosis *result = &diagnosis->resources[kind];
	const struct unit_set *units = diagnosis->units;
	struct places places = { words->site_labels };

	if (!words->site_labels[0] || total->ns == 0)
		return 0;
	/* A device's site rows are requests, which nobody need have waited for. */
	for (size_t i = 0; i < units->count && !words->has_devices; i++)
		frame_for_each_site(row, units->frame, unit_set_at(units, i))
			if (row->kind == kind)
				add_place(&places, row->site, row->span_ns);
	if (places.top) {
		/* Site rows have whole spans, of which other kinds' waits may be a part. */
		result->top_site_seconds = result->load.waited * (double)places.most /
					   (double)MAX(total->span_ns, places.most);
	} else {
		for (size_t i = 0; i < units->count; i++)
			frame_for_each_wait(row, units->frame, unit_set_at(units, i))
				if (row->kind == kind)
					add_place(&places, row->site, row->ns);
		result->top_site_seconds = ns_to_seconds(places.most);
	}
	result->top_site = places.top;
	idmap_done(&places.sums);
	return places.failed ? -ENOMEM : 0;
}

/* BPF and the cgroup's file each tell of a kill, and either can miss it or be a frame late. */
static void find_oom_kills(struct diagnosis *diagnosis)
{
	const struct event_row *events = diagnosis->sums.events;
	const struct unit_set *units = diagnosis->units;
	enum event_type type = EVENT_OOM_VICTIM;

	if (events[EVENT_OOM_KILL].count > events[EVENT_OOM_VICTIM].count)
		type = EVENT_OOM_KILL;
	diagnosis->oom_kills = events[type];
	for (size_t i = 0; i < units->count; i++) {
		frame_for_each_event(event, units->frame, unit_set_at(units, i)) {
			if (event->type != type || event->last_ms != events[type].last_ms)
				continue;
			diagnosis->oom_unit = unit_set_at(units, i);
			diagnosis->oom_kills.detail = event->detail;
		}
	}
}

static void find_states(struct diagnosis *diagnosis)
{
	const struct unit_set *units = diagnosis->units;

	diagnosis->is_empty = diagnosis->has_ended = true;
	for (size_t i = 0; i < units->count; i++) {
		const struct frame_unit *unit = unit_set_at(units, i);

		if (unit_has_ended(units->frame, unit))
			continue;
		diagnosis->has_ended = false;
		diagnosis->is_empty &= usage_figure(&unit->usage, USAGE_IS_EMPTY) > 0;
		diagnosis->is_frozen |= usage_figure(&unit->usage, USAGE_IS_FROZEN) > 0;
	}
}

/* Of the two reports of one kill, that of BPF is preferred, as it names the process. */
static bool is_later_kill(const struct event_row *event, const struct event_row *last)
{
	double later;

	if (event->type != EVENT_OOM_KILL && event->type != EVENT_OOM_VICTIM)
		return false;
	if (!last)
		return true;
	later = seconds_between(last->last_ms, event->last_ms);
	if (event->type == last->type)
		return later > 0;
	return later >
	       (event->type == EVENT_OOM_KILL ? OOM_READ_LAG_SECONDS : -OOM_READ_LAG_SECONDS);
}

/* People ask just after an OOM kill, when the container may have been made anew. */
static void find_earlier_oom_kills(struct diagnosis *diagnosis)
{
	const struct frame *usual = diagnosis->evidence.usual;
	const struct unit_set *units = diagnosis->units;

	if (!usual || diagnosis->evidence.is_past || diagnosis->oom_unit)
		return;
	array_for_each(event, &usual->events) {
		uint64_t key;

		if (!is_later_kill(event, diagnosis->earlier_oom_kills))
			continue;
		key = unit_name_key(&usual->units.items[event->link.unit]);
		for (size_t i = 0; i < units->count; i++)
			if (unit_name_key(unit_set_at(units, i)) == key)
				diagnosis->earlier_oom_kills = event;
	}
}

int diagnosis_make_alone(const struct evidence *evidence, const struct unit_set *units,
			 struct diagnosis *ret)
{
	_cleanup_(share_index_done) struct share_index index = { ret };
	int err;

	*ret = (struct diagnosis){ .evidence = *evidence, .units = units };
	unit_set_name(units, ret->name);
	sums_make(evidence->sum, units, &ret->sums);
	blind_spots_find(evidence, units, &ret->sums, &ret->blind_spots);
	find_states(ret);
	find_oom_kills(ret);
	find_earlier_oom_kills(ret);
	for (int resource = 0; resource < WAIT_KINDS; resource++)
		ret->resources[resource] = (struct resource_diagnosis){
			.load = wait_load_of(&ret->sums, &ret->sums, resource),
			.usual_seconds = NAN,
		};
	err = timeline_make(evidence, units, &ret->timeline);
	for (int kind = 0; kind < WAIT_KINDS && err == 0; kind++)
		err = find_top_site(ret, kind);
	if (err == 0)
		err = shares_make(&index);
	if (err == 0)
		err = shares_rank(&index);
	if (err < 0)
		diagnosis_done(ret);
	return err;
}

int diagnosis_make(const struct evidence *evidence, const struct unit_set *units,
		   struct diagnosis *ret)
{
	int err = diagnosis_make_alone(evidence, units, ret);

	if (err == 0)
		err = chain_follow(ret);
	if (err < 0)
		diagnosis_done(ret);
	return err;
}

void diagnosis_done(struct diagnosis *diagnosis)
{
	free(diagnosis->hurts.items);
	free(diagnosis->shares.items);
	timeline_done(&diagnosis->timeline);
	frame_list_done(&diagnosis->readings);
	*diagnosis = (struct diagnosis){};
}

#include "cli/print/json.h"

#include <math.h>
#include <stdio.h>

#include "cli/print/json_events.h"
#include "cli/print/triage_text.h"
#include "encode/snapshot.h"
#include "query/disks.h"
#include "query/resource_use.h"
#include "query/running.h"

#define KEY_SIZE 64

json_t *number_or_null(double number)
{
	return isfinite(number) ? json_real(number) : json_null();
}

json_t *time_to_json(int64_t ms)
{
	return json_real((double)ms / 1000);
}

/* Empties the buffer. */
static json_t *take_text(struct buf *text)
{
	json_t *string = text->failed ? NULL : json_string(text->data ?: "");

	buf_clear(text);
	return string;
}

static json_t *blind_spot_to_json(const struct blind_spot *spot)
{
	struct blind_spots one = { { *spot }, 1 };
	_cleanup_(buf_done) struct buf text = {};

	write_blind_spots(&one, &text);
	return json_pack("{ss? ss so so* so}", "resource",
			 spot->resource < 0 ? NULL : resource_name(spot->resource), "reason",
			 blind_reason_name(spot->reason), "seconds", number_or_null(spot->seconds),
			 "lost_waits", spot->lost ? json_integer((json_int_t)spot->lost) : NULL,
			 "text", take_text(&text));
}

json_t *coverage_to_json(const struct evidence *evidence, const struct blind_spots *spots)
{
	const struct frame *sum = evidence->sum;
	json_auto_t *unmeasured = json_array();

	for (size_t i = 0; i < spots->count; i++)
		if (json_array_append_new(unmeasured, blind_spot_to_json(&spots->items[i])) < 0)
			return NULL;
	return json_pack("{sf so so sO}", "duration_seconds", frame_seconds(sum), "since",
			 time_to_json(sum->start_ms), "until", time_to_json(sum->end_ms),
			 "unmeasured", unmeasured);
}

static json_t *share_to_json(const struct wait_share *share)
{
	const struct labels *labels = share->culprit ? share->culprit->labels : NULL;
	_cleanup_(buf_done) struct buf text = {};
	char name[UNIT_NAME_SIZE];

	write_cause(share, &text);
	return json_pack("{ss ss sf ss* ss? ss* ss* so sb so so}", "resource",
			 resource_name(share->resource), "cause", cause_name(share->finding.cause),
			 "seconds", share->seconds, "culprit", share_culprit_name(share, name),
			 "culprit_id", labels_get(labels, "id"), "culprit_namespace",
			 labels_get(labels, "namespace"), "culprit_pod", labels_get(labels, "pod"),
			 "usual_seconds", number_or_null(share->usual_seconds), "stand_in",
			 share->finding.is_stand_in, "site", labels_to_json(share->finding.site),
			 "text", take_text(&text));
}

static json_t *chain_to_json(const struct diagnosis *diagnosis)
{
	json_auto_t *list = json_array();
	char name[UNIT_NAME_SIZE];
	int err = 0;

	for (size_t at = 0; at < diagnosis->chain_length; at++) {
		json_t *link =
			json_pack("{ss}", "unit", unit_name(diagnosis->chain[at].victim, name));

		err |= json_object_update_new(link, share_to_json(&diagnosis->chain[at]));
		err |= json_array_append_new(list, link);
	}
	return err ? NULL : json_incref(list);
}

static json_t *hurts_to_json(const struct diagnosis *diagnosis)
{
	json_auto_t *list = json_array();
	char name[UNIT_NAME_SIZE];
	int err = 0;

	array_for_each(hurt, &diagnosis->hurts)
		err |= json_array_append_new(
			list, json_pack("{ss ss? ss sf}", "unit", unit_name(hurt->unit, name), "id",
					labels_get(hurt->unit->labels, "id"), "resource",
					resource_name(hurt->resource), "seconds", hurt->seconds));
	return err ? NULL : json_incref(list);
}

json_t *disks_to_json(const struct unit_set *units, const struct frame *usual_frame)
{
	_cleanup_(devices_done) struct devices now = {}, usual = {};
	json_auto_t *list = json_array();
	int err = devices_find(units->frame, units, &now);
	struct sums sums;

	if (usual_frame)
		err |= devices_find(usual_frame, units, &usual);
	array_for_each(device, &now.list)
		err |= json_array_append_new(
			list, json_pack("{ss so so sf so}", "device", device->name, "requests",
					number_or_null(device->requests), "mean_seconds",
					number_or_null(device->seconds / device->requests),
					"max_seconds", device->longest, "usual_mean_seconds",
					number_or_null(devices_latency(&usual, device->name))));
	if (err)
		return NULL;
	sums_make(units->frame, units, &sums);
	return json_pack("{so so sb sO}", "read_bytes",
			 number_or_null(sums_disk_bytes(&sums, USAGE_READ_BYTES)), "written_bytes",
			 number_or_null(sums_disk_bytes(&sums, USAGE_WRITTEN_BYTES)),
			 "requests_are_estimates", now.are_estimates, "devices", list);
}

json_t *resource_use_to_json(const struct unit_set *units)
{
	struct resource_use use;
	struct sums sums;

	sums_make(units->frame, units, &sums);
	use = resource_use_of(&sums);
	return json_pack(
		"{so so so so so}", "working_set_bytes", number_or_null(use.working_set_bytes),
		"memory_limit_bytes", number_or_null(use.memory_limit_bytes), "throttled_share",
		number_or_null(use.throttled_share), "received_bytes",
		number_or_null(use.received_bytes), "sent_bytes", number_or_null(use.sent_bytes));
}

static json_t *running_to_json(const struct diagnosis *diagnosis)
{
	struct efficiency now = efficiency_in(diagnosis->evidence.sum, diagnosis->units);
	struct efficiency usual = efficiency_in(diagnosis->evidence.usual, diagnosis->units);

	return json_pack("{so so so so so sb}", "running_seconds",
			 number_or_null(running_seconds(&diagnosis->sums, diagnosis->units)), "ipc",
			 number_or_null(now.ipc), "usual_ipc", number_or_null(usual.ipc),
			 "misses_per_1000_instructions", number_or_null(now.misses),
			 "usual_misses_per_1000_instructions", number_or_null(usual.misses),
			 "counters_are_estimates", unit_set_counts_are_estimates(diagnosis->units));
}

static json_t *site_to_json(const struct resource_diagnosis *resource, const char *const *names)
{
	json_auto_t *site = NULL;
	int err = 0;

	if (!resource->top_site)
		return json_null();
	site = json_object();
	for (size_t i = 0; i < SITE_LABELS_MAX && names[i]; i++)
		if (labels_get(resource->top_site, names[i]))
			err |= json_object_set_new(
				site, names[i],
				json_string(labels_get(resource->top_site, names[i])));
	err |= json_object_set_new(site, "seconds", number_or_null(resource->top_site_seconds));
	return err ? NULL : json_incref(site);
}

static int set_of_kind(json_t *object, int kind, const char *suffix, json_t *value)
{
	char key[KEY_SIZE];

	snprintf(key, sizeof(key), "%s_%s", resource_name(kind), suffix);
	return json_object_set_new(object, key, value);
}

static int set_kind(json_t *object, const struct diagnosis *diagnosis, int kind)
{
	const char *const *site_labels = wait_kinds[kind]->words->site_labels;
	const struct resource_diagnosis *resource = &diagnosis->resources[kind];
	double seconds = sums_wait_seconds(&diagnosis->sums, kind);
	uint64_t count = wait_row_count(&diagnosis->sums.waits[kind]);
	char key[KEY_SIZE];
	int err = set_of_kind(object, kind, "wait_seconds", number_or_null(seconds));

	err |= set_of_kind(object, kind, "waits",
			   isnan(seconds) ? json_null() : json_integer((json_int_t)count));
	err |= set_of_kind(object, kind, "wait_max_seconds",
			   number_or_null(isnan(seconds) ? NAN : resource->load.longest));
	err |= set_of_kind(object, kind, "wait_p99_seconds",
			   number_or_null(sums_p99_seconds(&diagnosis->sums, kind)));
	err |= set_of_kind(object, kind, "wait_usual_seconds",
			   number_or_null(isnan(seconds) ? NAN : resource->usual_seconds));
	err |= set_of_kind(object, kind, "wait_is_estimate",
			   json_boolean(diagnosis->sums.waits[kind].is_estimate));
	if (!site_labels[0])
		return err;
	snprintf(key, sizeof(key), "top_%s_%s", resource_name(kind), site_labels[0]);
	return err | json_object_set_new(object, key, site_to_json(resource, site_labels));
}

static int set_usage(json_t *object, const struct sums *sums)
{
	static const struct {
		const char *key;
		enum usage_figure figure;
	} amounts[] = {
		{ "cpu_seconds", USAGE_CPU_NS },
		{ "memory_stall_seconds", USAGE_MEMORY_PRESSURE_NS },
		{ "io_stall_seconds", USAGE_IO_PRESSURE_NS },
	};
	double read = ns_to_seconds(sums->frame->usage.measured_ns);
	int err = json_object_set_new(object, "usage_seconds", json_real(read));

	for (size_t i = 0; i < ARRAY_SIZE(amounts); i++) {
		int64_t ns = usage_figure(&sums->usage, amounts[i].figure);

		err |= json_object_set_new(object, amounts[i].key,
					   ns < 0 ? json_null() : json_real(ns_to_seconds(ns)));
	}
	return err;
}

static json_t *trouble_to_json(const struct timeline *timeline)
{
	const struct episode *worst = &timeline->worst;

	if (timeline->episode_count == 0)
		return json_null();
	return json_pack("{so so sb sb sI}", "began", time_to_json(worst->began_ms), "ended",
			 time_to_json(worst->ended_ms), "began_earlier", worst->began_earlier,
			 "goes_on", worst->goes_on, "episodes",
			 (json_int_t)timeline->episode_count);
}

static json_t *rivalry_to_json(const struct rivalry *rivalry)
{
	static const char *const reasons[] = {
		[SUSPICION_THREADS] = "more_threads",
		[SUSPICION_HARM] = "more_harm",
		[SUSPICION_NEWCOMER] = "newcomer",
	};

	if (rivalry->suspicion == SUSPICION_NONE)
		return json_null();
	return json_pack("{ss sf}", "reason", reasons[rivalry->suspicion], "culprit_waited_seconds",
			 rivalry->returned_seconds);
}

static json_t *moment_to_json(const struct moment *moment)
{
	json_auto_t *object = json_pack("{so so}", "since", time_to_json(moment->slice->start_ms),
					"until", time_to_json(moment->slice->end_ms));
	int err = 0;

	for (int kind = 0; kind < WAIT_KINDS; kind++) {
		const struct wait_load *load = &moment->loads[kind];

		err |= set_of_kind(object, kind, "wait_seconds",
				   number_or_null(load->measured > 0 ? load->waited : NAN));
	}
	return err ? NULL : json_incref(object);
}

json_t *diagnosis_to_json(const struct diagnosis *diagnosis)
{
	const struct wait_share *verdict = diagnosis_verdict(diagnosis);
	json_auto_t *ids = json_array(), *causes = json_array(), *timeline = json_array();
	_cleanup_(buf_done) struct buf summary = {}, advice = {};
	json_auto_t *object = NULL;
	int err = 0;

	for (size_t i = 0; i < diagnosis->units->count; i++)
		err |= json_array_append_new(
			ids,
			json_string(labels_get(unit_set_at(diagnosis->units, i)->labels, "id")));
	array_for_each(share, &diagnosis->shares)
		err |= json_array_append_new(causes, share_to_json(share));
	for (size_t i = 0; i < diagnosis->timeline.count; i++)
		err |= json_array_append_new(timeline,
					     moment_to_json(&diagnosis->timeline.moments[i]));
	write_summary(diagnosis, &summary);
	write_advice(diagnosis, &advice);
	object = json_pack("{ss sO so so so so so}", "unit", diagnosis->name, "ids", ids, "summary",
			   take_text(&summary), "advice", take_text(&advice), "verdict",
			   verdict ? share_to_json(verdict) : json_null(), "trouble",
			   trouble_to_json(&diagnosis->timeline), "events",
			   events_to_json(diagnosis));
	err |= json_object_set_new(object, "may_be_hog", rivalry_to_json(&diagnosis->rivalry));
	err |= json_object_update_new(
		object, coverage_to_json(&diagnosis->evidence, &diagnosis->blind_spots));
	err |= set_usage(object, &diagnosis->sums);
	err |= json_object_update_new(object, running_to_json(diagnosis));
	err |= json_object_update_new(object, resource_use_to_json(diagnosis->units));
	err |= json_object_update_new(object,
				      disks_to_json(diagnosis->units, diagnosis->evidence.usual));
	for (int column = 0; column < WAIT_KINDS; column++)
		err |= set_kind(object, diagnosis, wait_kind_in_column(column));
	err |= json_object_set(object, "causes", causes);
	err |= json_object_set_new(object, "chain", chain_to_json(diagnosis));
	if (diagnosis->knows_hurts)
		err |= json_object_set_new(object, "hurts", hurts_to_json(diagnosis));
	err |= json_object_set(object, "timeline", timeline);
	return err ? NULL : json_incref(object);
}

json_t *triage_to_json(const struct triage *triage)
{
	_cleanup_(buf_done) struct buf summary = {};
	json_auto_t *object = NULL;
	int err;

	write_triage_summary(triage, &summary);
	object = json_pack("{so}", "summary", take_text(&summary));
	err = json_object_update_new(object,
				     coverage_to_json(&triage->evidence, &triage->blind_spots));
	return err ? NULL : json_incref(object);
}

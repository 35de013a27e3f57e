#include "cli/verdict.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/reader.h"
#include "cli/window.h"
#include "model/blame.h"
#include "source/locks/metrics.h"
#include "source/sched.h"
#include "source/usage.h"

/* A wait matters when it is at least this share of the window, and of the time that the unit ran.
 */
#define WAIT_OF_WINDOW 0.005
#define WAIT_OF_RUNNING 0.1
/* Waking an idle CPU takes this long at most, so shorter waits matter only in bulk. */
#define WAKE_UP_SECONDS 0.00025
#define BULK_OF_WINDOW 0.2
#define STALL_OF_WINDOW 0.05
#define STARVING_OF_WINDOW 0.5

static double views_sum(const struct unit_views *views, const struct metric *metric,
			const char *label, const char *value)
{
	double sum = NAN;

	for (size_t i = 0; i < views->count; i++) {
		double part = view_sum(&views->items[i], metric, label, value);

		sum = isnan(sum) ? part : sum + fmax(part, 0);
	}
	return sum;
}

static bool is_among(const struct unit_views *views, const char *id)
{
	for (size_t i = 0; i < views->count; i++)
		if (text_equal(labels_get(views->items[i].labels, "id"), id))
			return true;
	return false;
}

static void add_share(struct verdict *verdict, const struct share *share)
{
	struct share *smallest = &verdict->shares[0];

	for (struct share *same = verdict->shares; same < verdict->shares + verdict->share_count;
	     same++) {
		if (text_equal(same->resource, share->resource) &&
		    text_equal(same->cause, share->cause) &&
		    text_equal(same->culprit_id, share->culprit_id)) {
			same->seconds += share->seconds;
			return;
		}
		if (same->seconds < smallest->seconds)
			smallest = same;
	}
	if (verdict->share_count < VERDICT_SHARES_MAX)
		verdict->shares[verdict->share_count++] = *share;
	else if (smallest->seconds < share->seconds)
		*smallest = *share;
}

static void add_blame(struct verdict *verdict, const struct unit_views *views,
		      const struct sample *sample)
{
	const struct labels *labels = sample->own_labels;
	const char *id = labels_get(labels, "culprit_id");
	struct share share = { labels_get(labels, "resource") ?: "",
			       labels_get(labels, "cause") ?: "", .seconds = sample->value };

	if (id && !text_equal(id, "other") && is_among(views, id)) {
		share.cause = "self";
	} else if (!text_equal(id, "other")) {
		share.culprit_id = id;
		share.culprit_namespace = labels_get(labels, "culprit_namespace");
		share.culprit_pod = labels_get(labels, "culprit_pod");
	}
	add_share(verdict, &share);
}

static void add_sample(struct verdict *verdict, const struct unit_views *views,
		       const struct sample *sample)
{
	if (sample->metric == &metric_runqueue_wait)
		verdict->cpu_waits += (double)sample_observations(sample);
	else if (sample->value <= 0)
		return;
	else if (sample->metric == &metric_blame)
		add_blame(verdict, views, sample);
	else if (sample->metric == &metric_lock_caller_wait &&
		 !text_equal(sample_label(sample, "caller"), "other") &&
		 (!verdict->top_caller || sample->value > verdict->top_caller->value))
		verdict->top_caller = sample;
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static bool matters(const struct verdict *verdict, const char *resource)
{
	bool is_cpu = text_equal(resource, "cpu");
	double wait = is_cpu ? verdict->cpu_wait : verdict->lock_wait,
	       seconds = window_seconds(verdict->window);

	if (!(wait >= WAIT_OF_WINDOW * seconds && wait >= WAIT_OF_RUNNING * fmax(verdict->ran, 0)))
		return false;
	return !is_cpu || wait >= WAKE_UP_SECONDS * verdict->cpu_waits ||
	       wait >= BULK_OF_WINDOW * seconds;
}

/* Five neighbours together can outweigh the unit's own threads, though none does alone. */
static double cause_seconds(const struct verdict *verdict, const struct share *share)
{
	double sum = 0;

	for (size_t i = 0; i < verdict->share_count; i++)
		if (text_equal(verdict->shares[i].resource, share->resource) &&
		    text_equal(verdict->shares[i].cause, share->cause))
			sum += verdict->shares[i].seconds;
	return sum;
}

/*
 * The scheduler source may be off, and counts a wait only when it ends, which one that starves does
 * not. The cgroup's files still tell that the unit waits, and whether for its limit.
 */
static struct share cpu_stall_from_files(const struct verdict *verdict)
{
	if (!isnan(verdict->cpu_wait) && !verdict->starves)
		return (struct share){ "cpu", "unknown" };
	if (verdict->throttled >= fmax(verdict->cpu_stall, 0) / 2)
		return (struct share){ "cpu", "quota", .seconds = verdict->throttled };
	return (struct share){ "cpu", "unknown", .seconds = verdict->cpu_stall };
}

static void find_main_cause(struct verdict *verdict)
{
	const struct share stalls[] = {
		cpu_stall_from_files(verdict),
		{ "memory", "unknown", .seconds = verdict->memory_stall },
		{ "io", "unknown", .seconds = verdict->io_stall },
	};
	double heaviest = 0;

	for (const struct share *share = verdict->shares;
	     share < verdict->shares + verdict->share_count; share++) {
		if (matters(verdict, share->resource) && cause_seconds(verdict, share) > heaviest) {
			heaviest = cause_seconds(verdict, share);
			verdict->main = *share;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++) {
		if (stalls[i].seconds >
		    fmax(heaviest, STALL_OF_WINDOW * window_seconds(verdict->window))) {
			heaviest = stalls[i].seconds;
			verdict->main = stalls[i];
		}
	}
	verdict->in_trouble = heaviest > 0;
}

static void name_views(const struct unit_views *views, char out[VIEW_NAME_SIZE])
{
	const struct labels *first = views->items[0].labels;
	const char *pod = labels_get(first, "pod");
	char name[VIEW_NAME_SIZE];

	for (size_t i = 1; i < views->count; i++)
		if (!text_equal(labels_get(views->items[i].labels, "pod"), pod))
			pod = NULL;
	if (views->count == 1) {
		view_name(&views->items[0], out);
		return;
	}
	if (pod)
		snprintf(name, sizeof(name), "%s/%s", labels_get(first, "namespace") ?: "", pod);
	else
		snprintf(name, sizeof(name), "This group of %zu units", views->count);
	text_printable(out, VIEW_NAME_SIZE, name);
}

void verdict_make(const struct batch *window, const struct unit_views *views, struct verdict *ret)
{
	*ret = (struct verdict){
		.window = window,
		.ran = views_sum(views, &metric_cpu, NULL, NULL),
		.cpu_wait = source_is_up(window, "sched")
				    ? fmax(views_sum(views, &metric_runqueue_wait, NULL, NULL), 0)
				    : NAN,
		.lock_wait = source_is_up(window, "locks")
				     ? fmax(views_sum(views, &metric_lock_wait, NULL, NULL), 0)
				     : NAN,
		.throttled = views_sum(views, &metric_throttled, NULL, NULL),
		.cpu_stall = views_sum(views, &metric_pressure, "resource", "cpu"),
		.memory_stall = views_sum(views, &metric_pressure, "resource", "memory"),
		.io_stall = views_sum(views, &metric_pressure, "resource", "io"),
	};
	ret->starves = ret->cpu_stall >= STARVING_OF_WINDOW * window_seconds(window) &&
		       ret->cpu_wait < ret->cpu_stall / 10;
	name_views(views, ret->name);
	for (size_t i = 0; i < views->count; i++)
		view_for_each(sample, &views->items[i])
			add_sample(ret, views, sample);
	qsort(ret->shares, ret->share_count, sizeof(ret->shares[0]), compare_shares);
	find_main_cause(ret);
}

const char *share_culprit(const struct verdict *verdict, const struct share *share,
			  char out[VIEW_NAME_SIZE])
{
	if (!share->culprit_id)
		return NULL;
	return view_name_of_id(verdict->window, share->culprit_id, share->culprit_namespace,
			       share->culprit_pod, out);
}

const char *share_describe(const struct verdict *verdict, const struct share *share,
			   char out[VIEW_NAME_SIZE])
{
	char room[VIEW_NAME_SIZE];
	const char *culprit = share_culprit(verdict, share, room), *words = "unknown";

	if (text_equal(share->cause, "neighbour"))
		words = culprit ? "neighbour " : "other neighbours";
	else if (text_equal(share->cause, "system"))
		words = culprit ? "the host's " : "the host";
	else if (text_equal(share->cause, "self"))
		words = "its own threads";
	else if (text_equal(share->cause, "quota"))
		words = "its CPU limit";
	snprintf(out, VIEW_NAME_SIZE, "%s%.480s", words, culprit ?: "");
	return out;
}

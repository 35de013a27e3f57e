#include "cli/print/explanation.h"

#include <math.h>

#include "base/text.h"
#include "cli/print/sparklines.h"
#include "cli/print/work_text.h"
#include "query/running.h"

#define BARS_MAX 8
#define BAR_WIDTH 20
#define RESOURCE_WIDTH_MIN 6
#define CAUSE_WIDTH_MIN 12
/* Of a line with a bar, all but its resource and its cause. */
#define BAR_LINE_WIDTH (2 + 2 + BAR_WIDTH + 9 + 7)
#define SMALLEST_SHARE 0.005
/* Where more than this separates a reading of the usage from the range, the text says so. */
#define READING_SLACK 0.25
/* Fewer waits than this have no 99th percentile but the longest. */
#define TAIL_MIN_WAITS 100

struct bar {
	int resource;
	double seconds;
	char cause[UNIT_NAME_SIZE + 64];
};

struct bars {
	struct bar items[BARS_MAX + WAIT_KINDS];
	size_t count;
	bool has[WAIT_KINDS];
	double total_seconds;
};

static struct bar *add_bar(struct bars *bars, int resource, double seconds)
{
	bars->has[resource] = true;
	bars->items[bars->count] = (struct bar){ resource, seconds };
	return &bars->items[bars->count++];
}

static void add_share_bar(struct bars *bars, const struct wait_share *share)
{
	struct bar *bar = add_bar(bars, share->resource, share->seconds);
	_cleanup_(buf_done) struct buf cause = {};

	write_cause(share, &cause);
	buf_add_text(&cause, share->finding.is_stand_in ? " (stand-in)" : "");
	text_printable(bar->cause, sizeof(bar->cause), cause.data ?: "");
}

static const char *minor_cause(const struct diagnosis *diagnosis, int resource)
{
	const struct wait_load *load = &diagnosis->resources[resource].load;

	if (load->stand_in > load->waited)
		return "some pressure (stand-in)";
	if (ns_to_seconds(diagnosis->sums.quota_ns[resource]) >= load->waited / 2)
		return "mostly its limit";
	return resource_is_ordinary(&diagnosis->resources[resource]) ? "normal work"
								     : "minor waits";
}

/* Only trouble has culprits. Any other resource has one bar, or none if it is negligible. */
static void choose_bars(const struct diagnosis *diagnosis, struct bars *bars)
{
	array_for_each(share, &diagnosis->shares)
		bars->total_seconds += share->seconds;
	array_for_each(share, &diagnosis->shares)
		if (diagnosis->resources[share->resource].in_trouble &&
		    (!bars->has[share->resource] ||
		     (bars->count < BARS_MAX &&
		      share->seconds >= SMALLEST_SHARE * bars->total_seconds)))
			add_share_bar(bars, share);
	for (int resource = 0; resource < WAIT_KINDS; resource++) {
		const struct wait_load *load = &diagnosis->resources[resource].load;
		double seconds = load->waited + load->stand_in;

		if (!bars->has[resource] && wait_is_heavy(seconds, load->seconds, 0))
			strcpy(add_bar(bars, resource, seconds)->cause,
			       minor_cause(diagnosis, resource));
	}
}

static void write_bars(const struct bars *bars, size_t width, struct buf *out)
{
	size_t resource_width = RESOURCE_WIDTH_MIN, cause_width = 0, rest;

	for (const struct bar *bar = bars->items; bar < bars->items + bars->count; bar++) {
		resource_width =
			MAX(resource_width, strlen(resource_words(bar->resource)->column) + 2);
		cause_width = MAX(cause_width, text_width(bar->cause));
	}
	rest = BAR_LINE_WIDTH + resource_width;
	cause_width = MIN(cause_width, MAX(width, rest + CAUSE_WIDTH_MIN) - rest);
	buf_add_text(out, bars->count ? "\n" : "");
	for (const struct bar *bar = bars->items; bar < bars->items + bars->count; bar++) {
		long filled = MAX(lround(bar->seconds / bars->total_seconds * BAR_WIDTH), 1);
		const char *block = locale_is_utf8() ? "\u2588" : "#";
		char room[sizeof(bar->cause)];
		const char *cause = shorten(room, sizeof(room), bar->cause, cause_width);

		buf_printf(out, "  %-*s%s%*s  ", (int)resource_width,
			   resource_words(bar->resource)->column, cause,
			   (int)(cause_width - text_width(cause)), "");
		for (int cell = 0; cell < BAR_WIDTH; cell++)
			buf_add_text(out, cell < filled ? block : " ");
		buf_printf(out, "%9s%7s\n", SECONDS(bar->seconds),
			   PERCENT(bar->seconds / bars->total_seconds));
	}
}

static void write_running(const struct diagnosis *diagnosis, struct buf *text)
{
	const struct frame *sum = diagnosis->evidence.sum;
	const struct event_row *started = &diagnosis->sums.events[EVENT_STARTED];
	const struct event_row *ended = &diagnosis->sums.events[EVENT_ENDED];
	double seconds = frame_seconds(sum), read = ns_to_seconds(sum->usage.measured_ns);
	double cpus = sums_usage_rate(&diagnosis->sums, USAGE_CPU_NS);
	double running = running_seconds(&diagnosis->sums, diagnosis->units);

	buf_add_text(text, isnan(cpus) ? "Measured for " : "In ");
	write_time_covered(&diagnosis->evidence, text);
	if (isnan(cpus))
		buf_add_text(text, ". ");
	else if (cpus == 0)
		buf_add_text(text, " it did not run. ");
	else if (ns_to_seconds(sum->prorated_ns) > READING_SLACK * seconds)
		buf_printf(text,
			   " it ran for about %s, going by readings that reach beyond the range. ",
			   SECONDS(running));
	else if (fabs(read - seconds) > READING_SLACK * seconds)
		buf_printf(text, " it ran for about %s, going by a reading of %s. ",
			   SECONDS(running), SPAN(read));
	else
		buf_printf(text, " it ran for %s. ", SECONDS(running));
	if (started->count == 1)
		buf_printf(text, "It started at %s. ", TIME(started->last_ms, sum->start_ms));
	else if (started->count > 1)
		buf_printf(text, "It started %llu times, last at %s. ",
			   (unsigned long long)started->count,
			   TIME(started->last_ms, sum->start_ms));
	if (diagnosis->has_ended && diagnosis->in_trouble)
		buf_printf(text, "It ended at %s. ", TIME(ended->last_ms, sum->start_ms));
}

static void write_usual(const struct resource_diagnosis *resource, struct buf *text)
{
	if (resource->usual_seconds == 0)
		buf_add_text(text, " (usually none)");
	else if (!isnan(resource->usual_seconds))
		buf_printf(text, " (usually %s)", SECONDS(resource->usual_seconds));
}

static void write_waits(const struct diagnosis *diagnosis, int kind, struct buf *text)
{
	const struct resource_diagnosis *resource = &diagnosis->resources[kind];
	const struct wait_words *words = wait_kinds[kind]->words;
	const struct wait_load *load = &resource->load;
	uint64_t count = wait_row_count(&diagnosis->sums.waits[kind]);
	bool is_estimate = diagnosis->sums.waits[kind].is_estimate;
	double p99 = sums_p99_seconds(&diagnosis->sums, kind);

	buf_printf(text, "It waited %s%s for %s", is_estimate ? "about " : "",
		   SECONDS(load->waited), words->object);
	write_usual(resource, text);
	if (resource->top_site) {
		buf_add_text(text, ", most of all ");
		write_site(kind, resource->top_site, text);
	}
	buf_add_text(text, ". ");
	if (is_estimate)
		buf_add_text(text,
			     "That is an estimate: it had so many waits that they were sampled. ");
	if (!resource->in_trouble && load->costly < load->waited / 2)
		buf_printf(text, "These waits took %s on average, as is normal %s. ",
			   SECONDS(load->waited / (double)count), words->ordinary_reason);
	if (load->longest == 0)
		return;
	if (count == 0) {
		buf_printf(text, "The longest wait had not ended after %s. ",
			   SECONDS(load->longest));
		return;
	}
	buf_printf(text, "The longest wait took %s", SECONDS(load->longest));
	if (count >= TAIL_MIN_WAITS && p99 < load->longest)
		buf_printf(text, "; 99%% took %s or less", SECONDS(p99));
	buf_add_text(text, ". ");
}

static void write_stand_in(const struct diagnosis *diagnosis, int number, struct buf *text)
{
	const struct resource_diagnosis *resource = &diagnosis->resources[number];

	buf_printf(text, "Its cgroup shows %s pressure for %s", resource_words(number)->column,
		   SECONDS(resource->load.stand_in));
	if (resource->load.measured == 0)
		write_usual(resource, text);
	else if (kind_saw_all(&diagnosis->sums, number))
		buf_add_text(text, " more, from a wait that has not ended");
	else if (resource->load.waited > 0)
		buf_add_text(text, " more");
	buf_add_text(text, ". ");
}

static void write_why_first(const struct diagnosis *diagnosis, struct buf *text)
{
	const struct wait_share *first = diagnosis->shares.items, *longest = first + 1;

	if (first->rise_seconds > 0)
		buf_add_text(text,
			     "The first bar is not the longest, but it is the one that rose. ");
	else if (diagnosis->resources[first->resource].is_at_limit)
		buf_add_text(text, "It used all that its limit allows, so without the others it "
				   "would only wait longer for that. ");
	else if (longest->finding.is_endless && resource_words(longest->resource)->may_be_parking)
		buf_add_text(
			text,
			"The longest bar may be idle threads, since none of its waits ended. ");
	else if (longest->costly_seconds < first->costly_seconds)
		buf_add_text(text, "The longest bar is mostly the short waits of normal work. ");
}

static void write_figures(const struct diagnosis *diagnosis, const struct bars *bars,
			  struct buf *text)
{
	bool is_told[WAIT_KINDS] = {}, has_stand_in = false;

	write_running(diagnosis, text);
	for (const struct bar *bar = bars->items; bar < bars->items + bars->count; bar++) {
		const struct wait_load *load = &diagnosis->resources[bar->resource].load;
		double least = SMALLEST_SHARE * bars->total_seconds;

		if (TAKE(is_told[bar->resource], true))
			continue;
		if (load->waited > 0 && load->waited >= fmin(least, load->stand_in))
			write_waits(diagnosis, bar->resource, text);
		if (load->stand_in > 0 && load->stand_in >= fmin(least, load->waited)) {
			write_stand_in(diagnosis, bar->resource, text);
			has_stand_in = true;
		}
	}
	if (has_stand_in)
		buf_add_text(text,
			     "Pressure is an average over the CPUs, and only a stand-in for the "
			     "time that threads waited. ");
	if (diagnosis->accomplices > 0)
		buf_printf(text, "The %zu culprits together caused %s. ",
			   diagnosis->accomplices + 1, SECONDS(diagnosis->verdict_seconds));
	else if (diagnosis->in_trouble && bars->count > 1 &&
		 bars->items[1].seconds > bars->items[0].seconds)
		write_why_first(diagnosis, text);
}

void write_explanation(const struct diagnosis *diagnosis, size_t width, struct buf *out)
{
	_cleanup_(buf_done) struct buf text = {}, advice = {};
	struct bars bars = {};

	choose_bars(diagnosis, &bars);
	write_summary(diagnosis, &text);
	write_paragraph(&text, width, out);
	write_rivalry(diagnosis, &text);
	write_episodes(diagnosis, &text);
	write_paragraph(&text, width, out);
	write_figures(diagnosis, &bars, &text);
	write_paragraph(&text, width, out);
	write_bars(&bars, width, out);
	write_sparklines(diagnosis, bars.has, width, out);
	write_disks(diagnosis, &text);
	write_resource_use(diagnosis, &text);
	write_efficiency(diagnosis, &text);
	write_paragraph(&text, width, out);
	write_advice(diagnosis, &advice);
	out->failed |= advice.failed;
	if (advice.size > 0)
		buf_printf(&text, "What to try: %s", advice.data);
	write_paragraph(&text, width, out);
}

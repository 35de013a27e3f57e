#include "tests/unit/scene.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/print/explanation.h"
#include "cli/print/json.h"
#include "query/hurts.h"

static struct {
	ARRAY(struct frame *) frames;
	struct slices slices, earlier;
	ARRAY(struct labels *) labels;
	struct frame *sum;
	struct evidence range;
	struct unit_set units;
	struct diagnosis diagnosis;
	struct buf text;
	char name[UNIT_NAME_SIZE];
} scene;

int scene_set_up(_unused_ void **state)
{
	scene = (typeof(scene)){};
	return setenv("TZ", "UTC", 1) ?: setenv("LC_ALL", "C", 1);
}

int scene_tear_down(_unused_ void **state)
{
	diagnosis_done(&scene.diagnosis);
	unit_set_done(&scene.units);
	array_for_each(frame, &scene.frames)
		frame_unref(*frame);
	array_for_each(labels, &scene.labels)
		labels_unref(*labels);
	free(scene.frames.items);
	slices_done(&scene.slices);
	slices_done(&scene.earlier);
	free(scene.labels.items);
	buf_done(&scene.text);
	return 0;
}

#define append(array, item)                                         \
	({                                                          \
		typeof((array)->items) slot_ = array_append(array); \
		if (!slot_)                                         \
			abort();                                    \
		*slot_ = (item);                                    \
	})

struct labels *scene_labels(const char *const *words)
{
	struct label items[8];
	size_t count = 0;

	for (; words[0] && words[1]; words += 2)
		items[count++] = (struct label){ words[0], words[1] };
	return append(&scene.labels, labels_new(items, count));
}

struct frame *scene_keep(struct frame *frame)
{
	return append(&scene.frames, frame);
}

struct frame *scene_frame(double from_seconds, double seconds)
{
	struct frame *frame = scene_keep(frame_new());

	frame->start_ms = SCENE_START_MS + llround(from_seconds * 1000);
	frame->end_ms = frame->start_ms + llround(seconds * 1000);
	frame->duration_ns = frame->usage.measured_ns = llround(seconds * 1e9);
	for (int kind = 0; kind < WAIT_KINDS; kind++)
		frame->kinds[kind].measured_ns = frame->duration_ns;
	frame->lists_all_units = true;
	return frame;
}

void scene_usage(struct frame *frame, uint32_t unit, enum usage_figure figure, double value)
{
	frame->units.items[unit].usage.has |= 1U << figure;
	frame->units.items[unit].usage.figures[figure] = llround(value);
}

uint32_t scene_unit(struct frame *frame, struct labels *labels, double cpus)
{
	uint32_t unit = frame_add_unit(
		frame, &(struct frame_unit){ .kind = UNIT_CONTAINER, .labels = labels });

	for (int figure = 0; figure < USAGE_AMOUNTS; figure++)
		scene_usage(frame, unit, figure, 0);
	scene_usage(frame, unit, USAGE_CPU_NS, cpus * (double)frame->duration_ns);
	return unit;
}

uint32_t scene_container(struct frame *frame, const char *name, double cpus)
{
	char id[UNIT_NAME_SIZE];

	snprintf(id, sizeof(id), "/box/%s.scope", name);
	return scene_unit(frame, LABELS("id", id, "container", name), cpus);
}

void scene_waits(struct frame *frame, struct wait_row row, double seconds, uint64_t count)
{
	const struct wait_kind *kind = wait_kinds[row.kind];
	size_t bucket = 0;

	while (bucket < kind->bound_count && seconds / (double)count > kind->bounds_seconds[bucket])
		bucket++;
	row.ns = llround(seconds * 1e9);
	row.span_ns = MAX(row.span_ns, row.ns);
	row.max_ns = row.span_ns / count;
	row.buckets[bucket] = count;
	frame_add_wait(frame, &row);
}

static void blame(struct frame *frame, struct wait_row row, double seconds, double each)
{
	row.cause = CAUSE_NEIGHBOUR;
	if (row.culprit == row.link.unit) {
		row.cause = CAUSE_SELF;
		row.culprit = FRAME_NONE;
	}
	scene_waits(frame, row, seconds, llround(seconds / each));
}

void scene_blame(struct frame *frame, uint32_t victim, int kind, uint32_t culprit,
		 struct labels *site, double seconds)
{
	blame(frame, (struct wait_row){ { victim }, kind, .culprit = culprit, site }, seconds,
	      0.01);
}

void scene_wait_for_cpu(struct frame *frame, uint32_t victim, uint32_t culprit, double seconds,
			double each)
{
	blame(frame, (struct wait_row){ { victim }, WAIT_KIND_sched, .culprit = culprit }, seconds,
	      each);
}

struct frame *scene_server_frame(double from, double seconds, double hogged)
{
	struct frame *frame = scene_frame(from, seconds);
	uint32_t db = scene_container(frame, "db", 0.6);
	uint32_t client = scene_container(frame, "client", 0.3);

	scene_wait_for_cpu(frame, db, client, 0.3 * seconds, 40e-6);
	scene_wait_for_cpu(frame, client, db, 0.3 * seconds, 40e-6);
	if (hogged > 0)
		scene_wait_for_cpu(frame, db, scene_container(frame, "hog", 0.5), hogged, 3e-3);
	return frame;
}

void scene_requests(struct frame *frame, uint32_t unit, const char *device, double count,
		    double each_seconds)
{
	frame_add_site(frame, &(struct site_row){ { unit },
						  WAIT_KIND_io,
						  LABELS("device", device),
						  llround(count * each_seconds * 1e9),
						  llround(2 * each_seconds * 1e9),
						  count });
}

void scene_event(struct frame *frame, uint32_t unit, enum event_type type, double at_seconds)
{
	int64_t ms = SCENE_START_MS + llround(at_seconds * 1000);

	frame_add_event(frame, &(struct event_row){ { unit }, type, 1, ms, ms });
}

struct evidence *scene_add_slice(struct frame *slice)
{
	if (!scene.sum)
		scene.sum = scene_keep(frame_new());
	assert_int_equal(frame_add(scene.sum, slice), 0);
	assert_int_equal(slices_add_frame(slice, &scene.slices), 0);
	scene.range = (struct evidence){
		.sum = scene.sum,
		.slices = scene.slices.list.items,
		.slice_count = scene.slices.list.count,
		.is_past = true,
		.since_ms = scene.sum->start_ms,
		.until_ms = scene.sum->end_ms,
		.now_ms = scene.sum->end_ms,
	};
	return &scene.range;
}

void scene_look_back(struct evidence *evidence, struct frame *const *earlier, size_t count)
{
	slices_done(&scene.earlier);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(slices_add_frame(earlier[i], &scene.earlier), 0);
	evidence->earlier = scene.earlier.list.items;
	evidence->earlier_count = count;
}

const struct diagnosis *scene_diagnose(const struct evidence *evidence, const char *name)
{
	struct error error;

	diagnosis_done(&scene.diagnosis);
	unit_set_done(&scene.units);
	if (unit_lookup(evidence->sum, name, &scene.units, &error) < 0)
		fail_msg("%s", error.text);
	assert_int_equal(diagnosis_make(evidence, &scene.units, &scene.diagnosis), 0);
	assert_int_equal(hurts_find(&scene.diagnosis), 0);
	return &scene.diagnosis;
}

const char *scene_explain(const struct diagnosis *diagnosis)
{
	_cleanup_(buf_done) struct buf lines = {};

	write_explanation(diagnosis, 80, &lines);
	buf_clear(&scene.text);
	for (const char *line = lines.data; *line; line = strchr(line, '\n') + 1)
		assert_in_range(strcspn(line, "\n"), 0, 80);
	for (const char *word = lines.data; *word; word += strspn(word, " \n")) {
		buf_printf(&scene.text, "%.*s ", (int)strcspn(word, " \n"), word);
		word += strcspn(word, " \n");
	}
	return scene.text.data;
}

const char *scene_why(const struct evidence *evidence, const char *name)
{
	return scene_explain(scene_diagnose(evidence, name));
}

const char *scene_json(const struct evidence *evidence, const char *name, const char *key)
{
	json_auto_t *document = diagnosis_to_json(scene_diagnose(evidence, name));
	_cleanup_free_ char *text =
		json_dumps(json_object_get(document, key),
			   JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(6));

	assert_non_null(text);
	buf_clear(&scene.text);
	for (char *quote = text; (quote = strchr(quote, '"'));)
		*quote = '\'';
	buf_add_text(&scene.text, text);
	return scene.text.data;
}

const char *scene_culprit(const struct diagnosis *diagnosis)
{
	const struct wait_share *verdict = diagnosis_verdict(diagnosis);

	return verdict && verdict->culprit ? unit_name(verdict->culprit, scene.name) : "";
}

void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in: %s", part, text);
}

void assert_lacks(const char *text, const char *part)
{
	if (strstr(text, part))
		fail_msg("\"%s\" is in: %s", part, text);
}

void assert_starts_with(const char *text, const char *part)
{
	if (!text_after(text, part))
		fail_msg("\"%s\" does not start: %s", part, text);
}

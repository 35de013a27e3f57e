/* Slices: frames that are packed, and unpacked whole or for some units. */
#include "tests/unit/scene.h"

#include <stdio.h>

#include "tests/unit/history_helpers.h"

#define CROWD 1000

/* `first` waits for `second`, and `third` for itself. */
static struct frame *busy_frame(const char *name_of_second)
{
	struct frame *frame = scene_frame(0, 10);
	uint32_t first = scene_container(frame, "first", 1);
	uint32_t second =
		scene_unit(frame, LABELS("id", "/second", "container", name_of_second), 1);
	uint32_t third = scene_container(frame, "third", 1);

	scene_usage(frame, first, USAGE_THROTTLED_NS, -1);
	scene_wait_for_cpu(frame, first, second, 3, 1e-3);
	scene_wait_for_cpu(frame, third, third, 1, 1e-3);
	scene_blame(frame, second, WAIT_KIND_io, third, LABELS("device", "sda"), 2);
	scene_requests(frame, first, "sda", 10, 1e-3);
	scene_event(frame, first, EVENT_OOM_KILL, 5);
	frame_add_count(frame, &(struct count_row){ { first }, LABELS("event", "cycles"), 5.5 });
	return frame;
}

static struct frame *pack_and_unpack(struct slices *slices, struct frame *frame,
				     const struct unit_set *units)
{
	assert_int_equal(slices_add_frame(frame, slices), 0);
	return scene_keep(slice_unpack(slices->list.items[slices->list.count - 1], units));
}

static void test_a_whole_slice_is_its_frame(_unused_ void **state)
{
	_cleanup_(slices_done) struct slices slices = {};
	struct frame *frame = busy_frame("hog"), *empty = scene_frame(10, 10);

	assert_frames_equal(frame, pack_and_unpack(&slices, frame, NULL));
	assert_frames_equal(empty, pack_and_unpack(&slices, empty, NULL));
}

static void test_a_unit_comes_with_the_names_of_its_culprits(_unused_ void **state)
{
	_cleanup_(slices_done) struct slices slices = { .drops_details = true };
	struct frame *frame = busy_frame("hog");
	const struct frame *part =
		pack_and_unpack(&slices, frame, &(struct unit_set){ frame, &(uint32_t){ 0 }, 1 });
	const struct frame_unit *culprit = &part->units.items[part->waits.items[0].culprit];

	assert_true(part->units.count == 2 && part->waits.count == 1 && part->events.count == 1);
	assert_true(part->sites.count == 0 && part->counts.count == 0);
	assert_int_equal(part->waits.items[0].ns, 3e9);
	assert_string_equal(labels_get(culprit->labels, "container"), "hog");
	assert_int_equal(culprit->usage.has, 0);
}

static void test_equal_names_are_kept_once_and_only_while_needed(_unused_ void **state)
{
	_cleanup_(slices_done) struct slices slices = {};
	const struct frame *old = pack_and_unpack(&slices, busy_frame("old"), NULL);
	const struct frame *new = pack_and_unpack(&slices, busy_frame("new"), NULL);
	size_t count = slices.labels.count;
	struct frame *brief = frame_new();

	assert_ptr_equal(new->units.items[0].labels, old->units.items[0].labels);
	assert_string_equal(labels_get(new->units.items[1].labels, "container"), "new");

	frame_add_unit(brief, &(struct frame_unit){
				      .labels = labels_new(&(struct label){ "id", "/brief" }, 1) });
	labels_unref(brief->units.items[0].labels);
	assert_int_equal(slices_add_frame(brief, &slices), 0);
	frame_unref(brief);
	assert_int_equal(slices.labels.count, count + 1);
	while (slices.list.count > 0)
		slices_drop_oldest(&slices);
	assert_int_equal(slices.labels.count, count);
}

static void test_a_slice_takes_a_quarter_of_its_frame(_unused_ void **state)
{
	_cleanup_(slices_done) struct slices slices = {};
	struct frame *frame = scene_frame(0, 10);
	char name[16];

	for (uint32_t unit = 0; unit < CROWD; unit++) {
		snprintf(name, sizeof(name), "app%u", unit);
		scene_container(frame, name, 0.5);
	}
	for (uint32_t row = 0; row < 8 * CROWD; row++)
		scene_wait_for_cpu(frame, row / 8, row % CROWD, 0.1, 1e-3);
	frame_drop_row_index(frame);
	assert_int_equal(slices_add_frame(frame, &slices), 0);
	assert_in_range(slice_size(slices.list.items[0]), 1, frame_size(frame) / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_a_whole_slice_is_its_frame),
		SCENE_TEST(test_a_unit_comes_with_the_names_of_its_culprits),
		SCENE_TEST(test_equal_names_are_kept_once_and_only_while_needed),
		SCENE_TEST(test_a_slice_takes_a_quarter_of_its_frame),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a slice of a past range keeps. */
#include "tests/unit/scene.h"

#include "cli/slice.h"

static struct frame *busy_frame(const char *name_of_second)
{
	struct frame *frame = scene_frame(0, 10);
	uint32_t first = scene_container(frame, "first", 1);
	uint32_t second =
		scene_unit(frame, LABELS("id", "/second", "container", name_of_second), 1);

	scene_wait_for_cpu(frame, first, second, 3, 1e-3);
	scene_requests(frame, first, "sda", 10, 1e-3);
	frame_add_count(frame, &(struct count_row){ { first }, LABELS("event", "cycles"), 5 });
	return frame;
}

static void test_only_equal_names_are_shared(_unused_ void **state)
{
	struct frame *sum = busy_frame("old"), *slice = busy_frame("new");

	slice_share_names(slice, sum);
	assert_ptr_equal(slice->units.items[0].labels, sum->units.items[0].labels);
	assert_string_equal(labels_get(slice->units.items[1].labels, "container"), "new");
}

static void test_the_diagnosis_needs_no_details(_unused_ void **state)
{
	struct frame *slice = busy_frame("hog");
	const struct evidence *range = scene_add_slice(slice);
	const char *before = scene_why(range, "first");
	size_t size = frame_size(slice);

	slice_drop_details(slice, true);
	assert_true(slice->sites.count == 0 && slice->counts.count == 1);
	slice_drop_details(slice, false);
	assert_true(slice->counts.count == 0 && frame_size(slice) < size);
	assert_contains(before, "because of neighbour hog");
	assert_string_equal(scene_why(range, "first"), before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_only_equal_names_are_shared),
		SCENE_TEST(test_the_diagnosis_needs_no_details),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

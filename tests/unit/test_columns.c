/* Which columns `stat` and `top` have. */
#include "tests/unit/scene.h"

#include <string.h>

#include "cli/print/stat_table.h"
#include "cli/top/columns.h"

static struct frame *calm_frame(void)
{
	struct frame *frame = scene_frame(0, 2);

	scene_container(frame, "db", 0.5);
	scene_blame(frame, 0, WAIT_KIND_mutex, 0, NULL, 0.01);
	return frame;
}

static struct frame *disk_frame(void)
{
	struct frame *frame = calm_frame();

	scene_blame(frame, 0, WAIT_KIND_io, 0, NULL, 1);
	scene_usage(frame, 0, USAGE_READ_BYTES, 4 << 20);
	scene_requests(frame, 0, "vda", 100, 0.01);
	scene_requests(frame, 0, "vdb", 2, 0.05);
	return frame;
}

static struct frame *troubled_frame(void)
{
	struct frame *frame = disk_frame();

	for (int kind = 0; kind < WAIT_KINDS; kind++)
		scene_blame(frame, 0, kind, 0, NULL, kind == WAIT_KIND_blocked ? 3 : 0.5);
	return frame;
}

static char *stat_text(const struct frame *frame)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_int_equal(print_stat_table(scene_diagnose(LIVE(frame), NULL)->units, 80, out), 0);
	fclose(out);
	for (const char *line = text; *line; line = strchr(line, '\n') + 1)
		assert_in_range(strcspn(line, "\n"), 0, 80);
	return text;
}

static void test_stat_has_no_column_for_what_nobody_waits_for(_unused_ void **state)
{
	_cleanup_free_ char *text = stat_text(calm_frame());

	assert_string_equal(text, "UNIT    CPU  THROTTLED  CPU WAIT  LOCK WAIT  MEMORY\n"
				  "db    50.0%          0         0          0       -\n");
}

static void test_stat_shows_every_kind_and_the_devices(_unused_ void **state)
{
	static const char *const parts[] = { "MEMORY  BLOCKED WAIT  I/O WAIT",
					     "MEMORY WAIT",
					     "FLOCK WAIT",
					     "MUTEX WAIT",
					     "IRQ WAIT",
					     "WRITTEN",
					     "4.00 MiB",
					     "vda          100      10.0 ms      20.0 ms\n" };
	_cleanup_free_ char *text = stat_text(troubled_frame());

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		assert_contains(text, parts[i]);
}

static void assert_titles(struct frame *frame, enum column sort, int width, const char *expected)
{
	_cleanup_(top_model_done) struct top_model model = { .sort = sort };
	_cleanup_(buf_done) struct buf titles = {};
	char title[COLUMN_TITLE_SIZE];
	struct column_widths widths;
	int used;

	assert_int_equal(top_model_show(&model, frame), 0);
	widths = columns_fit(&model, width);
	used = widths.name + 1 + widths.trend + 1 + widths.culprit;
	for (int column = 0; column < FIGURE_COLUMNS; column++) {
		if (widths.figures[column] == 0)
			continue;
		buf_printf(&titles, "%s ", column_title(column, title));
		used += widths.figures[column] + 1;
	}
	assert_string_equal(titles.data, expected);
	assert_int_equal(used, width - 1);
}

static void test_top_shows_what_matters_as_room_allows(_unused_ void **state)
{
	assert_titles(calm_frame(), COLUMN_CPU, 80, "CPU IPC MISS/s CPUWAIT LOCKWAIT ");
	assert_titles(calm_frame(), COLUMN_LATENCY, 80, "CPU IPC MISS/s CPUWAIT LOCKWAIT LATENCY ");
	assert_titles(disk_frame(), COLUMN_CPU, 80, "CPU CPUWAIT LOCKWAIT IOWAIT DISK/s LATENCY ");
	assert_titles(troubled_frame(), COLUMN_CPU, 80, "CPU CPUWAIT LOCKWAIT IOWAIT BLOCKEDWAIT ");
	assert_titles(troubled_frame(), COLUMN_CPU, 160,
		      "CPU IPC MISS/s CPUWAIT LOCKWAIT IOWAIT MEMORYWAIT FLOCKWAIT MUTEXWAIT "
		      "IRQWAIT BLOCKEDWAIT DISK/s LATENCY ");
}

static void test_top_has_bytes_each_second_and_the_slowest_device(_unused_ void **state)
{
	struct frame *frame = disk_frame();
	const struct unit_set *units = scene_diagnose(LIVE(frame), "db")->units;

	frame->kinds[WAIT_KIND_io].measured_ns /= 2;
	assert_float_equal(column_figure(COLUMN_DISK, units, frame), (4 << 20), 1);
	assert_float_equal(column_figure(COLUMN_LATENCY, units, frame), 0.05, 1e-6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(test_stat_has_no_column_for_what_nobody_waits_for),
		SCENE_TEST(test_stat_shows_every_kind_and_the_devices),
		SCENE_TEST(test_top_shows_what_matters_as_room_allows),
		SCENE_TEST(test_top_has_bytes_each_second_and_the_slowest_device),
	};

	return cmocka_run_group_tests_name("columns", tests, NULL, NULL);
}

#include "config_helpers.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"

static char directory[] = "/tmp/cgmeter-config-XXXXXX";
static struct config *loaded[512];
static size_t loaded_count;

int scratch_enter(_unused_ void **state)
{
	return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int kind,
			_unused_ struct FTW *walk)
{
	return remove(path);
}

int scratch_leave(_unused_ void **state)
{
	while (loaded_count)
		config_free(loaded[--loaded_count]);
	return nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void write_bytes(const char *path, const void *data, size_t size)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	assert_int_equal(fwrite(data, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}

const char *write_text(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
	return path;
}

const struct config *load_flags(const struct config_flags *flags)
{
	struct error error;

	assert_true(loaded_count < ARRAY_SIZE(loaded));
	if (config_load(flags, &loaded[loaded_count], &error) < 0)
		fail_msg("refused: %s", error.text);
	return loaded[loaded_count++];
}

const struct config *load_text(const char *text)
{
	return load_flags(FLAGS(.file = write_text("c.yaml", text)));
}

const char *assert_flags_refused(const struct config_flags *flags, const char *message)
{
	static struct error error;
	struct config *config = NULL;

	if (config_load(flags, &config, &error) >= 0)
		fail_msg("accepted, instead of: %s", message);
	if (!strstr(error.text, message))
		fail_msg("got:\n%s\ninstead of:\n%s", error.text, message);
	assert_null(config);
	return error.text;
}

const char *assert_refused(const char *text, const char *message)
{
	return assert_flags_refused(FLAGS(.file = write_text("c.yaml", text)), message);
}

void assert_all_refused(const struct refusal *rows, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_refused(rows[i].text, rows[i].message);
}

void assert_groups(const struct group_list *groups, const char *expected)
{
	_cleanup_(buf_done) struct buf text = { 0 };

	for (size_t i = 0; i < groups->count; i++)
		for (size_t j = 0; j < groups->items[i].count; j++)
			buf_printf(&text, "%s%s",
				   j   ? " "
				   : i ? " | "
				       : "",
				   groups->items[i].items[j]);
	assert_string_equal(text.data ?: "", expected);
}

void assert_list(const struct string_list *list, const char *expected)
{
	struct string_list group = *list;

	assert_groups(&(struct group_list){ &group, 1 }, expected);
}

void assert_pairs(const struct pair_list *pairs, const char *expected)
{
	_cleanup_(buf_done) struct buf text = { 0 };

	for (size_t i = 0; i < pairs->count; i++)
		buf_printf(&text, "%s%s=%s", i ? " " : "", pairs->items[i].name,
			   pairs->items[i].value);
	assert_string_equal(text.data ?: "", expected);
}

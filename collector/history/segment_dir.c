#include "history/segment_dir.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "history/codec.h"

#define NAME_FORMAT "%s-%06" PRIu32 "-%013" PRId64 ".db"

const struct tier tiers[TIERS] = {
	{ "1s", 1000, MS_PER_HOUR, 10 * MS_PER_MINUTE, 10 },
	{ "10s", 10000, 24 * MS_PER_HOUR, 30 * MS_PER_MINUTE, 15 },
	{ "1m", MS_PER_MINUTE, INT64_MAX, 3 * MS_PER_HOUR, 35 },
	{ "1h", MS_PER_HOUR, INT64_MAX, 6 * MS_PER_HOUR, 40 },
};

const char *segment_path(char out[PATH_MAX], const char *dir, const struct segment_file *file)
{
	snprintf(out, PATH_MAX, "%s/" NAME_FORMAT, dir, tiers[file->tier].name, file->run,
		 file->start_ms);
	return out;
}

int segment_unlink(const char *path)
{
	char beside[PATH_MAX + 4];

	if (unlink(path) < 0 && errno != ENOENT)
		return -errno;
	snprintf(beside, sizeof(beside), "%s-wal", path);
	unlink(beside);
	snprintf(beside, sizeof(beside), "%s-shm", path);
	unlink(beside);
	return 0;
}

static enum segment_part parse_name(const char *name, struct segment_file *file)
{
	const char *rest = strchr(name, '-');
	char canonical[64], *end;

	if (!rest)
		return SEGMENT_FOREIGN;
	file->run = strtoul(rest + 1, &end, 10);
	file->start_ms = *end == '-' ? strtoll(end + 1, NULL, 10) : -1;
	if (file->run >= INT32_MAX || file->start_ms < 0 || file->start_ms > TIME_MAX_MS)
		return SEGMENT_FOREIGN;
	for (file->tier = 0; file->tier < TIERS; file->tier++) {
		snprintf(canonical, sizeof(canonical), NAME_FORMAT, tiers[file->tier].name,
			 file->run, file->start_ms);
		rest = text_after(name, canonical);
		if (text_equal(rest, ""))
			return SEGMENT_DATABASE;
		if (text_equal(rest, "-wal") || text_equal(rest, "-shm"))
			return SEGMENT_LOG;
		if (rest && text_after(rest, SEGMENT_DRAFT_SUFFIX))
			return SEGMENT_DRAFT;
	}
	return SEGMENT_FOREIGN;
}

int segment_dir_list(const char *dir, segment_dir_fn *each, void *context)
{
	_cleanup_(closedirp) DIR *stream = opendir(dir);
	const struct dirent *entry;
	int err = 0;

	if (!stream)
		return -errno;
	while (err == 0 && (entry = readdir(stream))) {
		struct segment_file file = {};

		if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
			err = each(entry->d_name, parse_name(entry->d_name, &file), &file, context);
	}
	return err;
}

int segment_file_compare(const void *a, const void *b)
{
	const struct segment_file *left = a, *right = b;

	if (left->tier != right->tier)
		return left->tier < right->tier ? -1 : 1;
	if (left->run != right->run)
		return left->run < right->run ? -1 : 1;
	return (left->start_ms > right->start_ms) - (left->start_ms < right->start_ms);
}

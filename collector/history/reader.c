/*
 * A reading lists the frames of the files that may matter, lets cover.c choose among them, and
 * unpacks those straight into the slices. It keeps one file of each tier open at a time.
 */
#include "history/history.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "config/config.h"
#include "history/codec.h"
#include "history/cover.h"

/* The agent makes the slices for its commands, and a range can hold any number of units. */
#define SLICE_BYTES_MAX (16UL << 20)
/* About what the labels of a pod's container take. */
#define UNIT_NAMES_BYTES 1024UL

/* When one agent takes over from another, their first and last frames overlap by less. */
#define HANDOVER_MS 2000

struct history_reader {
	char *path;
	bool is_recording;
	struct error damage;
};

struct listed_file {
	struct segment_file id;
	struct time_range span; /* of its frames; empty if it was not listed */
};

struct open_file {
	const struct listed_file *file;
	struct segment_reader *segment; /* NULL if it cannot be read */
	struct dictionary names;
};

struct reading {
	struct history_reader *reader;
	ARRAY(struct listed_file) files;
	frame_entries entries[TIERS];
	struct open_file open[TIERS];

	int64_t step_ms, slice_number;
	struct frame *slice;
	frame_fn *each;
	void *context;
	int stopped_with; /* what `each` returned */
};

const char *history_dir(const struct config *config, char out[PATH_MAX])
{
	if (!config->history.enabled || (!config->history.dir && !config->spool.dir))
		return NULL;
	if (config->history.dir)
		snprintf(out, PATH_MAX, "%s", config->history.dir);
	else
		snprintf(out, PATH_MAX, "%s/history", config->spool.dir);
	return out;
}

static int fail(const struct history_reader *reader, int err, struct error *error)
{
	return error_set(error, err, "cannot read %s: %s", reader->path, segment_strerror(err));
}

static int check_path(struct history_reader *reader)
{
	_cleanup_(segment_reader_freep) struct segment_reader *segment = NULL;
	struct stat status;

	if (stat(reader->path, &status) < 0)
		return -errno;
	reader->is_recording = !S_ISDIR(status.st_mode);
	if (reader->is_recording)
		return segment_open(reader->path, &segment);
	return faccessat(AT_FDCWD, reader->path, R_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

int history_reader_open(const char *path, struct history_reader **ret, struct error *error)
{
	_cleanup_(history_reader_freep) struct history_reader *reader = calloc(1, sizeof(*reader));
	int err;

	if (reader)
		reader->path = strdup(path);
	if (!reader || !reader->path)
		return error_no_memory(error);
	err = check_path(reader);
	if (err < 0)
		return fail(reader, err, error);
	*ret = TAKE_PTR(reader);
	return 0;
}

void history_reader_free(struct history_reader *reader)
{
	if (reader)
		free(reader->path);
	free(reader);
}

const char *history_damage(const struct history_reader *reader)
{
	return reader->damage.text[0] ? reader->damage.text : NULL;
}

static const char *path_of(const struct reading *reading, const struct listed_file *file,
			   char out[PATH_MAX])
{
	const struct history_reader *reader = reading->reader;

	return reader->is_recording ? reader->path : segment_path(out, reader->path, &file->id);
}

/* Notes what is the file's own fault, and returns the errors that end the reading. */
static int tolerate(struct reading *reading, const struct listed_file *file, int err)
{
	char path[PATH_MAX];

	if (err == 0 || (err == -ENOENT && !reading->reader->is_recording))
		return 0; /* it has expired meanwhile */
	if (err == -ENOMEM || err == -EMFILE || err == -ENFILE)
		return err;
	if (err == -EMEDIUMTYPE)
		err = -EBADMSG;
	if (!history_damage(reading->reader))
		error_format(&reading->reader->damage,
			     "some or all of %s was skipped, so frames may be missing: %s",
			     path_of(reading, file, path), segment_strerror(err));
	return 0;
}

static void close_file(struct open_file *open)
{
	segment_reader_free(open->segment);
	dictionary_done(&open->names);
	*open = (struct open_file){};
}

static void reading_done(struct reading *reading)
{
	for (int tier = 0; tier < TIERS; tier++) {
		close_file(&reading->open[tier]);
		free(reading->entries[tier].items);
	}
	free(reading->files.items);
	frame_unref(reading->slice);
}

static int add_file(_unused_ const char *name, enum segment_part part,
		    const struct segment_file *id, void *context)
{
	struct reading *reading = context;
	struct listed_file *file;

	if (part != SEGMENT_DATABASE)
		return 0;
	file = array_append(&reading->files);
	if (!file)
		return -ENOMEM;
	*file = (struct listed_file){ *id, { INT64_MAX, 0 } };
	return 0;
}

static void widen(struct time_range *span, int64_t since_ms, int64_t until_ms)
{
	span->since_ms = MIN(span->since_ms, since_ms);
	span->until_ms = MAX(span->until_ms, until_ms);
}

static int list_file(struct reading *reading, struct listed_file *file)
{
	_cleanup_(segment_reader_freep) struct segment_reader *segment = NULL;
	frame_entries *entries = &reading->entries[file->id.tier];
	uint32_t first = entries->count;
	char path[PATH_MAX];
	int err = segment_open(path_of(reading, file, path), &segment);

	err = err ?: segment_list(segment, entries);
	for (uint32_t i = first; i < entries->count; i++) {
		struct frame_entry *entry = &entries->items[i];

		entry->file = file - reading->files.items;
		widen(&file->span, entry->start_ms, MAX(entry->end_ms, entry->start_ms + 1));
	}
	return tolerate(reading, file, err);
}

/* A file ends where the next of its run begins, and by its span at the latest. */
static int64_t latest_end_ms(const struct reading *reading, const struct listed_file *file)
{
	const struct listed_file *next = file + 1;

	if (next < reading->files.items + reading->files.count && next->id.tier == file->id.tier &&
	    next->id.run == file->id.run)
		return next->id.start_ms;
	return file->id.start_ms + tiers[file->id.tier].file_span_ms + MS_PER_HOUR;
}

static int list_frames(struct reading *reading, struct time_range range)
{
	const struct history_reader *reader = reading->reader;
	int err;

	if (reader->is_recording) {
		err = add_file(NULL, SEGMENT_DATABASE, &(struct segment_file){}, reading);
		return err ?: list_file(reading, reading->files.items);
	}
	err = segment_dir_list(reader->path, add_file, reading);
	if (err < 0 || reading->files.count == 0)
		return err;
	qsort(reading->files.items, reading->files.count, sizeof(struct listed_file),
	      segment_file_compare);
	array_for_each(file, &reading->files)
		if (err == 0 && file->id.start_ms <= range.until_ms &&
		    latest_end_ms(reading, file) >= range.since_ms)
			err = list_file(reading, file);
	return err;
}

int history_extent(struct history_reader *reader, struct time_range *ret, struct error *error)
{
	_cleanup_(reading_done) struct reading reading = { reader };
	int err = list_frames(&reading, (struct time_range){ 0, TIME_MAX_MS });
	struct time_range extent = { INT64_MAX, 0 };

	if (err < 0)
		return fail(reader, err, error);
	array_for_each(file, &reading.files)
		widen(&extent, file->span.since_ms, file->span.until_ms);
	if (extent.until_ms == 0 && history_damage(reader))
		return error_set(error, -ENODATA, "%s", history_damage(reader));
	if (extent.until_ms == 0)
		return error_set(error, -ENODATA, "%s holds no frames", reader->path);
	*ret = extent;
	return 0;
}

static bool hides(const struct listed_file *later, const struct frame_entry *entry)
{
	int64_t overlap_ms = MIN(entry->end_ms, later->span.until_ms) -
			     MAX(entry->start_ms, later->span.since_ms);

	return overlap_ms > MIN(HANDOVER_MS, (entry->end_ms - entry->start_ms) / 2);
}

static void drop_hidden(struct reading *reading, const struct listed_file *file,
			const struct listed_file *later)
{
	frame_entries *entries = &reading->entries[file->id.tier];
	uint32_t kept = 0;

	array_for_each(entry, entries)
		if (&reading->files.items[entry->file] != file || !hides(later, entry))
			entries->items[kept++] = *entry;
	entries->count = kept;
}

/* Where the clock was set back, two runs have frames for the same times. The later run's count. */
static void drop_repeated_times(struct reading *reading)
{
	array_for_each(file, &reading->files)
		array_for_each(later, &reading->files)
			if (later->id.run > file->id.run &&
			    later->span.since_ms < file->span.until_ms &&
			    later->span.until_ms > file->span.since_ms)
				drop_hidden(reading, file, later);
}

static bool lacks_names(const struct name *name)
{
	return !name->is_missing && name->is_unit && name->kind > UNIT_AGENT &&
	       labels_count(name->labels) <= 1;
}

/* Gives each unit that has only its id the next names that `later` has for it. */
static int take_later_names(struct dictionary *names, const struct dictionary *later)
{
	_cleanup_(idmap_done) struct idmap named = {};
	bool is_lacking = false;

	for (uint32_t i = later->list.count; i-- > 0;) {
		struct name *name = &later->list.items[i];

		if (!name->is_missing && name->is_unit && labels_count(name->labels) > 1 &&
		    idmap_put(&named, name->key, name) < 0)
			return -ENOMEM;
	}
	array_for_each(name, &names->list) {
		const struct name *full = lacks_names(name) ? idmap_get(&named, name->key) : NULL;

		if (full) {
			labels_unref(TAKE(name->labels, labels_ref(full->labels)));
			labels_unref(TAKE(name->info, labels_ref(full->info)));
		}
		is_lacking |= lacks_names(name);
	}
	return is_lacking;
}

static int load_file(struct reading *reading, const struct listed_file *file,
		     struct open_file *open)
{
	char path[PATH_MAX];
	int err;

	close_file(open);
	open->file = file;
	err = segment_open(path_of(reading, file, path), &open->segment);
	return tolerate(reading, file, err ?: segment_read_names(open->segment, &open->names));
}

static int open_file(struct reading *reading, const struct listed_file *file,
		     struct open_file *open)
{
	_cleanup_(close_file) struct open_file next = {};
	int result = load_file(reading, file, open);

	result = result ?: take_later_names(&open->names, &open->names);
	if (result <= 0 || file + 1 == reading->files.items + reading->files.count ||
	    file[1].id.tier != file->id.tier)
		return MIN(result, 0);
	result = load_file(reading, file + 1, &next);
	result = result ?: take_later_names(&open->names, &next.names);
	return MIN(result, 0);
}

static int end_slice(struct reading *reading)
{
	_cleanup_(frame_unrefp) struct frame *slice = TAKE_PTR(reading->slice);

	if (slice && slice->end_ms != 0) {
		frame_drop_row_index(slice);
		reading->stopped_with = MIN(reading->each(slice, reading->context), 0);
	}
	return reading->stopped_with < 0 ? -ECANCELED : 0;
}

static bool is_full(const struct frame *slice)
{
	return slice && frame_size(slice) + slice->units.count * UNIT_NAMES_BYTES > SLICE_BYTES_MAX;
}

static int take_frame(const struct frame_entry *entry, void *context)
{
	struct reading *reading = context;
	const struct listed_file *file = &reading->files.items[entry->file];
	struct open_file *open = &reading->open[file->id.tier];
	int64_t number = reading->slice_number + 1;
	int err = 0;

	if (reading->step_ms > 0)
		number = frame_entry_middle(entry) / reading->step_ms;
	if (TAKE(reading->slice_number, number) != number || is_full(reading->slice))
		err = end_slice(reading);
	if (err == 0 && open->file != file)
		err = open_file(reading, file, open);
	if (err < 0 || !open->segment)
		return err ?: -EBADMSG;
	if (!reading->slice)
		reading->slice = frame_new();
	if (!reading->slice)
		return -ENOMEM;
	err = segment_read_frame(open->segment, entry, &open->names, reading->slice);
	if (err < 0)
		return tolerate(reading, file, err) ?: -EBADMSG;
	return 0;
}

int history_read(struct history_reader *reader, struct time_range range, int64_t step_ms,
		 frame_fn *each, void *context, struct error *error)
{
	_cleanup_(reading_done) struct reading reading = { reader, .each = each,
							   .context = context };
	unsigned int coarsest = 0;
	int64_t period_ms;
	int err;

	range.since_ms = MIN(MAX(range.since_ms, 0), TIME_MAX_MS);
	range.until_ms = MIN(MAX(range.until_ms, 0), TIME_MAX_MS);
	if (range.until_ms <= range.since_ms)
		return 0;
	while (coarsest + 1 < TIERS && tiers[coarsest + 1].period_ms <= step_ms)
		coarsest++;
	/* Slices of whole periods are all equally long. */
	period_ms = tiers[coarsest].period_ms;
	reading.step_ms = step_ms;
	if (step_ms > period_ms && step_ms < TIME_MAX_MS)
		reading.step_ms = (step_ms + period_ms / 2) / period_ms * period_ms;

	err = list_frames(&reading, range);
	drop_repeated_times(&reading);
	err = err ?: cover_range(reading.entries, range, coarsest, take_frame, &reading);
	err = err ?: end_slice(&reading);
	if (reading.stopped_with < 0)
		return reading.stopped_with;
	return err < 0 ? fail(reader, err, error) : 0;
}

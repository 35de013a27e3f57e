/*
 * One SQLite file of frames: a recording, or a part of the history.
 *
 * This is format 1. Later releases read it, which the fixture history-v1 holds them to. The file's
 * application_id is 0x63676d68, and its user_version is the format. It has two tables:
 *
 *   frames   id, counting from 1; start_ms, end_ms, duration_ns; parity, the XOR of those four;
 *            data, a Frame. The index `times` repeats all but data.
 *   names    first, the number of the row's first name; data, a Names
 *
 * Each `data` is one Zstandard frame, with its size and checksum, around a message of
 * proto/frame.proto of at most 32 MiB. Units, sites and stacks stand once in `names`, and frames
 * refer to them by number.
 */
#pragma once

#include <sqlite3.h>

#include "base/buf.h"
#include "base/error.h"
#include "history/dictionary.h"

#define SEGMENT_APPLICATION_ID 1667722600 /* "cgmh" */
#define SEGMENT_VERSION 1
#define SEGMENT_PAGE_SIZE 2048

#define SEGMENT_NAMES_TABLE "CREATE TABLE names(first INTEGER PRIMARY KEY, data BLOB)"
#define SEGMENT_FRAMES_TABLE                                                             \
	"CREATE TABLE frames(id INTEGER PRIMARY KEY, start_ms INTEGER, end_ms INTEGER, " \
	"duration_ns INTEGER, parity INTEGER, data BLOB)"
#define SEGMENT_FRAMES_INDEX \
	"CREATE INDEX times ON frames(id, start_ms, end_ms, duration_ns, parity)"

/* A row of `frames`, without its data. */
struct frame_entry {
	int64_t id, start_ms, end_ms;
	uint64_t duration_ns;
	uint32_t file; /* for whoever lists several files */
};

typedef ARRAY(struct frame_entry) frame_entries;

static inline int64_t frame_entry_parity(const struct frame_entry *entry)
{
	return entry->id ^ entry->start_ms ^ entry->end_ms ^ (int64_t)entry->duration_ns;
}

/* The errno for a result of SQLite's: -EBADMSG for damage, -ENOSPC for a full disk. */
int segment_errno(sqlite3 *db, int result);

struct segment_writer;

/*
 * Makes a file that others can read while it grows. It is whole after each commit, and the
 * write-ahead log is moved into it whenever that has grown to `log_size`.
 */
int segment_create_live(const char *path, uint64_t log_size, struct segment_writer **ret);
/* Fills an empty file. It is whole only after segment_finish(). */
int segment_create_draft(const char *path, struct segment_writer **ret);
/* Packs a frame for segment_commit(). Returns how many bytes that will store. */
ssize_t segment_prepare(struct segment_writer *writer, const struct frame *frame);
int segment_commit(struct segment_writer *writer);
/* The names that the file has. */
uint32_t segment_name_count(const struct segment_writer *writer);
/* See dictionary_limit_units(). */
void segment_limit_units(struct segment_writer *writer, size_t max);
int segment_finish(struct segment_writer *writer);
void segment_writer_free(struct segment_writer *writer);
DEFINE_CLEANUP(struct segment_writer *, segment_writer_free)
/* Moves the log that a killed writer left into the file. */
void segment_recover(const char *path);

struct segment_reader;

/* -EMEDIUMTYPE: not a file of ours; -EPROTONOSUPPORT: of a later version; -EBADMSG: damaged. */
int segment_open(const char *path, struct segment_reader **ret);
/* Those three in words, or strerror(). */
const char *segment_strerror(int err);
void segment_reader_free(struct segment_reader *reader);
DEFINE_CLEANUP(struct segment_reader *, segment_reader_free)
/* Appends an entry for each frame. With -EBADMSG it has appended all that are left. */
int segment_list(struct segment_reader *reader, frame_entries *entries);
/* Has the names of all frames that were listed before. With -EBADMSG it has all that are left. */
int segment_read_names(struct segment_reader *reader, struct dictionary *names);
/* Adds a frame to the sum; with -EBADMSG, nothing. */
int segment_read_frame(struct segment_reader *reader, const struct frame_entry *entry,
		       const struct dictionary *names, struct frame *sum);

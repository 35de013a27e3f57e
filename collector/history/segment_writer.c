#include "history/segment.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <zstd.h>

#include "base/clock.h"
#include "history/codec.h"
#include "history/segment_dir.h"

#define COMPRESSION_LEVEL 4
/* Setting up a compressor costs as much as a small frame, so it is kept for the next short one. */
#define KEPT_COMPRESSOR_MAX (512 * 1024UL)
#define SHORT_FRAME_NS (2 * NS_PER_SECOND)

struct segment_writer {
	sqlite3 *db;
	sqlite3_stmt *insert_names, *insert_frame;
	bool is_draft;		 /* all of it is one transaction */
	struct dictionary names; /* its list has those that are not stored yet */
	int64_t frames_stored;
	ZSTD_CCtx *compressor; /* may be NULL */
	/* What was prepared. */
	struct frame_entry entry;
	struct buf packed_names, packed_frame;
};

int segment_errno(sqlite3 *db, int result)
{
	switch (result & 0xff) {
	case SQLITE_OK:
	case SQLITE_ROW:
	case SQLITE_DONE:
		return 0;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_BUSY:
	case SQLITE_PROTOCOL:
		return -EAGAIN;
	case SQLITE_READONLY:
	case SQLITE_PERM:
		return -EACCES;
	case SQLITE_IOERR:
	case SQLITE_CANTOPEN:
		return sqlite3_system_errno(db) ? -sqlite3_system_errno(db) : -EIO;
	default:
		return -EBADMSG;
	}
}

static int execute(sqlite3 *db, const char *sql)
{
	return segment_errno(db, sqlite3_exec(db, sql, NULL, NULL, NULL));
}

static int connect_to(const char *path, sqlite3 **db)
{
	char relative[PATH_MAX + 2];
	int result;

	/* SQLite gives a meaning to names that start with "file:" or ":". */
	snprintf(relative, sizeof(relative), "%s%s", path[0] != '/' ? "./" : "", path);
	result = sqlite3_open_v2(relative, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	return segment_errno(*db, result);
}

static int create_tables(sqlite3 *db)
{
	char sql[512];

	snprintf(
		sql, sizeof(sql),
		"PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
		"PRAGMA application_id = %d; PRAGMA user_version = %d; %s; %s; %s; COMMIT",
		SEGMENT_PAGE_SIZE, SEGMENT_APPLICATION_ID, SEGMENT_VERSION, SEGMENT_NAMES_TABLE,
		SEGMENT_FRAMES_TABLE, SEGMENT_FRAMES_INDEX);
	return execute(db, sql);
}

static int prepare_statements(struct segment_writer *writer)
{
	int result = sqlite3_prepare_v2(writer->db, "INSERT INTO names VALUES (?, ?)", -1,
					&writer->insert_names, NULL);

	if (result == SQLITE_OK)
		result = sqlite3_prepare_v2(writer->db,
					    "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)", -1,
					    &writer->insert_frame, NULL);
	return segment_errno(writer->db, result);
}

/* It appears with its tables, so a reader never takes a new file for a damaged one. */
static int create_empty(const char *path)
{
	char draft[PATH_MAX];
	sqlite3 *db = NULL;
	int fd, err;

	snprintf(draft, sizeof(draft), "%s" SEGMENT_DRAFT_SUFFIX, path);
	/* SQLite gives its other files the mode of this one. */
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	close(fd);
	err = connect_to(draft, &db);
	err = err ?: create_tables(db);
	err = err ?: execute(db, "PRAGMA journal_mode = WAL");
	sqlite3_close(db);
	if (err == 0 && rename(draft, path) < 0)
		err = -errno;
	if (err < 0)
		segment_unlink(draft);
	return err;
}

int segment_create_live(const char *path, uint64_t log_size, struct segment_writer **ret)
{
	_cleanup_(segment_writer_freep) struct segment_writer *writer = calloc(1, sizeof(*writer));
	char sql[256];
	int err;

	if (!writer)
		return -ENOMEM;
	/* A commit then costs no fsync(), and a power cut no more than the last commits. */
	snprintf(sql, sizeof(sql),
		 "PRAGMA synchronous = NORMAL; PRAGMA cache_size = 32;"
		 "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d",
		 (int)(log_size / SEGMENT_PAGE_SIZE), (int)(2 * log_size));
	err = create_empty(path);
	err = err ?: connect_to(path, &writer->db);
	if (err == 0)
		sqlite3_busy_timeout(writer->db, 1000);
	err = err ?: execute(writer->db, sql);
	err = err ?: prepare_statements(writer);
	if (err < 0)
		return err;
	*ret = TAKE_PTR(writer);
	return 0;
}

int segment_create_draft(const char *path, struct segment_writer **ret)
{
	_cleanup_(segment_writer_freep) struct segment_writer *writer = calloc(1, sizeof(*writer));
	int err = writer ? connect_to(path, &writer->db) : -ENOMEM;

	err = err ?: create_tables(writer->db);
	err = err ?: prepare_statements(writer);
	err = err ?: execute(writer->db, "PRAGMA synchronous = NORMAL; BEGIN");
	if (err < 0)
		return err;
	writer->is_draft = true;
	*ret = TAKE_PTR(writer);
	return 0;
}

static int compress_into(ZSTD_CCtx *compressor, const struct buf *message, struct buf *out)
{
	size_t size = ZSTD_compressBound(message->size);
	char *room = buf_reserve(out, size);

	if (message->failed || !room || !compressor)
		return -ENOMEM;
	if (message->size > MESSAGE_SIZE_MAX)
		return -EFBIG;
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
	size = ZSTD_compress2(compressor, room, size, message->data, message->size);
	if (ZSTD_isError(size))
		return -ENOMEM;
	buf_commit(out, size);
	return 0;
}

ssize_t segment_prepare(struct segment_writer *writer, const struct frame *frame)
{
	_cleanup_(buf_done) struct buf message = {};
	int err;

	buf_clear(&writer->packed_frame);
	buf_done(&writer->packed_names);
	writer->entry = (struct frame_entry){ writer->frames_stored + 1,
					      MIN(frame->start_ms, frame->end_ms), frame->end_ms,
					      frame->duration_ns };
	writer->compressor = writer->compressor ?: ZSTD_createCCtx();
	frame_pack(frame, &writer->names, false, &message);
	err = compress_into(writer->compressor, &message, &writer->packed_frame);
	if (err == 0 && writer->names.list.count > 0) {
		_cleanup_free_ Stored__Names *names = dictionary_pack(&writer->names);

		if (!names)
			return -ENOMEM;
		buf_clear(&message);
		message_append(&message, &names->base);
		err = compress_into(writer->compressor, &message, &writer->packed_names);
	}
	if (frame->duration_ns > SHORT_FRAME_NS ||
	    ZSTD_sizeof_CCtx(writer->compressor) > KEPT_COMPRESSOR_MAX)
		ZSTD_freeCCtx(TAKE_PTR(writer->compressor));
	return err < 0 ? err : (ssize_t)(writer->packed_frame.size + writer->packed_names.size);
}

/* The data is the last parameter. */
static int insert(sqlite3_stmt *statement, const int64_t *numbers, int count,
		  const struct buf *data)
{
	int err;

	for (int i = 0; i < count; i++)
		sqlite3_bind_int64(statement, i + 1, numbers[i]);
	sqlite3_bind_blob64(statement, count + 1, data->data, data->size, SQLITE_STATIC);
	err = segment_errno(sqlite3_db_handle(statement), sqlite3_step(statement));
	sqlite3_reset(statement);
	sqlite3_clear_bindings(statement);
	return err;
}

int segment_commit(struct segment_writer *writer)
{
	const struct frame_entry *entry = &writer->entry;
	const int64_t first = writer->names.dropped + 1;
	const int64_t times[] = { entry->id, entry->start_ms, entry->end_ms,
				  (int64_t)entry->duration_ns, frame_entry_parity(entry) };
	bool has_names = writer->packed_names.size > 0;
	bool needs_transaction = has_names && !writer->is_draft;
	int err = needs_transaction ? execute(writer->db, "BEGIN") : 0;

	if (err == 0 && has_names)
		err = insert(writer->insert_names, &first, 1, &writer->packed_names);
	if (err == 0)
		err = insert(writer->insert_frame, times, ARRAY_SIZE(times), &writer->packed_frame);
	if (err == 0 && needs_transaction)
		err = execute(writer->db, "COMMIT");
	if (err < 0) {
		execute(writer->db, "ROLLBACK");
		return err;
	}
	dictionary_drop(&writer->names);
	buf_done(&writer->packed_names);
	buf_done(&writer->packed_frame);
	writer->frames_stored++;
	return 0;
}

uint32_t segment_name_count(const struct segment_writer *writer)
{
	return writer->names.dropped + writer->names.list.count;
}

void segment_limit_units(struct segment_writer *writer, size_t max)
{
	dictionary_limit_units(&writer->names, max);
}

int segment_finish(struct segment_writer *writer)
{
	return execute(writer->db, "COMMIT");
}

/* Closing does this too, but only if no reader has the file open. */
static void empty_log(sqlite3 *db)
{
	sqlite3_busy_timeout(db, 100);
	execute(db, "PRAGMA wal_checkpoint(TRUNCATE)");
}

void segment_writer_free(struct segment_writer *writer)
{
	if (!writer)
		return;
	sqlite3_finalize(writer->insert_names);
	sqlite3_finalize(writer->insert_frame);
	if (writer->db && !writer->is_draft)
		empty_log(writer->db);
	sqlite3_close(writer->db);
	ZSTD_freeCCtx(writer->compressor);
	dictionary_done(&writer->names);
	buf_done(&writer->packed_names);
	buf_done(&writer->packed_frame);
	free(writer);
}

void segment_recover(const char *path)
{
	sqlite3 *db = NULL;

	if (connect_to(path, &db) == 0)
		empty_log(db);
	sqlite3_close(db);
}

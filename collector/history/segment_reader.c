/*
 * The file may come from anywhere, so nothing in it is run and all in it is bounded. Each statement
 * is a transaction of its own, so a slow reader never holds up a writer's checkpoint.
 *
 * Only SQLite may open the file: in the agent, close() would drop the writer's POSIX locks.
 */
#include "history/segment.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/text.h"
#include "history/codec.h"

#define NAMES_SIZE_MAX (256 << 20)
#define FRAMES_MAX (4 << 20)
/* After this many unreadable rows, the rest of a table is given up. */
#define FAILURES_MAX 20000
#define TIMES "SELECT id, start_ms, end_ms, duration_ns, parity FROM frames "

struct segment_reader {
	sqlite3 *db;
	sqlite3_stmt *select_frame;
	ZSTD_DCtx *decompressor;
	struct buf message;
};

DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)

const char *segment_strerror(int err)
{
	switch (err) {
	case -EMEDIUMTYPE:
		return "it is not a file of `cgmeter record` or of the history";
	case -EPROTONOSUPPORT:
		return "a later version of cgmeter wrote it";
	case -EBADMSG:
		return "it is damaged or incomplete";
	default:
		return strerror(-err);
	}
}

static int prepare(struct segment_reader *reader, const char *sql, sqlite3_stmt **ret)
{
	return segment_errno(reader->db, sqlite3_prepare_v2(reader->db, sql, -1, ret, NULL));
}

/* Returns 1 with a row, and 0 at the end. */
static int step(sqlite3_stmt *statement)
{
	int result = sqlite3_step(statement);

	return result == SQLITE_ROW ? 1 : segment_errno(sqlite3_db_handle(statement), result);
}

static int step_with(sqlite3_stmt *statement, int64_t parameter)
{
	sqlite3_reset(statement);
	sqlite3_bind_int64(statement, 1, parameter);
	return step(statement);
}

/* A bad sector is damage too. */
static bool is_damage(int err)
{
	return err == -EBADMSG || err == -EIO;
}

static int select_number(struct segment_reader *reader, const char *sql, int64_t *ret)
{
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
	int err = prepare(reader, sql, &statement);

	err = err ?: step(statement);
	*ret = err > 0 ? sqlite3_column_int64(statement, 0) : 0;
	if (err < 0 && sqlite3_errcode(reader->db) == SQLITE_NOTADB)
		return -EMEDIUMTYPE;
	return MIN(err, 0);
}

static int check_format(struct segment_reader *reader)
{
	int64_t number;
	int err = select_number(reader, "PRAGMA application_id", &number);

	if (err < 0 || number != SEGMENT_APPLICATION_ID)
		return err ?: -EMEDIUMTYPE;
	err = select_number(reader, "PRAGMA user_version", &number);
	if (err < 0 || number > SEGMENT_VERSION)
		return err ?: -EPROTONOSUPPORT;
	/* So they are plain tables: no views, and no columns that are computed. */
	err = select_number(
		reader,
		"SELECT count(DISTINCT sql) FROM sqlite_schema WHERE sql IN ('" SEGMENT_NAMES_TABLE
		"', '" SEGMENT_FRAMES_TABLE "', '" SEGMENT_FRAMES_INDEX "')",
		&number);
	if (err < 0 || number != 3)
		return err ?: -EBADMSG;
	return 0;
}

/* A file without a log has no writer. As immutable, it is read without making files beside it. */
static void make_uri(const char *path, struct buf *uri)
{
	char log[PATH_MAX + 4];

	buf_add_text(uri, path[0] == '/' ? "file://" : "file:./");
	for (const char *at = path; *at; at++)
		buf_printf(uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
	snprintf(log, sizeof(log), "%s-wal", path);
	if (access(log, F_OK) < 0)
		buf_add_text(uri, "?immutable=1");
}

static int connect_to(struct segment_reader *reader, const char *path)
{
	_cleanup_(buf_done) struct buf uri = {};
	int result;

	make_uri(path, &uri);
	if (uri.failed)
		return -ENOMEM;
	result =
		sqlite3_open_v2(uri.data, &reader->db,
				SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
	if (result != SQLITE_OK)
		return segment_errno(reader->db, result);
	sqlite3_busy_timeout(reader->db, 5000);
	sqlite3_db_config(reader->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(reader->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(reader->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(reader->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_drop_modules(reader->db, NULL);
	sqlite3_limit(reader->db, SQLITE_LIMIT_LENGTH, ZSTD_COMPRESSBOUND(MESSAGE_SIZE_MAX) + 64);
	sqlite3_limit(reader->db, SQLITE_LIMIT_SQL_LENGTH, 4096);
	return segment_errno(reader->db, sqlite3_exec(reader->db, "PRAGMA cell_size_check = ON",
						      NULL, NULL, NULL));
}

int segment_open(const char *path, struct segment_reader **ret)
{
	_cleanup_(segment_reader_freep) struct segment_reader *reader = calloc(1, sizeof(*reader));
	struct stat status;
	int err;

	if (!reader)
		return -ENOMEM;
	if (stat(path, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EMEDIUMTYPE;
	err = connect_to(reader, path);
	err = err ?: check_format(reader);
	if (err < 0)
		return err;
	*ret = TAKE_PTR(reader);
	return 0;
}

void segment_reader_free(struct segment_reader *reader)
{
	if (!reader)
		return;
	sqlite3_finalize(reader->select_frame);
	sqlite3_close(reader->db);
	ZSTD_freeDCtx(reader->decompressor);
	buf_done(&reader->message);
	free(reader);
}

static int add_entry(sqlite3_stmt *row, int64_t id, frame_entries *entries)
{
	struct frame_entry entry = { sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
				     sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3) };
	struct frame_entry *added;

	if (entry.id != id || id > FRAMES_MAX || entry.start_ms < 0 ||
	    entry.start_ms > entry.end_ms || entry.end_ms > TIME_MAX_MS ||
	    frame_entry_parity(&entry) != sqlite3_column_int64(row, 4))
		return -EBADMSG;
	added = array_append(entries);
	if (!added)
		return -ENOMEM;
	*added = entry;
	return 0;
}

/* The table has the same numbers as the index. Row by row, one bad page hides no other. */
static int list_from_table(struct segment_reader *reader, int64_t id, frame_entries *entries)
{
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
	int err = prepare(reader, TIMES "NOT INDEXED WHERE id >= ? ORDER BY id", &row);

	for (int failures = 0; err == 0 && failures < FAILURES_MAX; id++) {
		err = step_with(row, id);
		if (err == 0)
			break;
		if (err > 0)
			err = add_entry(row, id, entries);
		if (is_damage(err)) {
			failures++;
			err = 0;
		}
	}
	return err ?: -EBADMSG;
}

int segment_list(struct segment_reader *reader, frame_entries *entries)
{
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
	int err = prepare(reader, TIMES "INDEXED BY times ORDER BY id", &row);
	int64_t id = 1;

	while (err == 0 && (err = step(row)) > 0) {
		err = add_entry(row, id, entries);
		id += err == 0;
	}
	sqlite3_reset(row);
	return is_damage(err) ? list_from_table(reader, id, entries) : err;
}

/* Puts the row's last column into reader->message. */
static int decompress(struct segment_reader *reader, sqlite3_stmt *row)
{
	int column = sqlite3_column_count(row) - 1;
	const void *data = sqlite3_column_blob(row, column);
	size_t data_size = sqlite3_column_bytes(row, column);
	unsigned long long size = data ? ZSTD_getFrameContentSize(data, data_size) : 0;
	char *room;

	if (!data && sqlite3_errcode(reader->db) == SQLITE_NOMEM)
		return -ENOMEM;
	if (size == 0 || size > MESSAGE_SIZE_MAX)
		return -EBADMSG;
	if (!reader->decompressor)
		reader->decompressor = ZSTD_createDCtx();
	buf_clear(&reader->message);
	room = buf_reserve(&reader->message, size);
	if (!room || !reader->decompressor)
		return -ENOMEM;
	if (ZSTD_decompressDCtx(reader->decompressor, room, size, data, data_size) != size)
		return -EBADMSG;
	buf_commit(&reader->message, size);
	return 0;
}

static int read_names_row(struct segment_reader *reader, sqlite3_stmt *row,
			  struct dictionary *names)
{
	_cleanup_(message_freep) Stored__Names *message = NULL;
	int err = decompress(reader, row);

	if (err == 0)
		err = message_unpack(&stored__names__descriptor, reader->message.data,
				     reader->message.size, &message);
	return err ?: dictionary_unpack(names, message);
}

int segment_read_names(struct segment_reader *reader, struct dictionary *names)
{
	_cleanup_(sqlite3_finalizep) sqlite3_stmt *row = NULL;
	int err = prepare(reader, "SELECT first, data FROM names WHERE first >= ? ORDER BY first",
			  &row);
	size_t total_size = 0;
	int failures = 0;

	for (int64_t next = 1; err == 0 && next <= NAMES_MAX; next++) {
		if (failures == FAILURES_MAX || total_size > NAMES_SIZE_MAX)
			return -EBADMSG;
		err = step_with(row, next);
		if (err == 0)
			break;
		if (err > 0) {
			next = MAX(next, MIN(sqlite3_column_int64(row, 0), NAMES_MAX));
			err = read_names_row(reader, row, names);
			total_size += reader->message.size;
		}
		if (is_damage(err)) {
			failures++;
			err = 0;
		}
	}
	return err == 0 && failures > 0 ? -EBADMSG : err;
}

int segment_read_frame(struct segment_reader *reader, const struct frame_entry *entry,
		       const struct dictionary *names, struct frame *sum)
{
	_cleanup_(message_freep) Stored__Frame *message = NULL;
	int err = 0;

	if (!reader->select_frame)
		err = prepare(reader, "SELECT data FROM frames WHERE id = ?",
			      &reader->select_frame);
	err = err ?: step_with(reader->select_frame, entry->id);
	if (err >= 0)
		err = err ? decompress(reader, reader->select_frame) : -EBADMSG;
	sqlite3_reset(reader->select_frame);
	if (err == 0)
		err = message_unpack(&stored__frame__descriptor, reader->message.data,
				     reader->message.size, &message);
	if (err < 0)
		return is_damage(err) ? -EBADMSG : err;
	if (message->end_ms != entry->end_ms || !frame_message_is_valid(message, names))
		return -EBADMSG;
	message->start_ms = entry->start_ms;
	return frame_unpack(message, names, sum);
}

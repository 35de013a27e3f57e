/* Waits in flock() and fcntl(), by file and holder. bpf/stalls_file_lock.bpf.h has the method. */
#include <stdio.h>

#include "base/text.h"
#include "wait/stalls/tracker.h"

/* A unit may lock ever new files, so only those that it waits for this share of the time get a row.
 */
#define NAMED_FILE 0.005

extern const struct wait_words file_lock_words;

/* A lock can outlast the cgroup that it was granted in. That does not make it the host's. */
static uint64_t known_holder(const struct units *units, uint64_t id)
{
	return culprit_is_task(id) || units_lookup(units, id) ? id : 0;
}

static void take(struct stall_client *client, struct stall_batch *batch)
{
	array_for_each(row, &batch->rows) {
		union stall_place place;
		char file[sizeof(place) + 2] = "";

		if (row->key.reason != STALL_FILE_LOCK)
			continue;
		if ((double)row->sum.ns >= NAMED_FILE * (double)batch->elapsed_ns &&
		    stall_client_find_place(client, row, &place))
			snprintf(file, sizeof(file), "%.*s/%.*s", (int)sizeof(place.file.directory),
				 text_equal(place.file.directory, "/") ? "" : place.file.directory,
				 (int)sizeof(place.file.name), place.file.name);
		stall_blame(client->env, row, known_holder(client->env->units, row->key.culprit),
			    stall_whole(row, client->env->kind, CAUSE_UNKNOWN, row->sum.ns),
			    SITE({ SITE_FILE, file[0] ? file : NULL }));
	}
}

static int file_lock_open(const struct source_env *env, void **ret, struct error *error)
{
	return stall_client_new(&(struct stall_client){ env, STALLS_FILE_LOCK, take },
				"waits in flock and fcntl, by file and holder", ret, error);
}

static const struct wait_ops ops = { .open = file_lock_open,
				     .close = stall_client_free,
				     STALL_CLIENT_OPS };

const struct wait_kind file_lock_kind = {
	.source = "file_lock",
	.resource = "file_lock",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &file_lock_words,
	.ops = &ops,
};

/*
 * collection_io DIR URL BODY: does only the I/O of a collection, each second and with the agent's
 * own modules. It walks the cgroups, stores an empty frame in a history, and sends the file BODY
 * through a spool as a Remote-Write request. It reads no BPF map and no perf event, keeps no series
 * and encodes nothing, so the agent cannot cost less without leaving out one of those steps.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "discovery/mounts.h"
#include "encode/request.h"
#include "history/writer.h"
#include "io/http_client.h"
#include "io/spool.h"
#include "source/cgroup/iterator.h"

#define PARTS (CGROUP_TIME | CGROUP_PRESSURE | CGROUP_CPU | CGROUP_MEMORY | CGROUP_FREEZER)
#define CGROUPS_MAX 8192
#define SIZE_MAX_ON_DISK (256 << 20)

static void check(int result, const char *step)
{
	if (result < 0)
		errx(1, "cannot %s: %s", step, strerror(-result));
}

static struct cgroup_iterator *open_iterator(void)
{
	struct cgroup_iterator *iterator = NULL;
	static struct cgroupfs cgroupfs;
	struct config *config;
	struct error error;

	if (config_load(&(struct config_flags){}, &config, &error) < 0 ||
	    mounts_find(config, &cgroupfs, &error) < 0 ||
	    cgroup_iterator_new(&cgroupfs, loop_new(), &iterator, &error) < 0)
		errx(1, "%s", error.text);
	return iterator;
}

static void ignore_cgroup(_unused_ void *context, _unused_ const char *path,
			  _unused_ const struct cgroup_record *record, _unused_ bool is_v2)
{
}

static void store_empty_frame(struct history_writer *writer)
{
	_cleanup_(frame_unrefp) struct frame *frame = frame_new();

	frame->end_ms = clock_wall_ms();
	frame->start_ms = frame->end_ms - 1000;
	frame->duration_ns = NS_PER_SECOND;
	check(history_writer_add(writer, frame), "write the history");
}

static void push(struct spool *spool, struct http_client *client, const char *url,
		 const struct buf *body)
{
	const struct http_request request = { url, request_headers(ENCODING_REMOTE_WRITE),
					      body->data, body->size };
	struct http_response response;
	struct error error;

	spool_append(spool, &(struct spool_record){ clock_wall_ms(), 1, ENCODING_REMOTE_WRITE,
						    body->data, body->size });
	check(spool_stats(spool)->disk_error, "write the spool");
	check(http_client_perform(client, &request, -1, &response, &error), "push");
	spool_remove(spool, spool_first(spool));
}

int main(int argc, char **argv)
{
	struct cgroup_iterator *iterator;
	struct history_writer *writer;
	struct http_client *client;
	struct buf body = {};
	struct spool *spool;
	struct error error;

	if (argc != 4)
		errx(2, "usage: collection_io DIR URL BODY");
	check(file_read_all(AT_FDCWD, argv[3], SIZE_MAX_ON_DISK, &body), "read the body");
	check(chdir(argv[1]) < 0 ? -errno : 0, "enter the directory");
	iterator = open_iterator();
	writer = history_writer_new("history",
				    (struct history_limits){ SIZE_MAX_ON_DISK, 168 * MS_PER_HOUR });
	spool = spool_new("spool", &(struct spool_limits){ SIZE_MAX_ON_DISK, MS_PER_HOUR });
	check(spool_recover(spool), "open the spool");
	check(http_client_new(&(struct http_options){}, &client, &error), "make a client");
	for (;;) {
		usleep(clock_until_next_second_ns() / NS_PER_US);
		check(cgroup_iterator_walk(iterator, PARTS, CGROUPS_MAX,
					   &(struct cgroup_visitor){ ignore_cgroup }),
		      "walk the cgroups");
		store_empty_frame(writer);
		push(spool, client, argv[2], &body);
	}
}

/*
 * The agent's HTTP routes. A response holds a reference on its batch and is encoded as the client
 * takes it, so a slow scraper costs the collecting thread nothing.
 *
 * A command gets fresh figures in two steps, so that this thread never waits: /snapshot asks for a
 * collection and returns a ticket, and /snapshot/TICKET answers 202 until it is done.
 * /collection has what /metrics has, with its time and in a snapshot's form, for `cgmeter plugin`.
 */
#include "sink/sink.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/text.h"
#include "encode/snapshot.h"
#include "io/http_server.h"

#define SNAPSHOT_KEPT_NS (10 * NS_PER_SECOND)
/* Beyond three intervals without a collection. */
#define STUCK_AFTER_NS (60 * NS_PER_SECOND)

struct scrape {
	const struct sink_env *env;
	struct http_server *server;
	int snapshot_fd;

	pthread_mutex_t lock;
	struct batch *batch, *snapshot;
	uint64_t snapshots;
	uint64_t interval_ns;
	uint64_t expected_since_ns; /* since when the next batch is awaited */
};

struct stream {
	struct batch *batch;
	struct batch_cursor cursor;
	bool (*next)(struct batch_cursor *cursor, struct buf *out);
};

static bool stream_more(void *context, struct buf *body)
{
	struct stream *stream = context;

	return stream->next(&stream->cursor, body);
}

static void stream_free(void *context)
{
	struct stream *stream = context;

	batch_unref(stream->batch);
	free(stream);
}

static void reply_text(struct http_reply *reply, unsigned int status, const char *text)
{
	reply->status = status;
	buf_printf(&reply->body, "%s\n", text);
}

static void reply_batch(struct http_reply *reply, struct batch *batch, const char *content_type,
			bool (*next)(struct batch_cursor *, struct buf *))
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream) {
		reply_text(reply, 503, "out of memory");
		return;
	}
	*stream = (struct stream){ batch_ref(batch), { .batch = batch }, next };
	reply->status = 200;
	reply->content_type = content_type;
	reply->more = stream_more;
	reply->stream_free = stream_free;
	reply->stream = stream;
}

static bool is_stuck(const struct scrape *scrape)
{
	return scrape->batch && clock_monotonic_ns() - scrape->expected_since_ns >
					3 * scrape->interval_ns + STUCK_AFTER_NS;
}

static void route_snapshot(struct scrape *scrape, const char *ticket, struct http_reply *reply)
{
	if (!scrape->snapshot || scrape->snapshots < strtoull(ticket, NULL, 10)) {
		reply_text(reply, 202, "not yet");
		return;
	}
	snapshot_encode_head(scrape->snapshot, scrape->interval_ns, &reply->body);
	reply_batch(reply, scrape->snapshot, SNAPSHOT_CONTENT_TYPE, snapshot_encode_next);
}

static void route(struct scrape *scrape, const char *path, struct http_reply *reply)
{
	bool metrics = text_equal(path, "/metrics"), ready = text_equal(path, "/readyz");
	bool collection = text_equal(path, "/collection");

	if ((metrics || ready || collection) && !scrape->batch) {
		reply_text(reply, 503, "starting");
	} else if (metrics) {
		reply_batch(reply, scrape->batch, TEXT_CONTENT_TYPE, text_encode_next);
	} else if (collection) {
		snapshot_encode_head(scrape->batch, scrape->interval_ns, &reply->body);
		reply_batch(reply, scrape->batch, SNAPSHOT_CONTENT_TYPE, snapshot_encode_next);
	} else if (ready || text_equal(path, "/healthz")) {
		reply_text(reply, is_stuck(scrape) ? 503 : 200,
			   is_stuck(scrape) ? "collection has stopped" : "ok");
	} else if (text_equal(path, "/snapshot")) {
		reply->status = 202;
		buf_printf(&reply->body, "cgmeter ticket %" PRIu64 "\n", scrape->snapshots + 1);
		eventfd_write(scrape->snapshot_fd, 1);
	} else if (text_after(path, "/snapshot/")) {
		route_snapshot(scrape, text_after(path, "/snapshot/"), reply);
	} else {
		reply_text(reply, text_equal(path, "/") ? 200 : 404,
			   "cgmeter serves /metrics, /healthz and /readyz");
	}
}

static void handle(void *context, const char *path, struct http_reply *reply)
{
	struct scrape *scrape = context;

	pthread_mutex_lock(&scrape->lock);
	route(scrape, path, reply);
	pthread_mutex_unlock(&scrape->lock);
}

static void scrape_submit(void *sink, struct batch *batch)
{
	struct batch *old_batch, *old_snapshot = NULL;
	struct scrape *scrape = sink;

	pthread_mutex_lock(&scrape->lock);
	old_batch = TAKE(scrape->batch, batch_ref(batch));
	if (scrape->snapshot &&
	    batch->monotonic_ns - scrape->snapshot->monotonic_ns > SNAPSHOT_KEPT_NS)
		old_snapshot = TAKE_PTR(scrape->snapshot);
	scrape->interval_ns = scrape->env->config->interval_ns;
	scrape->expected_since_ns = batch->monotonic_ns;
	pthread_mutex_unlock(&scrape->lock);
	batch_unref(old_batch);
	batch_unref(old_snapshot);
}

static void scrape_snapshot(void *sink, struct batch *snapshot)
{
	struct batch *old;
	struct scrape *scrape = sink;

	pthread_mutex_lock(&scrape->lock);
	old = TAKE(scrape->snapshot, batch_ref(snapshot));
	scrape->snapshots++;
	pthread_mutex_unlock(&scrape->lock);
	batch_unref(old);
}

/* A new interval restarts the timer, so the next batch is due a whole interval from now. */
static int scrape_reconfigure(void *sink, const struct config *old, _unused_ struct error *error)
{
	struct scrape *scrape = sink;
	uint64_t interval_ns = scrape->env->config->interval_ns;

	if (interval_ns == old->interval_ns)
		return 0;
	pthread_mutex_lock(&scrape->lock);
	scrape->interval_ns = interval_ns;
	scrape->expected_since_ns = clock_monotonic_ns();
	pthread_mutex_unlock(&scrape->lock);
	return 0;
}

static void scrape_stop(void *sink)
{
	struct scrape *scrape = sink;

	http_server_free(scrape->server);
	batch_unref(scrape->batch);
	batch_unref(scrape->snapshot);
	pthread_mutex_destroy(&scrape->lock);
	free(scrape);
}
DEFINE_CLEANUP(struct scrape *, scrape_stop)

static int scrape_start(const struct sink_env *env, void **ret, struct error *error)
{
	_cleanup_(scrape_stopp) struct scrape *scrape = malloc(sizeof(*scrape));
	const char *address = env->config->listen, *colon = strrchr(address, ':');
	int err;

	if (!scrape)
		return error_no_memory(error);
	*scrape = (struct scrape){ .env = env,
				   .snapshot_fd = env->snapshot_fd,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	err = env->check_only ? 0
			      : http_server_new(address, handle, scrape, &scrape->server, error);
	if (err < 0)
		return err;
	component_set(env->component, COMPONENT_ACTIVE, "http://%s%.*s:%lu/metrics",
		      address[0] == ':' ? "0.0.0.0" : "", (int)(colon - address), address,
		      scrape->server ? http_server_port(scrape->server)
				     : strtoul(colon + 1, NULL, 10));
	*ret = TAKE_PTR(scrape);
	return 0;
}

static bool scrape_enabled(const struct config *config)
{
	return config->listen != NULL;
}

const struct sink_ops scrape_sink = {
	.name = "scrape",
	.enabled = scrape_enabled,
	.needs_restart = true,
	.start = scrape_start,
	.submit = scrape_submit,
	.snapshot = scrape_snapshot,
	.reconfigure = scrape_reconfigure,
	.stop = scrape_stop,
};

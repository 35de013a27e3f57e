/*
 * The agent's HTTP routes. A response holds a reference on its batch and is encoded as the client
 * takes it, so a slow scraper costs the collecting thread nothing. It does keep an old batch alive,
 * so when the batches that are being sent get too many, the responses of the oldest are cut off.
 *
 * /collection has what /metrics has, with its time and as JSON, for `cgmeter plugin`. The frames
 * under /snapshot are for the other commands: see scrape_live.h and scrape_history.h.
 */
#include "sink/sink.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "encode/snapshot.h"
#include "model/cgroupfs.h"
#include "sink/scrape_access.h"
#include "sink/scrape_history.h"
#include "sink/scrape_live.h"

/* Beyond three intervals without a collection. */
#define STUCK_AFTER_NS (60 * NS_PER_SECOND)
/* Responses of one route may hold this many batches, and more while these are small. */
#define HELD_BATCHES 4
#define HELD_SAMPLES 100000

struct stream {
	struct batch *batch; /* NULL once it is cut off */
	struct batch_cursor cursor;
	struct feed *feed;
	TAILQ_ENTRY(stream) link;
};

/* The responses of one route that are under way, newest first. For the server's thread alone. */
struct feed {
	const char *content_type;
	bool (*next)(struct batch_cursor *cursor, struct buf *out);
	TAILQ_HEAD(, stream) streams;
};

struct scrape {
	const struct sink_env *env;
	struct http_server *server;
	int wake_fd;
	struct live_frames *live;
	struct history_queries *history;
	struct feed metrics_feed, collection_feed;
	char *endpoint, *prefix; /* as cAdvisor's flags give them, or empty */
	atomic_uint cut_off;	 /* responses, since the last report */

	pthread_mutex_t lock;
	struct access_config access;
	struct batch *batch;
	uint64_t interval_ns;
	uint64_t expected_since_ns; /* since when the next batch is awaited */
};

static enum http_more stream_more(void *context, struct buf *body)
{
	struct stream *stream = context;

	/* The client sees a broken transfer, and does not take a part for the whole. */
	body->failed |= !stream->batch;
	if (stream->batch && stream->feed->next(&stream->cursor, body))
		return HTTP_MORE;
	return HTTP_END;
}

static void stream_let_go(struct stream *stream)
{
	if (stream->batch)
		TAILQ_REMOVE(&stream->feed->streams, stream, link);
	batch_unref(TAKE_PTR(stream->batch));
}

static void stream_free(void *stream)
{
	stream_let_go(stream);
	free(stream);
}

/* Returns the number of responses that it cut off. */
static unsigned int feed_trim(struct feed *feed)
{
	struct stream *stream = TAILQ_FIRST(&feed->streams);
	size_t batches = 0, samples = 0;
	unsigned int count = 0;

	for (const struct batch *last = NULL; stream; stream = TAILQ_NEXT(stream, link)) {
		if (TAKE(last, stream->batch) == stream->batch)
			continue;
		samples += stream->batch->sample_count;
		if (++batches > HELD_BATCHES && samples > HELD_SAMPLES)
			break;
	}
	for (; stream; count++)
		stream_let_go(TAKE(stream, TAILQ_NEXT(stream, link)));
	return count;
}

static void reply_batch(struct http_reply *reply, struct feed *feed, struct batch *batch)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream) {
		http_reply_text(reply, 503, "out of memory");
		return;
	}
	*stream = (struct stream){ batch_ref(batch), { .batch = batch }, feed };
	TAILQ_INSERT_HEAD(&feed->streams, stream, link);
	reply->status = 200;
	reply->content_type = feed->content_type;
	reply->more = stream_more;
	reply->stream_free = stream_free;
	reply->stream = stream;
}

static bool is_stuck(const struct scrape *scrape)
{
	return scrape->batch && clock_monotonic_ns() - scrape->expected_since_ns >
					3 * scrape->interval_ns + STUCK_AFTER_NS;
}

static void route_snapshot(struct scrape *scrape, const struct http_query *query,
			   struct http_reply *reply)
{
	if (text_equal(query->path, "/snapshot"))
		live_frames_answer(scrape->live, query, reply);
	else if (text_equal(query->path, "/snapshot/history"))
		history_queries_answer(scrape->history, query, reply);
	else
		http_reply_text(reply, 404, "cgmeter serves /snapshot and /snapshot/history");
}

static void route_collection(struct scrape *scrape, const char *path, struct http_reply *reply)
{
	if (!scrape->batch) {
		http_reply_text(reply, 503, "starting");
	} else if (text_equal(path, "/metrics")) {
		reply_batch(reply, &scrape->metrics_feed, scrape->batch);
	} else {
		snapshot_encode_head(scrape->batch, scrape->interval_ns, &reply->body);
		reply_batch(reply, &scrape->collection_feed, scrape->batch);
	}
}

/* A restart would not mend it, so it is not ready, but alive. */
static bool is_blind(const struct batch *batch)
{
	batch_for_each_of(sample, batch, &metric_problem)
		if (text_equal(sample_label(sample, "reason"), PROBLEM_OWN_CGROUP))
			return true;
	return false;
}

static void route_probe(const struct scrape *scrape, const char *path, struct http_reply *reply)
{
	if (text_equal(path, "/readyz") && !scrape->batch)
		http_reply_text(reply, 503, "starting");
	else if (text_equal(path, "/readyz") && is_blind(scrape->batch))
		http_reply_text(reply, 503,
				"the agent sees only its own cgroup; its log has the fix");
	else if (is_stuck(scrape))
		http_reply_text(reply, 503, "collection has stopped");
	else
		http_reply_text(reply, 200, "ok");
}

/* cAdvisor's flags add paths to our own. */
static const char *own_path(const struct scrape *scrape, const char *path)
{
	const char *rest = text_after(path, scrape->prefix);

	if (rest && scrape->endpoint[0] && text_equal(rest, scrape->endpoint))
		return "/metrics";
	return text_equal(rest, "/metrics") || text_equal(rest, "/healthz") ? rest : path;
}

static void route(struct scrape *scrape, const struct http_query *query, struct http_reply *reply)
{
	const char *path = own_path(scrape, query->path);

	if (text_equal(path, "/metrics") || text_equal(path, "/collection")) {
		if (access_admits_to_metrics(&scrape->access, query, reply))
			route_collection(scrape, path, reply);
	} else if (text_equal(path, "/snapshot") || text_after(path, "/snapshot/")) {
		if (access_admits_to_snapshots(&scrape->access, query, reply))
			route_snapshot(scrape, query, reply);
	} else if (text_equal(path, "/readyz") || text_equal(path, "/healthz")) {
		route_probe(scrape, path, reply);
	} else {
		http_reply_text(reply, text_equal(path, "/") ? 200 : 404,
				"cgmeter serves /metrics, /healthz and /readyz");
	}
}

static void handle(void *context, const struct http_query *query, struct http_reply *reply)
{
	struct scrape *scrape = context;

	pthread_mutex_lock(&scrape->lock);
	route(scrape, query, reply);
	pthread_mutex_unlock(&scrape->lock);
	scrape->cut_off += feed_trim(&scrape->metrics_feed) + feed_trim(&scrape->collection_feed);
}

static void scrape_report(void *sink)
{
	struct scrape *scrape = sink;
	const struct sink_env *env = scrape->env;
	struct error error;

	series_store_lost(env->store, "scrape", "slow_client",
			  atomic_exchange(&scrape->cut_off, 0) +
				  live_frames_take_cut_off(scrape->live) +
				  history_queries_take_cut_off(scrape->history));
	if (access_check(&env->config->access, &error) < 0)
		component_raise(env->component, "token", "unreadable",
				"%s; scrapers that send a token are refused", error.text);
	else
		component_resolve(env->component, "token");
}

static void scrape_submit(void *sink, struct batch *batch)
{
	struct batch *old_batch;
	struct scrape *scrape = sink;

	pthread_mutex_lock(&scrape->lock);
	old_batch = TAKE(scrape->batch, batch_ref(batch));
	scrape->interval_ns = scrape->env->config->interval_ns;
	scrape->expected_since_ns = batch->monotonic_ns;
	pthread_mutex_unlock(&scrape->lock);
	batch_unref(old_batch);
}

static void scrape_submit_frame(void *sink, struct frame *frame)
{
	live_frames_add(((struct scrape *)sink)->live, frame);
}

static bool scrape_wants_frames(void *sink)
{
	return live_frames_are_watched(((struct scrape *)sink)->live);
}

static int scrape_reconfigure(void *sink, _unused_ const struct config *old, struct error *error)
{
	struct scrape *scrape = sink;
	const struct config *config = scrape->env->config;
	struct access_config access;

	if (history_queries_configure(scrape->history, config) < 0 ||
	    access_copy(&config->access, &access) < 0)
		return error_no_memory(error);
	pthread_mutex_lock(&scrape->lock);
	access = TAKE(scrape->access, access);
	/* A new interval restarts the timer, so the next batch is due a whole interval from now. */
	if (config->interval_ns != scrape->interval_ns) {
		scrape->interval_ns = config->interval_ns;
		scrape->expected_since_ns = clock_monotonic_ns();
	}
	pthread_mutex_unlock(&scrape->lock);
	access_done(&access);
	return 0;
}

static void scrape_stop(void *sink)
{
	struct scrape *scrape = sink;

	http_server_free(scrape->server);
	history_queries_free(scrape->history);
	live_frames_free(scrape->live);
	closep(&scrape->wake_fd);
	access_done(&scrape->access);
	batch_unref(scrape->batch);
	pthread_mutex_destroy(&scrape->lock);
	free(scrape->endpoint);
	free(scrape->prefix);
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
	*scrape =
		(struct scrape){ .env = env,
				 .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
				 .metrics_feed = { TEXT_CONTENT_TYPE, text_encode_next },
				 .collection_feed = { SNAPSHOT_CONTENT_TYPE, snapshot_encode_next },
				 .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&scrape->metrics_feed.streams);
	TAILQ_INIT(&scrape->collection_feed.streams);
	if (scrape->wake_fd < 0)
		return error_set(error, -errno, "cannot start the HTTP server: %m");
	scrape->live = live_frames_new(env->snapshot_fd, scrape->wake_fd);
	scrape->history = history_queries_new(scrape->wake_fd);
	scrape->endpoint = strdup(env->config->cadvisor.prometheus_endpoint ?: "");
	scrape->prefix = strdup(env->config->cadvisor.url_base_prefix ?: "");
	if (!scrape->live || !scrape->history || !scrape->endpoint || !scrape->prefix ||
	    history_queries_configure(scrape->history, env->config) < 0 ||
	    access_copy(&env->config->access, &scrape->access) < 0)
		return error_no_memory(error);
	err = env->check_only ? 0
			      : http_server_new(address, scrape->wake_fd, handle, scrape,
						&scrape->server, error);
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
	.submit_frame = scrape_submit_frame,
	.wants_frames = scrape_wants_frames,
	.report = scrape_report,
	.reconfigure = scrape_reconfigure,
	.stop = scrape_stop,
};

#include "cli/top/fetcher.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "cli/live_source.h"

#define FIRST_DELAY_NS (NS_PER_SECOND / 2)

struct fetcher {
	int stop_fd, request_fd, result_fd;
	pthread_t thread;
	bool has_thread, is_remote;

	/* The thread's, once it runs. */
	struct loop *loop;
	struct watch stop, requests, refresh_timer, poll_timer;
	struct interrupt interrupt;
	struct live_source *live;
	struct frame *unshown; /* the live frames since the last refresh */
	int64_t delay_ms;
	struct view_source views;
	bool is_stopping;

	pthread_mutex_t lock;
	struct view_request request;
	struct fetched refresh, answer;
};

static void publish(struct fetcher *fetcher, struct fetched *slot, struct fetched *fetched)
{
	struct view untaken;

	fetched->has_come = true;
	pthread_mutex_lock(&fetcher->lock);
	untaken = slot->view;
	*slot = *fetched;
	pthread_mutex_unlock(&fetcher->lock);
	view_done(&untaken);
	eventfd_write(fetcher->result_fd, 1);
}

static int add_unshown(struct frame *frame, void *context)
{
	struct fetcher *fetcher = context;

	if (!fetcher->unshown)
		fetcher->unshown = frame_new();
	return fetcher->unshown ? frame_add(fetcher->unshown, frame) : -ENOMEM;
}

static void on_refresh(void *context)
{
	struct fetcher *fetcher = context;
	_cleanup_(frame_unrefp) struct frame *frame = NULL;
	struct fetched fetched = {};

	fetched.err = live_source_read(fetcher->live, true, add_unshown, fetcher, &fetched.error);
	frame = TAKE_PTR(fetcher->unshown);
	if (fetched.err == 0 &&
	    (!frame || frame->failed ||
	     view_source_refresh(&fetcher->views, frame, fetcher->delay_ms, &fetched.view) < 0))
		fetched.err = error_no_memory(&fetched.error);
	publish(fetcher, &fetcher->refresh, &fetched);
}

/* Between refreshes that are far apart. If it fails, so will the refresh, which says why. */
static void on_poll(void *context)
{
	struct fetcher *fetcher = context;

	live_source_read(fetcher->live, false, add_unshown, fetcher, &(struct error){});
}

static void on_request(void *context)
{
	struct fetcher *fetcher = context;
	struct view_request request;
	struct fetched fetched = {};

	eventfd_read(fetcher->request_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&fetcher->lock);
	request = fetcher->request;
	pthread_mutex_unlock(&fetcher->lock);
	fetched.err = view_source_find(&fetcher->views, &request, &fetched.view, &fetched.error);
	publish(fetcher, &fetcher->answer, &fetched);
}

static void on_stop(void *context)
{
	((struct fetcher *)context)->is_stopping = true;
}

static void *run(void *context)
{
	struct fetcher *fetcher = context;

	pthread_setname_np(pthread_self(), "cgmeter-fetch");
	while (!fetcher->is_stopping && loop_step(fetcher->loop, -1) >= 0)
		;
	return NULL;
}

static int make_loop(struct fetcher *fetcher)
{
	struct loop *loop = fetcher->loop = loop_new();

	if (!loop || fetcher->stop_fd < 0 || fetcher->request_fd < 0 || fetcher->result_fd < 0 ||
	    watch_fd(&fetcher->stop, loop, fetcher->stop_fd, on_stop, fetcher) < 0 ||
	    watch_fd(&fetcher->requests, loop, fetcher->request_fd, on_request, fetcher) < 0)
		return -errno;
	watch_timer(&fetcher->refresh_timer, loop, on_refresh, fetcher);
	watch_timer(&fetcher->poll_timer, loop, on_poll, fetcher);
	return 0;
}

static int start_live(struct fetcher *fetcher, const struct invocation *invocation,
		      uint64_t delay_ns, struct error *error)
{
	_cleanup_(frame_unrefp) struct frame *first = NULL;
	int err = live_source_open(invocation, fetcher->loop, &fetcher->interrupt, &fetcher->live,
				   &first, error);

	if (err < 0)
		return err;
	fetcher->is_remote = live_source_is_remote(fetcher->live);
	fetcher->delay_ms = (int64_t)(delay_ns / NS_PER_MS);
	watch_set_timer(&fetcher->refresh_timer, MIN(delay_ns, FIRST_DELAY_NS), delay_ns);
	if (fetcher->is_remote && delay_ns > 2 * LIVE_POLL_NS)
		watch_set_timer(&fetcher->poll_timer, LIVE_POLL_NS, LIVE_POLL_NS);
	return 0;
}

/* The terminal's signals, such as a new size, must wake the thread that reads the keys. */
static int start_thread(struct fetcher *fetcher)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = -pthread_create(&fetcher->thread, NULL, run, fetcher);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	fetcher->has_thread = err == 0;
	return err;
}

DEFINE_CLEANUP(struct fetcher *, fetcher_free)

int fetcher_new(const struct invocation *invocation, uint64_t delay_ns, int signal_fd,
		struct fetcher **ret, struct error *error)
{
	_cleanup_(fetcher_freep) struct fetcher *fetcher = malloc(sizeof(*fetcher));
	int err;

	if (!fetcher)
		return error_no_memory(error);
	*fetcher = (struct fetcher){
		.stop_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.request_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.result_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.interrupt = { signal_fd },
		.views = { invocation->config, invocation_option(invocation, "input"),
			   &fetcher->interrupt },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	err = make_loop(fetcher);
	if (err < 0)
		return error_set(error, err, "cannot set up the event loop: %s", strerror(-err));
	if (delay_ns > 0)
		err = start_live(fetcher, invocation, delay_ns, error);
	if (err < 0)
		return err;
	fetcher->interrupt.fd = fetcher->stop_fd;
	err = start_thread(fetcher);
	if (err < 0)
		return error_set(error, err, "cannot start a thread: %s", strerror(-err));
	*ret = TAKE_PTR(fetcher);
	return 0;
}

void fetcher_free(struct fetcher *fetcher)
{
	if (!fetcher)
		return;
	if (fetcher->has_thread) {
		eventfd_write(fetcher->stop_fd, 1);
		pthread_join(fetcher->thread, NULL);
	}
	view_done(&fetcher->refresh.view);
	view_done(&fetcher->answer.view);
	view_source_done(&fetcher->views);
	frame_unref(fetcher->unshown);
	live_source_free(fetcher->live);
	watch_done(&fetcher->stop);
	watch_done(&fetcher->requests);
	watch_done(&fetcher->refresh_timer);
	watch_done(&fetcher->poll_timer);
	loop_free(fetcher->loop);
	closep(&fetcher->stop_fd);
	closep(&fetcher->request_fd);
	closep(&fetcher->result_fd);
	pthread_mutex_destroy(&fetcher->lock);
	free(fetcher);
}

bool fetcher_is_remote(const struct fetcher *fetcher)
{
	return fetcher->is_remote;
}

void fetcher_ask(struct fetcher *fetcher, const struct view_request *request)
{
	pthread_mutex_lock(&fetcher->lock);
	fetcher->request = *request;
	pthread_mutex_unlock(&fetcher->lock);
	eventfd_write(fetcher->request_fd, 1);
}

int fetcher_fd(const struct fetcher *fetcher)
{
	return fetcher->result_fd;
}

void fetcher_take(struct fetcher *fetcher, struct fetched *ret_refresh, struct fetched *ret_answer)
{
	eventfd_read(fetcher->result_fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&fetcher->lock);
	*ret_refresh = TAKE(fetcher->refresh, (struct fetched){});
	*ret_answer = TAKE(fetcher->answer, (struct fetched){});
	pthread_mutex_unlock(&fetcher->lock);
}

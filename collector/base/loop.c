#include "base/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"

struct loop {
	int epoll_fd;
};

struct loop *loop_new(void)
{
	_cleanup_free_ struct loop *loop = malloc(sizeof(*loop));

	if (!loop)
		return NULL;
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return loop->epoll_fd < 0 ? NULL : TAKE_PTR(loop);
}

void loop_free(struct loop *loop)
{
	if (loop)
		close(loop->epoll_fd);
	free(loop);
}

/* One event per call: a callback may end any watch, so a second event could be a dangling one. */
int loop_step(struct loop *loop, int timeout_ms)
{
	struct epoll_event event;
	int count = epoll_wait(loop->epoll_fd, &event, 1, timeout_ms);
	struct watch *watch;
	uint64_t expirations;

	if (count <= 0)
		return count == 0 || errno == EINTR ? 0 : -errno;
	watch = event.data.ptr;
	STOPWATCH_SCOPE(watch->stopwatch);
	if (!watch->is_timer || read(watch->fd, &expirations, sizeof(expirations)) > 0)
		watch->ready(watch->context);
	return 1;
}

int watch_fd(struct watch *watch, struct loop *loop, int fd, void (*ready)(void *), void *context)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return -errno;
	*watch = (struct watch){ .loop = loop, .fd = fd, .ready = ready, .context = context };
	watch->stopwatch = stopwatch_running();
	return 0;
}

int watch_timer(struct watch *watch, struct loop *loop, void (*ready)(void *), void *context)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	int err = fd < 0 ? -errno : watch_fd(watch, loop, fd, ready, context);

	if (err < 0) {
		closep(&fd);
		return err;
	}
	watch->is_timer = true;
	return 0;
}

void watch_set_timer(struct watch *watch, uint64_t delay_ns, uint64_t period_ns)
{
	struct itimerspec when = {
		.it_value = clock_timespec(delay_ns),
		.it_interval = clock_timespec(period_ns),
	};

	timerfd_settime(watch->fd, 0, &when, NULL);
}

void watch_set_every_second(struct watch *watch)
{
	uint64_t delay_ns = clock_until_next_second_ns();

	watch_set_timer(watch, delay_ns < NS_PER_SECOND / 2 ? delay_ns + NS_PER_SECOND : delay_ns,
			NS_PER_SECOND);
}

void watch_done(struct watch *watch)
{
	if (!watch->loop)
		return;
	epoll_ctl(watch->loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	if (watch->is_timer)
		close(watch->fd);
	*watch = (struct watch){};
}

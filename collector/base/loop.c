/* Timers are the timeout of epoll_wait(), so those that are due together cost one system call. */
#include "base/loop.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>

#include "base/clock.h"

struct loop {
	int epoll_fd;
	LIST_HEAD(, watch) timers;
	uint64_t polled_at_ns;
};

struct loop *loop_new(void)
{
	_cleanup_free_ struct loop *loop = calloc(1, sizeof(*loop));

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

/* NULL if none is set. */
static struct watch *first_timer(const struct loop *loop)
{
	struct watch *timer, *first = NULL;

	LIST_FOREACH(timer, &loop->timers, link)
		if (timer->due_ns && (!first || timer->due_ns < first->due_ns))
			first = timer;
	return first;
}

/* One that has become due since the last poll waits for the next, so descriptors get their turn. */
static bool is_due(const struct loop *loop, const struct watch *timer)
{
	return timer && timer->due_ns <= loop->polled_at_ns;
}

static int ms_until(uint64_t due_ns)
{
	uint64_t now_ns = clock_monotonic_ns();

	return (int)MIN(howmany(due_ns - MIN(due_ns, now_ns), NS_PER_MS), INT_MAX);
}

static int call(const struct watch *watch)
{
	STOPWATCH_SCOPE(watch->stopwatch);

	watch->ready(watch->context);
	return 1;
}

/* The periods that have been missed are left out. */
static int expire(struct watch *timer)
{
	uint64_t now_ns = clock_monotonic_ns(), period_ns = timer->period_ns;

	timer->due_ns = period_ns ? now_ns + period_ns - (now_ns - timer->due_ns) % period_ns : 0;
	return call(timer);
}

/* One event per call: a callback may end any watch, so a second event could be a dangling one. */
int loop_step(struct loop *loop, int timeout_ms)
{
	struct watch *timer = first_timer(loop);
	struct epoll_event event;
	int count;

	if (is_due(loop, timer))
		return expire(timer);
	if (timer)
		timeout_ms = MIN(ms_until(timer->due_ns), timeout_ms < 0 ? INT_MAX : timeout_ms);
	count = epoll_wait(loop->epoll_fd, &event, 1, timeout_ms);
	if (count < 0 && errno != EINTR)
		return -errno;
	loop->polled_at_ns = clock_monotonic_ns();
	if (count > 0)
		return call(event.data.ptr);
	return is_due(loop, timer) ? expire(timer) : 0;
}

int watch_fd(struct watch *watch, struct loop *loop, int fd, void (*ready)(void *), void *context)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return -errno;
	*watch = (struct watch){ loop, fd, ready, context, stopwatch_running() };
	return 0;
}

void watch_timer(struct watch *watch, struct loop *loop, void (*ready)(void *), void *context)
{
	*watch = (struct watch){ loop, -1, ready, context, stopwatch_running() };
	LIST_INSERT_HEAD(&loop->timers, watch, link);
}

void watch_set_timer(struct watch *watch, uint64_t delay_ns, uint64_t period_ns)
{
	watch->due_ns = delay_ns ? clock_monotonic_ns() + delay_ns : 0;
	watch->period_ns = period_ns;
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
	if (watch->fd < 0)
		LIST_REMOVE(watch, link);
	else
		epoll_ctl(watch->loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	*watch = (struct watch){};
}

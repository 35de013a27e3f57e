#include "base/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"

#define PATIENCE_NS NS_PER_SECOND

struct worker {
	pthread_t thread;
	int done_fd;
	struct watch watch;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	TAILQ_HEAD(, job) queued, done;
	uint64_t busy_since_ns; /* 0 while no job runs */
	bool must_stop;
	bool is_left_behind; /* so the thread frees all this */
};

static void destroy(struct worker *worker)
{
	closep(&worker->done_fd);
	pthread_cond_destroy(&worker->wake);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

/* With the lock held, which it drops meanwhile. */
static void run_job(struct worker *worker, struct job *job)
{
	TAILQ_REMOVE(&worker->queued, job, link);
	job->state = JOB_RUNNING;
	worker->busy_since_ns = clock_monotonic_ns();
	pthread_mutex_unlock(&worker->lock);
	job->run(job);
	pthread_mutex_lock(&worker->lock);
	worker->busy_since_ns = 0;
	if (job->state == JOB_CANCELLED) {
		job->discard(job);
	} else {
		job->state = JOB_DONE;
		TAILQ_INSERT_TAIL(&worker->done, job, link);
	}
	eventfd_write(worker->done_fd, 1);
}

static void *run(void *context)
{
	struct worker *worker = context;
	bool is_left_behind;

	pthread_mutex_lock(&worker->lock);
	while (!worker->must_stop) {
		if (TAILQ_EMPTY(&worker->queued))
			pthread_cond_wait(&worker->wake, &worker->lock);
		else
			run_job(worker, TAILQ_FIRST(&worker->queued));
	}
	is_left_behind = worker->is_left_behind;
	pthread_mutex_unlock(&worker->lock);
	if (is_left_behind)
		destroy(worker);
	return NULL;
}

static struct job *take_done(struct worker *worker)
{
	struct job *job;

	pthread_mutex_lock(&worker->lock);
	job = TAILQ_FIRST(&worker->done);
	if (job)
		TAILQ_REMOVE(&worker->done, job, link);
	pthread_mutex_unlock(&worker->lock);
	return job;
}

static void finish_jobs(void *context)
{
	struct worker *worker = context;
	struct job *job;

	eventfd_read(worker->done_fd, &(eventfd_t){ 0 });
	while ((job = take_done(worker)))
		job->finish(job);
}

int worker_new(const char *thread_name, struct loop *loop, struct worker **ret)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	int err;

	if (!worker)
		return -ENOMEM;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->wake, NULL);
	TAILQ_INIT(&worker->queued);
	TAILQ_INIT(&worker->done);
	worker->done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (worker->done_fd < 0)
		err = -errno;
	else
		err = watch_fd(&worker->watch, loop, worker->done_fd, finish_jobs, worker);
	if (err == 0)
		err = -pthread_create(&worker->thread, NULL, run, worker);
	if (err < 0) {
		watch_done(&worker->watch);
		destroy(worker);
		return err;
	}
	pthread_setname_np(worker->thread, thread_name);
	*ret = worker;
	return 0;
}

void worker_free(struct worker *worker)
{
	pthread_t thread;
	bool is_stuck;

	if (!worker)
		return;
	worker_await(worker);
	watch_done(&worker->watch);
	pthread_mutex_lock(&worker->lock);
	thread = worker->thread;
	is_stuck = worker->is_left_behind = worker->busy_since_ns != 0;
	worker->must_stop = true;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
	if (is_stuck) {
		pthread_detach(thread);
		return;
	}
	pthread_join(thread, NULL);
	destroy(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->lock);
	job->state = JOB_QUEUED;
	TAILQ_INSERT_TAIL(&worker->queued, job, link);
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
}

void worker_cancel(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->lock);
	if (job->state == JOB_QUEUED)
		TAILQ_REMOVE(&worker->queued, job, link);
	if (job->state == JOB_DONE)
		TAILQ_REMOVE(&worker->done, job, link);
	if (job->state == JOB_RUNNING)
		job->state = JOB_CANCELLED;
	else
		job->discard(job);
	pthread_mutex_unlock(&worker->lock);
}

uint64_t worker_busy_ns(struct worker *worker)
{
	uint64_t since_ns;

	pthread_mutex_lock(&worker->lock);
	since_ns = worker->busy_since_ns;
	pthread_mutex_unlock(&worker->lock);
	return since_ns ? clock_monotonic_ns() - since_ns : 0;
}

static bool has_jobs(struct worker *worker)
{
	bool has_some;

	pthread_mutex_lock(&worker->lock);
	has_some = worker->busy_since_ns || !TAILQ_EMPTY(&worker->queued) ||
		   !TAILQ_EMPTY(&worker->done);
	pthread_mutex_unlock(&worker->lock);
	return has_some;
}

void worker_await(struct worker *worker)
{
	while (has_jobs(worker) && worker_busy_ns(worker) < PATIENCE_NS) {
		poll(&(struct pollfd){ worker->done_fd, POLLIN }, 1, 100);
		finish_jobs(worker);
	}
}

void worker_await_for(struct worker *worker, uint64_t patience_ns)
{
	uint64_t end_ns = clock_monotonic_ns() + patience_ns, now_ns;

	while (has_jobs(worker) && (now_ns = clock_monotonic_ns()) < end_ns) {
		poll(&(struct pollfd){ worker->done_fd, POLLIN }, 1,
		     (int)((end_ns - now_ns) / NS_PER_MS) + 1);
		finish_jobs(worker);
	}
}

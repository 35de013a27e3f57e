/*
 * A thread for calls that can block, such as reads from a disk. It runs jobs in their order, and
 * hands each back on the event loop. These functions are for the loop's thread.
 */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"

/* The first member of a struct that owns all that `run` touches, since a job may outlive its user.
 */
struct job {
	void (*run)(struct job *job);	  /* on the worker's thread */
	void (*finish)(struct job *job);  /* then on the loop's; the job is its user's again */
	void (*discard)(struct job *job); /* frees one that was cancelled, on either thread */
	enum {
		JOB_QUEUED,
		JOB_RUNNING,
		JOB_CANCELLED,
		JOB_DONE
	} state;
	TAILQ_ENTRY(job) link;
};

struct worker;

int worker_new(const char *thread_name, struct loop *loop, struct worker **ret);
/* Every job must have finished or been cancelled. A thread that is stuck in one is left behind. */
void worker_free(struct worker *worker);
void worker_submit(struct worker *worker, struct job *job);
/* The job, which was submitted and has not finished, is discarded now or when its run ends. */
void worker_cancel(struct worker *worker, struct job *job);
/* For how long the thread has been in its present job; 0 if it is idle. */
uint64_t worker_busy_ns(struct worker *worker);
/* Finishes jobs until none is left, or one has run for a second. For the start and the end. */
void worker_await(struct worker *worker);
/* The same, but gives up after that long in all. */
void worker_await_for(struct worker *worker, uint64_t patience_ns);

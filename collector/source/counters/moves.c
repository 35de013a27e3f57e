#include "source/counters/moves.h"

#include "base/clock.h"
#include "source/switch_hook.h"

/* A tenant can move its tasks without end, so these flushes get a twentieth of a CPU at most. */
#define PAUSE_PER_FLUSH 20

static void flush(void *context)
{
	struct moves *moves = context;
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns;

	__atomic_store_n(&moves->bpf->bss->counters_move_is_announced, 0, __ATOMIC_SEQ_CST);
	switch_hook_visit_cpus(moves->bpf->progs.cgmeter_flush, NULL);
	spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	moves->pause_until_ns = clock_monotonic_ns() + PAUSE_PER_FLUSH * spent_ns;
}

static int skip_record(_unused_ void *context, _unused_ void *data, _unused_ size_t size)
{
	return 0;
}

static void take_request(void *context)
{
	struct moves *moves = context;
	uint64_t now_ns = clock_monotonic_ns();

	ring_buffer__consume(moves->requests);
	if (now_ns >= moves->pause_until_ns)
		flush(moves);
	else
		watch_set_timer(&moves->pause_timer, moves->pause_until_ns - now_ns, 0);
}

int moves_watch(struct moves *moves, struct switch_bpf *bpf, struct loop *loop)
{
	int fd = bpf_map__fd(bpf->maps.counters_moves);

	moves->bpf = bpf;
	moves->requests = ring_buffer__new(fd, skip_record, NULL, NULL);
	if (!moves->requests)
		return -errno;
	bpf->links.cgmeter_move = bpf_program__attach(bpf->progs.cgmeter_move);
	if (!bpf->links.cgmeter_move)
		return -errno;
	watch_timer(&moves->pause_timer, loop, flush, moves);
	return watch_fd(&moves->request_watch, loop, fd, take_request, moves);
}

void moves_done(struct moves *moves)
{
	if (!moves->bpf)
		return;
	bpf_link__destroy(TAKE_PTR(moves->bpf->links.cgmeter_move));
	watch_done(&moves->request_watch);
	watch_done(&moves->pause_timer);
	ring_buffer__free(moves->requests);
	*moves = (struct moves){};
}

#include "profile/rings.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/bpf_load.h"
#include "base/diagnose.h"
#include "base/excluded_cpus.h"
#include "base/file.h"

#define RING_SIZE_MIN (64 * 1024UL)
/* What the kernel lets anyone lock for each CPU, unless perf_event_mlock_kb was changed. */
#define RING_SIZE_USUAL (512 * 1024UL)
#define RING_SIZE_MAX (8 * 1024 * 1024UL)
/* About what a sample has beside its stack: the registers and the kernel's walk. */
#define SAMPLE_HEAD_SIZE 512
/* How long the reader may be kept from the CPU after a pass without a loss. */
#define HEADROOM_MS 150
/* Several tasks wait for each that runs, and their waits end in bursts. */
#define WAIT_RING_FACTOR 2
#define SIDEBAND_SIZE (128 * 1024UL)
#define SIDEBAND_RECORD_MAX (PATH_MAX + 256)

struct ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL while the CPU is not sampled */
	size_t size;
	bool is_sideband, has_waits;
	uint64_t enabled_ns;
};

/* Either all that are wanted are open or none is. */
struct cpu_rings {
	struct ring samples, sideband, waits;
};

struct rings {
	struct sampling sampling;
	char *sys;
	int epoll_fd;
	enum rings_state state;
	size_t ring_size, page_size;
	size_t headroom; /* what a pass leaves free in each ring of samples */
	uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)]; /* a record that wraps around */
	int count;
	struct cpu_rings items[];
};

static const struct sampling_code *code_for(const struct sampling *sampling, int cpu)
{
	for (size_t i = 0; i < sampling->code_count; i++)
		if (sampling->codes[i].cpus.end == 0 || cpus_has(&sampling->codes[i].cpus, cpu))
			return &sampling->codes[i];
	return NULL;
}

static int open_event(struct perf_event_attr attr, int cpu)
{
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0 && (errno == EINVAL || errno == EOPNOTSUPP) && !attr.exclude_guest) {
		attr.exclude_guest = 1; /* some PMUs insist */
		fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	}
	return fd < 0 ? -errno : fd;
}

static void close_ring(struct rings *rings, struct ring *ring)
{
	if (!ring->page)
		return;
	munmap(TAKE_PTR(ring->page), rings->page_size + ring->size);
	close(ring->fd);
}

static void close_cpu(struct rings *rings, int cpu)
{
	close_ring(rings, &rings->items[cpu].samples);
	close_ring(rings, &rings->items[cpu].sideband);
	if (rings->items[cpu].waits.page)
		bpf_map_delete_elem(rings->sampling.waits.fds[WAIT_EVENTS_FD], &cpu);
	close_ring(rings, &rings->items[cpu].waits);
}

/* -ENOBUFS: the memory may not be locked. */
static int open_ring(struct rings *rings, struct perf_event_attr attr, int cpu, size_t size,
		     struct ring *ret)
{
	bool has_waits = attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_BPF_OUTPUT;
	_cleanup_close_ int fd = -1;
	void *page;

	record_configure(&attr, rings->sampling.stack_size);
	if (has_waits)
		attr.sample_type |= PERF_SAMPLE_RAW;
	if (rings->sampling.lbr_size && !attr.task)
		record_ask_for_lbr(&attr);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attr.watermark = 1;
	attr.wakeup_watermark = size / 4;
	fd = open_event(attr, cpu);
	if (fd < 0)
		return fd;
	if (epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ EPOLLIN | EPOLLET }) < 0)
		return -errno;
	page = mmap(NULL, rings->page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return errno == EPERM ? -ENOBUFS : -errno;
	*ret = (struct ring){ TAKE_FD(fd), page, size, attr.task, has_waits };
	return 0;
}

static int open_waits(struct rings *rings, int cpu)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.disabled = rings->state < RINGS_WAITS };
	struct ring *ring = &rings->items[cpu].waits;
	int err = open_ring(rings, attr, cpu, WAIT_RING_FACTOR * rings->ring_size, ring);

	return err
		       ?: bpf_map_update_elem(rings->sampling.waits.fds[WAIT_EVENTS_FD], &cpu,
					      &ring->fd, BPF_ANY);
}

static int open_cpu(struct rings *rings, int cpu)
{
	const struct sampling_code *code = code_for(&rings->sampling, cpu);
	struct perf_event_attr sideband = { .type = PERF_TYPE_SOFTWARE,
					    .config = PERF_COUNT_SW_DUMMY };
	struct perf_event_attr attr;
	int err;

	if (!code)
		return -ENODEV;
	attr = code->attr;
	attr.disabled = rings->state != RINGS_ALL;
	sampling_set_rate(&rings->sampling, cpu, &attr);
	/* Most PMUs refuse this bit. The idle task's samples are dropped later as well. */
	attr.exclude_idle = attr.type == PERF_TYPE_SOFTWARE;
	sideband.disabled = rings->state == RINGS_OFF;
	sideband.exclude_kernel = attr.exclude_kernel;
	record_ask_for_sideband(&sideband);
	err = open_ring(rings, attr, cpu,
			rings->sampling.only_waits ? rings->page_size : rings->ring_size,
			&rings->items[cpu].samples);
	if (err == 0 && rings->sampling.with_waits)
		err = open_waits(rings, cpu);
	if (err == 0)
		err = open_ring(rings, sideband, cpu, MIN(rings->ring_size, SIDEBAND_SIZE),
				&rings->items[cpu].sideband);
	if (err < 0)
		close_cpu(rings, cpu);
	return err;
}

static int open_all(struct rings *rings, const struct cpus *online)
{
	int result = -ENOENT;

	for (int cpu = 0; cpu < rings->count; cpu++)
		close_cpu(rings, cpu);
	for (int cpu = 0; cpu < rings->count; cpu++) {
		int err = cpus_has(online, cpu) ? open_cpu(rings, cpu) : -ENODEV;

		if (err == 0)
			result = 0;
		else if (err != -ENODEV)
			return err;
	}
	return result;
}

/* The kernel checks this only for a frequency, and throttles a period. */
static int check_rate(const struct sampling *sampling, const char *proc, struct error *error)
{
	char path[PATH_MAX];
	uint64_t rate_max;

	snprintf(path, sizeof(path), "%s/sys/kernel/perf_event_max_sample_rate", proc);
	if (file_read_u64(AT_FDCWD, path, &rate_max) == 0 && sampling->frequency > rate_max)
		return error_set(error, -EINVAL,
				 "%u Hz is above kernel.perf_event_max_sample_rate, %" PRIu64,
				 sampling->frequency, rate_max);
	return 0;
}

static int explain(const struct sampling *sampling, int err, struct error *error)
{
	bool is_denied = err == -EACCES || err == -EPERM;
	struct error cause;

	if (diagnose_seccomp(SYS_perf_event_open, &cause) ||
	    (is_denied && (diagnose_user_namespace(&cause) ||
			   (has_capability(CAP_SYS_ADMIN) && diagnose_security_module(&cause)))))
		return error_set(error, -EPERM, "not allowed to sample: %s", cause.text);
	if (is_denied)
		return error_set(error, err,
				 "not allowed to sample: run as root or with CAP_PERFMON, and with "
				 "CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2");
	if (err == -ENOBUFS)
		return error_set(error, err,
				 "not allowed to lock memory for the sample rings: grant "
				 "CAP_IPC_LOCK, or raise `ulimit -l`");
	if (sampling->lbr_size && (err == -EOPNOTSUPP || err == -EINVAL))
		return error_set(error, err,
				 "this machine cannot sample %s with call stacks from its LBR, "
				 "which takes an Intel CPU from Haswell on and an event of the "
				 "core; leave out --call-graph lbr",
				 sampling->name);
	if (err == -ENOENT || err == -EOPNOTSUPP)
		return error_set(error, err, "this machine cannot sample %s", sampling->name);
	return error_set(error, err, "cannot sample %s: %s%s", sampling->name, ERRNO_TEXT(err),
			 err == -EINVAL || err == -E2BIG ? " (profiles need Linux 5.7)" : "");
}

static size_t bytes_per_second(const struct sampling *sampling)
{
	return (SAMPLE_HEAD_SIZE + sampling->stack_size +
		sampling->lbr_size * sizeof(struct lbr_entry)) *
	       sampling->frequency;
}

/*
 * Half a second of samples, and the usual size if the budget allows. The rings hold the backlog
 * while a file is parsed: unlike the queue, they are not charged to the agent's cgroup, and a node
 * with many CPUs has the memory.
 */
static size_t choose_size(const struct sampling *sampling, size_t least, size_t budget)
{
	size_t per_second = bytes_per_second(sampling), size = least;

	while (size < MIN(per_second / 2, RING_SIZE_MAX) ||
	       2 * size <= MIN(budget, RING_SIZE_USUAL))
		size *= 2;
	return size;
}

int rings_new(const struct sampling *sampling, const char *proc, const char *sys, size_t size_max,
	      struct rings **ret, struct error *error)
{
	_cleanup_(rings_freep) struct rings *rings = NULL;
	struct cpus online = {}, possible = {};
	size_t least = RING_SIZE_MIN;
	int err = cpus_read_usable(sys, &online);

	err = err ?: cpus_read_node(sys, "possible", &possible);
	if (err < 0)
		return error_set(error, err, "cannot list the CPUs in %s: %s", sys,
				 ERRNO_TEXT(err));
	err = check_rate(sampling, proc, error);
	if (err < 0)
		return err;
	rings = calloc(1, sizeof(*rings) + possible.end * sizeof(rings->items[0]));
	if (!rings)
		return error_no_memory(error);
	rings->sampling = *sampling;
	rings->count = possible.end;
	rings->page_size = getpagesize();
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	rings->sys = strdup(sys);
	if (rings->epoll_fd < 0 || !rings->sys)
		return error_set(error, -errno, "cannot set up the sample rings: %s",
				 ERRNO_TEXT(-errno));
	while (least < 4 * (size_t)sampling->stack_size)
		least *= 2;
	rings->ring_size = choose_size(sampling, least, size_max / MAX(cpus_count(&online), 1));
	while ((err = open_all(rings, &online)) == -ENOBUFS && rings->ring_size > least)
		rings->ring_size /= 2;
	if (err < 0)
		return explain(sampling, err, error);
	rings->headroom =
		MAX(rings->ring_size / 4, bytes_per_second(sampling) * HEADROOM_MS / 1000);
	*ret = TAKE_PTR(rings);
	return 0;
}

void rings_free(struct rings *rings)
{
	if (!rings)
		return;
	for (int cpu = 0; cpu < rings->count; cpu++)
		close_cpu(rings, cpu);
	closep(&rings->epoll_fd);
	free(rings->sys);
	free(rings);
}

int rings_fd(const struct rings *rings)
{
	return rings->epoll_fd;
}

uint64_t rings_bytes_per_second(const struct rings *rings)
{
	uint64_t count = 0;

	for (int cpu = 0; cpu < rings->count; cpu++)
		count += rings->items[cpu].samples.page != NULL;
	if (rings->sampling.with_waits)
		count *= 1 + WAIT_RING_FACTOR;
	return count * bytes_per_second(&rings->sampling);
}

static void read_ring(struct rings *rings, struct ring *ring, struct rings_pass *pass)
{
	const char *data = (const char *)ring->page + rings->page_size;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	size_t headroom = ring->has_waits ? 3 * ring->size / 4 : rings->headroom;
	/* The kernel tells of a loss only with the next record that fits. */
	bool has_lost = head - tail > ring->size - SIDEBAND_RECORD_MAX;

	while (tail < head) {
		size_t at = tail & (ring->size - 1), to_end = ring->size - at;
		const struct perf_event_header *raw = (const void *)(data + at);
		size_t size = raw->size;
		struct record record;

		if (size < sizeof(*raw)) {
			tail = head;
			break;
		}
		if (size > to_end) {
			memcpy(mempcpy(rings->joined, raw, to_end), data, size - to_end);
			raw = (const void *)rings->joined;
		}
		has_lost |= raw->type == PERF_RECORD_LOST;
		if (ring->has_waits ? record_parse_wait(raw, &record)
				    : record_parse(raw, rings->sampling.lbr_size > 0, &record)) {
			if (!ring->is_sideband && record.time_ns > pass->until_ns &&
			    head - tail + headroom <= ring->size) {
				pass->unread_ns = MIN(pass->unread_ns, record.time_ns);
				break;
			}
			pass->each(&record, pass->context);
		}
		tail += size;
	}
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	pass->has_lost_sideband |= ring->is_sideband && has_lost;
}

void rings_read(struct rings *rings, struct rings_pass *pass)
{
	pass->unread_ns = UINT64_MAX;
	pass->has_lost_sideband = false;
	for (int cpu = 0; cpu < rings->count; cpu++) {
		if (!rings->items[cpu].samples.page)
			continue;
		read_ring(rings, &rings->items[cpu].sideband, pass);
		read_ring(rings, &rings->items[cpu].samples, pass);
		if (rings->items[cpu].waits.page)
			read_ring(rings, &rings->items[cpu].waits, pass);
	}
}

/* Going offline switches a CPU's events off for good, and all that shows is a clock that stands. */
static bool is_alive(struct ring *ring)
{
	uint64_t values[2];

	return ring->page && read(ring->fd, values, sizeof(values)) == sizeof(values) &&
	       TAKE(ring->enabled_ns, values[1]) != values[1];
}

bool rings_follow_cpus(struct rings *rings)
{
	bool opened = false;
	struct cpus online;

	if (cpus_read_usable(rings->sys, &online) < 0)
		return false;
	for (int cpu = 0; cpu < rings->count; cpu++) {
		if (is_alive(&rings->items[cpu].samples))
			continue;
		close_cpu(rings, cpu);
		opened |= cpus_has(&online, cpu) && open_cpu(rings, cpu) == 0;
	}
	return opened;
}

static void enable_ring(const struct ring *ring, bool was_enabled, bool is_enabled)
{
	if (ring->page && was_enabled != is_enabled)
		ioctl(ring->fd, is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void rings_enable(struct rings *rings, enum rings_state state)
{
	enum rings_state before = TAKE(rings->state, state);

	for (int cpu = 0; cpu < rings->count; cpu++) {
		enable_ring(&rings->items[cpu].sideband, before != RINGS_OFF, state != RINGS_OFF);
		enable_ring(&rings->items[cpu].samples, before == RINGS_ALL, state == RINGS_ALL);
		enable_ring(&rings->items[cpu].waits, before >= RINGS_WAITS, state >= RINGS_WAITS);
	}
}

enum rings_state rings_state(const struct rings *rings)
{
	return rings->state;
}

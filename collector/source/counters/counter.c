#include "source/counters/counter.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/diagnose.h"
#include "source/counters/open_error.h"

#define READ_FORMAT \
	(PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct group_values {
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t values[GROUP_MAX];
};

int perf_open(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd,
	      unsigned long flags)
{
	struct perf_event_attr sized = *attr;
	long fd;

	sized.size = sizeof(sized);
	fd = syscall(SYS_perf_event_open, &sized, pid, cpu, leader_fd,
		     flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

int counter_fd_limit(int least, int most)
{
	struct rlimit limit;
	int all;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return 0;
	all = (int)MIN(limit.rlim_cur, INT_MAX);
	return MAX(all - MIN(MAX(all / 4, least), most), 1);
}

int perf_check_access(struct error *error)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	_cleanup_close_ int fd = perf_open(&attr, -1, MAX(sched_getcpu(), 0), -1, 0);

	if (fd >= 0)
		return 0;
	if (diagnose_seccomp(SYS_perf_event_open, &(struct error){}))
		return error_set(error, -EPERM, "%s", OPEN_ERROR_TEXT(-EPERM));
	if (open_error_is_general(fd))
		return error_set(error, fd, "%s", OPEN_ERROR_TEXT(fd));
	return error_set(error, fd, "cannot open a perf event: %s", strerror(-fd));
}

bool code_counts_switches(const struct event_code *code)
{
	return code->attr.type == PERF_TYPE_SOFTWARE &&
	       code->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES && !code->attr.exclude_kernel;
}

bool code_counts_time(const struct event_code *code)
{
	return code->attr.type == PERF_TYPE_SOFTWARE &&
	       (code->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
		code->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Whether it needs none of the counters that events take turns on. */
static bool always_runs(const struct event_code *code)
{
	return code->attr.type == PERF_TYPE_SOFTWARE || code->attr.type == PERF_TYPE_TRACEPOINT ||
	       (code->pmu && strcmp(code->pmu->name, "msr") == 0);
}

static int open_member(struct counter *counter, struct member *member,
		       const struct counter_options *options, bool pinned)
{
	struct perf_event_attr attr = member->code->attr;
	bool leads = member == counter->members;

	if (options->without_switches && code_counts_switches(member->code))
		attr.config = PERF_COUNT_SW_DUMMY;
	attr.read_format = READ_FORMAT;
	/* The members start together, when the leader does. */
	attr.disabled = leads;
	attr.pinned = leads && pinned;
	member->fd = perf_open(&attr, options->cgroup_fd, counter->place.cpu,
			       leads ? -1 : counter->members[0].fd,
			       options->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
	if (member->fd < 0)
		return member->fd;
	/* The kernel hands out the lowest free number, so the numbers above the limit stay free. */
	return options->fd_limit && member->fd >= options->fd_limit ? -EMFILE : 0;
}

static int open_clocks(struct counter *counter)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK };

	counter->enabled_clock_fd = perf_open(&attr, -1, counter->place.cpu, -1, 0);
	if (counter->enabled_clock_fd < 0)
		return counter->enabled_clock_fd;
	counter->running_clock_fd =
		perf_open(&attr, -1, counter->place.cpu, counter->members[0].fd, 0);
	return MIN(counter->running_clock_fd, 0);
}

static size_t list_members(const struct group *group, struct place place,
			   struct member members[static GROUP_MAX])
{
	size_t count = 0;

	for (size_t i = 0; i < group->count; i++) {
		const struct event_code *code = event_code_at(group->events[i], place);

		if (code)
			members[count++] = (struct member){ group->events[i], code, .fd = -1 };
	}
	return count;
}

int counter_open(const struct group *group, struct place place,
		 const struct counter_options *options, struct counter **ret)
{
	_cleanup_(counter_freep) struct counter *counter = NULL;
	struct member members[GROUP_MAX];
	size_t count = list_members(group, place, members);
	bool pinned = options->pinned;
	int err = 0;

	*ret = NULL;
	if (!count)
		return 0;
	counter = malloc(sizeof(*counter) + count * sizeof(*members));
	if (!counter)
		return -ENOMEM;
	*counter = (struct counter){
		.place = place, .enabled_clock_fd = -1, .running_clock_fd = -1, .count = count
	};
	for (size_t i = 0; i < count; i++) {
		counter->members[i] = members[i];
		pinned |= members[i].code->attr.pinned;
		counter->is_on_pmu |= !always_runs(members[i].code);
	}
	for (size_t i = 0; err == 0 && i < count; i++)
		err = open_member(counter, &counter->members[i], options, pinned);
	if (err == 0 && options->with_clocks && counter->is_on_pmu)
		err = open_clocks(counter);
	if (err < 0)
		return err;
	if (ioctl(counter->members[0].fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return -errno;
	*ret = TAKE_PTR(counter);
	return 0;
}

void counter_free(struct counter *counter)
{
	if (!counter)
		return;
	/* A BPF map may hold the events a moment longer, and they must not keep the PMU. */
	if (counter->members[0].fd >= 0)
		ioctl(counter->members[0].fd, PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP);
	closep(&counter->enabled_clock_fd);
	closep(&counter->running_clock_fd);
	for (size_t i = counter->count; i-- > 0;)
		closep(&counter->members[i].fd);
	free(counter);
}

bool counter_adopt(struct counter *counter, const struct group *group, struct place place)
{
	struct member members[GROUP_MAX];

	if (list_members(group, place, members) != counter->count)
		return false;
	for (size_t i = 0; i < counter->count; i++) {
		const struct member *old = &counter->members[i];

		if (strcmp(old->event->label, members[i].event->label) != 0 ||
		    memcmp(&old->code->attr, &members[i].code->attr, sizeof(old->code->attr)) != 0)
			return false;
	}
	for (size_t i = 0; i < counter->count; i++) {
		counter->members[i].event = members[i].event;
		counter->members[i].code = members[i].code;
	}
	counter->place = place;
	return true;
}

void counter_revive(const struct counter *counter)
{
	ioctl(counter->members[0].fd, PERF_EVENT_IOC_ENABLE, 0);
}

static int read_values(int fd, struct group_values *values)
{
	ssize_t length = read(fd, values, sizeof(*values));

	if (length <= 0)
		return length < 0 ? -errno : -EBUSY;
	if ((size_t)length < offsetof(struct group_values, values[1]) ||
	    (size_t)length !=
		    offsetof(struct group_values, values) + values->count * sizeof(uint64_t))
		return -EIO;
	return 0;
}

/* A CPU that goes offline dissolves its groups, but each event keeps its last value. */
static int read_dissolved(const struct counter *counter, struct group_values *values)
{
	for (size_t i = 1; i < counter->count; i++) {
		struct group_values own;

		if (read_values(counter->members[i].fd, &own) < 0 || own.count != 1)
			return -EIO;
		values->values[i] = own.values[0];
	}
	return 0;
}

static uint64_t advance(uint64_t *last, uint64_t now)
{
	uint64_t gain = now > *last ? now - *last : 0;

	*last += gain;
	return gain;
}

int counter_read(struct counter *counter, struct reading gains[static GROUP_MAX])
{
	struct group_values values = {};
	struct reading gain = {};
	int err = read_values(counter->members[0].fd, &values);

	if (err == -EBUSY)
		counter_revive(counter);
	if (err == 0 && values.count != counter->count)
		err = read_dissolved(counter, &values);
	if (err < 0)
		return err;
	gain.enabled_ns = advance(&counter->enabled_ns, values.enabled_ns);
	gain.running_ns = advance(&counter->running_ns, values.running_ns);
	for (size_t i = 0; i < counter->count; i++) {
		gain.count = advance(&counter->members[i].count, values.values[i]);
		gains[i] = gain;
	}
	return 0;
}

double reading_estimate(const struct reading *reading)
{
	if (reading->running_ns >= reading->enabled_ns)
		return (double)reading->count;
	if (!reading->running_ns)
		return 0;
	return round((double)reading->count * (double)reading->enabled_ns /
		     (double)reading->running_ns);
}

#include "source/cgroup/iterator.h"

#include <bpf/bpf.h>
#include <cgroup_stats.skel.h>
#include <limits.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/worker.h"

#define PATIENCE_NS (100 * NS_PER_MS)
#define DEPTH_MAX 64

#define PART(member)                                                                          \
	{                                                                                     \
		offsetof(struct cgroup_parts, member), sizeof((struct cgroup_parts){}.member) \
	}

/* By the number of their bit. */
static const struct {
	size_t offset, size;
} layout[] = { PART(time),   PART(pressure), PART(processes), PART(cpu),
	       PART(memory), PART(pids),     PART(is_frozen) };

static const unsigned int parts_by_use[HIERARCHY_USES] = {
	[HIERARCHY_UNITS] = CGROUP_TIME,      [HIERARCHY_CPU] = CGROUP_CPU,
	[HIERARCHY_CPUACCT] = CGROUP_CPUACCT, [HIERARCHY_MEMORY] = CGROUP_MEMORY,
	[HIERARCHY_FREEZER] = CGROUP_FREEZER, [HIERARCHY_IO] = CGROUP_IO,
	[HIERARCHY_PIDS] = CGROUP_PIDS,
};

struct mount_walk {
	struct bpf_link *link; /* NULL if an earlier use has the same mount */
	unsigned int parts;
	size_t end; /* of its records */
};

struct cgroup_iterator {
	struct job job;
	struct worker *worker;
	bool is_submitted;
	struct cgroup_stats_bpf *skeleton;
	struct mount_walk mounts[HIERARCHY_USES];
	unsigned int parts;
	size_t cgroups_max;
	struct buf records;
	int err;
};

void cgroup_record_copy_parts(const struct cgroup_record *record, struct cgroup_parts *out)
{
	const char *at = (const char *)(record + 1);

	for (size_t i = 0; i < ARRAY_SIZE(layout); i++) {
		if (!(record->parts >> i & 1))
			continue;
		memcpy((char *)out + layout[i].offset, at, layout[i].size);
		at += layout[i].size;
	}
}

static const char *record_name(const struct cgroup_record *record)
{
	const char *at = (const char *)(record + 1);

	for (size_t i = 0; i < ARRAY_SIZE(layout); i++)
		if (record->parts >> i & 1)
			at += layout[i].size;
	return at;
}

static const struct cgroup_record *record_next(const struct cgroup_record *record)
{
	return (const void *)(record_name(record) + ((record->name_bytes + 7) & ~7));
}

/* Appends the records that follow that cgroup's, as far as the kernel's buffer holds them. */
static int run_once(struct cgroup_iterator *iterator, const struct bpf_link *link,
		    uint64_t after_id)
{
	struct cgroup_cursor *cursor = &iterator->skeleton->bss->cursor;
	char *room = buf_reserve(&iterator->records, CGROUP_RUN_BYTES);
	_cleanup_close_ int fd = room ? bpf_iter_create(bpf_link__fd(link)) : -ENOMEM;
	ssize_t size;

	if (fd < 0)
		return fd;
	*cursor = (struct cgroup_cursor){ .after_id = after_id, .parts = iterator->parts };
	size = read(fd, room, CGROUP_RUN_BYTES);
	if (size < 0)
		return -errno;
	/* The cgroup to go on from has been removed. */
	if (cursor->after_id || size != cursor->bytes)
		return -EAGAIN;
	buf_commit(&iterator->records, size);
	return 0;
}

static int walk_mount(struct cgroup_iterator *iterator, const struct bpf_link *link)
{
	const struct buf *records = &iterator->records;
	uint64_t after_id = 0;
	size_t count = 0;

	do {
		size_t start = records->size;
		int err = run_once(iterator, link, after_id);

		if (err < 0)
			return err;
		for (const struct cgroup_record *record = (const void *)(records->data + start);
		     (const char *)record < records->data + records->size;
		     record = record_next(record))
			count++;
		if (count > iterator->cgroups_max)
			return -E2BIG;
		after_id = iterator->skeleton->bss->cursor.last_id;
	} while (after_id);
	return 0;
}

static void walk_mounts(struct job *job)
{
	struct cgroup_iterator *iterator = (struct cgroup_iterator *)job;

	buf_clear(&iterator->records);
	iterator->err = 0;
	for (int use = 0; use < HIERARCHY_USES && iterator->err == 0; use++) {
		struct mount_walk *mount = &iterator->mounts[use];

		if (mount->parts & iterator->parts)
			iterator->err = walk_mount(iterator, mount->link);
		mount->end = iterator->records.size;
	}
}

/* A parent comes before its children. One whose path cannot be told is left out with them. */
static void visit_records(const struct cgroup_record *record, const void *end, bool is_v2,
			  const struct cgroup_visitor *visitor)
{
	size_t lengths[DEPTH_MAX + 1] = {}, known_depth = 0, top_level = record->level;
	char path[PATH_MAX];

	while ((const void *)(record = record_next(record)) < end) {
		size_t depth = record->level - top_level, start;

		if (depth == 0 || depth > known_depth + 1 || depth > DEPTH_MAX)
			continue;
		known_depth = depth - 1;
		start = lengths[known_depth];
		if (record->name_bytes == 0 || start + 1 + record->name_bytes > sizeof(path))
			continue;
		path[start] = '/';
		memcpy(path + start + 1, record_name(record), record->name_bytes);
		lengths[++known_depth] = start + record->name_bytes;
		visitor->each(visitor->context, path, record, is_v2);
	}
}

int cgroup_iterator_walk(struct cgroup_iterator *iterator, unsigned int parts, size_t cgroups_max,
			 const struct cgroup_visitor *visitor)
{
	size_t start = 0;

	if (iterator->is_submitted)
		return -EBUSY;
	iterator->parts = parts | CGROUP_TIME;
	iterator->cgroups_max = cgroups_max;
	iterator->is_submitted = true;
	worker_submit(iterator->worker, &iterator->job);
	worker_await_for(iterator->worker, PATIENCE_NS);
	if (iterator->is_submitted)
		return -EBUSY;
	for (int use = 0; use < HIERARCHY_USES && iterator->err == 0; use++) {
		const char *data = iterator->records.data;
		size_t end = iterator->mounts[use].end;

		if (end > start)
			visit_records((const void *)(data + start), data + end,
				      use == HIERARCHY_UNITS, visitor);
		start = end;
	}
	return iterator->err;
}

static void finish_walk(struct job *job)
{
	((struct cgroup_iterator *)job)->is_submitted = false;
}

static void destroy(struct job *job)
{
	struct cgroup_iterator *iterator = (struct cgroup_iterator *)job;

	for (int use = 0; use < HIERARCHY_USES; use++)
		bpf_link__destroy(iterator->mounts[use].link);
	cgroup_stats_bpf__destroy(iterator->skeleton);
	buf_done(&iterator->records);
	free(iterator);
}

void cgroup_iterator_free(struct cgroup_iterator *iterator)
{
	struct worker *worker;

	if (!iterator)
		return;
	worker = iterator->worker;
	if (iterator->skeleton)
		bpf_registry_remove(iterator->skeleton->obj);
	if (iterator->is_submitted)
		worker_cancel(worker, &iterator->job);
	else
		destroy(&iterator->job);
	worker_free(worker);
}
DEFINE_CLEANUP(struct cgroup_iterator *, cgroup_iterator_free)

static int attach_mount(struct cgroup_iterator *iterator, const struct cgroupfs *cgroupfs, int use)
{
	const struct hierarchy *hierarchy = &cgroupfs->hierarchies[use];
	union bpf_iter_link_info info;
	struct bpf_iter_attach_opts options;
	struct mount_walk *mount;
	int first = 0;

	if (!hierarchy->path || !parts_by_use[use])
		return 0;
	while (!text_equal(cgroupfs->hierarchies[first].path, hierarchy->path))
		first++;
	mount = &iterator->mounts[first];
	mount->parts |= parts_by_use[use];
	if (mount->link)
		return 0;
	/* libbpf and the kernel want zeros in the padding too. */
	memset(&options, 0, sizeof(options));
	memset(&info, 0, sizeof(info));
	options.sz = sizeof(options);
	options.link_info = &info;
	options.link_info_len = sizeof(info);
	info.cgroup.order = BPF_CGROUP_ITER_DESCENDANTS_PRE;
	info.cgroup.cgroup_fd = hierarchy->fd;
	mount->link = bpf_program__attach_iter(iterator->skeleton->progs.cgmeter_stats, &options);
	return mount->link ? 0 : -errno;
}

int cgroup_iterator_new(const struct cgroupfs *cgroupfs, struct loop *loop,
			struct cgroup_iterator **ret, struct error *error)
{
	_cleanup_(cgroup_iterator_freep) struct cgroup_iterator *iterator =
		calloc(1, sizeof(*iterator));
	int err = iterator ? bpf_load_prepare((const char *const[]){ NULL }, error)
			   : error_no_memory(error);
	struct timespec jiffy;

	if (err < 0)
		return err;
	iterator->job = (struct job){ walk_mounts, finish_walk, destroy };
	iterator->skeleton = cgroup_stats_bpf__open();
	if (!iterator->skeleton)
		return bpf_load_failed(-errno, "load the cgroup iterator", error);
	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	iterator->skeleton->rodata->jiffy_ns = jiffy.tv_nsec;
	iterator->skeleton->rodata->possible_cpus = MAX(libbpf_num_possible_cpus(), 0);
	err = cgroup_stats_bpf__load(iterator->skeleton);
	for (int use = 0; use < HIERARCHY_USES && err == 0; use++)
		err = attach_mount(iterator, cgroupfs, use);
	err = err ?: worker_new("cgmeter-cgroups", loop, &iterator->worker);
	if (err < 0)
		return bpf_load_failed(err, "load the cgroup iterator", error);
	bpf_registry_add(iterator->skeleton->obj);
	*ret = TAKE_PTR(iterator);
	return 0;
}

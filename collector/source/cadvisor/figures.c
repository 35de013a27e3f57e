#include "source/cadvisor/figures.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "source/cadvisor/visit.h"

/* A little under the default interval, at which every collection reads all. */
#define ALL_READ_EVERY_NS (9500 * NS_PER_MS)
/* The kernel's PID_MAX_LIMIT. It keeps "max" as one more. */
#define PID_LIMIT_MAX (4 << 20)

_Static_assert(FIGURES <= 64, "struct figures has a bit for each");

/* For a total of which the snapshot's value can be a little above the next one. */
static void raise_to(struct visit *visit, enum figure figure, uint64_t value)
{
	figures_set(visit->figures, figure, MAX(value, visit->figures->values[figure]));
}

static const struct {
	const char *file;
	enum figure waiting; /* the figure for all tasks follows it, as does the stall */
	enum stall some;
} pressures[] = {
	{ "cpu.pressure", PRESSURE_CPU_WAITING, STALL_CPU_SOME },
	{ "memory.pressure", PRESSURE_MEMORY_WAITING, STALL_MEMORY_SOME },
	{ "io.pressure", PRESSURE_IO_WAITING, STALL_IO_SOME },
};

static void take_pressure(struct visit *visit, const struct cgroup_pressure *pressure)
{
	for (size_t i = 0; i < ARRAY_SIZE(pressures); i++)
		for (int full = 0; full <= 1; full++)
			raise_to(visit, pressures[i].waiting + full,
				 whole_us(pressure->stall_ns[pressures[i].some + full]));
}

static void read_pressure(struct visit *visit)
{
	for (size_t i = 0; i < ARRAY_SIZE(pressures) && visit_is_v2(visit, HIERARCHY_UNITS); i++) {
		uint64_t waiting_us, stalled_us = 0;
		const char *full;

		if (!visit_read(visit, HIERARCHY_UNITS, pressures[i].file) ||
		    !text_find_number(visit->text, "total=", &waiting_us))
			continue;
		full = strstr(visit->text, "\nfull ");
		if (full)
			text_find_number(full, "total=", &stalled_us);
		raise_to(visit, pressures[i].waiting, waiting_us * NS_PER_US);
		raise_to(visit, pressures[i].waiting + 1, stalled_us * NS_PER_US);
	}
}

/* For a line that starts with MAJOR:MINOR. */
static struct disk_figures *disk_of_line(struct figures *figures, const char *line)
{
	char *rest;
	unsigned int major = strtoul(line, &rest, 10);
	struct disk_figures *added;
	dev_t device;

	if (*rest != ':')
		return NULL;
	device = makedev(major, strtoul(rest + 1, NULL, 10));
	array_for_each(disk, &figures->disks)
		if (disk->device == device)
			return disk;
	added = array_append(&figures->disks);
	if (added)
		*added = (struct disk_figures){ device, .is_new = figures->lists_all_disks };
	return added;
}

static bool read_disk_file(struct visit *visit, const char *name,
			   const char *const keys[DISK_FIGURES])
{
	_cleanup_(buf_done) struct buf text = {};
	bool is_bfq = text_after(name, "blkio.bfq.");

	if (!visit_read_long(visit, HIERARCHY_IO, name, &text))
		return false;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		for (int figure = 0; figure < DISK_FIGURES; figure++) {
			struct disk_figures *disk;
			uint64_t value;

			if (!keys[figure] || !text_find_number(line, keys[figure], &value) ||
			    !(disk = disk_of_line(visit->figures, line)))
				continue;
			disk->is_of_bfq |= is_bfq;
			if (disk->is_of_bfq != is_bfq)
				continue;
			/* Another disk has got the number. */
			if (value < TAKE(disk->values[figure], value))
				disk->name[0] = '\0';
			disk->is_listed = true;
		}
	}
	return true;
}

/*
 * Returns whether every disk that the cgroup has used is known. On v1, many kernels count in the
 * throttling's files only where a limit is set. BFQ always counts.
 */
static bool read_disks(struct visit *visit)
{
	static const char *const in_v2[] = { " rios=", " wios=", " rbytes=", " wbytes=" };
	static const char *const requests[DISK_FIGURES] = { " Read ", " Write " };
	static const char *const bytes[] = { NULL, NULL, " Read ", " Write " };

	if (visit_is_v2(visit, HIERARCHY_IO))
		return read_disk_file(visit, "io.stat", in_v2);
	array_for_each(disk, &visit->figures->disks)
		disk->is_of_bfq = false;
	read_disk_file(visit, "blkio.bfq.io_serviced_recursive", requests);
	if (visit->figures->disks.count > 0)
		read_disk_file(visit, "blkio.bfq.io_service_bytes_recursive", bytes);
	read_disk_file(visit, "blkio.throttle.io_serviced_recursive", requests);
	return read_disk_file(visit, "blkio.throttle.io_service_bytes_recursive", bytes) &&
	       !visit->err;
}

/* From another PID namespace the processes are listed as 0 on cgroup v2, and not at all on v1. */
static void read_processes(struct visit *visit)
{
	_cleanup_(buf_done) struct buf text = {};
	uint64_t count = 0;

	if (!visit_read_long(visit, HIERARCHY_UNITS, "cgroup.procs", &text))
		return;
	for (size_t i = 0; i < text.size; i++)
		count += text.data[i] == '\n';
	figures_set(visit->figures, PROCESSES, count);
}

static void read_threads(struct visit *visit)
{
	visit_take_file(visit, THREADS, HIERARCHY_PIDS, "pids.current");
	visit_take_file(visit, THREADS_MAX, HIERARCHY_PIDS, "pids.max");
}

static void take_snapshot(struct visit *visit)
{
	const struct cgroup_parts *parts = &visit->stats->parts;

	if (visit_has(visit, CGROUP_PRESSURE))
		take_pressure(visit, &parts->pressure);
	if (visit_has(visit, CGROUP_PROCESSES))
		figures_set(visit->figures, PROCESSES, parts->processes);
	if (visit_has(visit, CGROUP_PIDS)) {
		figures_set(visit->figures, THREADS, parts->pids.count);
		figures_set(visit->figures, THREADS_MAX,
			    parts->pids.limit <= PID_LIMIT_MAX ? parts->pids.limit : 0);
	}
}

static void read_remaining_files(struct visit *visit, unsigned int groups)
{
	if (groups & (CADVISOR_MEMORY | CADVISOR_OOM_EVENT) &&
	    visit_needs_files(visit, CGROUP_MEMORY)) {
		visit_memory_stat(visit);
		visit_memory_counters(visit);
	}
	visit->figures->lists_all_disks = groups & CADVISOR_DISK_IO &&
					  visit_needs_files(visit, CGROUP_IO) && read_disks(visit);
	if (groups & CADVISOR_PROCESS && visit_needs_files(visit, CGROUP_PROCESSES))
		read_processes(visit);
	if (groups & CADVISOR_PROCESS && visit_needs_files(visit, CGROUP_PIDS))
		read_threads(visit);
}

/* A controller can be switched off, and a disk removed. Returns the figures that there were. */
static uint64_t forget_all(struct figures *figures)
{
	figures->all_read_at_ns = clock_monotonic_ns();
	array_for_each(disk, &figures->disks)
		disk->is_listed = false;
	return TAKE(figures->has, 0);
}

static void drop_unlisted_disks(struct figures *figures)
{
	for (uint32_t i = figures->disks.count; i-- > 0;)
		if (!figures->disks.items[i].is_listed)
			figures->disks.items[i] = figures->disks.items[--figures->disks.count];
}

int figures_read(struct figures *figures, const struct source_env *env, const char *cgroup_path,
		 unsigned int groups)
{
	uint64_t cpu_ns = figures->values[CPU_USAGE], memory = figures->values[MEMORY_USAGE];
	bool reads_all = !figures->all_read_at_ns ||
			 clock_monotonic_ns() - figures->all_read_at_ns > ALL_READ_EVERY_NS;
	struct visit visit;
	uint64_t had = 0;
	bool has_changed;

	visit.figures = figures;
	visit.env = env;
	visit.path = cgroup_path;
	visit.stats = cgroup_snapshot_find(&env->shared->cgroups, cgroup_path);
	visit.err = 0;
	visit.text[0] = '\n';
	visit.tried_v2 = false;
	visit.v2_fd = -1;
	reads_all |= visit.stats && TAKE(figures->lacks, visit.stats->lacks) != visit.stats->lacks;
	if (reads_all)
		had = forget_all(figures);
	visit_cpu(&visit, reads_all);
	/* The path has a new cgroup. */
	for (int stall = 0; stall < STALLS && figures->values[CPU_USAGE] < cpu_ns; stall++)
		figures->values[PRESSURE_CPU_WAITING + stall] = 0;
	if (visit.stats)
		take_snapshot(&visit);
	visit_memory_usage(&visit, reads_all);
	has_changed = reads_all || cpu_ns != figures->values[CPU_USAGE] ||
		      memory != figures->values[MEMORY_USAGE];
	if (has_changed)
		read_remaining_files(&visit, groups);
	if (groups & CADVISOR_MEMORY && visit_has(&visit, CGROUP_MEMORY))
		visit_memory_stat(&visit);
	/* The snapshot lacks the pressure while a task runs or stalls. */
	if (groups & CADVISOR_PRESSURE && !visit_has(&visit, CGROUP_PRESSURE) &&
	    (has_changed || visit.stats))
		read_pressure(&visit);
	/* A cgroup that is gone, or cannot be read, keeps its last figures. */
	if (visit.err || !figures_have(figures, CPU_USAGE))
		figures->has |= had;
	else if (reads_all)
		drop_unlisted_disks(figures);
	closep(&visit.v2_fd);
	return visit.err;
}

/* A cgroup file gets its time when it is first looked up, which for these is at its creation. */
int64_t cgroup_made_ms(const struct source_env *env, const char *cgroup_path)
{
	const struct hierarchy *hierarchy = &env->cgroupfs->hierarchies[HIERARCHY_UNITS];
	const char *const names[] = { ".", "cgroup.events", "cgroup.clone_children" };
	int64_t oldest_ms = INT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		char path[PATH_MAX];
		struct stat status;

		snprintf(path, sizeof(path), "%s/%s", cgroup_relative_path(cgroup_path), names[i]);
		if (fstatat(hierarchy->fd, path, &status, 0) == 0)
			oldest_ms = MIN(oldest_ms, status.st_mtime * 1000);
	}
	return oldest_ms == INT64_MAX ? 0 : MAX(oldest_ms, clock_wall_ms() - clock_boot_ms());
}

uint64_t meminfo_bytes(const struct source_env *env, const char *key)
{
	char path[PATH_MAX], text[4096];
	uint64_t kib = 0;

	snprintf(path, sizeof(path), "%s/meminfo", env->config->paths.proc);
	if (file_read_small(AT_FDCWD, path, text, sizeof(text)) > 0)
		text_find_number(text, key, &kib);
	return kib * 1024;
}

#include "source/cadvisor/figures.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

/* A little under the default interval, at which every collection reads all. */
#define ALL_READ_EVERY_NS (9500 * NS_PER_MS)
#define FILE_SIZE_MAX (8 << 20)
/* cgroup v1 writes "no limit" as nearly the largest number. cAdvisor reports it as 0. */
#define UNLIMITED_FROM (1ULL << 62)
/* The kernel's PID_MAX_LIMIT. It keeps "max" as one more. */
#define PID_LIMIT_MAX (4 << 20)

_Static_assert(FIGURES <= 64, "struct figures has a bit for each");

struct visit {
	struct figures *figures;
	const struct source_env *env;
	const char *path;
	const struct cgroup_stats *stats; /* may be NULL */
	bool tried_v2;
	int v2_fd;
	int err;
	char text[8192]; /* a newline, and then the file that was read last */
};

static bool is_v2(const struct visit *visit, enum hierarchy_use use)
{
	return visit->env->cgroupfs->hierarchies[use].is_v2;
}

static bool is_root(const struct visit *visit)
{
	return !visit->path[1];
}

/* A file is also missing where its controller or PSI is off. */
static bool note_result(struct visit *visit, ssize_t result)
{
	if (result < 0 && !visit->err && !cgroup_is_gone((int)result) && result != -EOPNOTSUPP)
		visit->err = (int)result;
	return result >= 0;
}

static bool has(const struct visit *visit, enum cgroup_part part)
{
	return cgroup_stats_have(visit->stats, part);
}

/* Whether the snapshot neither has that part nor rules it out. */
static bool needs_files(const struct visit *visit, enum cgroup_part part)
{
	return !has(visit, part) && !cgroup_stats_lack(visit->stats, part);
}

/* The descriptor that `out` is then relative to, or -1. */
static int locate(struct visit *visit, enum hierarchy_use use, const char *name,
		  char out[static PATH_MAX])
{
	const struct hierarchy *hierarchy = &visit->env->cgroupfs->hierarchies[use];
	const char *directory = cgroup_relative_path(visit->path);

	if (!hierarchy->path)
		return -1;
	if (!hierarchy->is_v2) {
		snprintf(out, PATH_MAX, "%s/%s", directory, name);
		return hierarchy->fd;
	}
	if (!TAKE(visit->tried_v2, true)) {
		visit->v2_fd = openat(hierarchy->fd, directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (visit->v2_fd < 0)
			note_result(visit, -errno);
	}
	strcpy(out, name);
	return visit->v2_fd;
}

static bool read_file(struct visit *visit, enum hierarchy_use use, const char *name)
{
	char path[PATH_MAX];
	int fd = locate(visit, use, name, path);

	return fd >= 0 && note_result(visit, file_read_small(fd, path, visit->text + 1,
							     sizeof(visit->text) - 1));
}

static bool read_long_file(struct visit *visit, enum hierarchy_use use, const char *name,
			   struct buf *out)
{
	char path[PATH_MAX];
	int fd = locate(visit, use, name, path);

	return fd >= 0 && note_result(visit, file_read_all(fd, path, FILE_SIZE_MAX, out));
}

static void take(struct visit *visit, enum figure figure, const char *key, uint64_t factor)
{
	uint64_t value;

	if (text_find_number(visit->text, key, &value))
		figures_set(visit->figures, figure, value * factor);
}

/* Of a file with one number. "max" and its like give 0. */
static bool take_file(struct visit *visit, enum figure figure, enum hierarchy_use use,
		      const char *name)
{
	uint64_t value = 0;

	if (!read_file(visit, use, name))
		return false;
	text_find_number(visit->text, "", &value);
	figures_set(visit->figures, figure, value < UNLIMITED_FROM ? value : 0);
	return true;
}

static void forget(struct visit *visit, enum figure figure)
{
	visit->figures->has &= ~(1ULL << figure);
}

/* For a total of which the snapshot's value can be a little above the next one. */
static void raise_to(struct visit *visit, enum figure figure, uint64_t value)
{
	figures_set(visit->figures, figure, MAX(value, visit->figures->values[figure]));
}

/* The inverse of how runtimes made a weight of cgroup v1's shares. */
static uint64_t shares_of_weight(uint64_t weight)
{
	return weight > 0 ? 2 + (weight - 1) * 262142 / 9999 : 0;
}

static void take_cpu_limit(struct visit *visit, const struct cgroup_cpu *cpu)
{
	/* As the kernel works out cpu.weight. */
	uint64_t weight = MIN(MAX((cpu->shares * 100 + 512) / 1024, 1), 10000);

	figures_set(visit->figures, SPEC_CPU_QUOTA,
		    cpu->quota_ns == UINT64_MAX ? 0 : cpu->quota_ns / NS_PER_US);
	figures_set(visit->figures, SPEC_CPU_PERIOD, cpu->period_ns / NS_PER_US);
	figures_set(visit->figures, SPEC_CPU_SHARES,
		    is_v2(visit, HIERARCHY_CPU) ? shares_of_weight(weight) : cpu->shares);
}

static void read_cpu_limit(struct visit *visit)
{
	uint64_t *values = visit->figures->values;

	if (has(visit, CGROUP_CPU)) {
		take_cpu_limit(visit, &visit->stats->parts.cpu);
	} else if (!is_v2(visit, HIERARCHY_CPU)) {
		take_file(visit, SPEC_CPU_QUOTA, HIERARCHY_CPU, "cpu.cfs_quota_us");
		take_file(visit, SPEC_CPU_PERIOD, HIERARCHY_CPU, "cpu.cfs_period_us");
		take_file(visit, SPEC_CPU_SHARES, HIERARCHY_CPU, "cpu.shares");
	} else if (take_file(visit, SPEC_CPU_QUOTA, HIERARCHY_CPU, "cpu.max")) {
		take(visit, SPEC_CPU_PERIOD, " ", 1);
		if (take_file(visit, SPEC_CPU_SHARES, HIERARCHY_CPU, "cpu.weight"))
			values[SPEC_CPU_SHARES] = shares_of_weight(values[SPEC_CPU_SHARES]);
	}
	if (values[SPEC_CPU_QUOTA] > 0)
		return;
	forget(visit, SPEC_CPU_QUOTA);
	forget(visit, CPU_PERIODS);
	forget(visit, CPU_THROTTLED_PERIODS);
	forget(visit, CPU_THROTTLED);
}

static void read_throttling(struct visit *visit)
{
	if (has(visit, CGROUP_CPU)) {
		const struct cgroup_cpu *cpu = &visit->stats->parts.cpu;

		figures_set(visit->figures, CPU_PERIODS, cpu->periods);
		figures_set(visit->figures, CPU_THROTTLED_PERIODS, cpu->throttled_periods);
		figures_set(visit->figures, CPU_THROTTLED,
			    is_v2(visit, HIERARCHY_CPU) ? whole_us(cpu->throttled_ns)
							: cpu->throttled_ns);
	} else if (read_file(visit, HIERARCHY_CPU, "cpu.stat")) {
		take(visit, CPU_PERIODS, "\nnr_periods ", 1);
		take(visit, CPU_THROTTLED_PERIODS, "\nnr_throttled ", 1);
		take(visit, CPU_THROTTLED, "\nthrottled_usec ", NS_PER_US);
		take(visit, CPU_THROTTLED, "\nthrottled_time ", 1);
	}
}

/* Splits the time so that neither share falls, as the kernel does between two reads of cpu.stat. */
static void set_cpu_time(struct visit *visit, uint64_t total_ns, uint64_t system_ns)
{
	struct figures *figures = visit->figures;
	uint64_t *values = figures->values;

	if (total_ns < values[CPU_USER] + values[CPU_SYSTEM])
		values[CPU_USER] = values[CPU_SYSTEM] = 0;
	system_ns = MIN(MAX(system_ns, values[CPU_SYSTEM]), total_ns - values[CPU_USER]);
	figures_set(figures, CPU_USAGE, total_ns);
	figures_set(figures, CPU_SYSTEM, system_ns);
	figures_set(figures, CPU_USER, total_ns - system_ns);
}

static void read_v2_cpu_time(struct visit *visit)
{
	uint64_t total_us, system_us;

	if (has(visit, CGROUP_TIME)) {
		const struct cgroup_time *time = &visit->stats->parts.time;
		uint64_t ticks_ns = MAX(time->user_ticks_ns + time->system_ticks_ns, 1);

		set_cpu_time(visit, whole_us(time->cpu_ns),
			     whole_us((unsigned __int128)time->cpu_ns * time->system_ticks_ns /
				      ticks_ns));
	} else if (!read_file(visit, HIERARCHY_UNITS, "cpu.stat")) {
		return;
	} else if (is_root(visit)) {
		/* Its total has interrupts too. */
		take(visit, CPU_USAGE, "\nusage_usec ", NS_PER_US);
		take(visit, CPU_USER, "\nuser_usec ", NS_PER_US);
		take(visit, CPU_SYSTEM, "\nsystem_usec ", NS_PER_US);
	} else if (text_find_number(visit->text, "\nusage_usec ", &total_us) &&
		   text_find_number(visit->text, "\nsystem_usec ", &system_us)) {
		set_cpu_time(visit, total_us * NS_PER_US, system_us * NS_PER_US);
	}
}

/* On a hybrid host cAdvisor reads cgroup v1. A unit may have a v2 cgroup only, though. */
static void read_cpu_time(struct visit *visit)
{
	if (!is_v2(visit, HIERARCHY_CPUACCT) && needs_files(visit, CGROUP_CPUACCT) &&
	    take_file(visit, CPU_USAGE, HIERARCHY_CPUACCT, "cpuacct.usage")) {
		uint64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);

		if (read_file(visit, HIERARCHY_CPUACCT, "cpuacct.stat")) {
			take(visit, CPU_USER, "\nuser ", tick_ns);
			take(visit, CPU_SYSTEM, "\nsystem ", tick_ns);
		}
	} else if (is_v2(visit, HIERARCHY_UNITS)) {
		read_v2_cpu_time(visit);
	}
}

static void take_memory(struct visit *visit, const struct cgroup_memory *memory)
{
	struct figures *figures = visit->figures;

	figures_set(figures, SPEC_MEMORY_LIMIT, cgroup_pages_to_bytes(memory->limit));
	figures_set(figures, SPEC_SWAP_LIMIT, cgroup_pages_to_bytes(memory->swap_limit));
	figures_set(figures, SPEC_RESERVATION, cgroup_pages_to_bytes(memory->reservation));
	figures_set(figures, MEMORY_USAGE, cgroup_pages_to_bytes(memory->usage));
	figures_set(figures, MEMORY_MAX_USAGE, cgroup_pages_to_bytes(memory->peak));
	figures_set(figures, MEMORY_OOM_KILLS, memory->oom_kills);
	if (is_v2(visit, HIERARCHY_MEMORY))
		figures_set(figures, MEMORY_SWAP, cgroup_pages_to_bytes(memory->swap));
	else
		figures_set(figures, MEMORY_FAILCNT, memory->limit_hits);
}

static void read_memory_limits(struct visit *visit)
{
	bool on_v2 = is_v2(visit, HIERARCHY_MEMORY);

	if (is_root(visit)) {
		figures_set(visit->figures, SPEC_MEMORY_LIMIT,
			    meminfo_bytes(visit->env, "MemTotal:"));
		figures_set(visit->figures, SPEC_SWAP_LIMIT,
			    meminfo_bytes(visit->env, "SwapTotal:"));
		figures_set(visit->figures, SPEC_RESERVATION, 0);
	} else if (take_file(visit, SPEC_MEMORY_LIMIT, HIERARCHY_MEMORY,
			     on_v2 ? "memory.max" : "memory.limit_in_bytes")) {
		figures_set(visit->figures, SPEC_SWAP_LIMIT, 0);
		take_file(visit, SPEC_SWAP_LIMIT, HIERARCHY_MEMORY,
			  on_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes");
		take_file(visit, SPEC_RESERVATION, HIERARCHY_MEMORY,
			  on_v2 ? "memory.min" : "memory.soft_limit_in_bytes");
	}
}

/* The v2 root has none of these files. */
static void read_memory_counters(struct visit *visit)
{
	bool on_v2 = is_v2(visit, HIERARCHY_MEMORY);

	if (on_v2 && is_root(visit))
		return;
	if (on_v2)
		take_file(visit, MEMORY_SWAP, HIERARCHY_MEMORY, "memory.swap.current");
	else
		take_file(visit, MEMORY_FAILCNT, HIERARCHY_MEMORY, "memory.failcnt");
	take_file(visit, MEMORY_MAX_USAGE, HIERARCHY_MEMORY,
		  on_v2 ? "memory.peak" : "memory.max_usage_in_bytes");
	if (read_file(visit, HIERARCHY_MEMORY, on_v2 ? "memory.events" : "memory.oom_control"))
		take(visit, MEMORY_OOM_KILLS, "\noom_kill ", 1);
}

static void read_memory_stat(struct visit *visit)
{
	const struct source_env *env = visit->env;
	struct figures *figures = visit->figures;
	struct memory_stat stat;
	uint64_t usage;

	if (!note_result(visit, cgroup_snapshot_memory_stat(&env->shared->cgroups, env->cgroupfs,
							    visit->path, &stat)))
		return;
	/* cAdvisor reports these as 0 where the kernel lacks them. */
	figures->has |= 1ULL << MEMORY_SWAP | 1ULL << MEMORY_MAX_USAGE | 1ULL << MEMORY_FAILCNT;
	figures_set(figures, MEMORY_FAULTS, stat.faults);
	figures_set(figures, MEMORY_MAJOR_FAULTS, stat.major_faults);
	figures_set(figures, MEMORY_RSS, stat.anonymous);
	figures_set(figures, MEMORY_CACHE, stat.cache);
	figures_set(figures, MEMORY_MAPPED_FILE, stat.mapped_file);
	if (!is_v2(visit, HIERARCHY_MEMORY)) {
		figures_set(figures, MEMORY_SWAP, stat.swap);
	} else if (is_root(visit)) {
		figures_set(figures, MEMORY_USAGE, stat.anonymous + stat.cache);
		figures_set(figures, MEMORY_SWAP,
			    meminfo_bytes(env, "SwapTotal:") - meminfo_bytes(env, "SwapFree:"));
	}
	usage = figures->values[MEMORY_USAGE];
	figures_set(figures, MEMORY_WORKING_SET, usage - MIN(usage, stat.inactive_file));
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
	for (size_t i = 0; i < ARRAY_SIZE(pressures) && is_v2(visit, HIERARCHY_UNITS); i++) {
		uint64_t waiting_us, stalled_us = 0;
		const char *full;

		if (!read_file(visit, HIERARCHY_UNITS, pressures[i].file) ||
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
		*added = (struct disk_figures){ device };
	return added;
}

static void read_disk_file(struct visit *visit, const char *name,
			   const char *const keys[DISK_FIGURES])
{
	_cleanup_(buf_done) struct buf text = {};

	if (!read_long_file(visit, HIERARCHY_IO, name, &text))
		return;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		for (int figure = 0; figure < DISK_FIGURES; figure++) {
			struct disk_figures *disk;
			uint64_t value;

			if (keys[figure] && text_find_number(line, keys[figure], &value) &&
			    (disk = disk_of_line(visit->figures, line)))
				disk->values[figure] = value;
		}
	}
}

/* The files of v1's throttling count every disk, whatever its I/O scheduler. */
static void read_disks(struct visit *visit)
{
	static const char *const in_v2[] = { " rios=", " wios=", " rbytes=", " wbytes=" };
	static const char *const requests[DISK_FIGURES] = { " Read ", " Write " };
	static const char *const bytes[] = { NULL, NULL, " Read ", " Write " };

	if (is_v2(visit, HIERARCHY_IO)) {
		read_disk_file(visit, "io.stat", in_v2);
		return;
	}
	read_disk_file(visit, "blkio.throttle.io_serviced_recursive", requests);
	read_disk_file(visit, "blkio.throttle.io_service_bytes_recursive", bytes);
}

/* From another PID namespace the processes are listed as 0 on cgroup v2, and not at all on v1. */
static void read_processes(struct visit *visit)
{
	_cleanup_(buf_done) struct buf text = {};
	uint64_t count = 0;

	if (!read_long_file(visit, HIERARCHY_UNITS, "cgroup.procs", &text))
		return;
	for (size_t i = 0; i < text.size; i++)
		count += text.data[i] == '\n';
	figures_set(visit->figures, PROCESSES, count);
}

static void read_threads(struct visit *visit)
{
	take_file(visit, THREADS, HIERARCHY_PIDS, "pids.current");
	take_file(visit, THREADS_MAX, HIERARCHY_PIDS, "pids.max");
}

/* The CPU controller's part is taken in place of its files. */
static void take_snapshot(struct visit *visit)
{
	const struct cgroup_parts *parts = &visit->stats->parts;

	if (has(visit, CGROUP_MEMORY))
		take_memory(visit, &parts->memory);
	if (has(visit, CGROUP_PRESSURE))
		take_pressure(visit, &parts->pressure);
	if (has(visit, CGROUP_PROCESSES))
		figures_set(visit->figures, PROCESSES, parts->processes);
	if (has(visit, CGROUP_PIDS)) {
		figures_set(visit->figures, THREADS, parts->pids.count);
		figures_set(visit->figures, THREADS_MAX,
			    parts->pids.limit <= PID_LIMIT_MAX ? parts->pids.limit : 0);
	}
}

static void read_remaining_files(struct visit *visit, unsigned int groups)
{
	if (groups & (CADVISOR_MEMORY | CADVISOR_OOM_EVENT) && needs_files(visit, CGROUP_MEMORY)) {
		read_memory_stat(visit);
		read_memory_counters(visit);
	}
	if (groups & CADVISOR_DISK_IO && needs_files(visit, CGROUP_IO))
		read_disks(visit);
	if (groups & CADVISOR_PROCESS && needs_files(visit, CGROUP_PROCESSES))
		read_processes(visit);
	if (groups & CADVISOR_PROCESS && needs_files(visit, CGROUP_PIDS))
		read_threads(visit);
}

int figures_read(struct figures *figures, const struct source_env *env, const char *cgroup_path,
		 unsigned int groups)
{
	uint64_t cpu_ns = figures->values[CPU_USAGE], memory = figures->values[MEMORY_USAGE];
	bool reads_all = !figures->all_read_at_ns ||
			 clock_monotonic_ns() - figures->all_read_at_ns > ALL_READ_EVERY_NS;
	struct visit visit;
	bool has_changed;

	visit.figures = figures;
	visit.env = env;
	visit.path = cgroup_path;
	visit.stats = cgroup_snapshot_find(&env->shared->cgroups, cgroup_path);
	visit.err = 0;
	visit.text[0] = '\n';
	visit.tried_v2 = false;
	visit.v2_fd = -1;
	if (reads_all)
		figures->all_read_at_ns = clock_monotonic_ns();
	if (has(&visit, CGROUP_CPU) || (reads_all && needs_files(&visit, CGROUP_CPU)))
		read_cpu_limit(&visit);
	if (figures_have(figures, SPEC_CPU_QUOTA))
		read_throttling(&visit);
	read_cpu_time(&visit);
	/* The path has a new cgroup. */
	for (int stall = 0; stall < STALLS && figures->values[CPU_USAGE] < cpu_ns; stall++)
		figures->values[PRESSURE_CPU_WAITING + stall] = 0;
	if (visit.stats)
		take_snapshot(&visit);
	if (reads_all && needs_files(&visit, CGROUP_MEMORY))
		read_memory_limits(&visit);
	if (needs_files(&visit, CGROUP_MEMORY))
		take_file(&visit, MEMORY_USAGE, HIERARCHY_MEMORY,
			  is_v2(&visit, HIERARCHY_MEMORY) ? "memory.current"
							  : "memory.usage_in_bytes");
	has_changed = reads_all || cpu_ns != figures->values[CPU_USAGE] ||
		      memory != figures->values[MEMORY_USAGE];
	if (has_changed)
		read_remaining_files(&visit, groups);
	if (groups & CADVISOR_MEMORY && has(&visit, CGROUP_MEMORY))
		read_memory_stat(&visit);
	/* The snapshot lacks the pressure while a task runs or stalls. */
	if (groups & CADVISOR_PRESSURE && !has(&visit, CGROUP_PRESSURE) &&
	    (has_changed || visit.stats))
		read_pressure(&visit);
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

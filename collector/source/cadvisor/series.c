#include "source/cadvisor/series.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"

/* They have no unit, since Prometheus would add that of OTLP to the names which lack it. */
#define CADVISOR_METRIC(suffix, kind, ...)                                                \
	static DEFINE_METRIC(suffix) = { "container_" #suffix, .unit = "1", .type = kind, \
					 .is_cadvisors = true, .help = __VA_ARGS__ }
#define COUNTER(suffix, ...) CADVISOR_METRIC(suffix, METRIC_COUNTER, __VA_ARGS__)
#define SECONDS(suffix, ...) COUNTER(suffix, __VA_ARGS__, .divisor = 1e9)
#define GAUGE(suffix, ...) CADVISOR_METRIC(suffix, METRIC_GAUGE, __VA_ARGS__)
#define OF_DEVICE .labels = { "device" }
#define OF_INTERFACE .labels = { "interface" }
#define OF_MACHINE                                               \
	.unit = "1", .type = METRIC_GAUGE, .is_cadvisors = true, \
	.labels = { "boot_id", "machine_id", "system_uuid" }

SECONDS(cpu_usage_seconds_total, "CPU time that the cgroup used.", .labels = { "cpu" });
SECONDS(cpu_user_seconds_total, "CPU time in user space.");
SECONDS(cpu_system_seconds_total, "CPU time in the kernel.");
COUNTER(cpu_cfs_periods_total, "Periods of its CPU limit in which it ran.");
COUNTER(cpu_cfs_throttled_periods_total, "Periods in which it reached that limit.");
SECONDS(cpu_cfs_throttled_seconds_total, "Time that the limit stopped it.");
GAUGE(memory_usage_bytes, "Memory, page cache included.");
GAUGE(memory_max_usage_bytes, "The most that it has been.");
GAUGE(memory_working_set_bytes, "Memory less inactive page cache.");
GAUGE(memory_rss, "Bytes of anonymous memory.");
GAUGE(memory_cache, "Bytes of page cache.");
GAUGE(memory_mapped_file, "Bytes of page cache that are mapped.");
GAUGE(memory_swap, "Bytes in swap.");
COUNTER(memory_failcnt, "Times that it reached its limit, on cgroup v1.");
GAUGE(spec_cpu_period, "Microseconds in a period of the CPU limit.");
GAUGE(spec_cpu_quota, "Microseconds of CPU time in each period.");
GAUGE(spec_cpu_shares, "Its CPU weight, as cgroup v1 counts it.");
GAUGE(spec_memory_limit_bytes, "Its memory limit; 0 is none.");
GAUGE(spec_memory_swap_limit_bytes, "Its swap limit; 0 is none.");
GAUGE(spec_memory_reservation_limit_bytes, "Memory that is kept for it.");
SECONDS(pressure_cpu_waiting_seconds_total, "Time in which some task waited for a CPU.");
SECONDS(pressure_cpu_stalled_seconds_total, "Time in which all tasks waited for a CPU.");
SECONDS(pressure_memory_waiting_seconds_total, "Time in which some task waited for memory.");
SECONDS(pressure_memory_stalled_seconds_total, "Time in which all tasks waited for memory.");
SECONDS(pressure_io_waiting_seconds_total, "Time in which some task waited for I/O.");
SECONDS(pressure_io_stalled_seconds_total, "Time in which all tasks waited for I/O.");
GAUGE(processes, "Its processes.");
GAUGE(threads, "Its threads.");
GAUGE(threads_max, "Its limit on threads; 0 is none.");
COUNTER(memory_failures_total, "Page faults.", .labels = { "failure_type", "scope" });
COUNTER(oom_events_total, "Processes that were killed for memory.");
GAUGE(start_time_seconds, "When its cgroup was made, in Unix time.");
GAUGE(last_seen, "When it was last there, in Unix time.");
COUNTER(fs_reads_total, "Read requests.", OF_DEVICE);
COUNTER(fs_writes_total, "Write requests.", OF_DEVICE);
COUNTER(fs_reads_bytes_total, "Bytes read.", OF_DEVICE);
COUNTER(fs_writes_bytes_total, "Bytes written.", OF_DEVICE);
GAUGE(fs_usage_bytes, "Space that a filesystem or a writable layer uses.", OF_DEVICE);
GAUGE(fs_limit_bytes, "The size of that filesystem.", OF_DEVICE);
GAUGE(fs_inodes_free, "Its free inodes.", OF_DEVICE);
GAUGE(fs_inodes_total, "All its inodes.", OF_DEVICE);
COUNTER(network_receive_bytes_total, "Bytes received.", OF_INTERFACE);
COUNTER(network_receive_packets_total, "Packets received.", OF_INTERFACE);
COUNTER(network_receive_errors_total, "Errors in packets received.", OF_INTERFACE);
COUNTER(network_receive_packets_dropped_total, "Packets dropped and not received.", OF_INTERFACE);
COUNTER(network_transmit_bytes_total, "Bytes sent.", OF_INTERFACE);
COUNTER(network_transmit_packets_total, "Packets sent.", OF_INTERFACE);
COUNTER(network_transmit_errors_total, "Errors in packets sent.", OF_INTERFACE);
COUNTER(network_transmit_packets_dropped_total, "Packets dropped and not sent.", OF_INTERFACE);
static DEFINE_METRIC(machine_cores) = { "machine_cpu_cores", "CPUs that are online.", OF_MACHINE };
static DEFINE_METRIC(machine_memory) = { "machine_memory_bytes", "The node's memory.", OF_MACHINE };

/* A group of 0 is always on. */
static const struct {
	const struct metric *metric;
	enum cadvisor_group group;
	const char *label;
} plain_figures[FIGURES] = {
	[CPU_USAGE] = { &cpu_usage_seconds_total, CADVISOR_CPU, "total" },
	[CPU_USER] = { &cpu_user_seconds_total, CADVISOR_CPU },
	[CPU_SYSTEM] = { &cpu_system_seconds_total, CADVISOR_CPU },
	[CPU_PERIODS] = { &cpu_cfs_periods_total, CADVISOR_CPU },
	[CPU_THROTTLED_PERIODS] = { &cpu_cfs_throttled_periods_total, CADVISOR_CPU },
	[CPU_THROTTLED] = { &cpu_cfs_throttled_seconds_total, CADVISOR_CPU },
	[MEMORY_USAGE] = { &memory_usage_bytes, CADVISOR_MEMORY },
	[MEMORY_MAX_USAGE] = { &memory_max_usage_bytes, CADVISOR_MEMORY },
	[MEMORY_WORKING_SET] = { &memory_working_set_bytes, CADVISOR_MEMORY },
	[MEMORY_RSS] = { &memory_rss, CADVISOR_MEMORY },
	[MEMORY_CACHE] = { &memory_cache, CADVISOR_MEMORY },
	[MEMORY_MAPPED_FILE] = { &memory_mapped_file, CADVISOR_MEMORY },
	[MEMORY_SWAP] = { &memory_swap, CADVISOR_MEMORY },
	[MEMORY_FAILCNT] = { &memory_failcnt, CADVISOR_MEMORY },
	[SPEC_CPU_PERIOD] = { &spec_cpu_period },
	[SPEC_CPU_QUOTA] = { &spec_cpu_quota },
	[SPEC_CPU_SHARES] = { &spec_cpu_shares },
	[SPEC_MEMORY_LIMIT] = { &spec_memory_limit_bytes },
	[SPEC_SWAP_LIMIT] = { &spec_memory_swap_limit_bytes },
	[SPEC_RESERVATION] = { &spec_memory_reservation_limit_bytes },
	[PRESSURE_CPU_WAITING] = { &pressure_cpu_waiting_seconds_total, CADVISOR_PRESSURE },
	[PRESSURE_CPU_STALLED] = { &pressure_cpu_stalled_seconds_total, CADVISOR_PRESSURE },
	[PRESSURE_MEMORY_WAITING] = { &pressure_memory_waiting_seconds_total, CADVISOR_PRESSURE },
	[PRESSURE_MEMORY_STALLED] = { &pressure_memory_stalled_seconds_total, CADVISOR_PRESSURE },
	[PRESSURE_IO_WAITING] = { &pressure_io_waiting_seconds_total, CADVISOR_PRESSURE },
	[PRESSURE_IO_STALLED] = { &pressure_io_stalled_seconds_total, CADVISOR_PRESSURE },
	[PROCESSES] = { &processes, CADVISOR_PROCESS },
	[THREADS] = { &threads, CADVISOR_PROCESS },
	[THREADS_MAX] = { &threads_max, CADVISOR_PROCESS },
};

static void set_faults(const struct source_env *env, struct unit *unit,
		       const struct figures *figures, enum figure figure, const char *type)
{
	if (!figures_have(figures, figure))
		return;
	series_store_set(env->store, unit, &memory_failures_total, VALUES(type, "container"),
			 (double)figures->values[figure]);
	series_store_set(env->store, unit, &memory_failures_total, VALUES(type, "hierarchy"),
			 (double)figures->values[figure]);
}

/* /dev/NAME, or else MAJOR:MINOR. */
static void name_disk(const struct source_env *env, struct disk_figures *disk)
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(disk->name, sizeof(disk->name), "%u:%u", major(disk->device), minor(disk->device));
	snprintf(path, sizeof(path), "%s/dev/block/%s", env->config->paths.sys, disk->name);
	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(disk->name, sizeof(disk->name), "/dev/%.32s", basename(target));
}

/* The kernel lists a disk from its first request on, and increase() would miss all of that burst.
 */
static void set_disk(const struct source_env *env, struct unit *unit, struct disk_figures *disk)
{
	static const struct metric *const metrics[] = { &fs_reads_total, &fs_writes_total,
							&fs_reads_bytes_total,
							&fs_writes_bytes_total };

	if (!disk->name[0])
		name_disk(env, disk);
	for (int figure = 0; figure < DISK_FIGURES; figure++) {
		series_store_set(env->store, unit, metrics[figure], VALUES(disk->name),
				 (double)disk->values[figure]);
		if (disk->is_new)
			series_store_mark_new(env->store, unit, metrics[figure],
					      VALUES(disk->name));
	}
	disk->is_new = false;
}

void series_set_figures(const struct source_env *env, struct unit *unit,
			const struct figures *figures, unsigned int groups)
{
	for (int figure = 0; figure < FIGURES; figure++)
		if (plain_figures[figure].metric && figures_have(figures, figure) &&
		    !(plain_figures[figure].group & ~groups))
			series_store_set(env->store, unit, plain_figures[figure].metric,
					 VALUES(plain_figures[figure].label),
					 (double)figures->values[figure]);
	if (groups & CADVISOR_MEMORY) {
		set_faults(env, unit, figures, MEMORY_FAULTS, "pgfault");
		set_faults(env, unit, figures, MEMORY_MAJOR_FAULTS, "pgmajfault");
	}
	if (groups & CADVISOR_DISK_IO)
		array_for_each(disk, &figures->disks)
			set_disk(env, unit, disk);
}

void series_set_start(const struct source_env *env, struct unit *unit, int64_t started_ms)
{
	int64_t seconds = started_ms / 1000;

	series_store_set(env->store, unit, &start_time_seconds, NULL, (double)seconds);
}

void series_set_last_seen(const struct source_env *env, struct unit *unit, int64_t seen_ms)
{
	int64_t seconds = seen_ms / 1000;

	series_store_set(env->store, unit, &last_seen, NULL, (double)seconds);
}

void series_set_oom_kills(const struct source_env *env, struct unit *unit, uint64_t count)
{
	series_store_set(env->store, unit, &oom_events_total, NULL, (double)count);
}

void series_set_traffic(const struct source_env *env, struct unit *unit,
			const struct traffic *traffic)
{
	static const struct metric *const received[] = { &network_receive_bytes_total,
							 &network_receive_packets_total,
							 &network_receive_errors_total,
							 &network_receive_packets_dropped_total };
	static const struct metric *const sent[] = { &network_transmit_bytes_total,
						     &network_transmit_packets_total,
						     &network_transmit_errors_total,
						     &network_transmit_packets_dropped_total };

	array_for_each(interface, &traffic->interfaces) {
		for (int figure = 0; figure < TRAFFIC_FIGURES; figure++) {
			series_store_set(env->store, unit, received[figure],
					 VALUES(interface->name),
					 (double)interface->received[figure]);
			series_store_set(env->store, unit, sent[figure], VALUES(interface->name),
					 (double)interface->sent[figure]);
		}
	}
}

void series_set_filesystems(const struct source_env *env, struct unit *unit,
			    const struct filesystem_reading *reading)
{
	array_for_each(each, &reading->list) {
		const char *const *device = VALUES(each->device);

		series_store_set(env->store, unit, &fs_usage_bytes, device,
				 (double)each->used_bytes);
		series_store_set(env->store, unit, &fs_limit_bytes, device,
				 (double)each->size_bytes);
		series_store_set(env->store, unit, &fs_inodes_free, device,
				 (double)each->free_inodes);
		series_store_set(env->store, unit, &fs_inodes_total, device, (double)each->inodes);
	}
}

static void read_id(const char *directory, const char *name, char out[static MACHINE_ID_SIZE])
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	if (file_read_small(AT_FDCWD, path, out, MACHINE_ID_SIZE) < 0)
		out[0] = '\0';
}

void machine_ids_read(const struct config *config, struct machine_ids *ret)
{
	read_id(config->paths.proc, "sys/kernel/random/boot_id", ret->boot);
	read_id(config->paths.root, "etc/machine-id", ret->machine);
	read_id(config->paths.sys, "class/dmi/id/product_uuid", ret->system);
}

void series_set_machine(const struct source_env *env, struct unit *unit,
			const struct machine_ids *ids)
{
	const char *const *values = VALUES(ids->boot, ids->machine, ids->system);
	struct cpus online = {};

	if (cpus_read_node(env->config->paths.sys, "online", &online) == 0)
		series_store_set(env->store, unit, &machine_cores, values, cpus_count(&online));
	series_store_set(env->store, unit, &machine_memory, values,
			 (double)meminfo_bytes(env, "MemTotal:"));
}

bool series_have_label(const char *name)
{
	metrics_for_each(metric)
		for (size_t i = 0; metric->is_cadvisors && i < METRIC_LABELS_MAX; i++)
			if (text_equal(metric->labels[i], name))
				return true;
	return false;
}

/* What the agent's BPF programs and maps cost, as the kernel accounts for it. */
#include "core/stats.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>

#include "base/bpf_registry.h"
#include "base/diagnose.h"
#include "base/file.h"

#define MAPS_MAX 64

DEFINE_METRIC(metric_bpf_runs) = {
	.name = "cgmeter_agent_bpf_runs_total",
	.help = "With stats: runs of a BPF program.",
	.unit = "{run}",
	.labels = { "program" },
};

DEFINE_METRIC(metric_bpf_time) = {
	.name = "cgmeter_agent_bpf_run_seconds_total",
	.help = "With stats: time in a BPF program and in the one that it tail-calls, which the "
		"task that set it off pays for.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "program" },
};

DEFINE_METRIC(metric_bpf_map_bytes) = {
	.name = "cgmeter_agent_bpf_map_bytes",
	.help = "With stats: the kernel memory of a BPF map. Before Linux 6.4, an estimate that "
		"falls short.",
	.unit = "By",
	.type = METRIC_GAUGE,
	.labels = { "map" },
};

DEFINE_METRIC(metric_bpf_map_used) = {
	.name = "cgmeter_agent_bpf_map_entries",
	.help = "With stats: the entries that a BPF table held when it was last emptied.",
	.unit = "{entry}",
	.type = METRIC_GAUGE,
	.labels = { "map" },
};

DEFINE_METRIC(metric_bpf_map_room) = {
	.name = "cgmeter_agent_bpf_map_max_entries",
	.help = "With stats: the entries that a BPF table has room for.",
	.unit = "{entry}",
	.type = METRIC_GAUGE,
	.labels = { "map" },
};

struct reading {
	struct bpf_stats *stats;
	struct series_store *store;
	struct program_reading programs[STATS_PROGRAMS_MAX];
	size_t program_count;
	/* Maps of one name are added up: an object can be loaded twice. */
	struct map_size {
		const char *name;
		uint64_t bytes;
	} maps[MAPS_MAX];
};

void bpf_stats_start(struct bpf_stats *stats, struct component *component)
{
	stats->timing_fd = bpf_enable_stats(BPF_STATS_RUN_TIME);
	if (stats->timing_fd >= 0)
		return;
	component_raise(component, "BPF programs", "not_timed", "the kernel does not time them: %s",
			stats->timing_fd == -EPERM ? "asking it to needs CAP_SYS_ADMIN"
						   : ERRNO_TEXT(stats->timing_fd));
	stats->timing_fd = -1;
}

static void read_program(const struct bpf_program *program, void *context)
{
	const char *const *values = VALUES(bpf_program__name(program));
	struct reading *reading = context;
	struct program_reading before = {};
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);

	if (reading->program_count == STATS_PROGRAMS_MAX ||
	    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) < 0)
		return;
	for (size_t i = 0; i < STATS_PROGRAMS_MAX; i++)
		if (reading->stats->programs[i].id == info.id)
			before = reading->stats->programs[i];
	reading->programs[reading->program_count++] =
		(struct program_reading){ info.id, info.run_cnt, info.run_time_ns };
	/* The kernel does not time the programs that the agent runs itself. */
	if (info.run_cnt == 0 && bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
		return;
	series_store_add(reading->store, NULL, &metric_bpf_runs, values,
			 (double)(info.run_cnt - before.runs));
	series_store_add(reading->store, NULL, &metric_bpf_time, values,
			 (double)(info.run_time_ns - before.ns));
}

static void read_map(const struct bpf_map *map, int64_t used, void *context)
{
	/* libbpf names the maps of globals after a pointer or the object, cut short. */
	const char *name = bpf_map__is_internal(map) ? "globals" : bpf_map__name(map), *field;
	struct reading *reading = context;
	struct map_size *size = reading->maps;
	char path[48], text[1024];

	if (used >= 0) {
		series_store_set(reading->store, NULL, &metric_bpf_map_used, VALUES(name),
				 (double)used);
		series_store_set(reading->store, NULL, &metric_bpf_map_room, VALUES(name),
				 bpf_map__max_entries(map));
	}
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", bpf_map__fd(map));
	if (file_read_small(AT_FDCWD, path, text, sizeof(text)) < 0 ||
	    !(field = strstr(text, "memlock:")))
		return;
	while (size < &reading->maps[MAPS_MAX - 1] && size->name && strcmp(size->name, name) != 0)
		size++;
	size->name = size->name ?: name;
	size->bytes += strtoull(field + strlen("memlock:"), NULL, 10);
	series_store_set(reading->store, NULL, &metric_bpf_map_bytes, VALUES(size->name),
			 (double)size->bytes);
}

void bpf_stats_collect(struct bpf_stats *stats, struct series_store *store)
{
	struct reading reading = { stats, store };

	bpf_registry_maps(read_map, &reading);
	if (stats->timing_fd < 0)
		return;
	/* Those of the programs that are still loaded go on. */
	series_store_retire_all(store, &metric_bpf_runs, NULL);
	series_store_retire_all(store, &metric_bpf_time, NULL);
	bpf_registry_programs(read_program, &reading);
	memcpy(stats->programs, reading.programs, sizeof(reading.programs));
}

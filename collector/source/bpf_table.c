#include "source/bpf_table.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/bpf_registry.h"
#include "base/cpus.h"
#include "base/macros.h"

#define DRAIN_BUFFER_SIZE (32 * 1024)
#define SMALL_ENTRIES 2048
#define GROW_FROM_KEYS (SMALL_ENTRIES / 2)
#define SHRINK_BELOW_KEYS (SMALL_ENTRIES / 4)

/* The descriptor is that of the map, or of one like it. Returns the number of entries. */
static int drain(const struct bpf_map *map, int fd, bpf_entry_fn *each, void *context)
{
	_Alignas(uint64_t) char keys[DRAIN_BUFFER_SIZE], values[DRAIN_BUFFER_SIZE];
	size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	__u32 position = 0;
	int drained = 0, err = 0;

	while (err == 0) {
		__u32 count = DRAIN_BUFFER_SIZE / MAX(key_size, value_size);

		/* ENOENT comes with the last entries. */
		err = bpf_map_lookup_and_delete_batch(fd, &position, &position, keys, values,
						      &count, NULL);
		if (err < 0 && err != -ENOENT)
			return err;
		for (__u32 i = 0; i < count; i++)
			each(context, keys + i * key_size, values + i * value_size);
		drained += (int)count;
	}
	return drained;
}

int bpf_table_drain(const struct bpf_map *map, bpf_entry_fn *each, void *context)
{
	int drained = drain(map, bpf_map__fd(map), each, context);

	if (drained < 0)
		return drained;
	bpf_registry_note_use(map, drained);
	return 0;
}

static void drop(_unused_ void *context, _unused_ const void *key, _unused_ const void *value)
{
}

int bpf_table_clear(const struct bpf_map *map)
{
	return bpf_table_drain(map, drop, NULL);
}

uint64_t bpf_table_sum(const struct bpf_map *map, uint32_t key)
{
	uint64_t numbers[CPUS_MAX], sum = 0;

	/* A lookup in an array fails only for a key that is out of its range. */
	if (bpf_map_lookup_elem(bpf_map__fd(map), &key, numbers) < 0)
		return 0;
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++)
		sum += numbers[cpu];
	return sum;
}

struct run_cost bpf_table_cost(const struct bpf_map *map, uint32_t key)
{
	struct run_cost costs[CPUS_MAX], sum = {};

	if (bpf_map_lookup_elem(bpf_map__fd(map), &key, costs) < 0)
		return sum;
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		sum.runs += costs[cpu].runs;
		sum.spent_ns += costs[cpu].spent_ns;
	}
	return sum;
}

void growing_tables_init(struct growing_tables *tables, const struct bpf_map *array,
			 struct bpf_map *first, struct bpf_map *second, uint32_t entries_max)
{
	*tables = (struct growing_tables){ array, { first, second }, entries_max };
	bpf_map__set_max_entries(first, MIN(entries_max, SMALL_ENTRIES));
	bpf_map__set_max_entries(second, MIN(entries_max, SMALL_ENTRIES));
}

static void close_replaced(struct growing_tables *tables, uint32_t copy)
{
	if (tables->replaced_fds[copy])
		close(TAKE(tables->replaced_fds[copy], 0));
}

void growing_tables_done(struct growing_tables *tables)
{
	close_replaced(tables, 0);
	close_replaced(tables, 1);
}

/* The kernel returns from the update of an array of maps when no program has the old one. */
static int replace(struct growing_tables *tables, uint32_t copy, uint32_t entries)
{
	struct bpf_map *map = tables->copies[copy];
	int old_fd = bpf_map__fd(map), err;
	_cleanup_close_ int fd =
		bpf_map_create(BPF_MAP_TYPE_HASH, bpf_map__name(map), bpf_map__key_size(map),
			       bpf_map__value_size(map), entries, NULL);

	if (fd < 0)
		return fd;
	err = bpf_map_update_elem(bpf_map__fd(tables->array), &copy, &fd, BPF_ANY);
	if (err == 0 && (err = bpf_map__reuse_fd(map, fd)) < 0)
		bpf_map_update_elem(bpf_map__fd(tables->array), &copy, &old_fd, BPF_ANY);
	return err;
}

static size_t most_keys(const struct growing_tables *tables, size_t keys)
{
	return MAX(keys, MAX(tables->used[0], tables->used[1]));
}

/* If this fails, the programs count what finds no room as lost. */
bool growing_tables_grow(struct growing_tables *tables, size_t keys)
{
	bool has_grown = false;

	for (uint32_t copy = 0; most_keys(tables, keys) > GROW_FROM_KEYS && copy < 2; copy++) {
		_cleanup_close_ int small_fd = -1;

		if (bpf_map__max_entries(tables->copies[copy]) == tables->entries_max)
			continue;
		small_fd = fcntl(bpf_map__fd(tables->copies[copy]), F_DUPFD_CLOEXEC, 1);
		if (small_fd < 0 || replace(tables, copy, tables->entries_max) < 0)
			continue;
		tables->replaced_fds[copy] = TAKE_FD(small_fd);
		has_grown = true;
	}
	return has_grown;
}

int growing_tables_drain(struct growing_tables *tables, uint32_t copy, bpf_entry_fn *each,
			 void *context)
{
	const struct bpf_map *map = tables->copies[copy];
	int earlier = 0, later;

	if (tables->replaced_fds[copy])
		earlier = drain(map, tables->replaced_fds[copy], each, context);
	later = drain(map, bpf_map__fd(map), each, context);
	if (earlier < 0 || later < 0)
		return MIN(earlier, later);
	growing_tables_note_use(tables, copy, earlier + later);
	return 0;
}

void growing_tables_note_use(struct growing_tables *tables, uint32_t copy, uint32_t entries)
{
	tables->used[copy] = entries;
	bpf_registry_note_use(tables->copies[copy], entries);
}

void growing_tables_shrink(struct growing_tables *tables, uint32_t copy, size_t keys)
{
	close_replaced(tables, copy);
	if (most_keys(tables, keys) < SHRINK_BELOW_KEYS &&
	    bpf_map__max_entries(tables->copies[copy]) > SMALL_ENTRIES)
		replace(tables, copy, SMALL_ENTRIES);
}

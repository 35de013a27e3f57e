#include "base/bpf_registry.h"

#include "base/macros.h"

#define OBJECTS_MAX 16
#define TABLES_MAX 64

static const struct bpf_object *objects[OBJECTS_MAX];
static struct table {
	const struct bpf_map *map;
	uint32_t used;
} tables[TABLES_MAX];

static void replace_object(const struct bpf_object *old, const struct bpf_object *new)
{
	for (size_t i = 0; i < OBJECTS_MAX; i++) {
		if (objects[i] == old) {
			objects[i] = new;
			return;
		}
	}
}

/* With NULL, finds a free one. */
static struct table *find_table(const struct bpf_map *map)
{
	for (size_t i = 0; i < TABLES_MAX; i++)
		if (tables[i].map == map)
			return &tables[i];
	return NULL;
}

const struct bpf_map *bpf_registry_find_map(const char *name)
{
	const struct bpf_map *map = NULL;

	for (size_t i = 0; i < OBJECTS_MAX && !map; i++)
		if (objects[i])
			map = bpf_object__find_map_by_name(objects[i], name);
	return map;
}

int bpf_registry_share_maps(struct bpf_object *object)
{
	static const char *const names[] = { "host_tasks", "stolen_time", "lock_sleeper",
					     "locks_timed_since", "unit_aliases" };
	int err = 0;

	for (size_t i = 0; err == 0 && i < ARRAY_SIZE(names); i++) {
		const struct bpf_map *loaded = bpf_registry_find_map(names[i]);

		if (loaded)
			err = bpf_map__reuse_fd(bpf_object__find_map_by_name(object, names[i]),
						bpf_map__fd(loaded));
	}
	return err;
}

void bpf_registry_add(const struct bpf_object *object)
{
	replace_object(NULL, object);
}

void bpf_registry_remove(const struct bpf_object *object)
{
	const struct bpf_map *map;

	replace_object(object, NULL);
	bpf_object__for_each_map(map, object) {
		struct table *table = find_table(map);

		if (table)
			table->map = NULL;
	}
}

void bpf_registry_note_use(const struct bpf_map *map, uint32_t entries)
{
	struct table *table = find_table(map) ?: find_table(NULL);

	if (table)
		*table = (struct table){ map, entries };
}

void bpf_registry_programs(void (*each)(const struct bpf_program *program, void *context),
			   void *context)
{
	struct bpf_program *program;

	for (size_t i = 0; i < OBJECTS_MAX; i++) {
		if (!objects[i])
			continue;
		bpf_object__for_each_program(program, objects[i])
			if (bpf_program__fd(program) >= 0)
				each(program, context);
	}
}

void bpf_registry_maps(void (*each)(const struct bpf_map *map, int64_t used, void *context),
		       void *context)
{
	const struct bpf_map *map;

	for (size_t i = 0; i < OBJECTS_MAX; i++) {
		if (!objects[i])
			continue;
		bpf_object__for_each_map(map, objects[i]) {
			const struct table *table = find_table(map);

			each(map, table ? (int64_t)table->used : -1, context);
		}
	}
}

/* The BPF objects that are loaded now, for the statistics. For the collecting thread. */
#pragma once

#include <bpf/libbpf.h>

/* Call after loading, and before freeing. Removing what was never added does nothing. */
void bpf_registry_add(const struct bpf_object *object);
void bpf_registry_remove(const struct bpf_object *object);
/* A map of that name in any loaded object, or NULL. */
const struct bpf_map *bpf_registry_find_map(const char *name);
/* Before loading: takes the maps of bpf/culprit.bpf.h from an object that is loaded, if any is. */
int bpf_registry_share_maps(struct bpf_object *object);
/* Says how many of a map's entries were in use when it was emptied. */
void bpf_registry_note_use(const struct bpf_map *map, uint32_t entries);

void bpf_registry_programs(void (*each)(const struct bpf_program *program, void *context),
			   void *context);
/* `used` is negative for a map of which nobody tells. */
void bpf_registry_maps(void (*each)(const struct bpf_map *map, int64_t used, void *context),
		       void *context);

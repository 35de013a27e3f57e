/* Reads the maps in which BPF programs add things up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/cost.h"

struct bpf_map;

typedef void bpf_entry_fn(void *context, const void *key, const void *value);

/* Empties a hash map that no program uses now, and calls back with each entry. */
int bpf_table_drain(const struct bpf_map *map, bpf_entry_fn *each, void *context);
int bpf_table_clear(const struct bpf_map *map);
/* The sum over the CPUs of one entry of a per-CPU array of 64-bit numbers. */
uint64_t bpf_table_sum(const struct bpf_map *map, uint32_t key);
/* The same for an array of costs. */
struct run_cost bpf_table_cost(const struct bpf_map *map, uint32_t key);

/*
 * Two hash maps that the programs fill in turns, and reach through an array of maps. A map that is
 * used under a run queue's lock takes the memory for all its entries at once. So these are small
 * until the node has many cgroups, and are then replaced with large ones.
 */
struct growing_tables {
	const struct bpf_map *array;
	struct bpf_map *copies[2];
	uint32_t entries_max;
	uint32_t used[2];    /* at the last drain; discovery may not know all of those cgroups */
	int replaced_fds[2]; /* small maps that have yet to be drained; 0 is none */
};

/* Before the maps are loaded. */
void growing_tables_init(struct growing_tables *tables, const struct bpf_map *array,
			 struct bpf_map *first, struct bpf_map *second, uint32_t entries_max);
void growing_tables_done(struct growing_tables *tables);
/* Makes room for that many keys, and for those that may come soon. Returns whether it grew. */
bool growing_tables_grow(struct growing_tables *tables, size_t keys);
/* As bpf_table_drain(). */
int growing_tables_drain(struct growing_tables *tables, uint32_t copy, bpf_entry_fn *each,
			 void *context);
/* In place of a drain, with 0 for a copy that is known to be empty. */
void growing_tables_note_use(struct growing_tables *tables, uint32_t copy, uint32_t entries);
/* For a copy that is empty and at rest: frees the memory that so many keys do not need. */
void growing_tables_shrink(struct growing_tables *tables, uint32_t copy, size_t keys);

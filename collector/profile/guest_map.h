/* Names for the addresses of a virtual machine's kernel, from a copy of its /proc/kallsyms. */
#pragma once

#include "base/error.h"
#include "base/symbols.h"
#include "model/profile.h"

/* All zeros is an empty one. */
struct guest_map {
	struct symbols *symbols;
	uint32_t pid;	  /* the first process whose guest was asked about */
	bool has_several; /* another's was too, and kallsyms is valid for one boot of one guest */
};

void guest_map_done(struct guest_map *map);
/* The file may be a pipe. */
int guest_map_read(struct guest_map *map, const char *path, struct error *error);
/* The frame holds no trace of the address. */
struct stack_frame guest_map_frame(struct guest_map *map, uint32_t pid, uint64_t address);

/* Names for the addresses of a virtual machine's kernel, from a copy of its /proc/kallsyms. */
#pragma once

#include "base/error.h"
#include "profile/binaries.h"

/* Set the first and leave the rest zero. */
struct guest_map {
	struct binaries *binaries;
	uint32_t pid;	  /* the first process whose guest was asked about */
	bool has_several; /* another's was too, and kallsyms is valid for one boot of one guest */
};

/* The file may be a pipe. Only the parser looks at its bytes. */
int guest_map_read(struct guest_map *map, const char *path, struct error *error);
/* The frame holds no trace of the address. It lasts until the next binaries_tidy(). */
struct stack_frame guest_map_frame(struct guest_map *map, uint32_t pid, uint64_t address);

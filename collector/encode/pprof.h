/* Profiles in pprof's format. */
#pragma once

#include "model/profile.h"

/* One pprof message under way, which holds only what its samples need. */
struct pprof_writer {
	const struct profile *profile;
	/* For Pyroscope, which makes a series of every sample type and every sample label. */
	bool is_bare;
	struct buf out; /* not compressed */
	struct idmap ids;
	uint64_t texts, mappings, functions, locations; /* how many of each are written */
};

void pprof_start(struct pprof_writer *writer, const struct profile *profile, bool is_bare,
		 uint64_t time_ns);
void pprof_add(struct pprof_writer *writer, const struct profile_stack *stack);
void pprof_done(struct pprof_writer *writer);

/* A whole profile, gzipped, as pprof's files are. */
int pprof_encode(const struct profile *profile, struct buf *out);

/*
 * One sampling event on each CPU, and the rings that the kernel writes their records to. The
 * records about tasks have a ring of their own: a loss there takes a scan of /proc, which on a
 * large node would make samples overflow again.
 */
#pragma once

#include "base/error.h"
#include "profile/record.h"
#include "profile/sampling.h"

enum rings_state {
	RINGS_OFF,
	RINGS_SIDEBAND, /* only the records about tasks */
	RINGS_WAITS,	/* and the samples of waits */
	RINGS_ALL,
};

/* One pass over all rings. Set the first three. */
struct rings_pass {
	uint64_t until_ns; /* later samples stay in their ring, unless it is nearly full */
	void (*each)(struct record *record, void *context);
	void *context;

	uint64_t unread_ns; /* of the oldest sample that stayed, or UINT64_MAX */
	bool has_lost_sideband;
};

struct rings;

/* Together the rings of samples stay within size_max, unless that leaves one less than 0.5 s of
 * samples. */
int rings_new(const struct sampling *sampling, const char *proc, const char *sys, size_t size_max,
	      struct rings **ret, struct error *error);
void rings_free(struct rings *rings);
DEFINE_CLEANUP(struct rings *, rings_free)
/* Readable when a ring is filling up. */
int rings_fd(const struct rings *rings);
/* What the rings of samples can fill with when all CPUs are busy. */
uint64_t rings_bytes_per_second(const struct rings *rings);
void rings_read(struct rings *rings, struct rings_pass *pass);
/* Follows CPUs that came or went. Returns whether one has run unwatched. */
bool rings_follow_cpus(struct rings *rings);
/* Chooses what the kernel writes from now on. What the rings hold can still be read. */
void rings_enable(struct rings *rings, enum rings_state state);
enum rings_state rings_state(const struct rings *rings);

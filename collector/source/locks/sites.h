/* What `cgmeter locks` shows beyond the exported series, for the sites that waited most lately. */
#pragma once

#include "source/locks/naming.h"
#include "source/source.h"

/* All zeros is an empty set. */
struct sites {
	struct idmap by_key;
	double weakest_score; /* while the set is full, no site has less */
	uint64_t exported_at_ns;
};

struct site_gain {
	uint64_t wait_ns;
	double certain, estimated; /* how many waits there were at least, and how many more */
	uint64_t max_ns;
};

/* Names without a caller stand for the type as a whole, of which only the maximum is kept. */
void sites_add(struct sites *sites, const struct source_env *env, struct unit *unit,
	       const struct lock_names *names, const struct site_gain *gain);
/* Call after each drain. */
void sites_export(struct sites *sites, const struct source_env *env);
void sites_done(struct sites *sites, const struct source_env *env);

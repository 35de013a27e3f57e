/*
 * Labels in Remote-Write's encoding, kept for as long as each batch has them. A set is packed when
 * it is first seen. The same bytes then serve every series and every request.
 */
#pragma once

#include "base/idmap.h"
#include "model/batch.h"

/* One element of TimeSeries.labels. Its value is at the end. */
struct packed_label {
	uint32_t size;
	uint32_t position;    /* of its last use in the open request, or 0 */
	uint32_t series_size; /* of that series, if this label was its first, or else 0 */
	/* For a label of a sample's own: its place among those of the unit. */
	uint16_t follows; /* so many of them */
	bool replaces;	  /* the next of them, which has the same name */
	bool ends_point;
	uint32_t value_size;
	uint32_t value_hash;
	const char *bytes;
	const char *name;
};

struct packed_labels {
	struct labels *labels; /* a reference, so that no other set gets its address */
	uint64_t request;      /* the number of the last that had it */
	uint64_t unit_names; /* a hash of the unit's names: its own, or those it is placed among */
	uint32_t size, count;
	struct packed_label items[];
};

/* All zeros is an empty one. */
struct label_cache {
	struct idmap sets;
	uint64_t request; /* the open one */
};

void label_cache_done(struct label_cache *cache);
/* Makes the position of every label 0. */
static inline void label_cache_open_request(struct label_cache *cache)
{
	cache->request++;
}

/* Drops the sets that no request has had since the one of that number. */
void label_cache_prune(struct label_cache *cache, uint64_t request);
/* Both return NULL without memory. */
struct packed_labels *label_cache_unit(struct label_cache *cache, const struct sample *sample);
/* The labels of each point of sample_expand() in turn, without those of the unit. */
struct packed_labels *label_cache_own(struct label_cache *cache, const struct batch *batch,
				      const struct sample *sample,
				      const struct packed_labels *unit);

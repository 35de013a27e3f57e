#include "encode/packed_labels.h"

#include <remote_write.pb-c.h>
#include <string.h>

#include "base/hash.h"
#include "base/message.h"

/* A set before it has its one allocation. */
struct draft {
	struct buf items, bytes;
};

static void draft_done(struct draft *draft)
{
	buf_done(&draft->items);
	buf_done(&draft->bytes);
}

static void draft_add(struct draft *draft, struct label label, bool ends_point)
{
	Prw__Label pair = PRW__LABEL__INIT, *list = &pair;
	Prw__TimeSeries part = PRW__TIME_SERIES__INIT;
	struct packed_label item = { .ends_point = ends_point,
				     .value_size = strlen(label.value),
				     .value_hash = hash_text(0, label.value),
				     .name = label.name };
	size_t before = draft->bytes.size;

	pair.name = (char *)label.name;
	pair.value = (char *)label.value;
	part.n_labels = 1;
	part.labels = &list;
	message_append(&draft->bytes, &part.base);
	item.size = draft->bytes.size - before;
	buf_add(&draft->items, &item, sizeof(item));
}

static void draft_add_point(const struct point *point, void *draft)
{
	for (size_t i = 0; i < point->label_count; i++)
		draft_add(draft, point->labels[i], i + 1 == point->label_count);
}

static struct packed_labels *keep(struct label_cache *cache, uint64_t key,
				  const struct draft *draft, struct labels *labels)
{
	struct packed_labels *set = NULL;
	char *bytes;

	if (!draft->items.failed && !draft->bytes.failed)
		set = idmap_ensure(&cache->sets, key,
				   sizeof(*set) + draft->items.size + draft->bytes.size);
	if (!set)
		return NULL;
	set->labels = labels_ref(labels);
	set->size = draft->bytes.size;
	set->count = draft->items.size / sizeof(set->items[0]);
	if (set->count == 0)
		return set;
	bytes = mempcpy(set->items, draft->items.data, draft->items.size);
	memcpy(bytes, draft->bytes.data, draft->bytes.size);
	for (size_t i = 0; i < set->count; bytes += set->items[i++].size)
		set->items[i].bytes = bytes;
	return set;
}

static struct packed_labels *pack_unit(struct label_cache *cache, uint64_t key,
				       struct labels *labels)
{
	_cleanup_(draft_done) struct draft draft = {};
	uint64_t names = hash_seed();
	struct packed_labels *set;

	for (size_t i = 0; i < labels_count(labels); i++) {
		draft_add(&draft, labels->items[i], false);
		names = hash_text(names, labels->items[i].name);
	}
	set = keep(cache, key, &draft, labels);
	if (set)
		set->unit_names = names;
	return set;
}

static struct packed_labels *pack_own(struct label_cache *cache, uint64_t key,
				      const struct batch *batch, struct sample sample)
{
	_cleanup_(draft_done) struct draft draft = {};

	sample.unit_labels = NULL;
	sample_expand(batch, &sample, draft_add_point, &draft);
	return keep(cache, key, &draft, sample.own_labels);
}

static struct packed_labels *use(const struct label_cache *cache, struct packed_labels *set)
{
	if (set && TAKE(set->request, cache->request) != cache->request)
		for (size_t i = 0; i < set->count; i++)
			set->items[i].position = 0;
	return set;
}

/* A series has its labels in the order of their names. */
static void place_among(struct packed_labels *own, const struct packed_labels *unit)
{
	size_t at = 0;

	own->unit_names = unit->unit_names;
	for (struct packed_label *item = own->items; item < own->items + own->count; item++) {
		int order = 1;

		while (at < unit->count && (order = strcmp(unit->items[at].name, item->name)) < 0)
			at++;
		item->follows = at;
		item->replaces = order == 0;
		if (item->ends_point)
			at = 0;
	}
}

struct packed_labels *label_cache_unit(struct label_cache *cache, const struct sample *sample)
{
	uint64_t key = (uintptr_t)sample->unit_labels;

	return use(cache,
		   idmap_get(&cache->sets, key) ?: pack_unit(cache, key, sample->unit_labels));
}

struct packed_labels *label_cache_own(struct label_cache *cache, const struct batch *batch,
				      const struct sample *sample, const struct packed_labels *unit)
{
	uint64_t key = hash_u64(
		hash_u64(hash_u64(0, (uintptr_t)sample->own_labels), (uintptr_t)sample->metric),
		sample_parts(batch, sample));
	struct packed_labels *set =
		use(cache, idmap_get(&cache->sets, key) ?: pack_own(cache, key, batch, *sample));

	if (set && set->unit_names != unit->unit_names)
		place_among(set, unit);
	return set;
}

static bool drop_if_older(void *value, void *request)
{
	struct packed_labels *set = value;

	if (set->request >= *(const uint64_t *)request)
		return false;
	labels_unref(set->labels);
	free(set);
	return true;
}

void label_cache_prune(struct label_cache *cache, uint64_t request)
{
	idmap_prune(&cache->sets, drop_if_older, &request);
}

void label_cache_done(struct label_cache *cache)
{
	label_cache_prune(cache, UINT64_MAX);
	idmap_done(&cache->sets);
}

#include "model/sample_blames.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "bpf/wait_sample.h"
#include "model/series_store.h"
#include "model/unit_name.h"

/* A crowd has as many keys as the square of its size. From this many on, light ones are left out.
 */
#define KEYS_MANY 8192
#define KEYS_MAX 65536
#define LIGHT_NS NS_PER_MS
#define PARTS_MAX 32

struct part {
	const char *resource;
	enum cause cause;
	uint64_t name_key; /* 0: no culprit */
	uint64_t ns;
};

/* What is kept in either map. */
struct entry {
	uint64_t turned_at_ns; /* that of the table, when this was last added to */
	char *name;
	uint64_t total_ns;
	ARRAY(struct part) parts;
};

struct sample_blames {
	struct idmap keys, names;
	uint64_t turned_at_ns;
};

struct sample_blames *sample_blames_new(void)
{
	struct sample_blames *blames = calloc(1, sizeof(*blames));

	if (blames)
		blames->turned_at_ns = clock_monotonic_ns();
	return blames;
}

static bool drop_if_before(void *value, void *time_ns)
{
	struct entry *entry = value;

	if (entry->turned_at_ns >= *(uint64_t *)time_ns)
		return false;
	free(entry->name);
	free(entry->parts.items);
	free(entry);
	return true;
}

static void drop_before(struct sample_blames *blames, uint64_t time_ns)
{
	idmap_prune(&blames->keys, drop_if_before, &time_ns);
	idmap_prune(&blames->names, drop_if_before, &time_ns);
}

void sample_blames_free(struct sample_blames *blames)
{
	if (!blames)
		return;
	drop_before(blames, UINT64_MAX);
	idmap_done(&blames->keys);
	idmap_done(&blames->names);
	free(blames);
}

void sample_blames_turn(struct sample_blames *blames, uint64_t keep_ns)
{
	drop_before(blames, blames->turned_at_ns - MIN(blames->turned_at_ns, keep_ns));
	blames->turned_at_ns = clock_monotonic_ns();
}

static struct entry *entry_of(struct sample_blames *blames, uint64_t key, uint64_t ns)
{
	size_t room = ns < LIGHT_NS && key > WAIT_GROUP_MASK ? KEYS_MANY : KEYS_MAX;
	struct entry *entry = blames->keys.count < room
				      ? idmap_ensure(&blames->keys, key, sizeof(*entry))
				      : idmap_get(&blames->keys, key);

	if (entry && TAKE(entry->turned_at_ns, blames->turned_at_ns) != blames->turned_at_ns)
		entry->total_ns = entry->parts.count = 0;
	return entry;
}

static void name_after_unit(struct entry *entry, const struct unit *unit)
{
	struct frame_unit names = { .labels = unit->id_label };
	char name[UNIT_NAME_SIZE];

	if (unit->tagged) {
		names.labels = (struct labels *)series_store_unit_labels(unit);
		names.info = unit->info;
	}
	free(TAKE(entry->name, strdup(unit_name(&names, name))));
}

/* Returns the key of the culprit's name, or 0. */
static uint64_t add_name(struct sample_blames *blames, const struct unit *unit, const char *host)
{
	struct entry *entry;
	uint64_t key;

	if (!host && (!unit || unit->folded || unit->kind == UNIT_OTHER))
		return 0;
	key = host ? hash_text(hash_seed(), host) : unit->key;
	entry = idmap_ensure(&blames->names, key, sizeof(*entry));
	if (!entry)
		return 0;
	entry->turned_at_ns = blames->turned_at_ns;
	if (!entry->name && host)
		entry->name = strdup(host);
	else if (!entry->name)
		name_after_unit(entry, unit);
	return key;
}

void sample_blames_add(struct sample_blames *blames, uint64_t key, const char *resource,
		       const struct wait_row *row, const struct unit *culprit,
		       const char *host_culprit)
{
	struct entry *entry = entry_of(blames, key, row->ns);
	struct part added = { resource, row->cause, .ns = row->ns }, *last;

	if (!entry)
		return;
	if (entry->parts.count < PARTS_MAX)
		added.name_key = add_name(blames, culprit, host_culprit);
	array_for_each(part, &entry->parts) {
		if (part->resource == resource && part->cause == added.cause &&
		    part->name_key == added.name_key) {
			part->ns += added.ns;
			return;
		}
	}
	last = array_append(&entry->parts);
	if (last)
		*last = added;
}

void sample_blames_add_total(struct sample_blames *blames, uint64_t key, uint64_t ns)
{
	struct entry *entry = entry_of(blames, key, ns);

	if (entry)
		entry->total_ns += ns;
}

void sample_blames_rename(struct sample_blames *blames, const struct units *units)
{
	units_for_each(unit, units) {
		struct entry *entry = idmap_get(&blames->names, unit->key);

		if (entry && unit->tagged && !unit->folded)
			name_after_unit(entry, unit);
	}
}

void sample_blames_list(const struct sample_blames *blames, uint64_t key,
			void (*each)(const struct blame_share *share, void *context), void *context)
{
	const struct entry *entry =
		idmap_get(&blames->keys, key) ?: idmap_get(&blames->keys, key & WAIT_GROUP_MASK);
	uint64_t blamed_ns = 0;

	if (!entry)
		return;
	array_for_each(part, &entry->parts)
		blamed_ns += part->ns;
	array_for_each(part, &entry->parts) {
		const struct entry *name = idmap_get(&blames->names, part->name_key);
		struct blame_share share = { part->resource, part->cause, name ? name->name : NULL,
					     (double)part->ns /
						     (double)MAX(blamed_ns, entry->total_ns) };

		each(&share, context);
	}
}

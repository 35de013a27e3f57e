#include "wait/locks/waits.h"

#include "base/hash.h"
#include "wait/blame.h"
#include "wait/locks/sites.h"

#define SITES_MAX 512

/* NULL if there is no memory. The pointer lasts until the next call. */
static uint64_t *unclaimed_of(struct waits *waits, const struct unit *unit, uint32_t flags)
{
	uint64_t key = hash_u64(hash_u64(0, (uintptr_t)unit), flags), *added;
	uintptr_t position = (uintptr_t)idmap_get(&waits->unclaimed_index, key);

	if (position > 0)
		return &waits->unclaimed_ns.items[position - 1];
	added = array_append(&waits->unclaimed_ns);
	if (!added || idmap_put(&waits->unclaimed_index, key,
				(void *)(uintptr_t)waits->unclaimed_ns.count) < 0)
		return NULL;
	*added = 0;
	return added;
}

static void prepare(void *context)
{
	struct waits *waits = context;

	waits->unclaimed_ns.count = 0;
	idmap_clear(&waits->unclaimed_index);
	waits->env->sync_units(waits->env);
}

static void add_total(void *context, const struct lock_total *total)
{
	struct waits *waits = context;
	const struct source_env *env = waits->env;
	const struct unit *unit = units_find(env->units, total->entry.cgroup);
	uint64_t span_ns = total->entry.wait_ns;
	uint64_t *unclaimed_ns = unclaimed_of(waits, unit, total->entry.flags);
	struct wait_row row = {
		.kind = env->kind,
		/* A task that has been woken and has no CPU waits for the CPU, not for the lock. */
		.ns = span_ns - MIN(span_ns, total->queued_ns),
		.span_ns = span_ns,
		.max_ns = total->entry.max_ns,
		.is_estimate = total->entry.is_estimate,
	};

	for (int i = 0; i < LOCK_BUCKETS; i++)
		row.buckets[i] = total->counts[i];
	waits->count += wait_row_count(&row);
	blame_record(env, unit, total->holder, row,
		     SITE({ LOCK_SITE_TYPE, lock_type_name(total->entry.flags) }));
	blame_samples(env, lock_sample_key(total->entry.cgroup, total->holder), unit, total->holder,
		      row);
	if (unclaimed_ns)
		*unclaimed_ns += span_ns;
}

/* It has no span and no type yet: those keep perf's meaning, and come with its end. */
static void add_unfinished(void *context, const struct lock_unfinished *wait)
{
	const struct source_env *env = ((struct waits *)context)->env;
	struct wait_row row = { .kind = env->kind,
				.ns = wait->ns,
				.max_ns = wait->age_ns,
				.is_estimate = wait->sampling_bits > 0 };
	const struct unit *unit;

	env->sync_units(env);
	unit = units_find(env->units, wait->cgroup);
	blame_record(env, unit, wait->holder, row, SITE());
	blame_samples(env, lock_sample_key(wait->cgroup, wait->holder), unit, wait->holder, row);
}

static bool drop_labels(void *labels, _unused_ void *context)
{
	labels_unref(labels);
	return true;
}

/* NULL if the caller has no name. The same few stacks come in every frame. */
static struct labels *site_of(struct waits *waits, const struct lock_caller *caller)
{
	const struct lock_site *site = &caller->site;
	uint64_t key = hash_u64(hash_u64(hash_seed(), caller->entry.flags), site->name);
	struct lock_names names;
	struct labels *labels;

	if (site->name == LOCK_GLOBAL)
		key = hash_u64(key, (uint32_t)site->global);
	for (int i = 0; i < LOCK_STACK_DEPTH; i++)
		key = hash_u64(key, (uint32_t)site->frames[i]);
	labels = idmap_get(&waits->sites, key);
	if (labels)
		return labels;
	naming_describe(waits->symbols, caller, &names);
	if (!names.caller)
		return NULL;
	labels = RECORDER_LABELS(waits->env->recorder, { LOCK_SITE_TYPE, names.type },
				 { LOCK_SITE_CALLER, names.caller }, { LOCK_SITE_LOCK, names.lock },
				 { LOCK_SITE_STACK, names.stack });
	if (labels && waits->sites.count < SITES_MAX && idmap_put(&waits->sites, key, labels) == 0)
		labels_ref(labels);
	return labels;
}

static void add_caller(void *context, const struct lock_caller *caller)
{
	struct waits *waits = context;
	const struct source_env *env = waits->env;
	const struct unit *unit = units_find(env->units, caller->entry.cgroup);
	uint64_t *unclaimed_ns = unclaimed_of(waits, unit, caller->entry.flags);
	double count =
		(double)caller->long_count + (double)caller->short_count_parts / LOCK_COUNT_PARTS;
	double fewest = (double)caller->entry.wait_ns / (double)MAX(caller->entry.max_ns, 1);
	struct site_row row = { .kind = env->kind, .max_ns = caller->entry.max_ns };

	row.site = site_of(waits, caller);
	if (!unclaimed_ns || !row.site || *unclaimed_ns == 0)
		return;
	/* A drain can come between a program's addition to a total and that to its caller. */
	row.span_ns = MIN(caller->entry.wait_ns, *unclaimed_ns);
	*unclaimed_ns -= row.span_ns;
	row.certain = MIN(MAX((double)caller->long_count, fewest), count);
	row.estimated = count - row.certain;
	row.link.unit = recorder_unit(env->recorder, unit);
	frame_add_site(env->recorder->frame, &row);
}

void waits_follow_symbols(struct waits *waits, struct lock_probe *probe)
{
	const struct symbols *table =
		waits->symbols ? kernel_symbols_refresh(waits->symbols) : NULL;

	if (!table)
		return;
	lock_probe_set_anchor(probe, table->anchor, table->data.from, table->data.to);
	if (TAKE(waits->named_by, table) != table || kernel_symbols_are_outdated(waits->symbols) ||
	    waits->sites.count == SITES_MAX)
		idmap_prune(&waits->sites, drop_labels, NULL);
}

uint64_t waits_drain(struct waits *waits, struct lock_probe *probe)
{
	waits_follow_symbols(waits, probe);
	lock_probe_drain(probe, &(struct lock_reader){ prepare, add_total, add_caller,
						       add_unfinished, waits });
	/* For the samples whose holder found no room. */
	blame_samples(waits->env, WAIT_GROUP_LOCK, NULL, 0, (struct wait_row){ .ns = 1 });
	return TAKE(waits->count, 0);
}

void waits_done(struct waits *waits)
{
	kernel_symbols_put(waits->symbols);
	free(waits->unclaimed_ns.items);
	idmap_done(&waits->unclaimed_index);
	idmap_prune(&waits->sites, drop_labels, NULL);
	idmap_done(&waits->sites);
}

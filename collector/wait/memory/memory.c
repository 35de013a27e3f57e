/*
 * Waits for memory. bpf/stalls_memory.bpf.h times reclaim and compaction. A page that was taken
 * away and must be read again is blamed on the shortage that there is now: the unit's limit, or the
 * node's. The kernel marks only some of those reads, so the rest is found from memory.stat.
 */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "wait/memory/growth.h"
#include "wait/memory/oom.h"
#include "wait/memory/sites.h"

/* A shortage lasts for this long after its last reclaim. */
#define SHORTAGE_NS (10 * NS_PER_SECOND)
/* Above 1, as a page counts as refaulted before its read has ended. */
#define FIRST_SHARE_MAX 1.5

extern const struct wait_words memory_words;

/* A unit that lacks memory now. */
struct shortage {
	uint64_t seen_at_ns;
	uint64_t limited_at_ns; /* when it last reclaimed for a limit; 0: never */
	uint64_t read_at_ns;
	double refault_share; /* of the bytes that it read in the batch of that time */
};

struct memory {
	struct stall_client client;
	struct idmap shortages; /* by a unit's key */
	struct growth growth;
	bool node_is_short;
	uint64_t oom_kills;
};

static bool is_recent(uint64_t at_ns, uint64_t now_ns)
{
	return at_ns != 0 && at_ns + SHORTAGE_NS > now_ns;
}

static bool drop_if_over(void *value, void *now_ns)
{
	if (is_recent(((struct shortage *)value)->seen_at_ns, *(uint64_t *)now_ns))
		return false;
	free(value);
	return true;
}

/* NULL if there is no memory. */
static struct shortage *shortage_of(struct memory *memory, const struct unit *unit, uint64_t now_ns)
{
	struct shortage *shortage = idmap_get(&memory->shortages, unit->key);

	if (!shortage) {
		shortage = calloc(1, sizeof(*shortage));
		if (!shortage || idmap_put(&memory->shortages, unit->key, shortage) < 0) {
			free(shortage);
			return NULL;
		}
	}
	shortage->seen_at_ns = now_ns;
	return shortage;
}

static bool is_limited(const struct memory *memory, const struct unit *unit, uint64_t now_ns)
{
	const struct shortage *shortage = idmap_get(&memory->shortages, unit->key);

	return shortage && is_recent(shortage->limited_at_ns, now_ns);
}

static double bytes_read(const struct stall_batch *batch, const struct unit *unit)
{
	double bytes = 0;

	array_for_each(row, &batch->requests)
		if (row->owner == unit && row->key.class < REQUEST_SMALL_WRITE && !row->key.loop)
			bytes += (double)row->sum.bytes;
	return bytes;
}

/*
 * The count is read only during a shortage. If this batch's reads can explain all that the unit has
 * refaulted since its last one, or ever, this one has just begun. Else the count starts here.
 */
static double refault_share(struct memory *memory, const struct stall_batch *batch,
			    struct unit *unit)
{
	const struct cgroupfs *cgroupfs = memory->client.env->cgroupfs;
	const char *key = cgroupfs->hierarchies[HIERARCHY_MEMORY].is_v2
				  ? "\nworkingset_refault_file "
				  : "\ntotal_workingset_refault_file ";
	struct shortage *shortage = shortage_of(memory, unit, batch->now_ns);
	uint64_t refaults, before;
	char text[4096];
	double share;

	if (!shortage || shortage->read_at_ns == batch->now_ns)
		return shortage ? shortage->refault_share : 0;
	shortage->refault_share = 0;
	if (cgroupfs_read(cgroupfs, HIERARCHY_MEMORY, unit, "memory.stat", text, sizeof(text)) <=
		    0 ||
	    !text_find_number(text, key, &refaults))
		return 0;
	before = TAKE(unit->refaults, refaults);
	share = refaults > before ? (double)(refaults - before) * (double)getpagesize() /
					    bytes_read(batch, unit)
				  : 0;
	if (TAKE(shortage->read_at_ns, batch->now_ns) != 0 || share <= FIRST_SHARE_MAX)
		shortage->refault_share = fmin(share, 1);
	return shortage->refault_share;
}

static const char *stage_of(enum stall_reason reason)
{
	switch (reason) {
	case STALL_LIMIT_RECLAIM:
	case STALL_NODE_RECLAIM:
		return MEMORY_STAGE_RECLAIM;
	case STALL_COMPACTION:
		return MEMORY_STAGE_COMPACTION;
	case STALL_MEMORY:
		return MEMORY_STAGE_REFAULT;
	case STALL_SWAP_IN:
		return MEMORY_STAGE_SWAP_IN;
	default:
		return NULL;
	}
}

static void record(struct memory *memory, const struct stall_batch *batch,
		   const struct stall_row *row)
{
	const struct source_env *env = memory->client.env;
	enum stall_reason reason = row->key.reason;
	struct site_items site = SITE({ MEMORY_SITE_STAGE, stage_of(reason) },
				      { SITE_ON_CPU, row->key.is_on_cpu ? "1" : NULL });
	bool is_of_node = reason == STALL_NODE_RECLAIM || reason == STALL_COMPACTION;
	uint64_t rest_ns = row->sum.ns;

	if (!is_of_node && is_limited(memory, row->victim, batch->now_ns)) {
		row->victim->hit_memory_limit = true;
		stall_blame(env, row, 0, stall_whole(row, env->kind, CAUSE_QUOTA, rest_ns), site);
		return;
	}
	if (memory->node_is_short)
		growth_find(&memory->growth, env, batch->now_ns);
	for (size_t i = 0; memory->node_is_short && i < memory->growth.count; i++) {
		uint64_t ns = MIN((uint64_t)(memory->growth.growers[i].share * (double)row->sum.ns),
				  rest_ns);

		rest_ns -= ns;
		stall_blame(env, row, memory->growth.growers[i].id,
			    stall_part(env->kind, CAUSE_UNKNOWN, ns), site);
	}
	stall_blame(env, row, 0, stall_whole(row, env->kind, CAUSE_UNKNOWN, rest_ns), site);
}

/*
 * A unit with more data than cache always reads pages back. If a neighbour's load makes that slow,
 * that part is a wait for the disk. But those who grew on a full node cause the others' load too.
 */
static double loaded_share(struct memory *memory, const struct stall_batch *batch,
			   const struct stall_row *row)
{
	if (row->loaded_share == 0 || !memory->node_is_short ||
	    is_limited(memory, row->victim, batch->now_ns))
		return row->loaded_share;
	growth_find(&memory->growth, memory->client.env, batch->now_ns);
	return memory->growth.count > 0 ? 0 : row->loaded_share;
}

/*
 * Takes that share of a wait, less the disk's load, and leaves the rest as a wait for a read. The
 * number of waits goes with the larger part.
 */
static void take_share(struct memory *memory, const struct stall_batch *batch,
		       struct stall_row *row, enum stall_reason reason, double share)
{
	struct stall_row taken = *row;
	double ns = share * (1 - loaded_share(memory, batch, row)) * (double)row->sum.ns;

	row->taken_ns = MIN((uint64_t)fmax(ns, 0), row->sum.ns);
	taken.key.reason = reason;
	taken.sum = (struct stall_sum){};
	if (2 * row->taken_ns >= row->sum.ns)
		taken.sum = TAKE(row->sum, (struct stall_sum){ row->sum.ns });
	taken.sum.ns = row->taken_ns;
	row->sum.ns -= row->taken_ns;
	row->key.reason = STALL_DISK_READ;
	record(memory, batch, &taken);
}

static void take(struct stall_client *client, struct stall_batch *batch)
{
	struct memory *memory = (struct memory *)client;
	uint64_t now_ns = batch->now_ns;

	memory->node_is_short =
		is_recent(stall_client_programs(client)->bss->node_short_at_ns, now_ns);
	growth_follow(&memory->growth, client->env, now_ns, memory->node_is_short);
	idmap_prune(&memory->shortages, drop_if_over, &now_ns);
	array_for_each(row, &batch->rows) {
		struct shortage *shortage = row->key.reason == STALL_LIMIT_RECLAIM
						    ? shortage_of(memory, row->victim, now_ns)
						    : NULL;

		if (shortage)
			shortage->limited_at_ns = now_ns;
	}
	array_for_each(row, &batch->rows) {
		if (stage_of(row->key.reason) && row->loaded_share > 0)
			take_share(memory, batch, row, row->key.reason, 1);
		else if (stage_of(row->key.reason))
			record(memory, batch, row);
		else if (row->key.reason == STALL_DISK_READ &&
			 (memory->node_is_short || is_limited(memory, row->victim, now_ns)))
			take_share(memory, batch, row, STALL_MEMORY,
				   refault_share(memory, batch, row->victim));
	}
	oom_record_kills(client, &memory->oom_kills);
}

static int memory_open(const struct source_env *env, void **ret, struct error *error)
{
	_cleanup_free_ struct memory *memory = malloc(sizeof(*memory));
	int err;

	if (!memory)
		return error_no_memory(error);
	*memory = (struct memory){ { env, STALLS_MEMORY, take } };
	err = stall_client_open(&memory->client,
				"waits for reclaim, refaults and swap, and OOM kills", error);
	if (err < 0)
		return err;
	memory->oom_kills = stall_client_programs(&memory->client)->bss->oom_kill_count;
	*ret = TAKE_PTR(memory);
	return 0;
}

static void memory_close(void *state)
{
	struct memory *memory = state;

	idmap_prune(&memory->shortages, drop_if_over, &(uint64_t){ UINT64_MAX });
	idmap_done(&memory->shortages);
	growth_done(&memory->growth);
	stall_client_free(memory);
}

static const struct wait_ops ops = { .open = memory_open, .close = memory_close, STALL_CLIENT_OPS };

const struct wait_kind memory_kind = {
	.source = "memory",
	.resource = "memory",
	.bounds_seconds = stall_bounds,
	.bound_count = STALL_BOUNDS,
	.words = &memory_words,
	.ops = &ops,
};

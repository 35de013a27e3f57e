#include "wait/stalls/tracker.h"

#include <bpf/bpf.h>

#include "base/bpf_load.h"
#include "base/bpf_registry.h"
#include "base/clock.h"
#include "wait/lock_timing.h"
#include "wait/stalls/adoption.h"
#include "wait/stalls/stack.h"

/* The clients ask one after the other. Within this time, the first one's drain serves all. */
#define SAME_ROUND_NS (100 * NS_PER_MS)
/* A disk's waits are split among all who used it in a batch, so a batch must be short. */
#define BATCH_MAX_NS (1500 * NS_PER_MS)

struct stall_tracker {
	uint32_t entries;
	struct stall_programs programs;
	struct stall_client *clients[STALLS_PARTS];
	struct kernel_symbols *symbols;
	bool has_symbols;
	struct error symbols_error; /* empty while they may still come */
	struct stall_batch batch;
	uint64_t failed;	     /* reads of the maps, and rows that found no memory */
	uint64_t lost[STALL_LOSSES]; /* as last handed to the clients */
	struct run_cost shared_cost; /* likewise */
	uint64_t locks_since_ns;     /* as in struct lock_timing, at the last adoption */
	LIST_ENTRY(stall_tracker) link;
};

/* There are two only while a reload moves the kinds to maps of another size. */
static LIST_HEAD(, stall_tracker) trackers;

/* The last failure to load, which the kinds that start right after it need not repeat. */
static struct {
	int err;
	uint32_t entries;
	uint64_t at_ns;
	struct error error;
} last_failure;

static void tracker_free(struct stall_tracker *tracker)
{
	LIST_REMOVE(tracker, link);
	stall_programs_done(&tracker->programs);
	kernel_symbols_put(tracker->symbols);
	free(tracker->batch.rows.items);
	free(tracker->batch.requests.items);
	free(tracker);
}

static void take_symbols(struct stall_tracker *tracker)
{
	if (!tracker->has_symbols && !tracker->symbols_error.text[0])
		tracker->has_symbols =
			kernel_symbols_await(tracker->symbols, &tracker->symbols_error) == 0;
}

static int tracker_new(const struct source_env *env, uint32_t entries, struct stall_tracker **ret,
		       struct error *error)
{
	struct stall_tracker *tracker = calloc(1, sizeof(*tracker));
	int err;

	if (!tracker)
		return error_no_memory(error);
	LIST_INSERT_HEAD(&trackers, tracker, link);
	tracker->entries = entries;
	tracker->batch.now_ns = clock_monotonic_ns();
	err = stall_programs_load(&tracker->programs, env, entries, error);
	if (err == 0)
		err = kernel_symbols_get(env->config->paths.proc, &tracker->symbols, error);
	if (err < 0) {
		tracker_free(tracker);
		return err;
	}
	/* While the agent starts there is no collection to delay. */
	if (!env->component->status->is_collecting)
		take_symbols(tracker);
	*ret = tracker;
	return 0;
}

static int tracker_get(const struct stall_client *client, struct stall_tracker **ret,
		       struct error *error)
{
	uint32_t entries = wait_map_entries(client->env->config, client->env->kind);
	struct stall_tracker *tracker;

	LIST_FOREACH(tracker, &trackers, link) {
		if (tracker->entries == entries && !tracker->clients[client->part]) {
			*ret = tracker;
			return 0;
		}
	}
	if (last_failure.err == 0 || last_failure.entries != entries ||
	    clock_monotonic_ns() - last_failure.at_ns > SAME_ROUND_NS) {
		last_failure.err = tracker_new(client->env, entries, ret, &last_failure.error);
		last_failure.entries = entries;
		last_failure.at_ns = clock_monotonic_ns();
	}
	*error = last_failure.error;
	return last_failure.err;
}

int stall_client_open(struct stall_client *client, const char *summary, struct error *error)
{
	int err = tracker_get(client, &client->tracker, error);

	if (err < 0)
		return err;
	client->tracker->clients[client->part] = client;
	err = stall_programs_check(&client->tracker->programs, client->part, error);
	if (err < 0) {
		stall_client_done(client);
		return err;
	}
	component_set(client->env->component, COMPONENT_ACTIVE, "%s", summary);
	return 0;
}

int stall_client_new(const struct stall_client *model, const char *summary, void **ret,
		     struct error *error)
{
	_cleanup_free_ struct stall_client *client = malloc(sizeof(*client));
	int err;

	if (!client)
		return error_no_memory(error);
	*client = *model;
	err = stall_client_open(client, summary, error);
	if (err == 0)
		*ret = TAKE_PTR(client);
	return err;
}

void stall_client_done(void *state)
{
	struct stall_client *client = state;
	struct stall_tracker *tracker = TAKE_PTR(client->tracker);

	tracker->clients[client->part] = NULL;
	for (int part = 0; part < STALLS_PARTS; part++)
		if (tracker->clients[part])
			return;
	tracker_free(tracker);
}

void stall_client_free(void *state)
{
	stall_client_done(state);
	free(state);
}

struct stalls_bpf *stall_client_programs(const struct stall_client *client)
{
	return client->tracker->programs.bpf;
}

const char *stall_client_symbols_error(const struct stall_client *client)
{
	const char *text = client->tracker->symbols_error.text;

	return text[0] ? text : NULL;
}

static bool find_place(const struct stall_tracker *tracker, uint64_t key, union stall_place *ret)
{
	return key && bpf_map_lookup_elem(bpf_map__fd(tracker->programs.bpf->maps.stall_places),
					  &key, ret) == 0;
}

bool stall_client_find_place(const struct stall_client *client, const struct stall_row *row,
			     union stall_place *ret)
{
	return find_place(client->tracker, row->key.place, ret);
}

static unsigned int running_parts(const struct stall_tracker *tracker)
{
	unsigned int parts = 0;

	for (int part = 0; part < STALLS_PARTS; part++)
		if (tracker->clients[part] && tracker->clients[part]->runs)
			parts |= 1U << part;
	return parts;
}

/* The shared programs' cost is reported in equal parts by the clients that ran meanwhile. */
static void divide_shared_cost(struct stall_tracker *tracker)
{
	unsigned int count = __builtin_popcount(running_parts(tracker));
	struct run_cost before = tracker->shared_cost, *now = &tracker->shared_cost;

	*now = bpf_table_cost(tracker->programs.bpf->maps.stall_costs, STALLS_SHARED);
	for (int part = 0; part < STALLS_PARTS; part++) {
		struct stall_client *client = tracker->clients[part];

		if (!client || !client->runs)
			continue;
		client->shared_ns += now->spent_ns - before.spent_ns;
		client->own_share.spent_ns += (now->spent_ns - before.spent_ns) / count;
		client->own_share.runs += now->runs - before.runs;
	}
}

struct run_cost stall_client_cost(void *state)
{
	struct stall_client *client = state;
	struct run_cost own =
		bpf_table_cost(client->tracker->programs.bpf->maps.stall_costs, client->part);

	divide_shared_cost(client->tracker);
	return (struct run_cost){ own.runs + client->own_share.runs,
				  own.spent_ns + client->own_share.spent_ns };
}

/* The programs sample while any of their clients asks for that. */
void stall_client_sample(void *state, uint32_t second)
{
	struct stall_client *client = state;
	struct stall_tracker *tracker = client->tracker;

	client->sampling = second;
	for (int part = 0; part < STALLS_PARTS; part++)
		if (tracker->clients[part])
			second = MAX(second, tracker->clients[part]->sampling);
	tracker->programs.bpf->bss->stall_sampling = second;
}

uint64_t stall_client_shared_cost_ns(void *state)
{
	const struct stall_client *client = state;

	return client->shared_ns - client->own_share.spent_ns;
}

static void add_row(void *context, const void *key, const void *value)
{
	struct stall_tracker *tracker = context;
	struct stall_row *row = array_append(&tracker->batch.rows);

	if (row)
		*row = (struct stall_row){ *(const struct stall_key *)key,
					   *(const struct stall_sum *)value,
					   stall_sample_key(key) };
	tracker->failed += !row;
}

static void add_request(void *context, const void *key, const void *value)
{
	struct stall_tracker *tracker = context;
	struct request_row *row = array_append(&tracker->batch.requests);

	if (row)
		*row = (struct request_row){ *(const struct request_key *)key,
					     *(const struct request_sum *)value };
	tracker->failed += !row;
}

static bool has_stack(const struct stall_key *key)
{
	return key->place && key->reason != STALL_FILE_LOCK && key->reason != STALL_INTERRUPT;
}

/*
 * Without symbols, an uninterruptible sleep may be a wait for a kernel lock, which is counted. One
 * whose stack has only been evicted stays, since the lock programs mark nearly all that they time.
 */
static void classify_rows(struct stall_tracker *tracker)
{
	struct stall_client *blocked = tracker->clients[STALLS_BLOCKED];
	bool is_refreshed = false;

	if (!kernel_symbols_are_loading(tracker->symbols))
		take_symbols(tracker);
	array_for_each(row, &tracker->batch.rows) {
		union stall_place place;

		if (!has_stack(&row->key))
			continue;
		if (tracker->has_symbols && find_place(tracker, row->key.place, &place)) {
			if (!TAKE(is_refreshed, true))
				kernel_symbols_refresh(tracker->symbols);
			row->key.reason =
				stack_classify(tracker->symbols, &place, row->key.reason,
					       !row->key.is_unseen_by_locks, &row->function);
		} else if (row->key.reason == STALL_DISK_DIRTY) {
			row->key.reason = STALL_OTHER_IO;
		} else if (row->key.reason == STALL_UNINTERRUPTIBLE && !tracker->has_symbols) {
			row->key.reason = STALL_NONE;
			if (blocked && blocked->runs)
				blocked->unclassified++;
		}
	}
}

/* The programs cannot tell which kind a wait would have had, so each client reports all losses. */
static void hand_out_losses(struct stall_tracker *tracker)
{
	const struct bpf_map *counts = tracker->programs.bpf->maps.stall_losses;
	uint64_t added[STALL_LOSSES];

	for (int loss = 0; loss < STALL_LOSSES; loss++) {
		added[loss] = bpf_table_sum(counts, loss) - tracker->lost[loss];
		tracker->lost[loss] += added[loss];
	}
	added[STALL_LOST_SUMS] += TAKE(tracker->failed, 0);
	for (int part = 0; part < STALLS_PARTS; part++) {
		struct stall_client *client = tracker->clients[part];

		if (!client || !client->runs)
			continue;
		client->lost_waits += added[STALL_LOST_STARTS] + added[STALL_LOST_SUMS];
		client->lost_ends += added[STALL_LOST_ENDS];
		if (part == STALLS_IO)
			client->lost_waits += added[STALL_LOST_REQUESTS];
		if (part == STALLS_INTERRUPT)
			client->lost_waits += added[STALL_LOST_INTERRUPTS];
	}
}

/*
 * A drain walks all buckets, and as a rule the CPUs' own tables have had room for every sum. The
 * counts are taken first, so an entry that comes too late for this drain causes a later one.
 */
static void drain_shared_sums(struct stall_tracker *tracker, uint32_t copy)
{
	struct stalls_bpf *bpf = tracker->programs.bpf;
	const struct bpf_map *map = copy ? bpf->maps.stall_sums_1 : bpf->maps.stall_sums_0;
	uint32_t *counts = bpf->bss->stall_map_use[copy].sums;
	uint32_t used = __atomic_exchange_n(&counts[0], 0, __ATOMIC_SEQ_CST) +
			__atomic_exchange_n(&counts[1], 0, __ATOMIC_SEQ_CST);

	if (used == 0) {
		bpf_registry_note_use(map, 0);
	} else if (bpf_table_drain(map, add_row, tracker) < 0) {
		__atomic_fetch_add(&counts[0], used, __ATOMIC_SEQ_CST);
		tracker->failed++;
	}
}

/* Lock programs that have been detached leave their waits in progress to us. */
static int adopt(struct stall_tracker *tracker, bool has_run)
{
	uint64_t since_ns = lock_timing_get()->since_ns;
	int err = stalls_adopt(&tracker->programs, !has_run || since_ns != tracker->locks_since_ns);

	if (err == 0)
		tracker->locks_since_ns = since_ns;
	return err;
}

/* A program that has just read the old copy's number is done long before the first system call. */
static void read_maps(struct stall_tracker *tracker)
{
	struct stalls_bpf *bpf = tracker->programs.bpf;
	struct stall_batch *batch = &tracker->batch;
	uint64_t now_ns = clock_monotonic_ns();
	uint32_t copy;

	batch->rows.count = batch->requests.count = 0;
	batch->elapsed_ns = now_ns - TAKE(batch->now_ns, now_ns);
	if (running_parts(tracker) && tracker->locks_since_ns != lock_timing_get()->since_ns)
		tracker->failed += adopt(tracker, true) < 0;
	tracker->failed += stall_programs_catch_up(&tracker->programs) < 0;
	stall_programs_take_local(&tracker->programs, !bpf->bss->stall_copy, true, add_row,
				  tracker);
	copy = __atomic_fetch_xor(&bpf->bss->stall_copy, 1, __ATOMIC_SEQ_CST);
	tracker->failed += bpf_table_drain(copy ? bpf->maps.requests_1 : bpf->maps.requests_0,
					   add_request, tracker) < 0;
	bpf->bss->stall_map_use[copy].requests = 0;
	drain_shared_sums(tracker, copy);
	stall_programs_take_local(&tracker->programs, copy, false, add_row, tracker);
	stall_batch_merge(batch);
}

static void drain(struct stall_tracker *tracker, const struct source_env *env)
{
	struct stall_batch *batch = &tracker->batch;

	read_maps(tracker);
	env->sync_units(env);
	array_for_each(row, &batch->rows) {
		row->victim = units_find(env->units, row->key.victim);
		if (env->wait_sampler->blames)
			sample_blames_add_total(env->wait_sampler->blames, row->sample_key,
						row->sum.ns);
	}
	array_for_each(row, &batch->requests)
		row->owner = row->key.owner ? units_find(env->units, row->key.owner) : NULL;
	classify_rows(tracker);
	stall_batch_sum_up(batch);
	hand_out_losses(tracker);
	for (int part = 0; part < STALLS_PARTS; part++) {
		struct stall_client *client = tracker->clients[part];

		if (client && client->has_run && client->prepare)
			client->prepare(client, batch);
	}
	for (int part = 0; part < STALLS_PARTS; part++) {
		struct stall_client *client = tracker->clients[part];

		if (!client)
			continue;
		client->has_drained = false;
		if (TAKE(client->has_run, client->runs))
			client->take(client, batch);
	}
}

void stall_client_drain(void *state)
{
	struct stall_client *client = state;

	if (client->has_drained ||
	    clock_monotonic_ns() - client->tracker->batch.now_ns > SAME_ROUND_NS)
		drain(client->tracker, client->env);
	client->has_drained = true;
}

bool stall_client_is_filling(void *state)
{
	const struct stall_client *client = state;

	return clock_monotonic_ns() - client->tracker->batch.now_ns > BATCH_MAX_NS;
}

void stall_client_count_losses(void *state, uint64_t *totals)
{
	const struct stall_client *client = state;

	totals[0] = client->lost_waits;
	totals[1] = client->lost_ends;
	totals[2] = client->unclassified;
}

int stall_client_attach(void *state)
{
	struct stall_client *client = state;
	struct stall_tracker *tracker = client->tracker;
	bool has_run = running_parts(tracker) != 0;
	int err;

	if (TAKE(client->is_paused, false))
		drain(tracker, client->env);
	divide_shared_cost(tracker);
	client->runs = client->has_run = true;
	client->has_drained = true;
	err = stall_programs_run(&tracker->programs, running_parts(tracker));
	if (err == 0)
		err = adopt(tracker, has_run);
	if (err < 0)
		stall_client_detach(client);
	return err;
}

void stall_client_detach(void *state)
{
	struct stall_client *client = state;

	divide_shared_cost(client->tracker);
	client->runs = false;
	stall_programs_run(&client->tracker->programs, running_parts(client->tracker));
}

/* A pause is a batch of its own, which the client does not take: sleeps go on through it. */
void stall_client_pause(void *state)
{
	struct stall_client *client = state;

	drain(client->tracker, client->env);
	stall_client_detach(client);
	client->has_run = false;
	client->is_paused = true;
}

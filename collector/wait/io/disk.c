#include "wait/io/disk.h"

#include <math.h>
#include <string.h>

/* A request costs a disk as much as this many more bytes. */
#define REQUEST_BYTES (32 << 10)
/* The unloaded latency follows faster requests after about that many, and slower ones slowly. */
#define FALL_REQUESTS 10
#define RISE_REQUESTS 200
#define RISE_MAX 0.05
/* With more requests in flight than this on average, one that seems alone may be queued. */
#define CALM_IN_FLIGHT 1.5
/* Until a request has run alone: twice the fastest so far, but no more than a slow disk takes. */
#define LEAST_FACTOR 2
#define SLOW_REQUEST_NS 2e6
#define SLOW_BYTE_NS 5.0
/* Latencies vary. They have risen from the first ratio on, and are far off from the second. */
#define RISEN_RATIO 1.5
#define FAR_OFF_RATIO 4
/*
 * A heavy user has this share of the cost. It would also keep the idle disk busy for a share of the
 * time, or has that many requests in flight on average. A failing disk does that to a light user
 * too, so the cost must also be more than any sound disk manages: 85 small requests a second. From
 * 20 MB a second on, fewer in flight suffice.
 */
#define HEAVY_OF_COST 0.05
#define HEAVY_OF_TIME 0.1
#define HEAVY_IN_FLIGHT 2
#define HEAVY_COST_PER_NS 0.003
#define BULK_IN_FLIGHT 0.5
#define BULK_COST_PER_NS 0.02
/*
 * A volume with a rate limit can let a burst through at once, and delay whoever comes next. So a
 * heavy user stays one for this long if it is still a bulk user, or has most of the cost.
 */
#define STAYS_HEAVY_NS 5000000000ULL
/* A sleep of this length is not the time that waking takes. */
#define STALL_MIN_NS 50000000
/* A command's reading can cut off a batch in which one request makes its owner heavy. */
#define TELLING_BATCH_NS 5e8

void disk_model_done(struct disk_model *disk)
{
	free(disk->users.items);
	idmap_done(&disk->user_numbers);
}

void disk_model_start_batch(struct disk_model *disk)
{
	disk->users.count = disk->heavy_count = 0;
	disk->cost = disk->write_cost = 0;
	memset(disk->alone, 0, sizeof(disk->alone));
	idmap_clear(&disk->user_numbers);
}

static uint64_t user_key(const struct unit *unit, uint64_t id)
{
	return unit && unit->kind != UNIT_OTHER ? unit->key : id;
}

static struct disk_user *find_user(const struct disk_model *disk, uint64_t key)
{
	uintptr_t number = (uintptr_t)idmap_get(&disk->user_numbers, key);

	return number ? &disk->users.items[number - 1] : NULL;
}

static void note_fastest(struct disk_model *disk, const struct request_row *row)
{
	double *least = &disk->least_ns[row->key.class];

	if (*least == 0 || (double)row->sum.min_ns < *least)
		*least = (double)row->sum.min_ns;
	disk->alone[row->key.class].count += (double)row->sum.alone_count;
	disk->alone[row->key.class].ns += (double)row->sum.alone_ns;
}

/* A slow disk has long pauses between its events however full its queue is. */
static void learn(struct disk_model *disk, enum request_class class, bool is_calm)
{
	double *unloaded = &disk->unloaded_ns[class], count = disk->alone[class].count;
	double mean = count > 0 ? disk->alone[class].ns / count : 0;

	if (count == 0 || (!is_calm && mean >= *unloaded))
		return;
	if (*unloaded == 0)
		*unloaded = mean;
	else if (mean < *unloaded)
		*unloaded += (mean - *unloaded) * count / (count + FALL_REQUESTS);
	else
		*unloaded += (mean - *unloaded) * fmin(count / RISE_REQUESTS, RISE_MAX);
}

static double unloaded_ns(const struct disk_model *disk, const struct request_row *row)
{
	double count = (double)row->sum.count;

	if (disk->unloaded_ns[row->key.class] > 0)
		return count * disk->unloaded_ns[row->key.class];
	return fmin(count * LEAST_FACTOR * disk->least_ns[row->key.class],
		    count * SLOW_REQUEST_NS + (double)row->sum.bytes * SLOW_BYTE_NS);
}

int disk_model_add(struct disk_model *disk, const struct request_row *row)
{
	uint64_t key = user_key(row->owner, row->key.owner);
	double cost = (double)row->sum.bytes + (double)row->sum.count * REQUEST_BYTES;
	double write_cost = row->key.class >= REQUEST_SMALL_WRITE ? cost : 0;
	struct disk_user *user = find_user(disk, key);

	if (row->key.class >= REQUEST_CLASSES)
		return 0;
	if (!user) {
		user = array_append(&disk->users);
		if (!user)
			return -ENOMEM;
		*user = (struct disk_user){ row->key.owner, row->owner };
		if (idmap_put(&disk->user_numbers, key, (void *)(uintptr_t)disk->users.count) < 0)
			return -ENOMEM;
	}
	note_fastest(disk, row);
	disk->cost += cost;
	user->cost += cost;
	disk->write_cost += write_cost;
	user->write_cost += write_cost;
	user->ns += (double)row->sum.ns;
	user->unloaded_ns += fmin(unloaded_ns(disk, row), (double)row->sum.ns);
	user->count += row->sum.count;
	user->max_ns = MAX(user->max_ns, row->sum.max_ns);
	return 0;
}

/* The user's entry, or else the one that ends first. */
static struct lately_heavy *lately_heavy_entry(struct disk_model *disk, uint64_t key)
{
	struct lately_heavy *oldest = disk->lately_heavy;

	for (size_t i = 0; i < ARRAY_SIZE(disk->lately_heavy); i++) {
		if (disk->lately_heavy[i].key == key)
			return &disk->lately_heavy[i];
		if (disk->lately_heavy[i].until_age_ns < oldest->until_age_ns)
			oldest = &disk->lately_heavy[i];
	}
	return oldest;
}

static bool judge_heavy(struct disk_model *disk, const struct disk_user *user, double elapsed_ns)
{
	/* After a stall of the disk, the one request that a light user had in it is no load. */
	double in_flight = (user->ns - (double)user->max_ns) / elapsed_ns;
	double cost_per_ns = user->cost / elapsed_ns;
	bool is_bulk = cost_per_ns >= BULK_COST_PER_NS;
	uint64_t key = user_key(user->unit, user->id);
	struct lately_heavy *entry;

	if (user->cost < HEAVY_OF_COST * disk->cost || cost_per_ns < HEAVY_COST_PER_NS)
		return false;
	entry = lately_heavy_entry(disk, key);
	if (user->unloaded_ns < HEAVY_OF_TIME * elapsed_ns &&
	    in_flight < (is_bulk ? BULK_IN_FLIGHT : HEAVY_IN_FLIGHT))
		return (is_bulk || 2 * user->cost > disk->cost) && entry->key == key &&
		       disk->age_ns <= entry->until_age_ns;
	if (elapsed_ns >= TELLING_BATCH_NS)
		*entry = (struct lately_heavy){ key, disk->age_ns + STAYS_HEAVY_NS };
	return true;
}

void disk_model_end_batch(struct disk_model *disk, uint64_t elapsed_ns)
{
	double all_ns = 0;

	disk->age_ns += elapsed_ns;
	array_for_each(user, &disk->users) {
		all_ns += user->ns;
		if (user->unit && disk->heavy_count < DISK_CULPRITS_MAX &&
		    judge_heavy(disk, user, (double)elapsed_ns))
			disk->heavy[disk->heavy_count++] = user - disk->users.items;
	}
	for (int class = 0; class < REQUEST_CLASSES; class ++)
		learn(disk, class, all_ns <= CALM_IN_FLIGHT * (double)elapsed_ns);
}

/* The victim's requests. A wait for the journal is also one for the requests of its thread. */
static struct disk_user requests_for(const struct disk_model *disk, const struct stall_row *stall)
{
	const struct disk_user *own = find_user(disk, user_key(stall->victim, stall->key.victim)),
			       *shared = find_user(disk, 0);
	struct disk_user sum = own ? *own : (struct disk_user){};

	if (shared && (!own || stall->key.reason == STALL_JOURNAL)) {
		sum.ns += shared->ns;
		sum.unloaded_ns += shared->unloaded_ns;
	}
	return sum;
}

double disk_model_latency_ns(const struct disk_model *disk, const struct stall_row *stall)
{
	return requests_for(disk, stall).ns;
}

/* A request counts when it ends. A sleep that is longer than all those is for one in flight. */
static double latency_ratio(const struct disk_user *own, const struct stall_row *stall)
{
	double sleep_ns = (double)MIN(stall->sum.max_ns, stall->sum.ns);

	if (own->ns == 0)
		return INFINITY;
	if (stall->key.reason != STALL_DISK_ASYNC && sleep_ns >= STALL_MIN_NS && sleep_ns > own->ns)
		return sleep_ns / own->unloaded_ns;
	return own->ns / own->unloaded_ns;
}

struct disk_blame disk_model_blame(const struct disk_model *disk, const struct stall_row *stall)
{
	struct disk_user own = requests_for(disk, stall);
	/* Dirty pages make a writer wait because of all writes, however fast its own are. */
	bool is_dirty = stall->key.reason == STALL_DISK_DIRTY;
	double ratio = is_dirty ? INFINITY : latency_ratio(&own, stall);
	double excess = ratio >= RISEN_RATIO ? 1 - 1 / ratio : 0;
	double own_cost = is_dirty ? own.write_cost : own.cost;
	double cost = is_dirty ? disk->write_cost : disk->cost, unnamed_cost = cost - own_cost;
	struct disk_blame blame = {};

	for (uint32_t i = 0; i < disk->heavy_count && excess > 0; i++) {
		const struct disk_user *user = &disk->users.items[disk->heavy[i]];
		double user_cost = is_dirty ? user->write_cost : user->cost;

		if (user->unit == stall->victim || user_cost == 0)
			continue;
		blame.culprits[blame.count].id = user->id;
		blame.culprits[blame.count].share = excess * user_cost / cost;
		blame.others += blame.culprits[blame.count++].share;
		unnamed_cost -= user_cost;
	}
	if (disk->heavy_count == 0 && ratio >= FAR_OFF_RATIO && !(is_dirty && own_cost > 0))
		blame.unknown = excess;
	else if (disk->heavy_count > 0 && unnamed_cost > 0)
		blame.unknown = excess * unnamed_cost / cost;
	return blame;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sums up block requests by disk and owner, from which user space splits the waits for each disk,
 * and notes which disk a task is about to wait for.
 */
#pragma once

#include "bpf/stalls_io_owner.bpf.h"

#define REQUEST_WAYS 4
/* To a new request, one of its own owner's seems this much older than it is. */
#define OWN_REQUEST_AGE_SHIFT 10
#define IN_FLIGHT_MAX_NS 1000000000ULL
#define EVICTED_MAX 255
#define SMALL_REQUEST_BYTES (16 << 10)
#define MEDIUM_REQUEST_BYTES (128 << 10)
/* A task's disk is forgotten once it has slept this often for other reasons. */
#define DISK_KEPT_SLEEPS 2
/* A limit lets some request through at least this often, or if it is very low, by the second. */
#define LIMIT_PAUSE_NS 2000000000ULL
#define LOW_LIMIT_PAUSE_NS 10000000000ULL
#define RELEASE_BURST_NS 10000000
/* The first bytes of work queues' names, as little-endian numbers. */
#define QUEUE_KTHROTLD 0x646c746f7268746bULL
#define QUEUE_LOOP 0x706f6f6cU

/* A request that the disk has, by the identity of its first bio; that is 0 in a free way. */
struct open_request {
	__u64 bio;
	__u64 started_ns;
	struct request_key key;
};

struct request_bucket {
	struct open_request ways[REQUEST_WAYS];
};

ARRAY_MAP(disks, struct disk, DISK_SLOTS);
ARRAY_MAP(open_requests, struct request_bucket, 1);

struct requests_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct request_key);
	__type(value, struct request_sum);
} requests_0 SEC(".maps"), requests_1 SEC(".maps");

const volatile __u32 requests_entries = 1;
const volatile __u32 request_buckets = 1; /* of open_requests: a power of two */

static __always_inline struct disk *disk_of(const struct gendisk *gendisk)
{
	__u64 sequence = gendisk->diskseq;
	struct disk *disk = SLOT_OF(&disks, sequence, DISK_SLOTS);

	if (!disk || !sequence)
		return NULL;
	if (disk->sequence != sequence) {
		bpf_core_read_str(disk->name, sizeof(disk->name), &gendisk->disk_name);
		disk->sequence = sequence;
	}
	return disk;
}

static __always_inline void note_disk(const struct disk *disk, enum disk_use use)
{
	const struct task_struct___stalls *task = current_task();
	struct task_note *note = note_claim(task->pid);

	if (!note)
		return;
	note->disk = disk ? disk->sequence : 0;
	note->sleeps = task->nvcsw;
	note->use = use;
	note->is_unawaited = true;
}

/* A bio for a stacked device comes here again for each device below, so the lowest is noted last.
 */
static __always_inline void io_on_bio(const struct bio *bio)
{
	if (current_task()->flags & PF_KTHREAD)
		return;
	note_disk(disk_of(bio->bi_bdev->bd_disk),
		  (bio->bi_opf & REQ_OP_MASK) == REQ_OP_READ ? DISK_READ : DISK_WRITTEN);
	io_group_enter(current_io_group(), task_unit_id(current_task()));
}

static __always_inline void io_on_dirty(const struct page *page,
					const struct address_space *mapping)
{
	const struct inode *inode = mapping->host;
	__u64 identity = identity_of(inode), owner;
	struct dirtier *dirtier = SLOT_OF(&dirtiers, hash_add(0, identity), DIRTIER_SLOTS);

	/* A block device's own pages hold the metadata of all who use its filesystem. */
	if (!dirtier || !inode || (inode->i_mode & S_IFMT) == S_IFBLK)
		return;
	if (current_task()->flags & PF_KTHREAD) {
		owner = kernel_thread_owner();
	} else {
		owner = current_culprit_id();
		note_disk(disk_of(inode->i_sb->s_bdev->bd_disk), DISK_DIRTIED);
	}
	if (!owner || (dirtier->inode == identity && dirtier->owner == owner))
		return;
	*dirtier = (struct dirtier){ identity, owner };
	io_group_enter(memory_group_of(page), unit_cgroup_id(owner));
}

/* The first bytes of the name of the queue that the current task works for, or 0. */
static __always_inline __u64 work_queue_name(void)
{
	const struct task_struct___stalls *task = (void *)bpf_get_current_task();
	const struct worker *worker;
	__u64 name[2] = {};

	if (!(current_task()->flags & PF_WQ_WORKER))
		return 0;
	worker = BPF_CORE_READ(task, worker_private, data);
	BPF_CORE_READ_STR_INTO(&name, worker, current_pwq, wq, name);
	return name[0];
}

/* N plus one for "loopN", or 0. */
static __always_inline __u32 loop_number(__u64 name)
{
	__u32 number = 0;

	if ((__u32)name != QUEUE_LOOP)
		return 0;
	for (name >>= 32; name & 0xff; name >>= 8)
		number = 10 * number + (name & 0xf);
	return number + 1;
}

/* Several requests can go at once, so only a real gap tells how long the next may be. */
static __always_inline void note_release(struct io_group *group, const struct bio *bio,
					 const struct open_request *request)
{
	__u64 gap_ns = ns_between(group->released_at_ns, request->started_ns);

	if (gap_ns > LIMIT_PAUSE_NS / 2 && gap_ns < LOW_LIMIT_PAUSE_NS)
		group->pause_max_ns = 2 * gap_ns;
	else if (gap_ns > RELEASE_BURST_NS || !group->pause_max_ns)
		group->pause_max_ns = LIMIT_PAUSE_NS;
	group->released_at_ns = request->started_ns;
	group->limited_disk = request->key.disk;
	if ((bio->bi_opf & REQ_OP_MASK) == REQ_OP_WRITE)
		group->write_released_at_ns = request->started_ns;
}

static __always_inline void describe_proxy(const struct bio *bio, struct open_request *request)
{
	const struct task_note *note = note_find(current_task()->pid);
	__u64 queue = work_queue_name();
	struct io_group *group;
	__u64 serial = 0;

	if (bpf_core_field_exists(bio->bi_blkg) && bio->bi_blkg->blkcg->css.parent)
		serial = bio->bi_blkg->blkcg->css.serial_nr;
	group = io_group_find(serial);
	/* No tracepoint shows who submits a bio that a limit holds back. */
	if (!group && queue == QUEUE_KTHROTLD)
		group = io_group_find(io_group_enter(serial, 0));
	if (group && queue == QUEUE_KTHROTLD)
		note_release(group, bio, request);
	request->key.loop = loop_number(queue);
	if (note && note->works_for)
		request->key.owner = note->works_for;
	else
		request->key.owner =
			request->key.owner ?: io_group_owner(group, request->started_ns);
}

static __always_inline struct request_bucket *bucket_of(__u64 bio)
{
	__u32 index = hash_add(0, bio) & (request_buckets - 1);

	return bpf_map_lookup_elem(&open_requests, &index);
}

/* REQUEST_WAYS if no way has that bio. */
static __always_inline __u32 way_with(const struct request_bucket *bucket, __u64 bio)
{
	__u32 way = 0;

	while (way < REQUEST_WAYS && bucket->ways[way].bio != bio)
		way++;
	return way;
}

/* Another request of that owner then stands for the evicted one too. */
static __always_inline void hand_on(struct request_bucket *bucket,
				    const struct request_key *evicted)
{
	for (__u32 way = 0; way < REQUEST_WAYS; way++) {
		struct request_key *key = &bucket->ways[way].key;

		if (key->owner != evicted->owner || key->evicted + evicted->evicted >= EVICTED_MAX)
			continue;
		key->evicted += evicted->evicted + 1;
		return;
	}
	stall_lose(STALL_LOST_ENDS);
}

/*
 * A request that was merged into another never ends, so in a full bucket the oldest goes. A young
 * one is taken to be in flight. An owner with very many therefore replaces its own first.
 */
__noinline int request_open(const struct open_request *request)
{
	struct request_bucket *bucket = request ? bucket_of(request->bio) : NULL;
	struct open_request earlier;
	__u64 most_ns = 0;
	__u32 chosen;
	bool is_full;

	if (!bucket)
		return 0;
	chosen = way_with(bucket, request->bio);
	if (chosen == REQUEST_WAYS)
		chosen = way_with(bucket, 0);
	is_full = chosen == REQUEST_WAYS;
	for (__u32 way = 0; is_full && way < REQUEST_WAYS; way++) {
		const struct open_request *other = &bucket->ways[way];
		__u64 age_ns = ns_between(other->started_ns, request->started_ns);

		if (other->key.owner == request->key.owner)
			age_ns <<= OWN_REQUEST_AGE_SHIFT;
		if (age_ns >= most_ns) {
			most_ns = age_ns;
			chosen = way;
		}
	}
	earlier = bucket->ways[chosen % REQUEST_WAYS];
	bucket->ways[chosen % REQUEST_WAYS] = *request;
	if (is_full && ns_between(earlier.started_ns, request->started_ns) < IN_FLIGHT_MAX_NS)
		hand_on(bucket, &earlier.key);
	return 0;
}

static __always_inline void io_on_request(const struct bio *bio)
{
	struct open_request request = { identity_of(bio), bpf_ktime_get_ns() };
	struct disk *disk = disk_of(bio->bi_bdev->bd_disk);

	if (!disk)
		return;
	request.key.disk = disk->sequence;
	request.key.owner = dirtier_of(bio, request.started_ns);
	if (current_task()->flags & PF_KTHREAD)
		describe_proxy(bio, &request);
	else if (!request.key.owner)
		request.key.owner = current_culprit_id();
	disk->last_event_ns = request.started_ns;
	request_open(&request);
}

static __always_inline enum request_class class_of(__u32 operation, __u32 bytes)
{
	__u32 size = (bytes > SMALL_REQUEST_BYTES) + (bytes > MEDIUM_REQUEST_BYTES);

	if (operation > REQ_OP_WRITE || bytes == 0)
		return REQUEST_WITHOUT_DATA;
	return (operation == REQ_OP_READ ? REQUEST_SMALL_READ : REQUEST_SMALL_WRITE) + size;
}

__noinline int request_add(const struct request_key *key, __u32 bytes, __u64 ns, bool was_alone)
{
	__u32 weight;
	struct request_sum *sum;
	struct request_key copy;
	__u64 size;

	if (!key)
		return 0;
	copy = *key;
	copy.owner = unit_cgroup_id(key->owner);
	copy.evicted = 0;
	/* A byte counts as a nanosecond, so large requests are measured like slow ones. */
	weight = wait_weight(SAMPLER_REQUESTS, stall_sampling, copy.owner, ns + bytes);
	if (!weight)
		return 0;
	weight *= 1 + key->evicted;
	size = weighted(ns + bytes, weight);
	sum = stall_copy ? find_or_admit(&requests_1, &copy, &stall_map_use[1].requests,
					 requests_entries, size)
			 : find_or_admit(&requests_0, &copy, &stall_map_use[0].requests,
					 requests_entries, size);
	if (!sum) {
		stall_lose(STALL_LOST_REQUESTS);
		return 0;
	}
	__sync_fetch_and_add(&sum->count, weighted_count(weight));
	__sync_fetch_and_add(&sum->bytes, weighted(bytes, weight));
	__sync_fetch_and_add(&sum->ns, weighted(ns, weight));
	if (weight != WEIGHT_ONE)
		sum->is_estimate = true;
	if (ns > sum->max_ns)
		sum->max_ns = ns;
	if (ns < sum->min_ns || !sum->min_ns)
		sum->min_ns = ns;
	if (was_alone) {
		__sync_fetch_and_add(&sum->alone_count, weighted_count(weight));
		__sync_fetch_and_add(&sum->alone_ns, weighted_count(weight) * ns);
	}
	return 0;
}

/* Returns the request's owner, or 0. */
static __always_inline __u64 io_on_completion(const struct request *rq, __u32 bytes)
{
	__u64 bio = identity_of(rq->bio), now_ns;
	struct request_bucket *bucket = bucket_of(bio);
	__u32 way = bucket ? way_with(bucket, bio) : REQUEST_WAYS;
	struct open_request request;
	struct disk *disk;

	if (way == REQUEST_WAYS)
		return 0;
	request = bucket->ways[way];
	bucket->ways[way].bio = 0;
	disk = SLOT_OF(&disks, request.key.disk, DISK_SLOTS);
	if (!disk || rq->bio->bi_bdev->bd_disk->diskseq != request.key.disk)
		return 0;
	now_ns = bpf_ktime_get_ns();
	request.key.class = class_of(rq->bio->bi_opf & REQ_OP_MASK, bytes);
	request_add(&request.key, request.key.class == REQUEST_WITHOUT_DATA ? 0 : bytes,
		    ns_between(request.started_ns, now_ns),
		    disk->last_event_ns == request.started_ns);
	disk->last_event_ns = now_ns;
	return request.key.owner;
}

/* The disk that a task is most likely to wait for, now that it sleeps for that many times; or 0. */
static __always_inline __u32 io_take_disk(struct task_note *note, __u32 sleeps)
{
	if (!note || (__u16)(sleeps - note->sleeps) > DISK_KEPT_SLEEPS + 1)
		return 0;
	note->sleeps = sleeps;
	note->is_unawaited = false;
	return note->disk;
}

/*
 * The current task's I/O cgroup, if its limit holds requests back and the task has made some since
 * the last call; or else 0. The task's count of bytes is the only trace of those.
 */
__noinline __u64 io_limiting_group(void)
{
	__u64 serial = current_io_group();
	const struct task_struct___stalls *task = current_task();
	const struct io_group *group = io_group_find(serial);
	struct task_note *note;
	__u64 bytes;

	if (!bpf_core_field_exists(task->ioac.read_bytes) || !group || !group->released_at_ns ||
	    ns_between(group->released_at_ns, bpf_ktime_get_ns()) > group->pause_max_ns)
		return 0;
	bytes = task->ioac.read_bytes + task->ioac.write_bytes;
	note = bytes ? note_claim(task->pid) : NULL;
	if (!note || note->reclaim || note->io_bytes == bytes)
		return 0;
	note->io_bytes = bytes;
	return io_group_enter(serial, task_unit_id(task));
}

/*
 * Adds the part of a sleep in which the I/O limit held the cgroup's requests back, and returns
 * where that ends. The task's own request was let go by then, since it is awake now or may still be
 * held.
 */
__noinline __u64 io_add_limited(const struct open_stall *stall, __u64 now_ns, bool has_ended)
{
	const struct io_group *group = stall ? io_group_find(stall->io_group) : NULL;
	__u64 until_ns;

	if (!stall)
		return 0;
	if (!group || !group->released_at_ns)
		return stall->since_ns;
	until_ns = group->released_at_ns;
	if (!has_ended && now_ns - until_ns < group->pause_max_ns)
		until_ns = now_ns;
	/* A writer is paused for no one request, but to the pace at which its pages are written. */
	if (stall->key.reason == STALL_DISK_DIRTY &&
	    now_ns - group->write_released_at_ns < group->pause_max_ns)
		until_ns = now_ns;
	if (until_ns <= stall->since_ns || until_ns > now_ns)
		return stall->since_ns;
	sleep_add_part(stall,
		       &(struct stall_key){ stall->key.victim, .place = stall->key.place,
					    .disk = group->limited_disk,
					    .reason = STALL_DISK_LIMIT },
		       until_ns - stall->since_ns, ns_between(stall->started_ns, until_ns), false);
	return until_ns;
}

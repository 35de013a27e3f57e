#include "wait/io/disks.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

/* What is learnt of a disk is kept for this long without a request. */
#define DISK_KEPT_NS (24 * 3600 * NS_PER_SECOND)
/* But loop devices come and go, each with a new number, so many idle ones are not kept. */
#define IDLE_DISKS_MAX 1024
#define DESCRIBED_EVERY_NS (60 * NS_PER_SECOND)
#define STACK_DEPTH_MAX 4

static bool drop_if_before(void *value, void *context)
{
	struct disk_model *disk = value;

	if (disk->seen_at_ns >= *(uint64_t *)context)
		return false;
	disk_model_done(disk);
	free(disk);
	return true;
}

void disks_done(struct disks *disks)
{
	idmap_prune(&disks->by_sequence, drop_if_before, &(uint64_t){ UINT64_MAX });
	idmap_done(&disks->by_sequence);
}

static void add_lower(struct disk_model *disk, uint32_t sequence)
{
	for (uint32_t i = 0; i < disk->lower_count; i++)
		if (disk->lowers[i] == sequence)
			return;
	if (disk->lower_count < DISK_LOWERS_MAX)
		disk->lowers[disk->lower_count++] = sequence;
}

/* sysfs lists the devices below a mapped or RAID one. A partition's disk is its parent directory.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static void read_lowers(struct disk_model *disk, int parent_fd, const char *name, int depth)
{
	_cleanup_close_ int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int lowers_fd = fd < 0 ? -1 : openat(fd, "slaves", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *lowers = lowers_fd < 0 ? NULL : fdopendir(lowers_fd);
	bool has_lowers = false;
	uint64_t sequence;

	if (!lowers)
		closep(&lowers_fd);
	for (const struct dirent *entry;
	     lowers && depth < STACK_DEPTH_MAX && (entry = readdir(lowers));) {
		if (entry->d_name[0] == '.')
			continue;
		has_lowers = true;
		read_lowers(disk, lowers_fd, entry->d_name, depth + 1);
	}
	if (depth > 0 && !has_lowers &&
	    (file_read_u64(fd, "diskseq", &sequence) == 0 ||
	     file_read_u64(fd, "../diskseq", &sequence) == 0))
		add_lower(disk, sequence);
}

struct disk_model *disks_get(struct disks *disks, uint32_t sequence, uint64_t now_ns)
{
	struct disk_model *disk = idmap_get(&disks->by_sequence, sequence);
	uint32_t slot = sequence % DISK_SLOTS;
	char path[PATH_MAX];
	struct disk named;

	if (!disk) {
		if (sequence == 0 || bpf_map_lookup_elem(disks->names_fd, &slot, &named) < 0 ||
		    (uint32_t)named.sequence != sequence)
			return NULL;
		disk = calloc(1, sizeof(*disk));
		if (!disk || idmap_put(&disks->by_sequence, sequence, disk) < 0) {
			free(disk);
			return NULL;
		}
		memcpy(disk->name, named.name, sizeof(disk->name) - 1);
	}
	disk->seen_at_ns = now_ns;
	if (disk->described_at_ns == 0 || now_ns - disk->described_at_ns > DESCRIBED_EVERY_NS) {
		disk->described_at_ns = now_ns;
		disk->lower_count = 0;
		snprintf(path, sizeof(path), "%s/block/%s", disks->sys, disk->name);
		read_lowers(disk, AT_FDCWD, path, 0);
	}
	return disk;
}

/* A loop device's file is not seen from a pod, so its disk is learnt from its worker's requests. */
static void note_loop(struct disks *disks, const struct request_key *key, uint64_t now_ns)
{
	struct disk_model *disk;
	char name[sizeof(disk->name)];

	snprintf(name, sizeof(name), "loop%u", key->loop - 1U);
	idmap_for_each(disk, &disks->by_sequence)
		if (disk->seen_at_ns == now_ns && text_equal(disk->name, name))
			add_lower(disk, key->disk);
}

int disks_take(struct disks *disks, const struct stall_batch *batch)
{
	uint64_t kept_ns =
		disks->by_sequence.count > IDLE_DISKS_MAX ? DESCRIBED_EVERY_NS : DISK_KEPT_NS;
	struct disk_model *disk;
	int err = 0;

	idmap_prune(&disks->by_sequence, drop_if_before,
		    &(uint64_t){ batch->now_ns - MIN(batch->now_ns, kept_ns) });
	idmap_for_each(disk, &disks->by_sequence)
		disk_model_start_batch(disk);
	array_for_each(row, &batch->requests) {
		disk = disks_get(disks, row->key.disk, batch->now_ns);
		if (disk && disk_model_add(disk, row) < 0)
			err = -ENOMEM;
	}
	array_for_each(row, &batch->requests)
		if (row->key.loop)
			note_loop(disks, &row->key, batch->now_ns);
	idmap_for_each(disk, &disks->by_sequence)
		disk_model_end_batch(disk, batch->elapsed_ns);
	return err;
}

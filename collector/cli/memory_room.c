#include "cli/memory_room.h"

#include <stdatomic.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"
#include "model/cgroupfs.h"

/* This share of the limit is left to the agent, which reads the history for us. */
#define RESERVE_DIVISOR 8
/* Cgroup v1 does not say how much kernel memory is cache. The agent's maps need less than this. */
#define KERNEL_SHARE_DIVISOR 4

/* A runtime mounts the container's own cgroup there. On a host it is the root, without a limit. */
static const struct memory_files {
	const char *limit, *usage, *stat, *kernel_usage;
} versions[] = {
	{ "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.current",
	  "/sys/fs/cgroup/memory.stat" },
	{ "/sys/fs/cgroup/memory/memory.limit_in_bytes",
	  "/sys/fs/cgroup/memory/memory.usage_in_bytes", "/sys/fs/cgroup/memory/memory.stat",
	  "/sys/fs/cgroup/memory/memory.kmem.usage_in_bytes" },
};

static atomic_uint_least64_t enforced_limit;

/* What the container uses, less the pages, dentries and inodes that the kernel would reclaim. */
static bool read_unreclaimable(const struct memory_files *files, uint64_t limit, uint64_t *ret)
{
	uint64_t usage, active, inactive, kernel, slab = 0;
	char text[4096];

	if (file_read_u64(AT_FDCWD, files->usage, &usage) < 0 ||
	    file_read_small(AT_FDCWD, files->stat, text, sizeof(text)) < 0 ||
	    !text_find_number(text, "\nactive_file ", &active) ||
	    !text_find_number(text, "\ninactive_file ", &inactive))
		return false;
	if (!files->kernel_usage)
		text_find_number(text, "\nslab_reclaimable ", &slab);
	else if (file_read_u64(AT_FDCWD, files->kernel_usage, &kernel) == 0)
		slab = kernel - MIN(kernel, limit / KERNEL_SHARE_DIVISOR);
	*ret = usage - MIN(usage, active + inactive + slab);
	return true;
}

static void enforce(const struct memory_files *files, bool may_raise)
{
	uint64_t limit, used, own_kib, room;
	struct rlimit data;
	char status[4096];

	if (file_read_u64(AT_FDCWD, files->limit, &limit) < 0 || limit >= CGROUP_UNLIMITED_FROM ||
	    !read_unreclaimable(files, limit, &used) ||
	    file_read_small(AT_FDCWD, "/proc/self/status", status, sizeof(status)) < 0 ||
	    !text_find_number(status, "\nVmData:", &own_kib) || getrlimit(RLIMIT_DATA, &data) < 0)
		return;
	room = limit - MIN(limit, used + limit / RESERVE_DIVISOR);
	data.rlim_cur = MIN(own_kib * 1024 + room, may_raise ? data.rlim_max : data.rlim_cur);
	if (setrlimit(RLIMIT_DATA, &data) == 0)
		enforced_limit = limit;
}

void memory_room_enforce(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		enforce(&versions[i], true);
}

/* It never raises the limit: what we have allocated and not yet touched is in no usage. */
void memory_room_review(void)
{
	for (size_t i = 0; enforced_limit && i < ARRAY_SIZE(versions); i++)
		enforce(&versions[i], false);
}

uint64_t memory_room_limit(void)
{
	return enforced_limit;
}

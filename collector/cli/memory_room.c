#include "cli/memory_room.h"

#include <stdatomic.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"
#include "model/cgroupfs.h"

/* This share of the limit is left to the agent, which reads the history for us. */
#define RESERVE_DIVISOR 8

/* A runtime mounts the container's own cgroup there. On a host it is the root, without a limit. */
static const struct memory_files {
	const char *limit, *usage, *stat;
} versions[] = {
	{ "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.current",
	  "/sys/fs/cgroup/memory.stat" },
	{ "/sys/fs/cgroup/memory/memory.limit_in_bytes",
	  "/sys/fs/cgroup/memory/memory.usage_in_bytes", "/sys/fs/cgroup/memory/memory.stat" },
};

static atomic_uint_least64_t enforced_limit;

/* What the container uses, less the page cache that the kernel would reclaim first. */
static bool read_unreclaimable(const struct memory_files *files, uint64_t *ret)
{
	uint64_t usage, active, inactive;
	char text[4096];

	if (file_read_u64(AT_FDCWD, files->usage, &usage) < 0 ||
	    file_read_small(AT_FDCWD, files->stat, text, sizeof(text)) < 0 ||
	    !text_find_number(text, "\nactive_file ", &active) ||
	    !text_find_number(text, "\ninactive_file ", &inactive))
		return false;
	*ret = usage - MIN(usage, active + inactive);
	return true;
}

static void enforce(const struct memory_files *files)
{
	uint64_t limit, used, own_kib, room;
	struct rlimit data;
	char status[4096];

	if (file_read_u64(AT_FDCWD, files->limit, &limit) < 0 || limit >= CGROUP_UNLIMITED_FROM ||
	    !read_unreclaimable(files, &used) ||
	    file_read_small(AT_FDCWD, "/proc/self/status", status, sizeof(status)) < 0 ||
	    !text_find_number(status, "\nVmData:", &own_kib) || getrlimit(RLIMIT_DATA, &data) < 0)
		return;
	room = limit - MIN(limit, used + limit / RESERVE_DIVISOR);
	data.rlim_cur = MIN(own_kib * 1024 + room, data.rlim_max);
	if (setrlimit(RLIMIT_DATA, &data) == 0)
		enforced_limit = limit;
}

void memory_room_enforce(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		enforce(&versions[i]);
}

uint64_t memory_room_limit(void)
{
	return enforced_limit;
}

#include "source/cadvisor/filesystems.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define NODE_EVERY_NS (10 * NS_PER_SECOND)
#define LAYER_EVERY_NS (60 * NS_PER_SECOND)
#define FILES_BETWEEN_RESTS 256
#define REST_FACTOR 19
#define REST_STEP_NS (50 * NS_PER_MS)
#define BLOCK_BYTES 512
/* One tenant must not keep the worker for ever, or take our descriptors. */
#define FILES_MAX 1000000
#define DEPTH_MAX 32

struct filesystem_job {
	struct job job;
	struct filesystem_reading *reading;
	uint64_t period_ns;
	atomic_bool must_stop;
	char *root, *mounts; /* of a layer: paths.root, and its process's mount table */
	struct filesystem_reading found;
};

DEFINE_CLEANUP(FILE *, endmntent)

static struct filesystem *find_device(const struct filesystem_reading *reading, const char *device)
{
	array_for_each(filesystem, &reading->list)
		if (text_equal(filesystem->device, device))
			return filesystem;
	return NULL;
}

/* As in cAdvisor. An image such as a snap's squashfs would always be full. */
static bool is_listed_for_node(const char *type)
{
	return text_after(type, "ext") || text_equal(type, "xfs") || text_equal(type, "btrfs");
}

/* With a device number, only that filesystem is listed. */
static void list_filesystems(struct filesystem_reading *out, const dev_t *only)
{
	_cleanup_(endmntentp) FILE *table = setmntent("/proc/self/mounts", "re");
	struct filesystem *filesystem;
	char line[2 * PATH_MAX];
	struct mntent entry;

	while (table && getmntent_r(table, &entry, line, sizeof(line))) {
		struct statvfs sizes;
		struct stat status;

		if (!text_after(entry.mnt_fsname, "/dev/") || text_after(entry.mnt_type, "fuse") ||
		    (!only && !is_listed_for_node(entry.mnt_type)) ||
		    find_device(out, entry.mnt_fsname) ||
		    (only && (stat(entry.mnt_dir, &status) < 0 || status.st_dev != *only)) ||
		    statvfs(entry.mnt_dir, &sizes) < 0 || !(filesystem = array_append(&out->list)))
			continue;
		*filesystem = (struct filesystem){
			.used_bytes = (uint64_t)(sizes.f_blocks - sizes.f_bfree) * sizes.f_frsize,
			.size_bytes = (uint64_t)sizes.f_blocks * sizes.f_frsize,
			.free_inodes = sizes.f_ffree,
			.inodes = sizes.f_files,
		};
		snprintf(filesystem->device, sizeof(filesystem->device), "%s", entry.mnt_fsname);
	}
}

static void measure_node(struct job *job)
{
	list_filesystems(&((struct filesystem_job *)job)->found, NULL);
}

/* The list of lower directories, which comes first, can be long. */
static bool find_upper_directory(const struct filesystem_job *job, char out[static PATH_MAX])
{
	_cleanup_(endmntentp) FILE *table = setmntent(job->mounts, "re");
	char line[16 * PATH_MAX];
	struct mntent entry;

	while (table && getmntent_r(table, &entry, line, sizeof(line))) {
		const char *option = hasmntopt(&entry, "upperdir");
		const char *path = option ? text_after(option, "upperdir=") : NULL;

		if (text_equal(entry.mnt_dir, "/"))
			return path && snprintf(out, PATH_MAX, "%s%.*s", job->root,
						(int)strcspn(path, ","), path) < PATH_MAX;
	}
	return false;
}

static void rest(const struct filesystem_job *job, uint64_t worked_since_ns)
{
	uint64_t now_ns = clock_monotonic_ns();
	uint64_t until_ns = now_ns + (now_ns - worked_since_ns) * REST_FACTOR;

	for (; now_ns < until_ns && !job->must_stop; now_ns = clock_monotonic_ns())
		usleep(MIN(until_ns - now_ns, REST_STEP_NS) / NS_PER_US);
}

struct walk {
	const struct filesystem_job *job;
	dev_t device;
	uint64_t bytes, files, worked_since_ns;
};

/* As du(1) counts, but a file with several names has a share under each. fts(3) would hold all of a
 * directory in memory. */
static void walk_directory(struct walk *walk, int parent_fd, const char *name, int depth)
{
	_cleanup_close_ int fd =
		openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_cleanup_(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	struct stat status;

	if (!directory)
		return;
	(void)TAKE_FD(fd);
	while (!walk->job->must_stop && walk->files < FILES_MAX && (entry = readdir(directory))) {
		if (++walk->files % FILES_BETWEEN_RESTS == 0) {
			rest(walk->job, walk->worked_since_ns);
			walk->worked_since_ns = clock_monotonic_ns();
		}
		if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..") ||
		    fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    status.st_dev != walk->device)
			continue;
		walk->bytes += (uint64_t)status.st_blocks * BLOCK_BYTES /
			       (S_ISDIR(status.st_mode) ? 1 : MAX(status.st_nlink, 1));
		if (S_ISDIR(status.st_mode) && depth < DEPTH_MAX)
			walk_directory(walk, dirfd(directory), entry->d_name, depth + 1);
	}
}

static void measure_layer(struct job *base)
{
	struct filesystem_job *job = (struct filesystem_job *)base;
	struct walk walk = { job, .worked_since_ns = clock_monotonic_ns() };
	char directory[PATH_MAX];
	struct stat status;

	if (!find_upper_directory(job, directory) || stat(directory, &status) < 0)
		return;
	list_filesystems(&job->found, &status.st_dev);
	if (job->found.list.count == 0)
		return;
	job->found.list.count = 1;
	walk.device = status.st_dev;
	walk_directory(&walk, AT_FDCWD, directory, 1);
	rest(job, walk.worked_since_ns);
	job->found.list.items[0].used_bytes = walk.bytes;
}

static void discard(struct job *base)
{
	struct filesystem_job *job = (struct filesystem_job *)base;

	free(job->found.list.items);
	free(job->root);
	free(job->mounts);
	free(job);
}

static void finish(struct job *base)
{
	struct filesystem_job *job = (struct filesystem_job *)base;

	job->found.due_ns = clock_monotonic_ns() + job->period_ns;
	job->found = TAKE(*job->reading, job->found);
	discard(base);
}

/* NULL if none is due. */
static struct filesystem_job *job_new(struct filesystem_reading *reading,
				      void (*run)(struct job *job), uint64_t period_ns)
{
	if (reading->job || clock_monotonic_ns() < reading->due_ns)
		return NULL;
	reading->job = malloc(sizeof(*reading->job));
	if (reading->job)
		*reading->job =
			(struct filesystem_job){ { run, finish, discard }, reading, period_ns };
	return reading->job;
}

void filesystems_ask_for_node(struct filesystem_reading *reading, struct worker *worker)
{
	if (job_new(reading, measure_node, NODE_EVERY_NS))
		worker_submit(worker, &reading->job->job);
}

void filesystems_ask_for_layer(struct filesystem_reading *reading, struct worker *worker,
			       const struct config *config, pid_t pid)
{
	struct filesystem_job *job = job_new(reading, measure_layer, LAYER_EVERY_NS);
	char mounts[PATH_MAX];

	if (!job)
		return;
	snprintf(mounts, sizeof(mounts), "%s/%d/mounts", config->paths.proc, pid);
	job->mounts = strdup(mounts);
	job->root = strdup(config->paths.root);
	if (job->mounts && job->root)
		worker_submit(worker, &job->job);
	else
		discard(&TAKE_PTR(reading->job)->job);
}

void filesystem_reading_done(struct filesystem_reading *reading, struct worker *worker)
{
	if (reading->job) {
		reading->job->must_stop = true;
		worker_cancel(worker, &reading->job->job);
	}
	free(reading->list.items);
	*reading = (struct filesystem_reading){};
}

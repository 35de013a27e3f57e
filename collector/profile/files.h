/* The files that processes have mapped as code, and how to get at their contents. */
#pragma once

#include "base/idmap.h"
#include "profile/record.h"
#include "profile/roots.h"

struct mapped_file {
	unsigned int references;
	uint64_t inode;
	int fd;		     /* opened ahead of need, or -1 */
	uint64_t stamp;	     /* of its contents; 0 until it has been opened */
	uint64_t checked_ns; /* when it was last opened for its stamp */
	uint64_t retry_ns;   /* it could not be read; no new try before then */
	uint64_t binary_key; /* of what it holds; 0 until that is known */
	char path[];	     /* as its processes see it */
};

/* Start one as { .proc = PATH, .open_max = COUNT }. */
struct files {
	const char *proc;
	struct idmap by_identity;
	struct roots roots;
	size_t open_count, open_max; /* of those that are opened ahead */
};

/* Where a file is mapped, and who else may see it if that process has gone. */
struct file_user {
	uint32_t pid;
	uint32_t neighbour; /* in the same mount namespace, or 0 */
	uint64_t start, end;
};

void files_done(struct files *files);
/* A new reference. NULL for memory that no file backs, or if there is no memory. */
struct mapped_file *files_get(struct files *files, const struct mmap_record *map, const char *path);
void mapped_file_unref(struct mapped_file *file);
/*
 * For a mapping that was made a moment ago: opens a new file while its process is still there, and
 * notices a known one that has other contents now. Returns the stamp of the contents, or 0.
 */
uint64_t files_catch(struct files *files, const struct record *record, uint64_t now_ns);
/* A descriptor, which becomes the caller's, or -errno. */
int files_open(struct files *files, struct mapped_file *file, const struct file_user *user);
/* Opens any path as that user of a file sees it. */
int files_open_beside(const struct files *files, const struct file_user *user, const char *path);
/* Closes what no sample has needed, and forgets what nobody maps. */
void files_sweep(struct files *files, uint64_t now_ns);

/*
 * Opens files whose names a tenant controls. Only ordinary files are ever opened for reading: never
 * a device, a FIFO or a file of the kernel's. All return a descriptor or -errno.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The path, and every link in it, is resolved inside the root of that process. */
int tenant_open(const char *proc, uint32_t pid, const char *path);
/* The same in two steps. */
int tenant_open_root(const char *proc, uint32_t pid);
int tenant_open_in(const char *proc, int root_fd, const char *path);
/* Follows one of the process's links in /proc, which reach deleted files too: "exe". */
int tenant_open_link(const char *proc, uint32_t pid, const char *link);
/* A number that changes when the file is replaced or written to; 0 on failure. */
uint64_t file_stamp(int fd);
/*
 * Whether this kernel set the file's times. In an image such as squashfs or erofs, which has no
 * time of birth, and with FUSE, they and the inode's number are whatever the tenant chose.
 */
bool tenant_file_has_own_times(int fd);

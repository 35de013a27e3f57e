/* Whole-file reads, and directories. All return a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/buf.h"

DEFINE_CLEANUP(DIR *, closedir)
DEFINE_CLEANUP(FILE *, fclose)

/* Reads a small kernel file in one call, without its last newline. Returns the length. */
ssize_t file_read_small(int dir_fd, const char *path, char *out, size_t size);
/* Reads a file that holds one decimal number. */
int file_read_u64(int dir_fd, const char *path, uint64_t *ret);
/* Appends a file to out. More than max_size bytes give -EFBIG. */
int file_read_all(int dir_fd, const char *path, size_t max_size, struct buf *out);
/* As `mkdir -p`, with the mode 0700. */
int file_make_directories(const char *path);

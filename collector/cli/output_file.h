/* Where a command writes what took long to measure: tried first, and changed only at the end. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct output_file {
	const char *path; /* NULL: stdout */
	int fd;
	bool is_open;
	bool is_unused; /* we made it and have not written it */
};

int output_file_open(struct output_file *file, const char *path, struct error *error);
/* Replaces the file's contents. */
int output_file_write(struct output_file *file, const struct buf *bytes, struct error *error);
void output_file_done(struct output_file *file);

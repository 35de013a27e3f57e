/* A configuration file's bytes as text that libyaml and jansson accept. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define INPUT_MAX_SIZE (1024 * 1024)

/* Gives UTF-8 with LF line ends and no BOM or NUL. On success out->data is not NULL. */
int input_read(const char *path, struct buf *out, struct error *error);
/* Respells legal JSON and YAML that libyaml would refuse. Everything stays on its line. */
int input_adapt_for_yaml(struct buf *text);
/* Whether the path stands for a stream: it has no directory and cannot be read again. */
bool input_is_pipe(const char *path);
/* The number of the line that holds this byte, from 1. */
unsigned int input_line_at(const char *text, size_t offset);

/* What the fuzz targets share. Beside what the sanitizers see, each checks properties. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void property_failed(const char *file, int line, const char *text);
#define CHECK(property) ((property) ? (void)0 : property_failed(__FILE__, __LINE__, #property))

/* The input up to its first NUL, in a block of just that size. The caller frees it. */
char *text_of(const uint8_t *data, size_t size);

/* Moves into an empty directory, once, which is removed at exit. */
void scratch_use(void);
/* Writes a file there, and makes the directories above it. Returns the path. */
const char *scratch_write(const char *path, const void *data, size_t size);
void scratch_remove(const char *path);

/* An input that is read as a row of choices. After its end, all are 0. */
struct choices {
	const uint8_t *data;
	size_t size;
};

/* A number of up to eight bytes. */
uint64_t choose(struct choices *choices, size_t bytes);
/* Takes up to *size bytes, and sets *size to the number that there were. */
const uint8_t *choose_bytes(struct choices *choices, size_t *size);

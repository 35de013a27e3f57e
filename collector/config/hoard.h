/* Allocations that are freed together. A NULL pointer is an empty hoard. */
#pragma once

#include "base/macros.h"

struct hoard;

/* Zeroed memory, or NULL. */
void *hoard_alloc(struct hoard **hoard, size_t count, size_t size);
char *hoard_printf(struct hoard **hoard, const char *format, ...) _printf_(2);
void hoard_free(struct hoard *hoard);
DEFINE_CLEANUP(struct hoard *, hoard_free)

static inline char *hoard_copy(struct hoard **hoard, const char *text)
{
	return hoard_printf(hoard, "%s", text);
}

/* Loads configurations from text, in a temporary working directory. A mismatch fails the test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "config/config.h"

#define CONFIG_TEST(name) static void name(_unused_ void **state)
#define FLAGS(...) (&(struct config_flags){ __VA_ARGS__ })

/* A text and a part of the message that refuses it. */
struct refusal {
	const char *text;
	const char *message;
};

int scratch_enter(void **state);
int scratch_leave(void **state);
void write_bytes(const char *path, const void *data, size_t size);
/* Returns the path. */
const char *write_text(const char *path, const char *text);

/* These results last until scratch_leave(). The text goes into c.yaml. */
const struct config *load_flags(const struct config_flags *flags);
const struct config *load_text(const char *text);

/* These return the whole message, which lasts until the next call. */
const char *assert_flags_refused(const struct config_flags *flags, const char *message);
const char *assert_refused(const char *text, const char *message);
void assert_all_refused(const struct refusal *rows, size_t count);

/* Lists are spelled "a b", groups "a b | c", pairs "a=1 b=2". */
void assert_list(const struct string_list *list, const char *expected);
void assert_groups(const struct group_list *groups, const char *expected);
void assert_pairs(const struct pair_list *pairs, const char *expected);

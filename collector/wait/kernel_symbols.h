/* The kernel's symbols, read on a thread and shared by the kinds of wait. For the collecting
 * thread. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/symbols.h"

/* Several kinds refresh in one drain, and a node's list of modules is long. */
#define KERNEL_SYMBOLS_DRAIN_NS (20 * NS_PER_MS)

struct kernel_symbols;

/* Starts to read them, unless somebody has them already. */
int kernel_symbols_get(const char *proc, struct kernel_symbols **ret, struct error *error);
void kernel_symbols_put(struct kernel_symbols *shared);
/* Whether the first reading is still under way. */
bool kernel_symbols_are_loading(const struct kernel_symbols *shared);
/* Waits for the first reading, before any other use. An error says why there will be none. */
int kernel_symbols_await(struct kernel_symbols *shared, struct error *error);
/* Follows the modules. Names that were looked up before do not outlast this. */
const struct symbols *kernel_symbols_refresh(struct kernel_symbols *shared);
const struct symbols *kernel_symbols_table(const struct kernel_symbols *shared);
/* Whether the modules have changed since the table was read. */
bool kernel_symbols_are_outdated(const struct kernel_symbols *shared);
/* The function that holds the call of a stack's frame, or NULL. */
const char *kernel_symbols_caller(const struct kernel_symbols *shared, int32_t frame);

/* A frame is where a call returns to, which after a function's last call is in the next one. */
static inline int32_t call_place(int32_t frame)
{
	return frame == 0 || frame == INT32_MIN ? 0 : frame - 1;
}

/* Tells from the kernel's stack what an uninterruptible sleep was for. */
#pragma once

#include "bpf/stalls.h"
#include "wait/kernel_symbols.h"

/*
 * Returns the reason, which may be the one given. It is STALL_KERNEL_LOCK only if locks are timed.
 * The function is NULL if none is known.
 */
enum stall_reason stack_classify(const struct kernel_symbols *symbols,
				 const union stall_place *place, enum stall_reason reason,
				 bool are_locks_timed, const char **ret_function);

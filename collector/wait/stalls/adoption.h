/* Finds the tasks that sleep already, and whose sleep no program has seen begin. */
#pragma once

#include "wait/stalls/programs.h"

/*
 * The programs note every uninterruptible sleep while any part runs, so a further part needs only
 * the others. A wait that the lock programs are timing is left to them.
 */
int stalls_adopt(struct stall_programs *programs, bool with_uninterruptible);

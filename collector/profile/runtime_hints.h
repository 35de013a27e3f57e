/* Says which flag a runtime needs, when a unit's stacks mostly lack the program's own functions. */
#pragma once

#include "model/profile.h"

/* Logs a line for each kind of advice, with the busiest unit that needs it. */
void runtime_hints_log(const struct profile *profile);

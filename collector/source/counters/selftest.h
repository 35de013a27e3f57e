#pragma once

#include "base/error.h"

/*
 * Some hypervisors offer a PMU that opens and then counts nothing, or anything. Counts a loop of
 * known length, and fails only if the PMU ran and the result is absurd.
 */
int selftest_pmu(struct error *error);

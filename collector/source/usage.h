#pragma once

#include "model/metric.h"

extern const struct metric metric_cpu, metric_throttled, metric_memory, metric_pressure;

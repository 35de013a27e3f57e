#pragma once

#include "model/metric.h"

extern const struct metric metric_runqueue_wait;

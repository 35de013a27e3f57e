/* cAdvisor's --perf_events_config file. */
#pragma once

#include "config/config.h"

/* Replaces the config's groups and uncore events. What cAdvisor ignores is logged as a warning. */
int cadvisor_read(struct config *config, const char *path, struct error *error);

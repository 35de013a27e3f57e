#pragma once

#include "base/error.h"
#include "config/config.h"
#include "model/cgroupfs.h"

/* Finds and opens the node's cgroup hierarchies: below paths.cgroup, or by the mount table. */
int mounts_find(const struct config *config, struct cgroupfs *ret, struct error *error);

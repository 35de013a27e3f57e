/* Names from the files that container runtimes keep: containerd, CRI-O, Docker and podman. */
#pragma once

#include "model/unit.h"

/*
 * Fills what the identity lacks from the files of its container_id. The cgroup's path tells whose
 * home a rootless container's files are in. Returns 0 if they were found, -EAGAIN if its runtime
 * keeps files here but has none for it, -EMFILE if we lacked the descriptors or memory to look,
 * and -ENOENT if there are none to wait for. A file that the identity has from before counts as
 * none.
 */
int runtime_files_read(const char *root, const char *cgroup_path, struct identity *identity);

/* A runtime's file about a container, read as each runtime's. Users write the rootless ones. */
#include "support.h"

#include <errno.h>

#include "discovery/names/identity.h"
#include "discovery/names/runtime_files.h"

static const struct {
	const char *runtime, *path;
} files[] = {
	{ "containerd", "run/containerd/io.containerd.runtime.v2.task/k8s.io/c1/config.json" },
	{ "cri-o", "run/containers/storage/overlay-containers/c1/userdata/config.json" },
	{ "docker", "var/lib/docker/containers/c1/config.v2.json" },
	{ "podman", "var/lib/containers/storage/overlay-containers/containers.json" },
};

static void check(const char *runtime, const char *pod_uid)
{
	_cleanup_(identity_done) struct identity identity = {
		.container_id = strdup("c1"),
		.runtime = strdup(runtime),
		.pod_uid = pod_uid ? strdup(pod_uid) : NULL,
	};
	int err = runtime_files_read(".", "/c1", &identity);

	CHECK(err == 0 || err == -EAGAIN || err == -ENOENT);
	/* No file makes a container a pod's, or another pod's. */
	CHECK(text_equal(identity.pod_uid, pod_uid) && text_equal(identity.runtime, runtime));
	CHECK(pod_uid || (!identity.namespace && !identity.pod && !identity.is_sandbox));
	CHECK(!identity.name || strlen(identity.name) <= IDENTITY_TEXT_LENGTH_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		scratch_write(files[i].path, data, size);
		check(files[i].runtime, NULL);
		check(files[i].runtime, "u1");
	}
	return 0;
}

/*
 * Tells a pause container from a sandbox that holds a pod's work, as with gVisor and Kata. Once it
 * is set up, a pause container is one task that sleeps. Setting it up takes several tasks and some
 * CPU time, so what counts as work depends on how far its pod has come.
 */
#pragma once

#include "model/cgroupfs.h"

enum pod_stage {
	POD_STARTING,
	POD_RUNNING, /* a container has started, which the kubelet does once the sandbox is up */
	POD_UNKNOWN, /* nothing tells, though there was time enough */
};

/* All zeros at first. */
struct sandbox {
	bool is_set_up;
	bool works;
	uint64_t set_up_cpu_ns;
};

/* Takes another look, and returns whether it has ever been seen to work. */
bool sandbox_works(struct sandbox *sandbox, const struct cgroupfs *cgroupfs,
		   const struct unit *unit, enum pod_stage stage);

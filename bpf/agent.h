/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The agent's own threads count under an id of their own, whatever cgroup they run in. */
#pragma once

/* No cgroup has it: their ids count up from 1. */
#define AGENT_CGROUP_ID (~0ULL)

#ifdef __bpf__

#include "bpf/kernel.h"

/* In the first PID namespace. */
const volatile int agent_tgid = -1;

/* For a pointer that the verifier knows the type of. The id is that of cgroup v2. */
static __always_inline __u64 task_cgroup_id(const struct task_struct *task)
{
	return task->tgid == agent_tgid ? AGENT_CGROUP_ID : task->cgroups->dfl_cgrp->kn->id;
}

/* For any pointer. */
static __always_inline __u64 probe_cgroup_id(const struct task_struct *task)
{
	if (BPF_CORE_READ(task, tgid) == agent_tgid)
		return AGENT_CGROUP_ID;
	return BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
}

static __always_inline __u64 current_cgroup_id(void)
{
	if ((int)(bpf_get_current_pid_tgid() >> 32) == agent_tgid)
		return AGENT_CGROUP_ID;
	return bpf_get_current_cgroup_id();
}

#endif

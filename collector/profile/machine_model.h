/* The model of the machine: kept current by records, and asked what a sample's addresses mean. */
#pragma once

#include "profile/binaries.h"
#include "profile/cgroup_paths.h"
#include "profile/guest_map.h"
#include "profile/kernel_map.h"
#include "profile/lbr_stitcher.h"

/* Start from all zeros. It points into itself, so it must not move. */
struct machine_model {
	struct files files;
	struct tasks tasks;
	struct binaries binaries;
	struct kernel_map kernel;
	struct guest_map guest;
	struct lbr_stitcher stitcher;
	struct cgroup_paths cgroups;
	const char *cgroup_mount; /* of a v1 perf_event hierarchy; NULL if ids are enough */
};

void machine_model_init(struct machine_model *machine, const char *proc);
void machine_model_done(struct machine_model *machine);
/* Takes any record but a sample, in the order of time. */
void machine_model_apply(struct machine_model *machine, const struct record *record);
/* Turns a sample into a call chain, which lasts until the model is used again. */
void machine_model_resolve(struct machine_model *machine, const struct record *record,
			   struct call_chain *ret);

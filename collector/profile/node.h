/* The model of the machine: kept current by records, and asked what a sample's addresses mean. */
#pragma once

#include "profile/binaries.h"
#include "profile/cgroup_paths.h"
#include "profile/kernel_map.h"

/* Start from all zeros. It points into itself, so it must not move. */
struct node {
	struct files files;
	struct tasks tasks;
	struct binaries binaries;
	struct kernel_map kernel;
	struct cgroup_paths cgroups;
	const char *cgroup_mount; /* of a v1 perf_event hierarchy; NULL if ids are enough */
};

void node_init(struct node *node, const char *proc);
void node_done(struct node *node);
/* Takes any record but a sample, in the order of time. */
void node_apply(struct node *node, const struct record *record);
/* Turns a sample into a call chain, which lasts until the node is used again. */
void node_resolve(struct node *node, const struct record *record, struct call_chain *ret);

/* A way to hear of cgroups that come and go. */
#pragma once

#include "discovery/tree.h"

struct notifier_losses {
	uint64_t events;  /* notifications that were lost: only a rescan shows what they said */
	uint64_t cgroups; /* gone again before their id could be read */
	bool blind;	  /* some cgroups cannot be watched */
};

struct notifier_ops {
	const char *name;
	/* Returns a descriptor that is readable when there is news. Call it before the first walk.
	 */
	int (*start)(struct tree *tree, const struct cgroupfs *cgroupfs, void **ret,
		     struct error *error);
	/* Applies the news to the tree. */
	struct notifier_losses (*read)(void *notifier);
	void (*stop)(void *notifier);
};

/* Needs cgroup v2 or cpuacct. It misses no cgroup, however short its life. */
extern const struct notifier_ops bpf_notifier;
extern const struct notifier_ops inotify_notifier;

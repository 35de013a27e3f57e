/*
 * The program on the context switch. Sources that start together share one, which spares each
 * switch a second call and a second walk to the task's cgroup. One that starts later gets its own.
 */
#pragma once

#include "bpf/sched.h" /* the skeleton's globals have its types */

#include <switch.skel.h>

#include "base/bpf_chain.h"
#include "bpf/switch_cost.h"
#include "source/bpf_table.h"
#include "source/source.h"

enum switch_part {
	SWITCH_SCHED = 1 << 0,
	SWITCH_COUNTERS = 1 << 1,
};

struct switch_hook {
	struct switch_bpf *skeleton;
	unsigned int loaded, claimed, running;		   /* enum switch_part */
	struct growing_tables sched_waits, counters_gains; /* each only if its part is loaded */
	struct bpf_attachment on_switch, on_wakeup;
};

/* Loads the program with that part, or finds it loaded. The part does nothing until it is run. */
int switch_hook_get(const struct source_env *env, enum switch_part part, struct switch_hook **ret,
		    struct error *error);
void switch_hook_put(struct switch_hook *hook, enum switch_part part);
/* The program is attached while any part runs. A part must also have its own off switch. */
int switch_hook_run(struct switch_hook *hook, enum switch_part part, bool runs);
/* Attaches or detaches the scheduler's program on the wakeup. */
int switch_hook_watch_wakeups(struct switch_hook *hook, bool wanted);
/*
 * Runs a raw_tp program on each online CPU, by an interrupt. No earlier switch is under way after
 * it. An excluded CPU is not visited; a switch there ends long before the visits do. The second
 * program, if there is one, is run here with the number of each CPU that is offline.
 */
int switch_hook_visit_cpus(const struct bpf_program *program, const struct bpf_program *if_offline);

/* Who made a unit wait. */
#pragma once

#include "model/tally.h"

extern const struct metric metric_blame;

/* Blames a wait for a resource ("cpu", "lock") on the unit that had it: self, neighbour or system.
 */
void blame_unit(struct tally *tally, struct unit *victim, const char *resource,
		const struct unit *culprit, uint64_t wait_ns);
/* Blames it on a cause that has no culprit: "quota" or "unknown". */
void blame_cause(struct tally *tally, struct unit *victim, const char *resource, const char *cause,
		 uint64_t wait_ns);
/* Blames it on the host, but on no unit there. */
void blame_host(struct tally *tally, struct unit *victim, const char *resource, uint64_t wait_ns);

/* Which events a unit gets: the general ones, its rules' and its annotation's. */
#pragma once

#include "model/unit.h"
#include "source/counters/plan.h"

bool rule_matches(const struct rule_match *match, const struct unit *unit);
/*
 * Appends the unit's groups to out. A unit also gets those of the units around it, so that its work
 * can be taken out of theirs.
 */
int rules_select(const struct plan *plan, const struct unit *unit, struct group_set *out);
/* Calls back with each word of the unit's annotation that is not an allowed preset. */
void rules_list_refused(const struct plan *plan, const struct unit *unit,
			void (*each)(const char *word, size_t length, void *context),
			void *context);

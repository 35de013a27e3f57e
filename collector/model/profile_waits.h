/* Gives the stacks of an off-CPU profile their kind of wait and their culprit. */
#pragma once

#include "model/profile.h"
#include "model/sample_blames.h"

/*
 * As sampled, a stack's leaf is a CODE_WAIT frame whose offset is a key of the blames. This makes a
 * copy that has the two frames in its place, once for each share of that key's blame. NULL if there
 * is no memory.
 */
struct profile *profile_name_waits(const struct profile *sampled,
				   const struct sample_blames *blames);

#pragma once

#include "query/shares.h"

/* Judges each resource, orders the shares with the verdict first, and finds its episodes. */
int shares_rank(struct share_index *index);

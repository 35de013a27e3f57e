/* Profiles for flame graphs. Both append to `out`, and need the owners' names. */
#pragma once

#include "model/profile.h"

/* A line for each stack: "unit;thread;main;leaf 12". Kernel functions end in _[k]. */
int folded_encode(const struct profile *profile, struct buf *out);
/* An SVG that needs nothing but a browser. The title must be printable UTF-8. */
int flame_graph_encode(const struct profile *profile, const char *title, struct buf *out);

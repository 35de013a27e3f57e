/* The parts of a message about a mistake that come from the user's own words. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct excerpt {
	char text[128];
};

/* Short, printable, and without what may be a URL's password or query. */
const char *excerpt_of(struct excerpt *room, const char *text);
/* The result lasts to the end of the enclosing block. */
#define EXCERPT(text) excerpt_of(&(struct excerpt){ "" }, text)

/* Finds what the user meant: set word, and offer each valid name. */
struct nearest {
	const char *word;
	const char *name; /* the best so far */
	size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);
/* Whether the best name is close enough to be a slip of the hand. */
bool nearest_is_close(const struct nearest *nearest);

#include "discovery/selection.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "discovery/layout.h"

/* Backslashes are plain characters: systemd's names are full of them. */
static bool is_excluded(const struct string_list *patterns, const char *path)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (fnmatch(patterns->items[i], path, FNM_NOESCAPE | FNM_LEADING_DIR) == 0)
			return true;
	return false;
}

/* Here a single star stops at a slash, so that the children of an included cgroup roll up into it.
 */
static bool is_included(const struct string_list *patterns, const char *path)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const char *pattern = patterns->items[i];
		bool any_depth = pattern[0] == '*' || strstr(pattern, "**");

		if (fnmatch(pattern, path, FNM_NOESCAPE | (any_depth ? 0 : FNM_PATHNAME)) == 0)
			return true;
	}
	return false;
}

/* Left to itself, runc names the cgroup after the container, whose state directory it makes first.
 */
static int classify_runc(const struct config *config, const char *path, struct identity *ret)
{
	_cleanup_(identity_done) struct identity identity = {};
	const char *name = strrchr(path, '/') + 1;
	char state[PATH_MAX];

	if (snprintf(state, sizeof(state), "%s/run/runc/%s", config->paths.root, name) >=
		    (int)sizeof(state) ||
	    access(state, F_OK) < 0)
		return UNIT_NONE;
	identity.container_id = strdup(name);
	identity.name = strdup(name);
	identity.runtime = strdup("runc");
	if (!identity.container_id || !identity.name || !identity.runtime)
		return -ENOMEM;
	*ret = TAKE(identity, (struct identity){});
	return UNIT_CONTAINER;
}

int selection_classify(const struct config *config, const char *path, const struct unit *enclosing,
		       struct identity *ret)
{
	int kind;

	if (is_excluded(&config->cgroups.exclude, path))
		return UNIT_NONE;
	kind = layout_classify(path, ret);
	if (kind == UNIT_NONE && enclosing->kind != UNIT_CONTAINER)
		kind = classify_runc(config, path, ret);
	if (kind == UNIT_NONE && is_included(&config->cgroups.include, path))
		kind = UNIT_INCLUDED;
	return kind;
}

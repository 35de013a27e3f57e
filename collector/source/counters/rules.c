#include "source/counters/rules.h"

#include <fnmatch.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"

/* What is unknown matches no pattern, not even "*". */
static bool glob_matches(const char *pattern, const char *text)
{
	return !pattern || (text && fnmatch(pattern, text, 0) == 0);
}

bool rule_matches(const struct rule_match *match, const struct unit *unit)
{
	const struct identity *identity = &unit->identity;

	/* A pause container does no work, and would only take descriptors. */
	if (unit->kind == UNIT_OTHER || unit->kind == UNIT_AGENT || identity->is_sandbox)
		return false;
	for (size_t i = 0; i < match->labels.count; i++)
		if (!glob_matches(match->labels.items[i].value,
				  labels_get(identity->pod_labels, match->labels.items[i].name)))
			return false;
	return glob_matches(match->namespace, identity->namespace) &&
	       glob_matches(match->pod, identity->pod) &&
	       glob_matches(match->container, identity->container ?: identity->name) &&
	       glob_matches(match->cgroup, unit->path);
}

/* Moves to the next word, past the one of that length. Returns the new length: 0 at the end. */
static size_t next_word(const char **text, size_t length)
{
	*text += length;
	*text += strspn(*text, SEPARATORS);
	return strcspn(*text, SEPARATORS);
}

static const char *annotation_of(const struct unit *unit)
{
	return unit->identity.presets && !unit->identity.is_sandbox ? unit->identity.presets : "";
}

static const struct group_set *find_allowed(const struct plan *plan, const char *word,
					    size_t length)
{
	const struct string_list *allowed = &plan->config->allowed_presets;

	for (size_t i = 0; i < allowed->count; i++)
		if (strlen(allowed->items[i]) == length &&
		    memcmp(allowed->items[i], word, length) == 0)
			return &plan->extras[plan->config->rules.count + i];
	return NULL;
}

int rules_select(const struct plan *plan, const struct unit *unit, struct group_set *out)
{
	const char *word = annotation_of(unit);
	int err = unit->parent ? rules_select(plan, unit->parent, out)
			       : group_set_add_all(out, &plan->general, NULL);

	for (size_t i = 0; err == 0 && i < plan->config->rules.count; i++)
		if (rule_matches(&plan->config->rules.items[i].match, unit))
			err = group_set_add_all(out, &plan->extras[i], NULL);
	for (size_t length = 0; err == 0 && (length = next_word(&word, length));) {
		const struct group_set *preset = find_allowed(plan, word, length);

		if (preset)
			err = group_set_add_all(out, preset, NULL);
	}
	return err;
}

void rules_list_refused(const struct plan *plan, const struct unit *unit,
			void (*each)(const char *word, size_t length, void *context), void *context)
{
	const char *word = annotation_of(unit);

	for (size_t length = 0; (length = next_word(&word, length));)
		if (!find_allowed(plan, word, length))
			each(word, length, context);
}

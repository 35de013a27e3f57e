#include "core/tagging.h"

#include <fnmatch.h>
#include <string.h>

DEFINE_METRIC(metric_container_info) = {
	.name = "cgmeter_container_info",
	.help = "1 for each container or virtual machine, with what else is known about it.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "container_id", "pod_uid", "image", "runtime", "qos", "workload" },
};

struct tagging {
	struct tagging_env env;
};

int tagging_new(const struct tagging_env *env, struct tagging **ret, struct error *error)
{
	struct tagging *tagging = calloc(1, sizeof(*tagging));

	if (!tagging)
		return error_no_memory(error);
	tagging->env = *env;
	*ret = tagging;
	return 0;
}

void tagging_free(struct tagging *tagging)
{
	free(tagging);
}

static bool matches_any(const struct string_list *patterns, const char *text)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (fnmatch(patterns->items[i], text, 0) == 0)
			return true;
	return false;
}

static bool is_excluded(const struct filter_config *namespaces, const char *namespace)
{
	return namespace && (!matches_any(&namespaces->include, namespace) ||
			     matches_any(&namespaces->exclude, namespace));
}

static struct labels *unit_labels(const struct tagging *tagging, const struct unit *unit)
{
	const struct labels *agent = tagging->env.agent_labels;
	const struct identity *identity = &unit->identity;
	bool like_cadvisor = tagging->env.config->counters.from_cadvisor;
	const char *name = identity->name ?: identity->container_id;
	struct label items[POINT_LABELS_MAX] = {
		{ "id", unit->kind == UNIT_OTHER ? "other" : unit->path },
		{ "namespace", identity->namespace },
		{ "pod", identity->pod },
		{ "container", identity->container ?: identity->name },
		{ "name", like_cadvisor ? name : NULL },
		{ "image", like_cadvisor ? identity->image : NULL },
	};

	memcpy(&items[ARRAY_SIZE(items) - agent->count], agent->items,
	       agent->count * sizeof(items[0]));
	return labels_new(items, ARRAY_SIZE(items));
}

void tagging_add(struct tagging *tagging, struct unit *unit)
{
	const struct tagging_env *env = &tagging->env;
	_cleanup_(labels_unrefp) struct labels *labels = NULL;

	if (is_excluded(&env->config->namespaces, unit->identity.namespace)) {
		tally_fold(env->tally, unit, env->units->other);
		return;
	}
	/* Without memory the unit stays untagged, and the next collection tries again. */
	labels = unit_labels(tagging, unit);
	if (labels)
		tally_tag(env->tally, unit, labels);
}

void tagging_collect(struct tagging *tagging, _unused_ bool is_last)
{
	units_for_each(unit, tagging->env.units) {
		const struct identity *identity = &unit->identity;

		if (!unit->tagged)
			tagging_add(tagging, unit);
		if (unit->kind == UNIT_CONTAINER || unit->kind == UNIT_MACHINE)
			tally_set(tagging->env.tally, unit, &metric_container_info,
				  VALUES(identity->container_id, identity->pod_uid, identity->image,
					 identity->runtime, identity->qos, identity->workload),
				  1);
	}
}

void tagging_reconfigure(struct tagging *tagging, const struct config *config)
{
	tagging->env.config = config;
}

#include "core/tagging.h"

#include <fnmatch.h>
#include <string.h>

#include "config/kubernetes.h"
#include "discovery/names/conflicts.h"
#include "discovery/names/names.h"
#include "model/info.h"

DEFINE_METRIC(metric_container_info) = {
	.name = "cgmeter_container_info",
	.help = "1 for each container or virtual machine, with what else is known about it. "
		"Each of kubernetes.pod_labels adds a label, label_NAME.",
	.unit = "1",
	.type = METRIC_GAUGE,
	.labels = { "container_id", "pod_uid", "image", "runtime", "qos", "workload" },
};

struct tagging {
	struct tagging_env env;
	struct names *names;
	const struct unit *adding; /* the sources have not heard of it yet */
};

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

static void fold(void *context, struct unit *unit)
{
	struct tagging *tagging = context;

	if (unit->folded)
		return;
	if (unit->tagged)
		series_store_untag(tagging->env.store, unit);
	series_store_fold(tagging->env.store, unit, tagging->env.units->other);
}

/* Without memory for its labels, a unit's work is still counted: as that of `other`. */
static void tag(struct tagging *tagging, struct unit *unit)
{
	_cleanup_(labels_unrefp) struct labels *labels = NULL;

	if (!is_excluded(&tagging->env.config->namespaces, unit->identity.namespace))
		labels = unit_labels(tagging, unit);
	if (labels && labels_equal(labels, series_store_unit_labels(unit)))
		return;
	/* A series keeps its labels, so a unit that is to have others starts anew. */
	if (labels && unit->tagged)
		series_store_untag(tagging->env.store, unit);
	if ((!labels || series_store_tag(tagging->env.store, unit, labels) < 0) &&
	    unit->kind != UNIT_OTHER)
		fold(tagging, unit);
}

static void retag(void *context, struct unit *unit)
{
	struct tagging *tagging = context;

	tag(tagging, unit);
	if (unit != tagging->adding)
		tagging->env.unit_changed(tagging->env.context, unit);
}

static void on_named(void *context, struct unit *unit)
{
	struct tagging *tagging = context;

	conflicts_resolve(tagging->env.units, unit, retag, tagging);
	retag(tagging, unit);
}

int tagging_new(const struct tagging_env *env, struct tagging **ret, struct error *error)
{
	_cleanup_free_ struct tagging *tagging = calloc(1, sizeof(*tagging));
	struct names_env names = {
		.config = env->config,
		.cgroupfs = env->cgroupfs,
		.units = env->units,
		.store = env->store,
		.loop = env->loop,
		.status = env->status,
		.await_api = env->await_api,
		.named = on_named,
		.dismissed = fold,
		.context = tagging,
	};
	int err;

	if (!tagging)
		return error_no_memory(error);
	tagging->env = *env;
	err = names_new(&names, &tagging->names, error);
	if (err == 0)
		*ret = TAKE_PTR(tagging);
	return err;
}

void tagging_free(struct tagging *tagging)
{
	if (tagging)
		names_free(tagging->names);
	free(tagging);
}

void tagging_add(struct tagging *tagging, struct unit *unit)
{
	tagging->adding = unit;
	names_add(tagging->names, unit);
	tagging->adding = NULL;
}

void tagging_await(struct tagging *tagging)
{
	names_await(tagging->names);
}

static void set_info(const struct tagging *tagging, struct unit *unit)
{
	const struct string_list *chosen = &tagging->env.config->kubernetes.pod_labels;
	const struct identity *identity = &unit->identity;
	const char *const *values =
		VALUES(identity->container_id, identity->pod_uid, identity->image,
		       identity->runtime, identity->qos, identity->workload);
	struct label items[METRIC_LABELS_MAX + CONFIG_POD_LABELS_MAX];
	char names[CONFIG_POD_LABELS_MAX][CONFIG_POD_LABEL_NAME_SIZE];
	size_t count = 0;

	for (; count < METRIC_LABELS_MAX; count++)
		items[count] = (struct label){ metric_container_info.labels[count], values[count] };
	for (size_t i = 0; i < chosen->count; i++)
		items[count++] =
			(struct label){ config_pod_label_name(names[i], chosen->items[i]),
					labels_get(identity->pod_labels, chosen->items[i]) };
	info_set(tagging->env.store, unit, &metric_container_info, items, count);
}

void tagging_collect(struct tagging *tagging, bool is_last)
{
	names_collect(tagging->names, is_last);
	units_for_each(unit, tagging->env.units)
		if (unit->kind == UNIT_CONTAINER || unit->kind == UNIT_MACHINE)
			set_info(tagging, unit);
}

void tagging_reconfigure(struct tagging *tagging, const struct config *config)
{
	const struct config *old = TAKE(tagging->env.config, config);
	static const char *const api_keys[] = { "kubernetes.enabled", "kubernetes.api_url",
						"kubernetes.token_file", "kubernetes.ca_file" };
	bool is_same_api = true;

	for (size_t i = 0; i < ARRAY_SIZE(api_keys); i++)
		is_same_api &= config_same(old, config, api_keys[i]);
	if (!is_same_api)
		names_configure_api(tagging->names, config);
	units_for_each(unit, tagging->env.units)
		if (unit->tagged &&
		    (!unit->ended || is_excluded(&config->namespaces, unit->identity.namespace)))
			tag(tagging, unit);
}

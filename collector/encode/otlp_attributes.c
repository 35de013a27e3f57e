/*
 * Prometheus keeps of a resource only service.name and service.instance.id, as job and instance.
 * So each unit is an instance, and its labels are on every point as well, which also lets one
 * query serve both protocols.
 */
#include "encode/otlp_attributes.h"

#include <stdio.h>

#include "base/text.h"

/* What a resource has that comes from no label of its own. */
#define DERIVED_ATTRIBUTES_MAX 8

struct renaming {
	const char *from, *to;
};

static const struct renaming label_names[] = {
	{ "node", "k8s.node.name" },
	{ "namespace", "k8s.namespace.name" },
	{ "pod", "k8s.pod.name" },
	{ "cluster", "k8s.cluster.name" },
	{ "container_id", "container.id" },
	{ "pod_uid", "k8s.pod.uid" },
	{ "runtime", "container.runtime.name" },
	{ "id", "cgmeter.cgroup.path" },
	{ "qos", "cgmeter.pod.qos" },
};

static const struct renaming workload_kinds[] = {
	{ "Deployment/", "k8s.deployment.name" },
	{ "ReplicaSet/", "k8s.replicaset.name" },
	{ "StatefulSet/", "k8s.statefulset.name" },
	{ "DaemonSet/", "k8s.daemonset.name" },
	{ "Job/", "k8s.job.name" },
	{ "CronJob/", "k8s.cronjob.name" },
};

static void *allocate(struct attributes *list, size_t size)
{
	void *memory = list->failed ? NULL : arena_alloc(list->arena, size);

	list->failed = !memory;
	return memory;
}

static struct attributes attributes_new(struct arena *arena, size_t capacity)
{
	struct attributes list = { .arena = arena, .capacity = capacity };

	list.items = allocate(&list, (capacity + 1) * sizeof(*list.items));
	return list;
}

/* The first value for a key stays. Returns the new one, if it was added. */
static Otlp__AnyValue *add(struct attributes *list, const char *key, const char *text)
{
	struct {
		Otlp__KeyValue pair;
		Otlp__AnyValue value;
	} * item;

	if (!text || !text[0] || list->count == list->capacity)
		return NULL;
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i]->key, key) == 0)
			return NULL;
	item = allocate(list, sizeof(*item));
	if (!item)
		return NULL;
	*item = (typeof(*item)){ OTLP__KEY_VALUE__INIT, OTLP__ANY_VALUE__INIT };
	item->pair.key = (char *)key;
	item->pair.value = &item->value;
	item->value.string_value = (char *)text;
	list->items[list->count++] = &item->pair;
	return &item->value;
}

static void add_as_array(struct attributes *list, const char *key, const char *text)
{
	struct {
		Otlp__ArrayValue array;
		Otlp__AnyValue element, *elements;
	} *item = allocate(list, sizeof(*item));
	Otlp__AnyValue *value = item ? add(list, key, text) : NULL;

	if (!value)
		return;
	*item = (typeof(*item)){ OTLP__ARRAY_VALUE__INIT, *value, &item->element };
	item->array.n_values = 1;
	item->array.values = &item->elements;
	value->string_value = NULL;
	value->array_value = &item->array;
}

static void add_labels(struct attributes *list, const struct labels *labels)
{
	for (size_t i = 0; i < labels_count(labels); i++)
		add(list, labels->items[i].name, labels->items[i].value);
}

struct attributes otlp_point_attributes(struct arena *arena, const struct sample *sample)
{
	struct attributes list = attributes_new(arena, labels_count(sample->own_labels) +
							       labels_count(sample->unit_labels));

	add_labels(&list, sample->own_labels);
	add_labels(&list, sample->unit_labels);
	return list;
}

/* REGISTRY:PORT/NAME:TAG@DIGEST, of which all but the name may be missing. */
static void add_image(struct attributes *list, const char *image)
{
	char *name = allocate(list, strlen(image) + 1), *tag;

	if (!name)
		return;
	memcpy(name, image, strcspn(image, "@"));
	tag = strchr(strrchr(name, '/') ?: name, ':');
	if (text_after(name, "sha256:")) {
		add(list, "container.image.id", name);
		return;
	}
	if (tag)
		*tag++ = '\0';
	add(list, "container.image.name", name);
	add_as_array(list, "container.image.tags", tag);
}

static void add_workload(struct attributes *list, const char *workload)
{
	for (size_t i = 0; i < ARRAY_SIZE(workload_kinds); i++)
		add(list, workload_kinds[i].to, text_after(workload, workload_kinds[i].from));
}

static void add_renamed(struct attributes *list, const struct label *label, bool in_pod)
{
	const char *key = label->name;

	for (size_t i = 0; i < ARRAY_SIZE(label_names); i++)
		if (strcmp(label->name, label_names[i].from) == 0)
			key = label_names[i].to;
	if (strcmp(key, "image") == 0)
		add_image(list, label->value);
	else if (strcmp(key, "workload") == 0)
		add_workload(list, label->value);
	else if (strcmp(key, "container") == 0)
		add(list, in_pod ? "k8s.container.name" : "container.name", label->value);
	else
		add(list, key, label->value);
}

/* NODE for the agent, NODE:CGROUP for a unit; the user's instance id stands in for NODE. */
static void add_instance(struct attributes *list, const struct labels *unit,
			 const struct labels *extra)
{
	const char *node = labels_get(extra, "service.instance.id") ?: labels_get(unit, "node") ?: "";
	const char *id = labels_get(unit, "id") ?: "";
	size_t size = strlen(node) + strlen(id) + 2;
	char *instance = allocate(list, size);

	if (instance)
		snprintf(instance, size, "%s%s%s", node, id[0] ? ":" : "", id);
	add(list, "service.instance.id", instance);
}

static bool describes_workload(const char *key)
{
	if (text_after(key, "k8s."))
		return !text_after(key, "k8s.cluster.") && !text_after(key, "k8s.node.");
	return text_after(key, "container.");
}

struct attributes otlp_resource_attributes(struct arena *arena, const struct labels *unit,
					   const struct labels *info, const struct labels *extra)
{
	struct attributes list =
		attributes_new(arena, labels_count(unit) + labels_count(info) +
					      labels_count(extra) + DERIVED_ATTRIBUTES_MAX);
	bool in_pod = labels_get(unit, "pod");

	add(&list, "service.name", labels_get(extra, "service.name") ?: "cgmeter");
	add_instance(&list, unit, extra);
	for (size_t i = 0; i < labels_count(unit); i++)
		add_renamed(&list, &unit->items[i], in_pod);
	for (size_t i = 0; i < labels_count(info); i++)
		add_renamed(&list, &info->items[i], in_pod);
	/* Injected variables often describe the agent's own pod, which is not this unit's. */
	for (size_t i = 0; i < labels_count(extra); i++)
		if (!labels_get(unit, "id") || !describes_workload(extra->items[i].name))
			add(&list, extra->items[i].name, extra->items[i].value);
	add(&list, "host.name", labels_get(unit, "node"));
	return list;
}

#include "discovery/names/pod.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "base/hash.h"
#include "base/text.h"

#define ANNOTATION_PRESETS "cgmeter/presets"
#define ANNOTATION_MIRROR "kubernetes.io/config.mirror"
#define TEXT_LENGTH_MAX 512
#define STATIC_POD_HASH_LENGTH 32
#define MINUTES_PER_DAY (24 * 60)

static const struct json_shape spec_members[] = { { "name" }, { "image" }, {} };
static const struct json_shape status_members[] = {
	{ "name" },
	{ "containerID" },
	{ "lastState", JSON_MEMBERS({ "terminated", JSON_MEMBERS({ "containerID" }) }) },
	{},
};
static const struct json_shape metadata_members[] = {
	{ "name" },
	{ "namespace" },
	{ "uid" },
	{ "resourceVersion" },
	{ "creationTimestamp" },
	{ "labels" },
	/* Not all of them: kubectl keeps a copy of the whole pod in one. */
	{ "annotations", JSON_MEMBERS({ ANNOTATION_PRESETS }, { ANNOTATION_MIRROR }) },
	{ "ownerReferences", JSON_MEMBERS({ "kind" }, { "name" }, { "controller" }) },
	{},
};

const struct json_shape pod_members[] = {
	{ "metadata", metadata_members },
	{ "spec", JSON_MEMBERS({ "containers", spec_members }, { "initContainers", spec_members },
			       { "ephemeralContainers", spec_members }) },
	{ "status", JSON_MEMBERS({ "containerStatuses", status_members },
				 { "initContainerStatuses", status_members },
				 { "ephemeralContainerStatuses", status_members }) },
	{ "code" },
	{},
};

static const struct {
	const char *specs, *statuses;
} container_lists[] = {
	{ "containers", "containerStatuses" },
	{ "initContainers", "initContainerStatuses" },
	{ "ephemeralContainers", "ephemeralContainerStatuses" },
};

static bool keep(struct pod *pod, char **field, const char *text)
{
	pod->fingerprint = hash_text(pod->fingerprint, text);
	return !text || (*field = strndup(text, TEXT_LENGTH_MAX));
}

/* A CronJob names its Jobs after the minute, counted from 1970, for which they were due. */
static bool is_scheduled_minute(const char *suffix, const char *created)
{
	struct tm fields = {};
	long long minutes_late;

	if (strlen(suffix) != 8 || strspn(suffix, "0123456789") != 8 || !created ||
	    !strptime(created, "%Y-%m-%dT%H:%M:%SZ", &fields))
		return false;
	minutes_late = timegm(&fields) / 60 - strtoll(suffix, NULL, 10);
	return minutes_late > -MINUTES_PER_DAY && minutes_late < 366LL * MINUTES_PER_DAY;
}

static const json_t *find_controller(const json_t *metadata)
{
	const json_t *owners = json_object_get(metadata, "ownerReferences");

	for (size_t i = 0; i < json_array_size(owners); i++)
		if (json_is_true(json_object_get(json_array_get(owners, i), "controller")))
			return json_array_get(owners, i);
	return NULL;
}

/* The owner's owner follows from the way it names things; asking would take more permissions. */
static bool keep_workload(struct pod *pod, const json_t *metadata)
{
	const json_t *owner = find_controller(metadata);
	const char *kind = json_text(owner, "kind"), *name = json_text(owner, "name"), *dash;
	const char *hash = json_text(json_object_get(metadata, "labels"), "pod-template-hash");
	const char *grand_kind = NULL;
	char text[TEXT_LENGTH_MAX];

	if (!kind || !name || text_equal(kind, "Node"))
		return true;
	dash = strrchr(name, '-');
	if (dash && text_equal(kind, "ReplicaSet") && text_equal(dash + 1, hash))
		grand_kind = "Deployment";
	else if (dash && text_equal(kind, "Job") &&
		 is_scheduled_minute(dash + 1, json_text(metadata, "creationTimestamp")))
		grand_kind = "CronJob";
	snprintf(text, sizeof(text), "%s/%.*s", grand_kind ?: kind,
		 grand_kind ? (int)(dash - name) : TEXT_LENGTH_MAX / 2, name);
	return keep(pod, &pod->workload, text);
}

static bool keep_labels(struct pod *pod, json_t *labels)
{
	struct label items[POD_LABELS_MAX];
	size_t count = 0;
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value)
		if (count < ARRAY_SIZE(items))
			items[count++] = (struct label){ name, json_string_value(value) };
	pod->labels = labels_new(items, count);
	if (pod->labels)
		pod->fingerprint = hash_u64(pod->fingerprint, pod->labels->hash);
	return pod->labels;
}

static bool keep_metadata(struct pod *pod, const json_t *metadata)
{
	const json_t *annotations = json_object_get(metadata, "annotations");
	const char *mirror = json_text(annotations, ANNOTATION_MIRROR);
	const char *presets = json_text(annotations, ANNOTATION_PRESETS);

	/* Anyone can write this annotation, but it must not let a pod take another's UID. */
	if (mirror && strlen(mirror) != STATIC_POD_HASH_LENGTH)
		mirror = NULL;
	pod->is_mirror = mirror;
	if (presets && strlen(presets) > POD_PRESETS_LENGTH_MAX)
		presets = NULL;
	return keep(pod, &pod->uid, mirror ?: json_text(metadata, "uid")) &&
	       keep(pod, &pod->namespace, json_text(metadata, "namespace")) &&
	       keep(pod, &pod->name, json_text(metadata, "name")) &&
	       keep(pod, &pod->presets, presets) && keep_workload(pod, metadata) &&
	       keep_labels(pod, json_object_get(metadata, "labels"));
}

/* RUNTIME://ID */
static const char *bare_id(const json_t *holder)
{
	const char *id = json_text(holder, "containerID"), *rest = id ? strstr(id, "://") : NULL;

	return rest ? rest + strlen("://") : id;
}

static bool keep_container(struct pod *pod, const json_t *spec, const json_t *statuses)
{
	struct pod_container *container = &pod->containers[pod->container_count++];
	const char *name = json_text(spec, "name");
	const json_t *status = NULL, *previous;

	for (size_t i = 0; i < json_array_size(statuses) && !status; i++)
		if (text_equal(json_text(json_array_get(statuses, i), "name"), name))
			status = json_array_get(statuses, i);
	previous = json_object_get(json_object_get(status, "lastState"), "terminated");
	return keep(pod, &container->name, name) &&
	       keep(pod, &container->image, json_text(spec, "image")) &&
	       keep(pod, &container->id, bare_id(status)) &&
	       keep(pod, &container->previous_id, bare_id(previous));
}

int pod_parse(const json_t *object, struct pod **ret)
{
	const json_t *spec = json_object_get(object, "spec");
	const json_t *status = json_object_get(object, "status");
	_cleanup_(pod_unrefp) struct pod *pod = NULL;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(container_lists); i++)
		count += json_array_size(json_object_get(spec, container_lists[i].specs));
	pod = calloc(1, sizeof(*pod) + count * sizeof(pod->containers[0]));
	if (!pod)
		return -ENOMEM;
	pod->references = 1;
	pod->fingerprint = hash_seed();
	if (!keep_metadata(pod, json_object_get(object, "metadata")))
		return -ENOMEM;
	if (!pod->uid || !pod->namespace || !pod->name)
		return -EBADMSG;
	for (size_t i = 0; i < ARRAY_SIZE(container_lists); i++) {
		const json_t *specs = json_object_get(spec, container_lists[i].specs);
		const json_t *statuses = json_object_get(status, container_lists[i].statuses);

		for (size_t j = 0; j < json_array_size(specs); j++)
			if (!keep_container(pod, json_array_get(specs, j), statuses))
				return -ENOMEM;
	}
	*ret = TAKE_PTR(pod);
	return 0;
}

struct pod *pod_ref(struct pod *pod)
{
	atomic_fetch_add(&pod->references, 1);
	return pod;
}

void pod_unref(struct pod *pod)
{
	if (!pod || atomic_fetch_sub(&pod->references, 1) > 1)
		return;
	for (size_t i = 0; i < pod->container_count; i++) {
		free(pod->containers[i].name);
		free(pod->containers[i].image);
		free(pod->containers[i].id);
		free(pod->containers[i].previous_id);
	}
	free(pod->uid);
	free(pod->namespace);
	free(pod->name);
	free(pod->workload);
	free(pod->presets);
	labels_unref(pod->labels);
	free(pod);
}

const struct pod_container *pod_find_container(const struct pod *pod, const char *id,
					       const char *name)
{
	const struct pod_container *named = NULL;

	for (size_t i = 0; i < pod->container_count; i++) {
		const struct pod_container *container = &pod->containers[i];

		if (id && (text_equal(container->id, id) || text_equal(container->previous_id, id)))
			return container;
		if (name && text_equal(container->name, name))
			named = container;
	}
	return named;
}

bool pod_has_started(const struct pod *pod)
{
	for (size_t i = 0; i < pod->container_count; i++)
		if (pod->containers[i].id)
			return true;
	return false;
}

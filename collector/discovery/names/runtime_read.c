#include "discovery/names/runtime_read.h"

#include <errno.h>

#include "discovery/names/identity.h"
#include "discovery/names/runtime_files.h"

struct runtime_read {
	struct job job;
	char *root, *cgroup_path;
	struct identity identity;
	bool had_pod, was_sandbox;
	int result;
	void (*finished)(void *context);
	void *context;
};

static void runtime_read_free(struct runtime_read *read)
{
	identity_done(&read->identity);
	free(read->root);
	free(read->cgroup_path);
	free(read);
}

DEFINE_CLEANUP(struct runtime_read *, runtime_read_free)

static void run(struct job *job)
{
	struct runtime_read *read = (struct runtime_read *)job;

	read->result = runtime_files_read(read->root, read->cgroup_path, &read->identity);
}

static void finish(struct job *job)
{
	struct runtime_read *read = (struct runtime_read *)job;

	read->finished(read->context);
}

static void discard(struct job *job)
{
	runtime_read_free((struct runtime_read *)job);
}

/* False if there is no memory. */
static bool copy(char **field, const char *text)
{
	*field = text ? strdup(text) : NULL;
	return !text || *field;
}

struct runtime_read *runtime_read_start(struct worker *worker, const char *root,
					const struct unit *unit, void (*finished)(void *context),
					void *context)
{
	_cleanup_(runtime_read_freep) struct runtime_read *read = malloc(sizeof(*read));
	const struct identity *identity = &unit->identity;

	if (!read)
		return NULL;
	*read = (struct runtime_read){
		.job = { run, finish, discard },
		.identity = { .is_sandbox = identity->is_sandbox,
			      .user = identity->user,
			      .file_changed_ns = identity->name ? identity->file_changed_ns : 0 },
		.had_pod = identity->pod_uid,
		.was_sandbox = identity->is_sandbox,
		.finished = finished,
		.context = context,
	};
	if (!copy(&read->root, root) || !copy(&read->cgroup_path, unit->path) ||
	    !copy(&read->identity.container_id, identity->container_id) ||
	    !copy(&read->identity.pod_uid, identity->pod_uid) ||
	    !copy(&read->identity.runtime, identity->runtime))
		return NULL;
	worker_submit(worker, &read->job);
	return TAKE_PTR(read);
}

int runtime_read_take(struct runtime_read *read, struct identity *identity)
{
	_cleanup_(runtime_read_freep) struct runtime_read *owned = read;
	const struct identity *found = &owned->identity;

	if (!text_equal(found->container_id, identity->container_id) ||
	    found->user != identity->user || read->had_pod != (identity->pod_uid != NULL))
		return -ESTALE;
	if (found->is_sandbox != read->was_sandbox)
		identity->is_sandbox = found->is_sandbox;
	identity_fill(&identity->runtime, found->runtime);
	identity_fill(&identity->name, found->name);
	identity_fill(&identity->namespace, found->namespace);
	identity_fill(&identity->pod, found->pod);
	identity_fill(&identity->pod_uid, found->pod_uid);
	identity_fill(&identity->container, found->container);
	identity_fill(&identity->image, found->image);
	identity->file_changed_ns = found->file_changed_ns;
	labels_replace(&identity->runtime_labels, found->runtime_labels);
	return read->result;
}

bool runtime_read_take_new_name(struct runtime_read *read, struct identity *identity)
{
	_cleanup_(runtime_read_freep) struct runtime_read *owned = read;

	if (!identity || owned->result < 0 || !owned->identity.name)
		return false;
	identity->file_changed_ns = owned->identity.file_changed_ns;
	return identity_set(&identity->name, owned->identity.name);
}

void runtime_read_cancel(struct worker *worker, struct runtime_read *read)
{
	worker_cancel(worker, &read->job);
}

/*
 * A container outside a pod is named by its runtime's files, which are written before its cgroup is
 * made. One in a pod is named by the first to know of those, the kubelet's link and the API. Until
 * then it is an open case, looked at again whenever one of them has news.
 *
 * The files and the links are each read by a worker, since a disk can hang. A case is first looked
 * at when both have answered, or when it is overdue; what they find after that is a late name.
 *
 * The kubelet and the API never name a sandbox, and containerd's paths do not mark one. So the
 * oldest cgroup of a pod that nobody names is taken for the sandbox, and is reported, for the pod,
 * only once it works. It gets no names before that, which keeps counter rules away from it. If a
 * name for it turns up after all, the name wins.
 */
#include "discovery/names/names.h"

#include "discovery/names/cluster.h"
#include "discovery/names/identity.h"
#include "discovery/names/log_links.h"
#include "discovery/names/renames.h"
#include "discovery/names/sandbox.h"

#define TICK_NS (100 * NS_PER_MS)
#define API_AWAIT_MS 5000

static DEFINE_METRIC(metric_unnamed) = {
	.name = "cgmeter_agent_unnamed_containers",
	.help = "Containers of pods that are reported without their pod's name.",
	.unit = "{container}",
	.type = METRIC_GAUGE,
};

struct open_case {
	struct names *names;
	struct unit *unit;
	uint64_t opened_ns;
	int files;     /* what runtime_files_read() said last */
	bool is_young; /* was not yet overdue when last looked at */
	bool is_reported;
	bool is_settled;	   /* but for a read of its files that has not ended */
	struct runtime_read *read; /* NULL unless one is under way */
	uint64_t links_update;	   /* that it waits for; 0 once that has come */
	uint64_t links_known_ns;   /* a link that was seen by then may be older than the cgroup */
	struct sandbox sandbox;
	char *namespace, *pod; /* a sandbox's, from its files */
	TAILQ_ENTRY(open_case) link;
};

struct names {
	struct names_env env;
	char *root;
	struct component *component;
	struct log_links *links;
	struct worker *links_worker, *files_worker;
	struct cluster cluster;
	struct renames renames;
	TAILQ_HEAD(, open_case) cases;
	struct watch tick;
	bool is_ticking, is_last;
};

/* A tick early, since it is on a tick that this is noticed. */
static bool is_overdue(const struct names *names, const struct open_case *item)
{
	return names->is_last || clock_monotonic_ns() - item->opened_ns >= NAMES_WAIT_NS - TICK_NS;
}

static bool may_wait(const struct names *names, const struct open_case *item)
{
	return item->unit->origin == UNIT_BORN && !is_overdue(names, item);
}

/* A new reference, or NULL. The node's own word outranks a pod that only claims to be a mirror. */
static struct pod *find_pod(struct names *names, const struct identity *identity)
{
	_cleanup_(pod_unrefp) struct pod *pod =
		identity->pod_uid ? pod_table_get(&names->cluster.pods, identity->pod_uid) : NULL;

	if (pod && pod->is_mirror && identity->namespace &&
	    !text_equal(identity->namespace, pod->namespace))
		return NULL;
	return TAKE_PTR(pod);
}

static void report(struct names *names, struct open_case *item)
{
	item->is_reported = true;
	names->env.named(names->env.context, item->unit);
}

/* Kata keeps a sandbox's overhead outside the pod's cgroup, under the sandbox's id. */
static void find_pod_of_overhead(const struct names *names, struct identity *identity)
{
	units_for_each(other, names->env.units)
		if (text_equal(other->identity.container_id, identity->container_id))
			identity_fill(&identity->pod_uid, other->identity.pod_uid);
}

static bool name_container(struct names *names, struct identity *identity)
{
	const struct log_link *link =
		log_links_find(names->links, identity->container_id, identity->pod_uid);
	_cleanup_(pod_unrefp) struct pod *pod = NULL;

	if (link) {
		identity_set(&identity->namespace, link->namespace);
		identity_set(&identity->pod, link->pod);
		identity_set(&identity->container, link->container);
	}
	pod = find_pod(names, identity);
	if (pod && pod_find_container(pod, identity->container_id, identity->container))
		identity_take_pod(identity, pod);
	identity->is_sandbox &= !identity->container;
	return identity->container;
}

/* Reports a unit with what is known of its pod, and again when that has grown. */
static void report_for_pod(struct names *names, struct open_case *item, bool is_container)
{
	struct identity *identity = &item->unit->identity;
	const struct log_link *link =
		identity->pod ? NULL : log_links_find_pod(names->links, identity->pod_uid);
	_cleanup_(pod_unrefp) struct pod *pod = NULL;
	bool changed =
		identity_fill(&identity->namespace, link ? link->namespace : item->namespace);

	changed |= identity_fill(&identity->pod, link ? link->pod : item->pod);
	pod = find_pod(names, identity);
	if (pod && is_container && pod->container_count == 1)
		changed |= identity_fill(&identity->container, pod->containers[0].name);
	changed |= pod && identity_take_pod(identity, pod);
	if (changed || !item->is_reported)
		report(names, item);
}

/* Cgroup ids grow, and a sandbox is made before its pod's containers and outlives them. */
static bool may_be_sandbox(const struct names *names, const struct open_case *item)
{
	const struct unit *unit = item->unit;

	if (unit->identity.is_sandbox)
		return true;
	/* If nothing on this node names containers, having no name says nothing. */
	if (log_links_error(names->links) < 0 && !names->cluster.pod_watch &&
	    item->files == -ENOENT)
		return false;
	units_for_each(other, names->env.units)
		if (other->id < unit->id && (!other->ended || unit->ended) &&
		    text_equal(other->identity.pod_uid, unit->identity.pod_uid))
			return false;
	return true;
}

/* Links and ids from before the sandbox was made, as after a reboot, count only in the end. */
static enum pod_stage find_stage(struct names *names, const struct open_case *item)
{
	const struct identity *identity = &item->unit->identity;
	const struct log_link *link = log_links_find_pod(names->links, identity->pod_uid);
	_cleanup_(pod_unrefp) struct pod *pod = find_pod(names, identity);

	if (link && !item->links_update && link->seen_ns > item->links_known_ns)
		return POD_RUNNING;
	if (!is_overdue(names, item))
		return POD_STARTING;
	if (link || (pod && pod_has_started(pod)))
		return POD_RUNNING;
	return pod ? POD_STARTING : POD_UNKNOWN;
}

/* Returns whether the case is closed. */
static bool review_sandbox(struct names *names, struct open_case *item)
{
	struct unit *unit = item->unit;
	enum pod_stage stage = item->sandbox.is_set_up ? POD_RUNNING : find_stage(names, item);

	if (sandbox_works(&item->sandbox, names->env.cgroupfs, unit, stage)) {
		bool has_files = unit->identity.is_sandbox && item->pod;

		if (has_files || item->is_reported || !may_wait(names, item))
			report_for_pod(names, item, false);
		return false;
	}
	if (!names->is_last && !(unit->ended && is_overdue(names, item)))
		return false;
	names->env.dismissed(names->env.context, unit);
	return true;
}

/* Returns whether the case is closed. */
static bool review(struct names *names, struct open_case *item)
{
	struct identity *identity = &item->unit->identity;
	bool can_learn;

	if (!identity->pod_uid && !identity->is_sandbox) {
		if ((item->files == -EAGAIN || item->files == -EMFILE) && may_wait(names, item))
			return false;
		if (!item->is_reported || item->files == 0)
			report(names, item);
		return item->files != -EMFILE || !identity->container_id;
	}
	if (!identity->pod_uid)
		find_pod_of_overhead(names, identity);
	if (name_container(names, identity)) {
		report(names, item);
		return true;
	}
	if (item->sandbox.is_set_up || item->sandbox.works ||
	    (!item->is_reported && may_be_sandbox(names, item)))
		return review_sandbox(names, item);
	can_learn = log_links_error(names->links) == 0 || names->cluster.pod_watch ||
		    item->files == -EAGAIN;
	if (!can_learn || !may_wait(names, item))
		report_for_pod(names, item, can_learn);
	return false;
}

static void close_case(struct names *names, struct open_case *item)
{
	TAILQ_REMOVE(&names->cases, item, link);
	if (item->read)
		runtime_read_cancel(names->files_worker, item->read);
	free(item->namespace);
	free(item->pod);
	free(item);
}

/* Returns whether the case is still open. */
static bool advance(struct names *names, struct open_case *item)
{
	bool awaits_disk = item->files == -EINPROGRESS || item->links_update;

	if (awaits_disk && !is_overdue(names, item))
		return true;
	if (!item->is_settled)
		item->is_settled = review(names, item);
	if (!item->is_settled || (item->read && !item->unit->ended && !names->is_last))
		return true;
	close_case(names, item);
	return false;
}

static void on_files(void *context);

static void read_files(struct names *names, struct open_case *item)
{
	if (item->read)
		return;
	/* An id that turns out to be a copy is taken away. */
	if (!item->unit->identity.container_id) {
		item->files = -ENOENT;
		return;
	}
	item->read =
		runtime_read_start(names->files_worker, names->root, item->unit, on_files, item);
	if (!item->read)
		item->files = -EMFILE;
}

static void on_files(void *context)
{
	struct open_case *item = context;
	struct identity *identity = &item->unit->identity;
	int result = runtime_read_take(TAKE_PTR(item->read), identity);

	if (result == -ESTALE)
		read_files(item->names, item);
	else
		item->files = result;
	if (result == 0 && identity->is_sandbox && !item->is_reported) {
		item->namespace = TAKE_PTR(identity->namespace);
		item->pod = TAKE_PTR(identity->pod);
	}
	item->is_settled = false;
	advance(item->names, item);
}

enum occasion {
	ON_TICK,
	ON_NEWS,
	ON_COLLECTION,
};

static void set_ticking(struct names *names, bool is_wanted)
{
	if (TAKE(names->is_ticking, is_wanted) != is_wanted)
		watch_set_timer(&names->tick, is_wanted ? TICK_NS : 0, TICK_NS);
}

/* A busy node has a pause container for each pod; those that are set up wait for a collection. */
static void review_cases(struct names *names, enum occasion occasion)
{
	struct open_case *item, *next;
	bool any_young = false;

	for (item = TAILQ_FIRST(&names->cases); item; item = next) {
		bool was_young = item->is_young, is_due;

		next = TAILQ_NEXT(item, link);
		item->is_young = !is_overdue(names, item);
		if ((was_young && occasion != ON_NEWS && item->files == -EAGAIN) ||
		    (occasion == ON_COLLECTION && item->files == -EMFILE))
			read_files(names, item);
		is_due = was_young || occasion == ON_COLLECTION ||
			 (occasion == ON_NEWS && !item->sandbox.is_set_up);
		if (is_due && !advance(names, item))
			continue;
		if (item->is_reported && item->unit->ended)
			close_case(names, item);
		else
			any_young |= item->is_young;
	}
	set_ticking(names, any_young);
}

static void on_tick(void *context)
{
	struct names *names = context;

	/* For a directory that cannot be watched, or is not there yet. */
	log_links_update(names->links);
	review_cases(names, ON_TICK);
}

static void describe_sources(struct names *names)
{
	const char *root = text_equal(names->root, "/") ? "" : names->root;
	int err = log_links_error(names->links);

	if (err == 0)
		component_set(names->component, COMPONENT_ACTIVE,
			      "from %s/" LOG_LINKS_DIRECTORY " and the runtimes' files", root);
	else
		component_set(
			names->component, COMPONENT_ACTIVE,
			"from the runtimes' files; no kubelet's links (%s/" LOG_LINKS_DIRECTORY
			": %s)",
			root, strerror(-err));
}

/* Returns whether that ends the case's wait for the links. */
static bool note_links(const struct names *names, struct open_case *item)
{
	if (!item->links_update || !log_links_have_caught_up(names->links, item->links_update))
		return false;
	item->links_update = 0;
	item->links_known_ns = clock_monotonic_ns();
	return true;
}

static void on_links(void *context, bool has_news)
{
	struct names *names = context;
	struct open_case *item;

	describe_sources(names);
	TAILQ_FOREACH(item, &names->cases, link)
		has_news |= note_links(names, item);
	if (has_news)
		review_cases(names, ON_NEWS);
}

static void on_pods(void *context)
{
	struct names *names = context;

	review_cases(names, ON_NEWS);
	units_for_each(unit, names->env.units) {
		_cleanup_(pod_unrefp) struct pod *pod =
			unit->identity.pod ? find_pod(names, &unit->identity) : NULL;

		if (pod && identity_take_pod(&unit->identity, pod))
			names->env.named(names->env.context, unit);
	}
}

void names_add(struct names *names, struct unit *unit)
{
	STOPWATCH_SCOPE(&names->component->stopwatch);
	bool is_container = unit->kind == UNIT_CONTAINER && unit->identity.container_id;
	struct open_case *item =
		is_container && !unit->identity.name ? calloc(1, sizeof(*item)) : NULL;

	if (!item) {
		names->env.named(names->env.context, unit);
		return;
	}
	*item = (struct open_case){ .names = names,
				    .unit = unit,
				    .opened_ns = clock_monotonic_ns(),
				    .files = -EINPROGRESS,
				    .is_young = true };
	TAILQ_INSERT_TAIL(&names->cases, item, link);
	if (unit->identity.pod_uid)
		item->links_update = log_links_update(names->links);
	item->links_known_ns = item->opened_ns;
	note_links(names, item);
	read_files(names, item);
	set_ticking(names, true);
}

void names_await(struct names *names)
{
	worker_await(names->links_worker);
	worker_await(names->files_worker);
}

static void report_stall(struct names *names, struct worker *worker, const char *subject)
{
	if (worker_busy_ns(worker) < NAMES_WAIT_NS)
		component_resolve(names->component, subject);
	else
		component_raise(names->component, subject, "stalled",
				"a read does not return, so new containers may lack their names "
				"until it does; look for a hung disk or mount below %s",
				names->root);
}

void names_collect(struct names *names, bool is_last)
{
	STOPWATCH_SCOPE(&names->component->stopwatch);
	const struct open_case *item;
	size_t unnamed = 0;

	log_links_update(names->links);
	if (is_last)
		names_await(names);
	names->is_last = is_last;
	report_stall(names, names->links_worker, "kubelet's links");
	report_stall(names, names->files_worker, "runtimes' files");
	log_links_expire(names->links, clock_monotonic_ns());
	cluster_collect(&names->cluster);
	review_cases(names, ON_COLLECTION);
	if (!is_last)
		renames_check(&names->renames, names->root);
	TAILQ_FOREACH(item, &names->cases, link)
		unnamed += item->is_reported && !item->unit->identity.pod;
	series_store_set(names->env.store, NULL, &metric_unnamed, NULL, (double)unnamed);
}

void names_configure_api(struct names *names, const struct config *config)
{
	cluster_configure(&names->cluster, config);
}

int names_new(const struct names_env *env, struct names **ret, struct error *error)
{
	_cleanup_(names_freep) struct names *names = calloc(1, sizeof(*names));
	int err;

	if (!names || !(names->component = status_component(env->status, "names")))
		return error_no_memory(error);
	STOPWATCH_SCOPE(&names->component->stopwatch);
	names->env = *env;
	TAILQ_INIT(&names->cases);
	names->root = strdup(env->config->paths.root);
	names->cluster = (struct cluster){
		.component = status_component(env->status, "kubernetes"),
		.store = env->store,
		.pods_changed = on_pods,
		.context = names,
	};
	watch_timer(&names->tick, env->loop, on_tick, names);
	err = cluster_init(&names->cluster, env->loop);
	if (err == 0)
		err = worker_new("cgmeter-links", env->loop, &names->links_worker);
	if (err == 0)
		err = worker_new("cgmeter-names", env->loop, &names->files_worker);
	if (err < 0)
		return error_set(error, err, "cannot wait for names: %s", strerror(-err));
	names->renames =
		(struct renames){ names->files_worker, env->units, env->named, env->context };
	names->links = log_links_new(env->config->paths.root, env->loop, names->links_worker,
				     on_links, names);
	if (!names->root || !names->links || !names->cluster.component)
		return error_no_memory(error);
	describe_sources(names);
	log_links_update(names->links);
	names_await(names);
	cluster_configure(&names->cluster, env->config);
	if (env->await_api)
		cluster_await(&names->cluster, API_AWAIT_MS);
	*ret = TAKE_PTR(names);
	return 0;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	while (!TAILQ_EMPTY(&names->cases))
		close_case(names, TAILQ_FIRST(&names->cases));
	renames_done(&names->renames);
	watch_done(&names->tick);
	cluster_done(&names->cluster);
	log_links_free(names->links);
	worker_free(names->links_worker);
	worker_free(names->files_worker);
	free(names->root);
	free(names);
}

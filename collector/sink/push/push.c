/* The push sink: keeps one destination running for each entry of `push`. */
#include <string.h>

#include "base/clock.h"
#include "base/diagnose.h"
#include "base/text.h"
#include "io/spool_dir.h"
#include "sink/push/destination.h"
#include "sink/push/push_time.h"
#include "sink/push/stale_spools.h"
#include "sink/sink.h"

#define FLUSH_NS (4500 * NS_PER_MS)

struct slot {
	struct destination *destination;
	bool leaving; /* a reload removed it, and its thread has yet to end */
	TAILQ_ENTRY(slot) link;
};

TAILQ_HEAD(slot_list, slot);

/* A spool.dir that the agent makes, and so removes if it is empty at the end. */
struct made_dir {
	struct made_dir *next;
	unsigned int levels;
	char path[];
};

struct push {
	const struct sink_env *env;
	struct slot_list slots;
	struct stale_spools *stale_spools;
	struct made_dir *made_dirs;
	int64_t clock_offset_ms; /* a destination that is added during a jump doubts it too */
};

static void stop_all(struct slot_list *slots)
{
	uint64_t deadline_ns = clock_monotonic_ns() + FLUSH_NS;
	struct slot *slot;

	TAILQ_FOREACH(slot, slots, link)
		destination_stop(slot->destination, deadline_ns);
	while ((slot = TAILQ_FIRST(slots))) {
		TAILQ_REMOVE(slots, slot, link);
		destination_free(slot->destination);
		free(slot);
	}
}

static void push_stop(void *sink)
{
	struct push *push = sink;

	stale_spools_stop(push->stale_spools);
	stop_all(&push->slots);
	while (push->made_dirs) {
		spool_dir_remove_levels(push->made_dirs->path, push->made_dirs->levels);
		free(TAKE(push->made_dirs, push->made_dirs->next));
	}
	free(push);
}

static void note_spool_dir(struct push *push, const char *path)
{
	unsigned int levels = path ? spool_dir_missing_levels(path) : 0;
	struct made_dir *made;

	if (levels == 0 || (push->made_dirs && text_equal(push->made_dirs->path, path)))
		return;
	made = malloc(sizeof(*made) + strlen(path) + 1);
	if (!made)
		return;
	*made = (struct made_dir){ push->made_dirs, levels };
	strcpy(made->path, path);
	push->made_dirs = made;
}

static const char *protocol_name(enum request_encoding encoding)
{
	if (encoding == ENCODING_PYROSCOPE)
		return "profiles";
	return encoding == ENCODING_REMOTE_WRITE ? "Remote-Write" : "OTLP";
}

static void summarize(const struct sink_env *env, const struct push_settings_list *list)
{
	_cleanup_(buf_done) struct buf text = {};

	for (size_t i = 0; i < list->count; i++)
		buf_printf(&text, "%s%s to %s", i ? ", " : "",
			   protocol_name(list->items[i]->encoding), list->items[i]->label);
	component_set(env->component, COMPONENT_ACTIVE, "%s; unsent data waits in %s",
		      text.data ?: "nowhere", env->config->spool.dir ?: "memory");
}

static void check_spools(const struct sink_env *env, const struct push_settings_list *list)
{
	for (size_t i = 0; i < list->count && list->items[i]->spool_path; i++) {
		const char *path = list->items[i]->spool_path;
		struct push_trouble trouble;

		push_describe_spool(path,
				    &(struct spool_stats){ .disk_error = spool_dir_probe(path) },
				    &trouble);
		push_show_spool_trouble(env->component, list->items[i]->label, &trouble);
	}
}

static struct slot *find(const struct push *push, const struct push_settings *settings)
{
	struct slot *slot;

	TAILQ_FOREACH(slot, &push->slots, link)
		if (!slot->leaving &&
		    strcmp(destination_name(slot->destination), settings->name) == 0)
			return slot;
	return NULL;
}

/* Starts the destinations that do not run yet, into `added`, and takes their settings. */
static int add_new(struct push *push, struct push_settings_list *list, bool lock_now,
		   struct slot_list *added, struct error *error)
{
	struct slot *slot;
	int err = 0;

	for (size_t i = 0; err == 0 && i < list->count; i++) {
		if (find(push, list->items[i]))
			continue;
		slot = calloc(1, sizeof(*slot));
		err = slot ? destination_new(TAKE_PTR(list->items[i]), push->env->config->node,
					     push->clock_offset_ms, &slot->destination)
			   : -ENOMEM;
		if (err < 0) {
			free(slot);
			return error_set(error, err, "cannot start a push: %s", ERRNO_TEXT(err));
		}
		TAILQ_INSERT_TAIL(added, slot, link);
		if (lock_now)
			err = destination_lock(slot->destination, error);
	}
	TAILQ_FOREACH(slot, added, link)
		err = err ?: destination_start(slot->destination, error);
	return err;
}

static void push_report(void *sink);

static int push_start(const struct sink_env *env, void **ret, struct error *error)
{
	_cleanup_(push_settings_list_done) struct push_settings_list list = {};
	int err = push_settings_load(env->config, &list, error);
	struct push *push;

	if (err < 0)
		return err;
	push = calloc(1, sizeof(*push));
	if (!push)
		return error_no_memory(error);
	push->env = env;
	push->clock_offset_ms = push_time_read_offset_ms();
	TAILQ_INIT(&push->slots);
	summarize(env, &list);
	if (env->check_only) {
		check_spools(env, &list);
		*ret = push;
		return 0;
	}
	note_spool_dir(push, env->config->spool.dir);
	err = add_new(push, &list, true, &push->slots, error);
	if (err == 0 && !(push->stale_spools = stale_spools_start(env->config)))
		err = error_set(error, -EAGAIN, "cannot start a thread");
	if (err < 0) {
		push_stop(push);
		return err;
	}
	push_report(push);
	*ret = push;
	return 0;
}

static void update_or_remove(struct slot *slot, struct push_settings_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i] &&
		    strcmp(list->items[i]->name, destination_name(slot->destination)) == 0) {
			destination_update(slot->destination, TAKE_PTR(list->items[i]));
			return;
		}
	}
	slot->leaving = true;
	destination_stop(slot->destination, clock_monotonic_ns() + FLUSH_NS);
}

static int push_reconfigure(void *sink, _unused_ const struct config *old, struct error *error)
{
	_cleanup_(push_settings_list_done) struct push_settings_list list = {};
	struct slot_list added = TAILQ_HEAD_INITIALIZER(added);
	struct push *push = sink;
	const struct config *config = push->env->config;
	int err = push_settings_load(config, &list, error);
	struct slot *slot;

	if (err < 0)
		return err;
	note_spool_dir(push, config->spool.dir);
	summarize(push->env, &list);
	err = add_new(push, &list, false, &added, error);
	if (err < 0) {
		stop_all(&added);
		return err;
	}
	TAILQ_FOREACH(slot, &push->slots, link)
		if (!slot->leaving)
			update_or_remove(slot, &list);
	TAILQ_CONCAT(&push->slots, &added, link);
	if (push->stale_spools)
		stale_spools_reconfigure(push->stale_spools, config);
	return 0;
}

static void push_submit(void *sink, struct batch *batch)
{
	struct push *push = sink;
	struct slot *slot;

	TAILQ_FOREACH(slot, &push->slots, link)
		if (!slot->leaving)
			destination_submit(slot->destination, batch);
}

static void push_submit_profile(void *sink, struct profile *profile)
{
	struct push *push = sink;
	struct slot *slot;

	TAILQ_FOREACH(slot, &push->slots, link)
		if (!slot->leaving)
			destination_submit_profile(slot->destination, profile);
}

/* Those that leave go first, so that a successor with the same label has the last word. */
static void push_report(void *sink)
{
	struct push *push = sink;
	const struct sink_env *env = push->env;
	bool clock_is_checked = true;
	struct slot *slot, *next;

	for (slot = TAILQ_FIRST(&push->slots); slot; slot = next) {
		next = TAILQ_NEXT(slot, link);
		if (!slot->leaving || !destination_has_ended(slot->destination))
			continue;
		destination_count(slot->destination, env->store);
		push_stats_retire(env->store, env->component, destination_label(slot->destination));
		TAILQ_REMOVE(&push->slots, slot, link);
		destination_free(slot->destination);
		free(slot);
	}
	TAILQ_FOREACH(slot, &push->slots, link) {
		const struct push_stats *stats;

		if (slot->leaving)
			continue;
		stats = destination_count(slot->destination, env->store);
		push_stats_show(env->store, env->component, destination_label(slot->destination),
				stats);
		clock_is_checked &= stats->clock_is_checked;
		push->clock_offset_ms = stats->clock_offset_ms;
	}
	if (!push->stale_spools)
		return;
	stale_spools_set_clock(push->stale_spools, clock_is_checked, push->clock_offset_ms);
	stale_spools_report(push->stale_spools, env->store, env->component);
}

static bool push_enabled(const struct config *config)
{
	return config->push.count > 0;
}

const struct sink_ops push_sink = {
	.name = "push",
	.enabled = push_enabled,
	.start = push_start,
	.submit = push_submit,
	.submit_profile = push_submit_profile,
	.stop = push_stop,
	.report = push_report,
	.reconfigure = push_reconfigure,
};

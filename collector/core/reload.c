/* Takes a new configuration into a running agent. */
#include "core/agent_state.h"

#include "base/log.h"

#define REST_APPLIED "the rest of the new configuration is in effect"

static DEFINE_METRIC(metric_reloads) = {
	.name = "cgmeter_agent_config_reloads_total",
	.help = "Times that the configuration was read again, by result: success or failure.",
	.unit = "{reload}",
	.labels = { "result" },
};

/* Series keep their labels, threads their CPUs, and scrapers the address that they know. */
static void warn_of_fixed_keys(struct agent *agent)
{
	static const char *const keys[] = { "listen", "node", "labels", "cpus" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (config_same(agent->first_config, agent->config, keys[i]))
			component_resolve(agent->component, keys[i]);
		else
			component_raise(agent->component, keys[i], "needs_restart",
					"the new value takes effect when the agent is restarted");
	}
}

static int apply(struct agent *agent, struct config *config, struct error *error)
{
	_cleanup_(config_freep) struct config *replaced = TAKE(agent->reloaded, config);
	const struct config *old = agent->config;

	/* What happened so far belongs to the units and events as they were. */
	if (profiling_must_end(&agent->profiling, old, config))
		collect_last_profiles(agent);
	else
		collect_sources(agent, false);
	agent->config = config;
	tagging_reconfigure(agent->tagging, config);
	discovery_reconfigure(agent->discovery, config);
	if (profiling_wait_frequency(config) != profiling_wait_frequency(old)) {
		sources_stop_waits(&agent->sources);
		profiling_configure_waits(&agent->profiling, config);
	}
	sources_reconfigure(&agent->sources, config);
	profiling_configure(&agent->profiling, config);
	stats_configure(&agent->stats, config->stats);
	collect_configure(agent, old);
	warn_of_fixed_keys(agent);
	return sinks_reconfigure(&agent->sinks, config, error);
}

/*
 * A file that ends with a new setting in place of its last one may be whole or cut. The doubt
 * counts where a mistake would lose data or show it to others.
 */
static const char *find_cut(const struct config *old, const struct config *new)
{
	static const char *const keys[] = { "push", "spool", "history", "access" };
	const char *cut = outline_find_cut(&old->outline, &new->outline);

	if (cut || !outline_has_lost_end(&old->outline, &new->outline))
		return cut;
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!config_same(old, new, keys[i]))
			return "has lost its last setting";
	return NULL;
}

/* Nobody has said that the file is ready, so it may be one that a program is half-way through. */
static int check_whole(const struct agent *agent, const struct config *config, struct error *error)
{
	const struct outline *old = &agent->config->outline, *new = &config->outline;
	const struct config_watch *watch = &agent->config_watch;
	const char *cut = watch->is_rewritten ? find_cut(agent->config, config) : NULL;

	if (outline_is_empty(new) && !outline_is_empty(old))
		return error_set(error, -ENODATA,
				 "%s is empty (for the defaults, write {} or send SIGHUP)",
				 watch->flags->file);
	if (cut)
		return error_set(error, -ENODATA,
				 "%s looks half-written, as it %s (if it is whole, send SIGHUP)",
				 watch->flags->file, cut);
	return 0;
}

/* The outline is NULL if the file did not load. */
static bool is_being_written(struct agent *agent, const struct outline *outline, bool is_asked_for)
{
	const struct config_watch *watch = &agent->config_watch;

	if (outline && outline->is_closed)
		return false;
	/* A tool that sends SIGHUP on each change of the file also sends one for its truncation. */
	if (is_asked_for && !(outline && outline_is_empty(outline)))
		return false;
	if (!config_watch_has_writer(watch))
		return !is_asked_for && !config_watch_is_settled(watch);
	component_raise(agent->component, "reload", "being_written",
			"a process has %s open for writing; the old configuration stays until it "
			"closes the file",
			watch->flags->file);
	return true;
}

/* -EINPROGRESS: it is too early, and a later poll tries again. */
static int reload(struct agent *agent, bool is_asked_for, struct error *error)
{
	_cleanup_(config_freep) struct config *config = NULL;
	struct config_watch *watch = &agent->config_watch;
	int err = config_watch_mark(watch, error);

	if (err == 0)
		err = config_load(watch->flags, &config, error);
	if (err == -EMFILE || err == -ENFILE ||
	    (err != -ESPIPE &&
	     is_being_written(agent, err == 0 ? &config->outline : NULL, is_asked_for))) {
		config_watch_unmark(watch);
		return -EINPROGRESS;
	}
	if (err == 0 && !is_asked_for)
		err = check_whole(agent, config, error);
	if (err == 0 && !config_same(agent->config, config, "paths"))
		err = error_set(error, -EINVAL, "paths can change only with a restart");
	agent->is_reload_refused = err != 0 || !config;
	if (agent->is_reload_refused)
		return error_set(error, err, "%s; the old configuration stays", error->text);
	err = apply(agent, TAKE_PTR(config), error);
	retry_note(&agent->sinks_retry, err);
	if (err < 0)
		return error_set(error, err, "%s; " REST_APPLIED, error->text);
	return 0;
}

static void reload_and_report(struct agent *agent, bool is_asked_for)
{
	struct error error;
	int err = reload(agent, is_asked_for, &error);
	bool announced;

	if (err == -EINPROGRESS)
		return;
	series_store_add(agent->store, NULL, &metric_reloads,
			 VALUES(err < 0 ? "failure" : "success"), 1);
	/* Each attempt gets its own line, whatever came before. */
	announced = TAKE(agent->status.announced, false);
	component_resolve(agent->component, "reload");
	agent->status.announced = announced;
	if (err < 0)
		component_raise(agent->component, "reload",
				err == -ENODATA ? "incomplete" : "failed", "%s", error.text);
	else
		log_info("config: reloaded");
}

void reload_retry(struct agent *agent)
{
	struct error error;
	int err;

	if (!retry_is_due(&agent->sinks_retry))
		return;
	err = sinks_reconfigure(&agent->sinks, agent->config, &error);
	retry_note(&agent->sinks_retry, err);
	if (agent->is_reload_refused)
		return;
	if (err == 0)
		component_resolve(agent->component, "reload");
	else
		component_raise(agent->component, "reload", "failed", "%s; " REST_APPLIED,
				error.text);
}

void agent_reload(struct agent *agent)
{
	reload_and_report(agent, true);
}

static void on_change(void *context)
{
	reload_and_report(context, false);
}

void reload_start(struct agent *agent, const struct config_flags *flags)
{
	series_store_add(agent->store, NULL, &metric_reloads, VALUES("success"), 0);
	series_store_add(agent->store, NULL, &metric_reloads, VALUES("failure"), 0);
	config_watch_start(&agent->config_watch, flags, agent->loop, on_change, agent);
}

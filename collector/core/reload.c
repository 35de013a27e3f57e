/* Takes a new configuration into a running agent. */
#include "core/agent_state.h"

#include "base/log.h"

static DEFINE_METRIC(metric_reloads) = {
	.name = "cgmeter_agent_config_reloads_total",
	.help = "Times that the configuration was read again, by result: success or failure.",
	.unit = "{reload}",
	.labels = { "result" },
};

/* The labels of a series never change, and a scraper's address should not. */
static void warn_of_fixed_keys(struct agent *agent)
{
	static const char *const keys[] = { "listen", "node", "labels" };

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
	collect_sources(agent, false);
	agent->config = config;
	tagging_reconfigure(agent->tagging, config);
	discovery_reconfigure(agent->discovery, config);
	sources_reconfigure(&agent->sources, config);
	profiling_configure(&agent->profiling, config);
	stats_configure(&agent->stats, config->stats);
	collect_configure(agent, old);
	warn_of_fixed_keys(agent);
	return sinks_reconfigure(&agent->sinks, config, error);
}

static int reload(struct agent *agent, struct error *error)
{
	_cleanup_(config_freep) struct config *config = NULL;
	int err = config_watch_mark(&agent->config_watch, error);

	err = err ?: config_load(agent->config_watch.flags, &config, error);
	if (err == 0 && !config_same(agent->config, config, "paths"))
		err = error_set(error, -EINVAL, "paths can change only with a restart");
	if (err != 0)
		return error_set(error, err, "%s; the old configuration stays", error->text);
	err = apply(agent, TAKE_PTR(config), error);
	if (err < 0)
		return error_set(error, err, "%s; the rest of the new configuration is in effect",
				 error->text);
	return 0;
}

void agent_reload(struct agent *agent)
{
	struct error error;
	int err = reload(agent, &error);
	/* Each attempt gets its own line, whatever came before. */
	bool announced = TAKE(agent->status.announced, false);

	tally_add(agent->tally, NULL, &metric_reloads, VALUES(err < 0 ? "failure" : "success"), 1);
	component_resolve(agent->component, "reload");
	agent->status.announced = announced;
	if (err < 0)
		component_raise(agent->component, "reload", "failed", "%s", error.text);
	else
		log_info("config: reloaded");
}

static void on_change(void *context)
{
	agent_reload(context);
}

int reload_start(struct agent *agent, const struct config_flags *flags)
{
	tally_add(agent->tally, NULL, &metric_reloads, VALUES("success"), 0);
	tally_add(agent->tally, NULL, &metric_reloads, VALUES("failure"), 0);
	return config_watch_start(&agent->config_watch, flags, agent->loop, on_change, agent);
}

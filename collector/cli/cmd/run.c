#include "cli/command.h"

#include <string.h>

#include "base/log.h"
#include "cli/signal_loop.h"
#include "core/agent.h"

static int serve(const struct invocation *invocation, struct error *error)
{
	_cleanup_(signal_loop_done) struct signal_loop signals = {};
	_cleanup_(agent_freep) struct agent *agent = NULL;
	int err = signal_loop_init(&signals, error);

	err = err
		      ?: agent_new(AGENT_SERVE, invocation->config, &invocation->flags,
				   signals.loop, &agent, error);
	if (err < 0)
		return err;
	while (!signals.stopping) {
		err = loop_step(signals.loop, -1);
		if (err < 0)
			return error_set(error, err, "the event loop failed: %s", strerror(-err));
		if (TAKE(signals.hung_up, false))
			agent_reload(agent);
	}
	log_info("stopping after a last reading");
	return 0;
}

static int run(const struct invocation *invocation)
{
	struct error error;

	return command_status(serve(invocation, &error), &error);
}

const struct command run_command = {
	.name = "run",
	.summary = "Run the agent: serve /metrics, and push if that is configured",
	.run = run,
};

/*
 * Hands the running agent's collections to collectd or Telegraf, on stdout. Both run plugins
 * without privileges, so this never measures by itself. It outlasts the agent's restarts, and
 * prints nothing in between: a gap is right where a repeated value would be wrong.
 */
#include "cli/command.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/agent_client.h"
#include "cli/signal_loop.h"
#include "encode/collectd.h"
#include "encode/influx.h"

#define RETRY_NS NS_PER_SECOND
#define WANTED_MAX_NS (NS_PER_SECOND * 3600 * 24)

struct plugin {
	bool is_collectd;
	const char *listen;
	const char *host;
	uint64_t wanted_ns; /* the least time between two outputs */

	struct signal_loop signals;
	struct interrupt interrupt;
	struct agent_client *client;
	struct pool *pool;
	struct watch timer, input, output;
	bool on_request;     /* Telegraf has asked, so it sets the pace */
	uint64_t printed_ns; /* the monotonic time of the last collection printed */
	int trouble;	     /* what was last complained of */
	int err;	     /* what ends the plugin */
};

static int print_batch(const struct plugin *plugin, const struct batch *batch, uint64_t stride_ns)
{
	struct collectd_options options = { plugin->host, stride_ns };
	_cleanup_(buf_done) struct buf lines = {};

	batch_for_each(sample, batch) {
		buf_clear(&lines);
		if (plugin->is_collectd)
			collectd_encode(batch, sample, &options, &lines);
		else
			influx_encode(batch, sample, &lines);
		if (lines.failed)
			return -ENOMEM;
		if (lines.size > 0 && fputs(lines.data, stdout) < 0)
			return -errno;
	}
	return fflush(stdout) == 0 ? 0 : -errno;
}

/*
 * Until just after the collection that is a stride younger than this one. A timer of our own would
 * drift against the agent's, and see some collections twice and others never.
 */
static uint64_t time_to_next(const struct batch *batch, uint64_t stride_ns, uint64_t interval_ns)
{
	int64_t age_ms = clock_wall_ms() - batch->time_ms;
	uint64_t age_ns = MIN((uint64_t)MAX(age_ms, 0), stride_ns / NS_PER_MS) * NS_PER_MS;

	return stride_ns - age_ns + interval_ns / 10;
}

/* Prints the agent's last collection, unless that is done. Says when to come again. */
static int relay(struct plugin *plugin, uint64_t *ret_delay_ns, struct error *error)
{
	_cleanup_(batch_unrefp) struct batch *batch = NULL;
	uint64_t interval_ns, stride_ns;
	int err =
		agent_client_collection(plugin->client, plugin->pool, &batch, &interval_ns, error);

	if (err < 0)
		return err;
	interval_ns = MAX(interval_ns, NS_PER_MS);
	stride_ns = MAX(howmany(plugin->wanted_ns, interval_ns), 1) * interval_ns;
	if (TAKE(plugin->printed_ns, batch->monotonic_ns) != batch->monotonic_ns)
		plugin->err = print_batch(plugin, batch, stride_ns);
	*ret_delay_ns = time_to_next(batch, stride_ns, interval_ns);
	return 0;
}

static void on_due(void *context)
{
	struct plugin *plugin = context;
	uint64_t delay_ns = RETRY_NS;
	struct error error;
	int err = relay(plugin, &delay_ns, &error);

	if (err < 0 && err != plugin->trouble && err != -EINTR)
		log_warning("%s; no values until `cgmeter run` answers there", error.text);
	else if (err == 0 && plugin->trouble)
		log_info("the agent at %s answers", plugin->listen);
	plugin->trouble = err;
	watch_set_timer(&plugin->timer, plugin->on_request ? 0 : delay_ns, 0);
}

/* With signal = "STDIN", Telegraf asks by a newline. It closes the pipe to end the plugin. */
static void on_input(void *context)
{
	struct plugin *plugin = context;
	char text[256];
	ssize_t count = read(STDIN_FILENO, text, sizeof(text));

	if (count > 0) {
		plugin->on_request = true;
		on_due(plugin);
	} else if (count == 0 || errno != EAGAIN) {
		plugin->signals.stopping = true;
	}
}

/* The writing end of a pipe has no other event than the reader's exit. */
static void on_reader_gone(void *context)
{
	((struct plugin *)context)->signals.stopping = true;
}

static bool is_pipe(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

static int follow(struct plugin *plugin, struct error *error)
{
	/* Before the loop opens descriptors, which would take the place of closed ones. */
	bool reads_input = !plugin->is_collectd && is_pipe(STDIN_FILENO);
	bool writes_pipe = is_pipe(STDOUT_FILENO);
	int err = signal_loop_init(&plugin->signals, error);
	struct loop *loop = plugin->signals.loop;

	if (err < 0)
		return err;
	plugin->interrupt.fd = plugin->signals.signal_fd;
	/* Telegraf's other ways to ask, like SIGHUP, leave the plugin at the agent's pace. */
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	watch_timer(&plugin->timer, loop, on_due, plugin);
	if (reads_input)
		err = watch_fd(&plugin->input, loop, STDIN_FILENO, on_input, plugin);
	if (err == 0 && writes_pipe)
		err = watch_fd(&plugin->output, loop, STDOUT_FILENO, on_reader_gone, plugin);
	if (err == 0)
		on_due(plugin);
	while (err >= 0 && !plugin->signals.stopping && plugin->err == 0)
		err = loop_step(loop, -1);
	return err < 0 ? error_set(error, err, "the event loop failed: %s", strerror(-err)) : 0;
}

static void plugin_done(struct plugin *plugin)
{
	watch_done(&plugin->timer);
	watch_done(&plugin->input);
	watch_done(&plugin->output);
	signal_loop_done(&plugin->signals);
	agent_client_free(plugin->client);
	pool_free(plugin->pool);
}

static int read_collectd_environment(struct plugin *plugin, struct error *error)
{
	const char *host = getenv("COLLECTD_HOSTNAME"), *interval = getenv("COLLECTD_INTERVAL");

	plugin->host = text_equal(host, "") ? NULL : host;
	if (interval &&
	    (parse_duration(interval, &plugin->wanted_ns) < 0 || plugin->wanted_ns > WANTED_MAX_NS))
		return error_set(error, -EINVAL,
				 "COLLECTD_INTERVAL: \"%s\" is not a number of seconds up to a day",
				 interval);
	return 0;
}

static int read_usage(const struct invocation *invocation, struct plugin *plugin,
		      struct error *error)
{
	plugin->is_collectd = text_equal(invocation->argument, "collectd");
	plugin->listen = invocation->config->listen;
	if (!plugin->is_collectd && !text_equal(invocation->argument, "telegraf"))
		return error_set(error, -EINVAL, "plugin: \"%s\" is not one of collectd|telegraf",
				 invocation->argument);
	if (!plugin->listen)
		return error_set(error, -EINVAL,
				 "a plugin reads from the running agent, so listen cannot be off");
	return plugin->is_collectd ? read_collectd_environment(plugin, error) : 0;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(plugin_done) struct plugin plugin = { .interrupt = { -1, INTERRUPT_GRACE_NS },
							.pool = pool_new() };
	struct error error;
	uint64_t delay_ns;
	int err;

	if (read_usage(invocation, &plugin, &error) < 0) {
		log_error("%s", error.text);
		return EXIT_USAGE;
	}
	if (!plugin.pool)
		err = error_no_memory(&error);
	else
		err = agent_client_new(plugin.listen, &plugin.interrupt, &plugin.client, &error);
	if (err == 0 && invocation_option(invocation, "once"))
		err = relay(&plugin, &delay_ns, &error);
	else if (err == 0)
		err = follow(&plugin, &error);
	clearerr(stdout);
	/* A host that goes away has ended the plugin, whether in a write or between two. */
	if (plugin.err < 0 && plugin.err != -EPIPE)
		err = error_set(&error, plugin.err, "cannot write the output: %s",
				strerror(-plugin.err));
	return command_status(err, &error);
}

const struct command plugin_command = {
	.name = "plugin",
	.argument = "AGENT",
	.summary = "Run as an input plugin of AGENT: collectd or telegraf",
	.options = {
		{ "once", NULL, "print the last collection and exit" },
	},
	.run = run,
};

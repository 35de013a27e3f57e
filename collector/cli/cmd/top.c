/* The table of units. This thread reads keys and draws; cli/top/fetcher.h gets the figures. */
#include "cli/command.h"

#include <poll.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/signal_loop.h"
#include "cli/top/keys.h"

#define DELAY_MIN_NS (100 * NS_PER_MS)
/* Of a whole range, for the timeline of a diagnosis. */
#define SLICES 60
/* So that a refresh which does not come is noticed. */
#define REDRAW_MS 1000

enum polled {
	POLLED_KEYS,
	POLLED_SIGNALS,
	POLLED_FETCHER,
};

static int turn(struct top *top, int signal_fd, struct error *error)
{
	struct pollfd fds[] = {
		[POLLED_KEYS] = { STDIN_FILENO, POLLIN },
		[POLLED_SIGNALS] = { signal_fd, POLLIN },
		[POLLED_FETCHER] = { fetcher_fd(top->playback.fetcher), POLLIN },
	};

	if (top_model_show(&top->model, playback_view(&top->playback)->window.sum) < 0)
		return error_no_memory(error);
	screen_draw(&top->screen, &top->model, &top->playback);
	/* A new size of the terminal interrupts this, and then comes as a key. */
	if (poll(fds, ARRAY_SIZE(fds), REDRAW_MS) < 0 && errno != EINTR)
		return error_set(error, -errno, "cannot wait for keys: %m");
	/* A terminal that has gone would be readable for ever. */
	top->is_quitting = fds[POLLED_SIGNALS].revents || (fds[POLLED_KEYS].revents & ~POLLIN);
	playback_update(&top->playback);
	top_read_keys(top);
	return 0;
}

static void name_origin(struct top *top, const struct invocation *invocation)
{
	const char *input = invocation_option(invocation, "input");
	char *origin = top->screen.origin;
	size_t size = sizeof(top->screen.origin);

	if (top->playback.delay_ns == 0)
		snprintf(origin, size, "from %s", input ?: "the history");
	else if (fetcher_is_remote(top->playback.fetcher))
		snprintf(origin, size, "from the agent at %s", invocation->config->listen);
	else
		snprintf(origin, size, "measured here, as no agent runs");
}

static int show(struct top *top, const struct invocation *invocation, struct error *error)
{
	_cleanup_(signal_loop_done) struct signal_loop signals = {};
	struct playback *playback = &top->playback;
	enum log_level level;
	int err = signal_loop_init(&signals, error);

	if (err == 0)
		err = fetcher_new(invocation, playback->delay_ns, signals.signal_fd,
				  &playback->fetcher, error);
	if (err < 0)
		return err;
	playback->refreshed_ns = clock_monotonic_ns();
	name_origin(top, invocation);
	level = log_set_level(LOG_LEVEL_ERROR);
	err = screen_open(&top->screen, error);
	while (err == 0 && !top->is_quitting)
		err = turn(top, signals.signal_fd, error);
	screen_close(&top->screen);
	fetcher_free(playback->fetcher);
	log_set_level(level);
	return err;
}

/* delay_ns is 0 if it was not given. */
static int choose_time(struct playback *playback, const struct invocation *invocation,
		       uint64_t delay_ns, struct error *error)
{
	struct window_request request = { .slice_count = SLICES,
					  .wants_details_in_slices = true,
					  .wants_usual = true };
	struct range_flags flags;
	int err = range_flags_read(invocation, &flags, error);

	if (err < 0)
		return err;
	if (flags.duration_ns > 0 && !range_is_past(&flags))
		return error_set(error, -EINVAL,
				 "top: --duration needs --since, --until or --input");
	if (delay_ns > 0)
		delay_ns = MAX(delay_ns, DELAY_MIN_NS);
	if (!range_is_past(&flags))
		delay_ns = playback->delay_ns = delay_ns ?: NS_PER_SECOND;
	else
		err = window_read(invocation, &request, &playback->home.window, error);
	playback->step_ms = (int64_t)(delay_ns / NS_PER_MS);
	if (err == 0 && playback->step_ms == 0)
		playback->step_ms = playback_step_for(view_range(&playback->home));
	return err;
}

static int choose_sort(const struct invocation *invocation)
{
	_cleanup_(buf_done) struct buf choices = {};

	column_write_choices(&choices);
	return choices.failed ? -ENOMEM : invocation_choice(invocation, "sort", choices.data);
}

static int run(const struct invocation *invocation)
{
	int sort = choose_sort(invocation), err;
	struct top top = { .model.sort = MAX(sort, 0) };
	uint64_t delay_ns = 0;
	struct error error;

	if (sort < 0 || invocation_duration(invocation, "delay", &delay_ns) < 0)
		return EXIT_USAGE;
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		log_error("top needs a terminal; `cgmeter stat` prints the same figures once");
		return EXIT_USAGE;
	}
	snprintf(top.model.filter, sizeof(top.model.filter), "%s",
		 invocation_option(invocation, "filter") ?: "");
	err = choose_time(&top.playback, invocation, delay_ns, &error);
	if (err == 0)
		err = show(&top, invocation, &error);
	top_model_done(&top.model);
	playback_done(&top.playback);
	return command_status_or_usage(err, &error);
}

const struct command top_command = {
	.name = "top",
	.summary = "Show a table of the units, live or in the past; Enter says why one waits",
	.options = {
		RANGE_OPTIONS,
		{ "duration", "TIME", "the length of a past range" },
		{ "delay", "TIME", "between refreshes (1s); in a past range, the step" },
		{ "sort", "COLUMN", "cpu, ipc, misses, disk, latency, memory, throttled, network, name or RESOURCE-wait" },
		{ "filter", "TEXT", "show only units whose name or path holds it" },
	},
	.run = run,
};

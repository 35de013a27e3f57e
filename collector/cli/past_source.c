#include "cli/past_source.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/memory_room.h"
#include "cli/times.h"

/* A running agent's frames take a moment to reach its files. */
#define WRITING_LAG_MS 3000
#define CATCH_UP_POLL_US 20000
/* It may not have stored the frames of this much time yet. That is no gap. */
#define RECENT_MS (HISTORY_DELAY_MS + WRITING_LAG_MS)
/* In a range up to this long, the last seconds weigh enough to ask the agent for a reading. */
#define SHORT_RANGE_MS 60000
/* Times are printed in seconds, so a range that was copied from them may be off by this much. */
#define ROUNDING_MS 1000

struct past_source {
	struct agent_client *client; /* this or the reader */
	struct history_reader *reader;
	const char *input;
	struct time_range extent;
	bool has_warned; /* of damage */
};

void past_source_free(struct past_source *source)
{
	if (!source)
		return;
	agent_client_free(source->client);
	history_reader_free(source->reader);
	free(source);
}

static int open_files(struct past_source *source, const char *path, struct error *error)
{
	int err = history_reader_open(path, &source->reader, error);

	if (err < 0)
		return err;
	return history_extent(source->reader, &source->extent, error);
}

static int open_without_agent(struct past_source *source, const struct config *config,
			      struct error *error)
{
	const char *advice = "";
	char dir[PATH_MAX];
	struct error cause;
	int err;

	if (!history_dir(config, dir))
		err = error_set(&cause, -ENOTSUP,
				"this configuration keeps none; see history.enabled");
	else
		err = open_files(source, dir, &cause);
	if (err == 0)
		return 0;
	if (err == -EACCES || err == -EPERM)
		advice = "; the files are private to the agent, so start it or use sudo";
	else if (err == -ENOENT)
		advice = "; if the agent has a configuration, name it with --config";
	if (!config->listen)
		return error_set(error, err, "no history: %s%s", cause.text, advice);
	return error_set(error, err,
			 "no agent answers at %s, and there is no history without it: %s%s",
			 config->listen, cause.text, advice);
}

static int open_history(struct past_source *source, const struct config *config,
			const struct interrupt *interrupt, struct error *error)
{
	int err;

	if (!config->listen)
		return open_without_agent(source, config, error);
	err = agent_client_new(config->listen, interrupt, &source->client, error);
	if (err < 0)
		return err;
	err = agent_client_extent(source->client, &source->extent, error);
	if (err != -ECONNREFUSED)
		return err;
	agent_client_free(TAKE_PTR(source->client));
	return open_without_agent(source, config, error);
}

/* -EINVAL would blame the flags. */
static int not_usage(int err)
{
	return err == -EINVAL ? -EIO : err;
}

int past_source_open(const struct config *config, const char *input,
		     const struct interrupt *interrupt, struct past_source **ret,
		     struct error *error)
{
	_cleanup_(past_source_freep) struct past_source *source = calloc(1, sizeof(*source));
	int err;

	if (!source)
		return error_no_memory(error);
	memory_room_enforce();
	source->input = input;
	if (input)
		err = open_files(source, input, error);
	else
		err = open_history(source, config, interrupt, error);
	if (err < 0)
		return not_usage(err);
	*ret = TAKE_PTR(source);
	return 0;
}

const char *past_source_name(const struct past_source *source)
{
	return source->input ?: "the history";
}

struct time_range past_source_extent(const struct past_source *source)
{
	return source->extent;
}

static int note_end(struct frame *frame, void *end_ms)
{
	*(int64_t *)end_ms = frame->end_ms;
	return 0;
}

void past_source_await(struct past_source *source, int64_t until_ms)
{
	uint64_t deadline_ns = clock_monotonic_ns() + WRITING_LAG_MS * NS_PER_MS;
	struct error error;
	int err = 0;

	while (err == 0 && source->client && source->extent.until_ms < until_ms &&
	       clock_monotonic_ns() < deadline_ns) {
		usleep(CATCH_UP_POLL_US);
		err = agent_client_extent(source->client, &source->extent, &error);
	}
}

/*
 * The agent reads usage only every ten seconds, and lists idle units only then. So it is asked for
 * a reading, which makes it store all frames up to then. The answer can do without both.
 */
static void catch_up(struct past_source *source)
{
	struct error error;
	int64_t end_ms = 0;

	if (agent_client_frames(source->client, &(struct frame_cursor){}, true, note_end, &end_ms,
				&error) == 0)
		past_source_await(source, end_ms);
}

/* Cuts off what has not happened yet. Any other time outside the extent stays, as a gap. */
static int fit_range(const struct past_source *source, int64_t now_ms, struct time_range *range,
		     struct error *error)
{
	struct time_range extent = source->extent;
	bool is_current = source->client && now_ms - extent.until_ms < RECENT_MS;
	int64_t known_until_ms = is_current ? MAX(now_ms, extent.until_ms) : extent.until_ms;
	char asked[RANGE_TEXT_SIZE], kept[RANGE_TEXT_SIZE];

	range_text(kept, extent);
	if (range->since_ms == range->until_ms)
		time_text(asked, range->since_ms);
	else
		range_text(asked, *range);
	if (range->until_ms <= extent.since_ms || range->since_ms >= extent.until_ms ||
	    range->since_ms == range->until_ms)
		return error_set(error, -ERANGE, "%s is outside %s, which covers %s", asked,
				 past_source_name(source), kept);
	if (range->since_ms < extent.since_ms - ROUNDING_MS ||
	    range->until_ms > known_until_ms + ROUNDING_MS)
		log_warning("%s is partly outside %s, which covers %s", asked,
			    past_source_name(source), kept);
	if (is_current)
		range->until_ms = MIN(range->until_ms, extent.until_ms);
	else if (!source->input)
		range->until_ms = MIN(range->until_ms, MAX(now_ms, extent.until_ms));
	return 0;
}

int past_source_open_range(const struct config *config, const struct range_flags *flags,
			   const struct interrupt *interrupt, struct past_source **ret,
			   struct time_range *ret_range, struct error *error)
{
	_cleanup_(past_source_freep) struct past_source *source = NULL;
	int64_t now_ms = clock_wall_ms();
	struct time_range range = { 0, now_ms };
	int err;

	if (!flags->input && range_resolve(flags, range, &range, error) < 0)
		return -EINVAL;
	err = past_source_open(config, flags->input, interrupt, &source, error);
	if (err < 0)
		return err;
	if (flags->input && range_resolve(flags, source->extent, &range, error) < 0)
		return -EINVAL;
	if (source->client && range.until_ms >= now_ms - RECENT_MS &&
	    range.since_ms >= now_ms - SHORT_RANGE_MS && range.since_ms < now_ms) {
		catch_up(source);
		/* The reading ends a little after the moment that was now. */
		if (range.until_ms == now_ms)
			range.until_ms = MAX(now_ms, source->extent.until_ms);
	}
	err = fit_range(source, now_ms, &range, error);
	if (err < 0)
		return err;
	*ret = TAKE_PTR(source);
	*ret_range = range;
	return 0;
}

static void warn_of_damage(struct past_source *source)
{
	const char *damage = source->client ? agent_client_damage(source->client)
					    : history_damage(source->reader);

	if (damage && !TAKE(source->has_warned, true))
		log_warning("%s", damage);
}

struct receiver {
	frame_fn *each;
	void *context;
};

static int pass_on(struct frame *frame, void *context)
{
	const struct receiver *receiver = context;

	memory_room_review();
	return receiver->each(frame, receiver->context);
}

int past_source_read(struct past_source *source, struct time_range range, int64_t step_ms,
		     frame_fn *each, void *context, struct error *error)
{
	struct receiver receiver = { each, context };
	int err;

	if (source->client)
		err = agent_client_history(source->client, range, step_ms, pass_on, &receiver,
					   error);
	else
		err = history_read(source->reader, range, step_ms, pass_on, &receiver, error);
	warn_of_damage(source);
	return err == -ENOMEM ? error_no_memory(error) : not_usage(err);
}

int past_source_sum(struct past_source *source, struct time_range range, struct frame **ret,
		    struct error *error)
{
	_cleanup_(frame_unrefp) struct frame *sum = frame_new();
	int err;

	if (!sum)
		return error_no_memory(error);
	err = past_source_read(source, range, INT64_MAX, add_frame_to, sum, error);
	if (err == 0)
		*ret = TAKE_PTR(sum);
	return err;
}

int past_source_fail_empty(const struct past_source *source, struct time_range range,
			   struct error *error)
{
	char asked[RANGE_TEXT_SIZE], kept[RANGE_TEXT_SIZE];

	return error_set(
		error, -ENODATA,
		"%s has nothing for %s: that is a gap, when no agent measured, or too short "
		"a range for its age. It covers %s",
		past_source_name(source), range_text(asked, range),
		range_text(kept, source->extent));
}

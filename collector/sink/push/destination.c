/*
 * The thread encodes each batch into the spool the moment it arrives, and sends from the spool in
 * between. Every wait of the sender ends when the wake descriptor is written to.
 */
#include "sink/push/destination.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "encode/pyroscope.h"
#include "sink/push/error_log.h"
#include "sink/push/push_time.h"
#include "sink/push/sender.h"

/* Batches wait here only while the disk stalls. */
#define INBOX_SIZE 16
#define PROFILE_INBOX_SIZE 4
#define FLUSH_TRIES 3
#define FLUSH_PAUSE_NS (100 * NS_PER_MS)

struct mail {
	struct batch *batches[INBOX_SIZE];
	size_t batch_count;
	struct profile *profiles[PROFILE_INBOX_SIZE];
	size_t profile_count;
	uint64_t overflow; /* samples */
	struct push_settings *settings;
	uint64_t deadline_ns; /* 0: go on */
};

struct destination {
	/* The collecting thread's. */
	char *name;
	char *label;
	char *node;
	bool takes_profiles; /* and no batches */
	bool started;
	pthread_t thread;
	struct push_stats counted;

	int wake_fd;
	pthread_mutex_t mutex; /* over the next four; never held during I/O */
	struct mail mail;
	struct push_stats published;
	struct push_trouble clock_trouble; /* kept until it is read, however short it was */
	bool ended;

	/* Its own thread's. */
	struct push_settings *settings;
	struct spool *spool;
	struct encoder encoder;
	struct push_time push_time;
	struct sender sender;
	struct push_stats stats;
	int64_t time_ms; /* of the batch that is being encoded */
	bool has_had_batch;
};

static void publish(struct destination *destination, bool ended)
{
	pthread_mutex_lock(&destination->mutex);
	destination->published = destination->stats;
	if (destination->stats.clock_trouble.reason)
		destination->clock_trouble = destination->stats.clock_trouble;
	destination->ended = ended;
	pthread_mutex_unlock(&destination->mutex);
}

static void note_spool(struct destination *destination)
{
	struct push_stats *stats = &destination->stats;
	const struct spool_stats *spool_now = spool_stats(destination->spool);

	for (enum spool_loss loss = 0; loss < SPOOL_LOSS_COUNT; loss++)
		if (spool_now->lost[loss] > stats->spool.lost[loss])
			log_spool_loss(&destination->sender, loss);
	stats->spool = *spool_now;
	push_describe_spool(spool_path(destination->spool), &stats->spool, &stats->spool_trouble);
}

static void store(const struct request *request, void *context)
{
	struct destination *destination = context;

	spool_append(destination->spool,
		     &(struct spool_record){ destination->time_ms, request->samples,
					     request->encoding, request->body, request->size });
}

static void choose_time(struct destination *destination, struct encode_job *job)
{
	int64_t previous_ms = spool_stats(destination->spool)->newest_ms;
	int64_t time_ms = push_time_stamp(&destination->push_time, job->batch->time_ms,
					  job->batch->monotonic_ns);

	if (llabs(time_ms - previous_ms) < PUSH_TIME_STEP_MS)
		time_ms = previous_ms + PUSH_TIME_STEP_MS;
	job->time_ms = destination->time_ms = time_ms;
	job->previous_ms = previous_ms < time_ms ? previous_ms : 0;
}

static void prepare_to_store(struct destination *destination, uint64_t made_ns)
{
	struct sender *sender = &destination->sender;

	spool_recover(destination->spool);
	/* A backlog goes out without a pause, and so does a new user's first batch. */
	if (destination->has_had_batch && !spool_first(destination->spool))
		sender->due_ns = MAX(sender->due_ns, made_ns + destination->settings->spread_ns);
	destination->has_had_batch = true;
}

static void take_profile(struct destination *destination, const struct profile *profile)
{
	int64_t start_ms =
		push_time_stamp(&destination->push_time, (int64_t)(profile->start_ns / NS_PER_MS),
				profile->monotonic_start_ns);

	prepare_to_store(destination, clock_monotonic_ns());
	destination->time_ms = start_ms + (int64_t)(profile->duration_ns / NS_PER_MS);
	destination->stats.lost[LOSS_OVERLOAD] +=
		pyroscope_encode(profile, (uint64_t)start_ms * NS_PER_MS,
				 &(struct request_output){ store, destination });
}

static void take_batch(struct destination *destination, const struct batch *batch)
{
	const struct push_settings *settings = destination->settings;
	_cleanup_free_ struct batch *corrected = NULL;
	struct encode_job job = {
		.batch = batch,
		.encoding = settings->encoding,
		.resource = settings->resource,
		.output = { store, destination },
	};

	prepare_to_store(destination, batch->monotonic_ns);
	choose_time(destination, &job);
	start_times_note(&destination->push_time.start_times, batch, job.time_ms);
	corrected = start_times_apply(&destination->push_time.start_times, batch);
	job.batch = corrected ?: batch;
	destination->stats.lost[LOSS_OVERLOAD] += encode_requests(&destination->encoder, &job);
}

static void move_spool(struct destination *destination)
{
	const struct push_settings *settings = destination->settings;
	_cleanup_(spool_freep) struct spool *spool =
		spool_new(settings->spool_path, &settings->limits);
	uint64_t disk_bytes = spool_stats(destination->spool)->disk_bytes;
	int err = spool ? spool_recover(spool) : -ENOMEM;

	if (!settings->spool_path && disk_bytes > SPOOL_MEMORY_MAX)
		err = -ENOMEM;
	if (err < 0 && (!spool || disk_bytes > 0)) {
		log_warning("push: %s: cannot move the spool (%s); it stays in %s", settings->label,
			    strerror(-err), spool_path(destination->spool) ?: "memory");
		return;
	}
	sender_reset(&destination->sender);
	spool_move(destination->spool, spool);
	spool_free(destination->spool);
	destination->sender.spool = destination->spool = TAKE_PTR(spool);
}

static void take_settings(struct destination *destination, struct push_settings *settings)
{
	struct push_settings *old = destination->settings;

	if (strcmp(old->transport.data, settings->transport.data) == 0)
		old->client = TAKE(settings->client, old->client);
	else
		sender_reset(&destination->sender);
	push_settings_free(old);
	destination->sender.settings = destination->settings = settings;
	spool_set_limits(destination->spool, &settings->limits);
	if (!text_equal(spool_path(destination->spool), settings->spool_path))
		move_spool(destination);
}

static void check_clock(struct destination *destination)
{
	const struct push_settings *settings = destination->settings;
	struct push_stats *stats = &destination->stats;
	struct push_time *push_time = &destination->push_time;

	push_time_update(push_time, destination->spool, settings->interval_ns, settings->label,
			 &stats->clock_trouble);
	stats->clock_offset_ms = push_time->guard.clock.offset_ms;
	stats->clock_is_checked =
		push_time_is_sound(push_time) && destination->sender.has_asked_time;
}

/* Returns the deadline, if there is one. */
static uint64_t take_mail(struct destination *destination)
{
	struct mail mail;
	eventfd_t ignored;

	eventfd_read(destination->wake_fd, &ignored);
	pthread_mutex_lock(&destination->mutex);
	mail = TAKE(destination->mail, (struct mail){});
	pthread_mutex_unlock(&destination->mutex);

	if (mail.settings)
		take_settings(destination, mail.settings);
	destination->stats.lost[LOSS_OVERLOAD] += mail.overflow;
	for (size_t i = 0; i < mail.batch_count; i++) {
		take_batch(destination, mail.batches[i]);
		batch_unref(mail.batches[i]);
	}
	for (size_t i = 0; i < mail.profile_count; i++) {
		take_profile(destination, mail.profiles[i]);
		profile_unref(mail.profiles[i]);
	}
	return mail.deadline_ns;
}

static void flush(struct destination *destination, uint64_t deadline_ns)
{
	struct sender *sender = &destination->sender;

	check_clock(destination);
	spool_recover(destination->spool);
	sender->is_last_chance = spool_stats(destination->spool)->memory_samples > 0;
	sender->policy.failures = 0;
	sender->due_ns = 0;
	while (sender_has_work(sender) && sender->policy.failures < FLUSH_TRIES &&
	       clock_monotonic_ns() < deadline_ns) {
		sender->due_ns = MIN(sender->due_ns, clock_monotonic_ns() + FLUSH_PAUSE_NS);
		sender_step(sender, -1, deadline_ns);
	}
	sender_reset(sender);
}

static void close_spool(struct destination *destination)
{
	const struct spool_stats *spool_now = spool_stats(destination->spool);
	const struct push_trouble *trouble = &destination->stats.trouble;
	const char *label = destination->settings->label;

	if (!trouble->reason)
		trouble = &destination->stats.clock_trouble;
	if (spool_now->memory_samples > 0)
		spool_recover(destination->spool);
	if (spool_now->samples > 0 && trouble->reason)
		log_warning("push: %s: last trouble: %s", label, trouble->text);
	if (spool_now->memory_samples > 0)
		log_warning("push: %s: %" PRIu64 " samples that waited in memory are lost", label,
			    spool_now->memory_samples);
	if (spool_now->samples > spool_now->memory_samples)
		log_info("push: %s: %" PRIu64 " samples stay in %s", label,
			 spool_now->samples - spool_now->memory_samples,
			 spool_path(destination->spool));
	destination->stats.lost[LOSS_REMOVED] += spool_now->memory_samples;
	note_spool(destination);
	spool_free(TAKE_PTR(destination->spool));
}

static void *run(void *context)
{
	struct destination *destination = context;
	uint64_t deadline_ns;

	pthread_setname_np(pthread_self(), "cgmeter-push");
	spool_recover(destination->spool);
	push_time_start(&destination->push_time, destination->spool,
			destination->stats.clock_offset_ms);
	while ((deadline_ns = take_mail(destination)) == 0) {
		check_clock(destination);
		if (!destination->sender.in_flight && destination->stats.clock_is_checked)
			spool_expire(destination->spool, push_time_now_ms(&destination->push_time));
		note_spool(destination);
		publish(destination, false);
		sender_step(&destination->sender, destination->wake_fd, UINT64_MAX);
	}
	flush(destination, deadline_ns);
	close_spool(destination);
	publish(destination, true);
	return NULL;
}

int destination_new(struct push_settings *settings, const char *node, int64_t clock_offset_ms,
		    struct destination **ret)
{
	struct destination *destination = calloc(1, sizeof(*destination));
	int err;

	if (!destination) {
		push_settings_free(settings);
		return -ENOMEM;
	}
	pthread_mutex_init(&destination->mutex, NULL);
	destination->settings = settings;
	destination->takes_profiles = settings->encoding == ENCODING_PYROSCOPE;
	destination->name = strdup(settings->name);
	destination->label = strdup(settings->label);
	destination->node = strdup(node);
	destination->stats.clock_offset_ms = clock_offset_ms;
	destination->published = destination->stats;
	destination->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	err = destination->wake_fd < 0 ? -errno : -ENOMEM;
	destination->spool = spool_new(settings->spool_path, &settings->limits);
	destination->sender = (struct sender){ settings, destination->spool, &destination->stats,
					       &destination->push_time, destination->node };
	if (destination->name && destination->label && destination->node &&
	    destination->wake_fd >= 0 && destination->spool) {
		*ret = destination;
		return 0;
	}
	destination_free(destination);
	return err;
}

int destination_lock(struct destination *destination, struct error *error)
{
	if (spool_lock(destination->spool) == -EBUSY)
		return error_set(error, -EBUSY,
				 "another cgmeter is already pushing to %s and holds the spool %s; "
				 "stop it, or give this one another spool.dir",
				 destination->label, spool_path(destination->spool));
	note_spool(destination);
	publish(destination, false);
	return 0;
}

int destination_start(struct destination *destination, struct error *error)
{
	int err = pthread_create(&destination->thread, NULL, run, destination);

	destination->started = err == 0;
	return err ? error_set(error, -err, "cannot start a thread: %s", strerror(err)) : 0;
}

static void post(struct destination *destination)
{
	pthread_mutex_unlock(&destination->mutex);
	eventfd_write(destination->wake_fd, 1);
}

void destination_stop(struct destination *destination, uint64_t deadline_ns)
{
	pthread_mutex_lock(&destination->mutex);
	destination->mail.deadline_ns = deadline_ns;
	post(destination);
}

void destination_submit(struct destination *destination, struct batch *batch)
{
	struct mail *mail = &destination->mail;

	if (destination->takes_profiles)
		return;
	pthread_mutex_lock(&destination->mutex);
	if (mail->batch_count == INBOX_SIZE) {
		mail->overflow += mail->batches[0]->sample_count;
		batch_unref(mail->batches[0]);
		memmove(mail->batches, mail->batches + 1, --mail->batch_count * sizeof(batch));
	}
	mail->batches[mail->batch_count++] = batch_ref(batch);
	post(destination);
}

void destination_submit_profile(struct destination *destination, struct profile *profile)
{
	struct mail *mail = &destination->mail;

	if (!destination->takes_profiles || profile_count(profile, stacks) == 0)
		return;
	pthread_mutex_lock(&destination->mutex);
	if (mail->profile_count < PROFILE_INBOX_SIZE)
		mail->profiles[mail->profile_count++] = profile_ref(profile);
	else
		mail->overflow += profile_count(profile, owners);
	post(destination);
}

void destination_update(struct destination *destination, struct push_settings *settings)
{
	pthread_mutex_lock(&destination->mutex);
	push_settings_free(TAKE(destination->mail.settings, settings));
	post(destination);
}

bool destination_has_ended(struct destination *destination)
{
	bool ended;

	pthread_mutex_lock(&destination->mutex);
	ended = destination->ended;
	pthread_mutex_unlock(&destination->mutex);
	return ended || !destination->started;
}

void destination_free(struct destination *destination)
{
	if (!destination)
		return;
	if (destination->started)
		pthread_join(destination->thread, NULL);
	for (size_t i = 0; i < destination->mail.batch_count; i++)
		batch_unref(destination->mail.batches[i]);
	for (size_t i = 0; i < destination->mail.profile_count; i++)
		profile_unref(destination->mail.profiles[i]);
	push_settings_free(destination->mail.settings);
	push_settings_free(destination->settings);
	sender_done(&destination->sender);
	encoder_done(&destination->encoder);
	spool_free(destination->spool);
	closep(&destination->wake_fd);
	pthread_mutex_destroy(&destination->mutex);
	free(destination->name);
	free(destination->label);
	free(destination->node);
	free(destination);
}

const char *destination_name(const struct destination *destination)
{
	return destination->name;
}

const char *destination_label(const struct destination *destination)
{
	return destination->label;
}

const struct push_stats *destination_count(struct destination *destination,
					   struct series_store *store)
{
	struct push_stats before = destination->counted;

	pthread_mutex_lock(&destination->mutex);
	destination->counted = destination->published;
	if (destination->clock_trouble.reason)
		destination->counted.clock_trouble = destination->clock_trouble;
	destination->clock_trouble.reason = NULL;
	pthread_mutex_unlock(&destination->mutex);
	push_stats_count(store, destination->label, &destination->counted, &before);
	return &destination->counted;
}

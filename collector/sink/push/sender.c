#include "sink/push/sender.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "encode/otlp_reply.h"
#include "sink/push/complaint.h"
#include "sink/push/verdict.h"

/* A backend that finds this too large would take a request for every few samples. */
#define SPLIT_SIZE_MIN 512
/* The backend's limit may be raised, and one stray 413 must not split requests for ever. */
#define SIZE_LIMIT_KEPT_NS (600 * NS_PER_SECOND)

/* Its body follows it. */
static struct piece *piece_new(const struct request *request)
{
	struct piece *piece = malloc(sizeof(*piece) + request->size);

	if (!piece)
		return NULL;
	*piece = (struct piece){ .request = *request };
	piece->request.body = memcpy(piece + 1, request->body, request->size);
	return piece;
}

static void replace_first_piece(struct sender *sender, struct piece *next)
{
	if (sender->pieces != &sender->whole)
		free(sender->pieces);
	sender->pieces = next;
}

static void free_pieces(struct sender *sender)
{
	while (sender->pieces)
		replace_first_piece(sender, sender->pieces->next);
}

void sender_done(struct sender *sender)
{
	free_pieces(sender);
	buf_done(&sender->storage);
}

void sender_reset(struct sender *sender)
{
	if (sender->in_flight)
		http_client_cancel(sender->settings->client);
	free_pieces(sender);
	sender->in_flight = false;
	sender->due_ns = 0;
	sender->size_limit = 0;
	sender->trouble_code = 0;
}

static void finish_piece(struct sender *sender)
{
	replace_first_piece(sender, sender->pieces->next);
	if (!sender->pieces)
		spool_remove(sender->spool, sender->record_number);
}

static void keep_half(const struct request *request, void *context)
{
	struct piece ***slot = context;

	*(*slot)++ = piece_new(request);
}

static int split_piece(struct sender *sender)
{
	struct piece *halves[2] = {}, **slot = halves;
	int err = request_split(&sender->pieces->request,
				&(struct request_output){ keep_half, &slot });

	if (!halves[0] || !halves[1]) {
		free(halves[0]);
		free(halves[1]);
		return err ?: -ENOMEM;
	}
	halves[0]->next = halves[1];
	halves[1]->next = sender->pieces->next;
	replace_first_piece(sender, halves[0]);
	return 0;
}

static void retry_later(struct sender *sender, enum verdict verdict, uint64_t retry_after_s)
{
	uint64_t now_ns = clock_monotonic_ns();
	double chance = (double)(hash_u64(hash_seed(), now_ns) >> 32) / 0x1p32;

	sender->figures->requests[RESULT_RETRIED]++;
	sender->due_ns = now_ns + retry_delay_ns(verdict, ++sender->failures, retry_after_s,
						 sender->settings->interval_ns, chance);
}

static void fail(struct sender *sender, int err, const struct error *error)
{
	retry_later(sender, VERDICT_RETRY, 0);
	complain_of_failure(sender, err, error);
}

static void drop(struct sender *sender, enum push_loss loss, const struct http_response *response)
{
	sender->figures->requests[RESULT_REFUSED]++;
	sender->figures->lost[loss] += sender->pieces->request.samples;
	sender->refusals++;
	complain_of_refusal(sender, loss, response);
	finish_piece(sender);
}

static void split_or_drop(struct sender *sender, const struct http_response *response)
{
	size_t size = sender->pieces->request.size;

	if (size < SPLIT_SIZE_MIN || split_piece(sender) < 0) {
		drop(sender, LOSS_TOO_LARGE, response);
		return;
	}
	sender->figures->requests[RESULT_SPLIT]++;
	sender->size_limit = size - size / 4;
	sender->size_limit_until_ns = clock_monotonic_ns() + SIZE_LIMIT_KEPT_NS;
}

static void deliver(struct sender *sender, const struct http_response *response)
{
	const struct request *request = &sender->pieces->request;
	struct push_figures *figures = sender->figures;
	struct otlp_reply reply = {};
	uint64_t rejected;

	if (encoding_is_otlp(request->encoding))
		otlp_read_success(response->body, response->body_size, &reply);
	rejected = MIN(reply.rejected, request->samples);
	if (rejected > 0 || reply.message[0])
		complain_of_partial(sender, rejected, reply.message);
	figures->requests[RESULT_DELIVERED]++;
	figures->lost[LOSS_PARTIAL] += rejected;
	figures->samples += request->samples - rejected;
	figures->bytes += request->size;
	figures->last_success_ms = clock_wall_ms();
	figures->trouble.reason = NULL;
	sender->refusals = 0;
	finish_piece(sender);
}

static void handle_response(struct sender *sender, const struct http_response *response)
{
	struct attempt attempt = { sender->pieces->request.encoding,
				   clock_wall_ms() - sender->record_ms };
	enum verdict verdict;

	sender->internal_errors = response->status == 500 ? sender->internal_errors + 1 : 0;
	attempt.internal_errors = sender->internal_errors;
	verdict = verdict_of(response, &attempt);
	switch (verdict) {
	case VERDICT_RETRY:
	case VERDICT_RETRY_SLOWLY:
		retry_later(sender, verdict, response->retry_after_s);
		complain_of_response(sender, response);
		return;
	case VERDICT_DELIVERED:
		deliver(sender, response);
		break;
	case VERDICT_SPLIT:
		split_or_drop(sender, response);
		break;
	case VERDICT_REFUSED:
		drop(sender, LOSS_REFUSED, response);
		break;
	case VERDICT_TOO_OLD:
		drop(sender, LOSS_TOO_OLD, response);
		break;
	}
	sender->failures = 0;
}

/* Makes the first piece the next thing to send. -ENODATA if there is nothing. */
static int prepare(struct sender *sender)
{
	struct spool_record record;

	if (sender->record_number != spool_first(sender->spool))
		free_pieces(sender);
	while (!sender->pieces) {
		int err = spool_peek(sender->spool, &record, &sender->storage);

		if (err < 0)
			return err;
		sender->record_number = spool_first(sender->spool);
		sender->record_ms = record.time_ms;
		sender->whole.request = (struct request){ record.encoding, record.samples,
							  record.body, record.size };
		sender->pieces = &sender->whole;
		if (!request_headers(record.encoding)) {
			sender->figures->lost[LOSS_REFUSED] += record.samples;
			finish_piece(sender);
		}
	}
	if (clock_monotonic_ns() > sender->size_limit_until_ns)
		sender->size_limit = 0;
	while (sender->size_limit && sender->pieces->request.size > sender->size_limit)
		if (split_piece(sender) < 0)
			break;
	return 0;
}

static void start(struct sender *sender)
{
	const struct push_settings *settings = sender->settings;
	struct error error;
	int err = prepare(sender);

	if (err == -ENODATA)
		return;
	if (err < 0) {
		error_format(&error, "cannot read the spool: %s", strerror(-err));
	} else {
		const struct request *request = &sender->pieces->request;

		err = http_client_start(settings->client,
					&(struct http_request){
						.url = settings->url,
						.headers = request_headers(request->encoding),
						.body = request->body,
						.body_size = request->size,
						.timeout_ns = settings->timeout_ns,
					},
					&error);
	}
	sender->in_flight = err == 0;
	if (err < 0)
		fail(sender, err, &error);
}

static int ms_until(uint64_t until_ns)
{
	uint64_t now_ns = clock_monotonic_ns();

	return until_ns <= now_ns ? 0 : (int)MIN((until_ns - now_ns) / NS_PER_MS + 1, 60000);
}

void sender_step(struct sender *sender, int wake_fd, uint64_t until_ns)
{
	struct http_response response;
	struct error error;
	int err;

	if (!sender->in_flight) {
		if (spool_first(sender->spool) && ms_until(sender->due_ns) == 0) {
			start(sender);
			return;
		}
		poll(&(struct pollfd){ wake_fd, POLLIN }, 1,
		     ms_until(spool_first(sender->spool) ? MIN(sender->due_ns, until_ns)
							 : until_ns));
		return;
	}
	err = http_client_wait(sender->settings->client, wake_fd, ms_until(until_ns), &response,
			       &error);
	sender->in_flight = err == -EINPROGRESS;
	if (err == 0)
		handle_response(sender, &response);
	else if (!sender->in_flight)
		fail(sender, err, &error);
}

/* What follows from the end of a request: the counts, the spool's cursor, and the next request. */
#include "base/clock.h"
#include "base/diagnose.h"
#include "base/hash.h"
#include "encode/otlp_reply.h"
#include "sink/push/error_log.h"
#include "sink/push/sender.h"

/* A backend that finds this too large would take a request for every few samples. */
#define SPLIT_SIZE_MIN 512
/* The backend's limit may be raised, and one stray 413 must not split requests for ever. */
#define SIZE_LIMIT_KEPT_NS (600 * NS_PER_SECOND)
/* A Date is cut to whole seconds. */
#define DATE_SLACK_MS 1000
/* No backend's window is shorter. */
#define FRESH_MS (10 * MS_PER_MINUTE)

void sender_pause(struct sender *sender, bool slowly, uint64_t retry_after_s)
{
	uint64_t now_ns = clock_monotonic_ns();
	double chance = (double)(hash_u64(hash_seed(), now_ns) >> 32) / 0x1p32;

	retry_after_failure(&sender->policy);
	sender->due_ns = now_ns + retry_delay_ns(slowly, ++sender->policy.failures, retry_after_s,
						 sender->settings->interval_ns, chance);
}

void sender_take_failure(struct sender *sender, int err, const struct error *error)
{
	bool asked_time = TAKE(sender->asks_time, false);

	if (asked_time)
		sender_note_time_asked(sender);
	/* A server that hangs up on a GET may yet take the data. */
	if (asked_time && (push_time_is_sound(sender->push_time) || sender_has_work(sender)))
		return;
	sender->needs_time = !sender->push_time->guard.has_backend;
	sender->stats->requests[RESULT_RETRIED]++;
	sender_pause(sender, false, 0);
	log_failure(sender, err, error);
}

/* The request is kept and sent again, as lack of memory passes. */
static void take_split_failure(struct sender *sender, int err)
{
	struct error error;

	error_format(&error, "cannot split a request: %s", ERRNO_TEXT(err));
	sender_take_failure(sender, err, &error);
}

static void finish_piece(struct sender *sender)
{
	pieces_remove_first(&sender->pieces);
	if (!sender->pieces.first)
		spool_remove(sender->spool, sender->record_number);
}

/* `deferred` samples will be sent again. */
static void count_delivery(struct sender *sender, const struct request *request,
			   const struct http_response *response, const struct answer *answer,
			   uint32_t deferred)
{
	struct push_stats *stats = sender->stats;
	struct otlp_reply reply = { .rejected = answer->rejected };
	uint64_t rejected;

	if (answer->kind == ANSWER_PARTIAL && answer->rejected > 0)
		log_partial_refusal(sender, response);
	if (answer->kind == ANSWER_ACCEPTED && encoding_is_otlp(request->encoding)) {
		otlp_read_success(response->body, response->body_size, &reply);
		if (reply.rejected > 0 || reply.message[0])
			log_partial_success(sender, reply.rejected, reply.message);
	}
	rejected = MIN(reply.rejected, request->samples - deferred);
	stats->requests[RESULT_DELIVERED]++;
	stats->lost[LOSS_PARTIAL] += rejected;
	stats->samples += request->samples - deferred - rejected;
	stats->bytes += request->size;
	stats->last_success_ms = push_time_now_ms(sender->push_time);
	stats->trouble.reason = NULL;
}

static void take_acceptance(struct sender *sender, const struct http_response *response,
			    const struct answer *answer)
{
	const struct request request = sender->pieces.first->request;
	int deferred = 0;

	if (answer->lists_series)
		deferred = pieces_select(&sender->pieces, answer_asks_again_for, response);
	else
		pieces_remove_first(&sender->pieces);
	if (deferred < 0) {
		take_split_failure(sender, deferred);
		return;
	}
	count_delivery(sender, &request, response, answer, deferred);
	retry_after_acceptance(&sender->policy);
	sender->accepted_record_ms = sender->record_ms;
	spool_note_accepted(sender->spool, sender->sent_ms);
	if (!sender->pieces.first)
		spool_remove(sender->spool, sender->record_number);
	if (deferred > 0)
		sender_pause(sender, false, response->retry_after_s);
}

static bool split(struct sender *sender, const struct http_response *response,
		  const struct answer *answer)
{
	const struct request *request = &sender->pieces.first->request;
	bool is_too_large = answer->kind == ANSWER_TOO_LARGE && request->size >= SPLIT_SIZE_MIN;
	/* A Pyroscope that does not list what it rejects has refused all for one profile. */
	bool has_culprit = answer->kind == ANSWER_INVALID && response->status == 400 &&
			   request->encoding == ENCODING_PYROSCOPE && !answer->lists_series;
	size_t size = request->size;
	int err = is_too_large || has_culprit ? pieces_split(&sender->pieces) : -EINVAL;

	if (err == -ENOMEM) {
		take_split_failure(sender, err);
		return true;
	}
	if (err < 0)
		return false;
	sender->stats->requests[RESULT_SPLIT]++;
	if (is_too_large) {
		sender->size_limit = size - size / 4;
		sender->size_limit_until_ns = clock_monotonic_ns() + SIZE_LIMIT_KEPT_NS;
	}
	return true;
}

static void drop(struct sender *sender, const struct http_response *response, enum answer_kind kind)
{
	bool is_fresh = push_time_backend_now_ms(sender->push_time) - sender->sent_ms < FRESH_MS;
	enum push_loss loss = LOSS_REFUSED;

	if (kind == ANSWER_TOO_LARGE)
		loss = LOSS_TOO_LARGE;
	else if (kind == ANSWER_TOO_OLD && !is_fresh)
		loss = LOSS_TOO_OLD;
	sender->stats->requests[RESULT_REFUSED]++;
	sender->stats->lost[loss] += sender->pieces.first->request.samples;
	log_refusal(sender, response, kind, loss);
	finish_piece(sender);
}

static void drop_until(struct sender *sender, int64_t time_ms)
{
	uint64_t samples = time_ms ? spool_remove_until(sender->spool, time_ms) : 0;

	sender->stats->lost[LOSS_TOO_OLD] += samples;
	if (samples > 0)
		log_old_data(sender, samples, time_ms);
}

static void take_refusal(struct sender *sender, const struct http_response *response,
			 const struct answer *answer)
{
	struct decision decision = retry_after_refusal(
		&sender->policy, sender->spool,
		&(struct refusal){
			.answer = *answer,
			.status = response->status,
			.time_ms = sender->sent_ms,
			.is_overtaken = sender->record_number < sender->overtaking_number,
			.has_probes = sender->settings->encoding != ENCODING_PYROSCOPE,
			.now_ns = clock_monotonic_ns(),
			.interval_ns = sender->settings->interval_ns,
		});

	if (decision.pauses)
		sender_pause(sender, answer->kind == ANSWER_DENIED, response->retry_after_s);
	else if (!decision.drops && response->retry_after_s > 0)
		sender->due_ns =
			clock_monotonic_ns() + retry_delay_ns(false, 1, response->retry_after_s,
							      sender->settings->interval_ns, 0);
	if (decision.drops) {
		drop(sender, response, answer->kind);
		drop_until(sender, decision.drop_until_ms);
		return;
	}
	sender->stats->requests[RESULT_RETRIED]++;
	log_retry(sender, response, answer->kind);
	if (answer->kind == ANSWER_TOO_FAR_AHEAD)
		push_time_note_too_far_ahead(sender->push_time, sender->spool);
}

static void take_other_response(struct sender *sender, const struct http_response *response)
{
	const struct request *request = &sender->other.first->request;
	struct answer answer = answer_read(response, request, 0);
	struct decision decision;

	if (sender->policy.next == NEXT_LATER_RECORD &&
	    (answer.kind == ANSWER_ACCEPTED || answer.kind == ANSWER_PARTIAL)) {
		sender->overtaking_number = sender->other_number;
		sender->overtaking_is_done = !answer.lists_series;
		if (sender->overtaking_is_done)
			count_delivery(sender, request, response, &answer, 0);
	}
	decision = retry_after_probe(&sender->policy, sender->spool, answer.kind);
	if (decision.pauses)
		sender_pause(sender, answer.kind == ANSWER_DENIED, response->retry_after_s);
	drop_until(sender, decision.drop_until_ms);
	pieces_clear(&sender->other);
	buf_done(&sender->other_storage);
}

void sender_take_response(struct sender *sender, const struct http_response *response)
{
	struct answer answer;

	if (response->date_s > 0)
		push_time_note_backend(sender->push_time, sender->spool,
				       response->date_s * 1000 + DATE_SLACK_MS / 2);
	sender_note_time_asked(sender);
	if (TAKE(sender->asks_time, false))
		return;
	if (sender->other.first) {
		take_other_response(sender, response);
		return;
	}
	answer = answer_read(response, &sender->pieces.first->request,
			     sender->sent_ms - push_time_backend_now_ms(sender->push_time) -
				     DATE_SLACK_MS);
	if (answer.kind == ANSWER_ACCEPTED || answer.kind == ANSWER_PARTIAL)
		take_acceptance(sender, response, &answer);
	else if (!split(sender, response, &answer))
		take_refusal(sender, response, &answer);
}

/*
 * Sends a spool's records, oldest first and one request at a time. For the destination's thread.
 *
 * A request has a few thousand samples and at most one of each series, so sending it twice is
 * harmless. The zeros that begin series travel in requests of their own, because Prometheus rolls
 * back a whole request for one sample that it refuses. A request that is too large is split in
 * halves down to 512 bytes, and the limit is remembered for ten minutes.
 */
#pragma once

#include "sink/push/pieces.h"
#include "sink/push/push_time.h"
#include "sink/push/retry_policy.h"
#include "sink/push/settings.h"
#include "sink/push/stats.h"

#define SENDER_REASONS_KEPT 16

/* Zero it and set the first five members, which stay the caller's. */
struct sender {
	const struct push_settings *settings;
	struct spool *spool;
	struct push_stats *stats;
	struct push_time *push_time;
	const char *node;

	uint64_t due_ns; /* no request starts before then */
	bool in_flight;
	bool is_last_chance; /* what is not sent now is lost */
	struct retry_policy policy;
	int trouble_code; /* the status or errno that the figures' trouble is about */

	/* The first record. */
	struct pieces pieces;
	struct buf storage;
	uint64_t record_number;
	int64_t record_ms;
	int64_t sent_ms;	    /* later than that after the clock has stepped back */
	int64_t accepted_record_ms; /* the record_ms that the spool's accepted_ms belongs to */
	size_t size_limit;	    /* learnt from a 413; 0: none */
	uint64_t size_limit_until_ns;

	/* A probe, or a later record. */
	struct pieces other;
	struct buf other_storage;
	uint64_t other_number;
	uint64_t overtaking_number; /* of the later record that was accepted */
	bool overtaking_is_done;

	/* The request that only asks for the backend's time. */
	bool asks_time;
	bool has_asked_time;
	bool needs_time;
	uint64_t ask_time_ns; /* when it is due again, while data is held back */

	uint64_t logged[SENDER_REASONS_KEPT]; /* hashes of the reasons for refusals */
	size_t logged_count;
	uint64_t logged_until_ns;
};

void sender_done(struct sender *sender);
/* Forgets the request in flight and the backoff. For when the client or the spool is replaced. */
void sender_reset(struct sender *sender);
/* Whether there is a record, and the clock lets it go. */
bool sender_has_work(const struct sender *sender);
/* Does what is due. Waits for more at most until `until_ns`, or until wake_fd is readable. */
void sender_step(struct sender *sender, int wake_fd, uint64_t until_ns);
/* Any answer tells the backend's time, so the next question can wait. */
void sender_note_time_asked(struct sender *sender);

/* sender_answers.c: what follows from the end of a request. */
void sender_pause(struct sender *sender, bool slowly, uint64_t retry_after_s);
void sender_take_response(struct sender *sender, const struct http_response *response);
void sender_take_failure(struct sender *sender, int err, const struct error *error);

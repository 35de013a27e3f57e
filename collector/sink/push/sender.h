/* Sends a spool's records, oldest first and one request at a time. For the destination's thread. */
#pragma once

#include "sink/push/figures.h"
#include "sink/push/settings.h"

#define SENDER_REASONS_KEPT 16

struct piece {
	struct piece *next;
	struct request request;
};

/* Zero it and set the first three members, which stay the caller's. */
struct sender {
	const struct push_settings *settings;
	struct spool *spool;
	struct push_figures *figures;

	uint64_t due_ns; /* no request starts before then */
	bool in_flight;
	unsigned int failures; /* in a row, like the next two */
	unsigned int internal_errors;
	unsigned int refusals;
	int trouble_code; /* the status or errno that the figures' trouble is about */

	/* The record that is being sent, as one piece or, if that was too large, several. */
	uint64_t record_number;
	int64_t record_ms;
	struct piece *pieces;
	struct piece whole; /* its body is in the storage */
	struct buf storage;
	size_t size_limit; /* learnt from a 413; 0: none */
	uint64_t size_limit_until_ns;

	uint64_t logged[SENDER_REASONS_KEPT]; /* hashes of the reasons for refusals */
	size_t logged_count;
	uint64_t logged_until_ns;
};

void sender_done(struct sender *sender);
/* Forgets the request in flight and the backoff. For when the client or the spool is replaced. */
void sender_reset(struct sender *sender);
/* Does what is due. Waits for more at most until `until_ns`, or until wake_fd is readable. */
void sender_step(struct sender *sender, int wake_fd, uint64_t until_ns);

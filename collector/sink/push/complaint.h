/* A sender's troubles in words, free of secrets and said once. */
#pragma once

#include "sink/push/sender.h"

/* These two are for a request that will be tried again: they set the figures' trouble. */
void complain_of_failure(struct sender *sender, int err, const struct error *error);
void complain_of_response(struct sender *sender, const struct http_response *response);
/* Logs why data was dropped, unless that reason was logged lately. */
void complain_of_refusal(struct sender *sender, enum push_loss loss,
			 const struct http_response *response);
/* The same for the message of an OTLP partial success, and for what the spool loses. */
void complain_of_partial(struct sender *sender, uint64_t rejected, const char *message);
void complain_of_spool_loss(struct sender *sender, enum spool_loss loss);

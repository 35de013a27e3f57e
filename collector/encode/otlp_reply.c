#include "encode/otlp_reply.h"

#include <otlp.pb-c.h>
#include <stdio.h>

void otlp_read_success(const char *body, size_t size, struct otlp_reply *reply)
{
	Otlp__Response *response = otlp__response__unpack(NULL, size, (const uint8_t *)body);
	const Otlp__PartialSuccess *partial = response ? response->partial_success : NULL;

	if (partial) {
		reply->rejected =
			partial->rejected_data_points > 0 ? partial->rejected_data_points : 0;
		snprintf(reply->message, sizeof(reply->message), "%s",
			 partial->error_message ?: "");
	}
	if (response)
		otlp__response__free_unpacked(response, NULL);
}

void otlp_read_failure(const char *body, size_t size, struct otlp_reply *reply)
{
	Otlp__Status *status = otlp__status__unpack(NULL, size, (const uint8_t *)body);

	if (!status)
		return;
	snprintf(reply->message, sizeof(reply->message), "%s", status->message ?: "");
	otlp__status__free_unpacked(status, NULL);
}

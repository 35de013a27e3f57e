/* What a backend's answer means for the request, and how long to wait before the next. No I/O. */
#pragma once

#include "encode/request.h"
#include "io/http_client.h"

enum verdict {
	VERDICT_DELIVERED,
	VERDICT_RETRY,
	VERDICT_RETRY_SLOWLY, /* somebody has to act first */
	VERDICT_SPLIT,
	VERDICT_REFUSED,
	VERDICT_TOO_OLD,
};

struct attempt {
	enum request_encoding encoding;
	int64_t age_ms;		      /* of the data */
	unsigned int internal_errors; /* how many answers in a row were 500, with this one */
};

enum verdict verdict_of(const struct http_response *response, const struct attempt *attempt);
/* `failures` counts those in a row, from 1. `chance` is a random number from 0 to 1. */
uint64_t retry_delay_ns(enum verdict verdict, unsigned int failures, uint64_t retry_after_s,
			uint64_t interval_ns, double chance);

#include "sink/push/verdict.h"

#include <string.h>

#include "base/clock.h"

/* What Prometheus and Mimir take without an out-of-order window. */
#define USUAL_AGE_LIMIT_MS (3600 * 1000LL)
#define INTERNAL_ERRORS_TO_GIVE_UP 3

#define BACKOFF_FIRST_NS (250 * NS_PER_MS)
#define BACKOFF_MAX_NS (30 * NS_PER_SECOND)
#define RETRY_AFTER_MAX_S 900

static bool says(const struct http_response *response, const char *words)
{
	return memmem(response->body, response->body_size, words, strlen(words));
}

static bool says_too_old(const struct http_response *response)
{
	return says(response, "out of bounds") || says(response, "too old sample") ||
	       says(response, "timestamp-too-old");
}

/*
 * Remote-Write wants every 5xx retried, but Prometheus answers 500 to some requests that it will
 * never take, and these would hold up all that follows. Those known by their words go at once; any
 * other goes when it is older than backends usually accept.
 */
static enum verdict verdict_of_internal_error(const struct http_response *response,
					      const struct attempt *attempt)
{
	if (says(response, "too old sample"))
		return VERDICT_TOO_OLD;
	if (says(response, "invalid sample") || says(response, "out of order sample"))
		return VERDICT_REFUSED;
	if (attempt->age_ms > USUAL_AGE_LIMIT_MS &&
	    attempt->internal_errors >= INTERNAL_ERRORS_TO_GIVE_UP)
		return VERDICT_TOO_OLD;
	return VERDICT_RETRY;
}

enum verdict verdict_of(const struct http_response *response, const struct attempt *attempt)
{
	int status = response->status;

	if (status / 100 == 2)
		return VERDICT_DELIVERED;
	if (status / 100 == 3 || status == 401 || status == 403 || status == 407)
		return VERDICT_RETRY_SLOWLY;
	if (status == 413)
		return VERDICT_SPLIT;
	if (status == 429 || (status >= 502 && status <= 504) || status < 200)
		return VERDICT_RETRY;
	if (status >= 500 && !encoding_is_otlp(attempt->encoding))
		return status == 500 ? verdict_of_internal_error(response, attempt) : VERDICT_RETRY;
	return says_too_old(response) ? VERDICT_TOO_OLD : VERDICT_REFUSED;
}

uint64_t retry_delay_ns(enum verdict verdict, unsigned int failures, uint64_t retry_after_s,
			uint64_t interval_ns, double chance)
{
	/* Who collects often wants the data soon. */
	uint64_t longest = MIN(MAX(3 * interval_ns, NS_PER_SECOND), BACKOFF_MAX_NS);
	uint64_t delay = verdict == VERDICT_RETRY_SLOWLY
				 ? 2 * longest
				 : MIN(BACKOFF_FIRST_NS << MIN(failures - 1, 16), longest);
	uint64_t asked = MIN(retry_after_s, RETRY_AFTER_MAX_S) * NS_PER_SECOND;

	/* The jitter comes on top of Retry-After, which every node is told alike. */
	return MAX(delay / 2, asked) + (uint64_t)(chance * (double)delay / 2);
}

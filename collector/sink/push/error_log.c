#include "sink/push/error_log.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "encode/otlp_reply.h"
#include "io/url.h"

/* One failure is routine. */
#define FAILURES_TO_COMPLAIN 2
#define REFUSALS_TO_COMPLAIN 3
/* Reasons go on to name the series and its time, which differ each time. */
#define REASON_LETTERS_COMPARED 32
#define REASONS_KEPT_NS (3600 * NS_PER_SECOND)

#define QUOTE_SIZE 320

struct quote {
	char text[QUOTE_SIZE + 3];
};

/* The start of a server's words, on one line, in quotes and after a space; or nothing. */
static const char *quote(const struct sender *sender, const char *words, struct quote *out)
{
	char line[QUOTE_SIZE];
	size_t length;

	snprintf(line, sizeof(line), "%s", words);
	http_client_redact(sender->settings->client, line);
	for (char *at = line; (at = strpbrk(at, "\r\n\t"));)
		*at = ' ';
	for (length = strlen(line); length > 0 && line[length - 1] == ' ';)
		line[--length] = '\0';
	snprintf(out->text, sizeof(out->text), length > 0 ? " \"%s\"" : "%s", line);
	return out->text;
}

static const char *quote_response(const struct sender *sender, const struct http_response *response,
				  struct quote *out)
{
	struct otlp_reply reply = {};

	if (encoding_is_otlp(sender->settings->encoding))
		otlp_read_failure(response->body, response->body_size, &reply);
	return quote(sender, reply.message[0] ? reply.message : response->body, out);
}

/* The text stays while the cause does: a problem is logged again when its text changes. */
static struct push_trouble *new_trouble(struct sender *sender, int code, const char *reason)
{
	struct push_trouble *trouble = &sender->stats->trouble;

	if (text_equal(trouble->reason, reason) && sender->trouble_code == code)
		return NULL;
	sender->trouble_code = code;
	trouble->reason = reason;
	return trouble;
}

static const char *failure_reason(int err)
{
	switch (-err) {
	case EPROTO:
		return "tls";
	case ENOKEY:
		return "credentials";
	case ETIMEDOUT:
		return "timeout";
	case EMFILE:
	case ENFILE:
		return "no_descriptors";
	case ENOMEM:
		return "no_memory";
	default:
		return "unreachable";
	}
}

void log_failure(struct sender *sender, int err, const struct error *error)
{
	struct push_trouble *trouble;

	log_debug("push: %s: %s", sender->settings->label, error->text);
	if (sender->policy.failures < FAILURES_TO_COMPLAIN && err != -ETIMEDOUT)
		return;
	trouble = new_trouble(sender, err, failure_reason(err));
	if (trouble)
		snprintf(trouble->text, sizeof(trouble->text),
			 "%.400s%s; keeping the data and retrying", error->text,
			 err == -EPROTO ? " (see tls.ca_file and tls.cert_file)" : "");
}

static void describe_redirect(struct push_trouble *trouble, const struct http_response *response)
{
	_cleanup_(url_done) struct url url = {};
	bool known = response->location && url_parse(response->location, &url) == 0;

	snprintf(trouble->text, sizeof(trouble->text),
		 "HTTP %d redirects to %.300s; redirects are not followed, so that credentials go "
		 "nowhere else: put the final URL in the configuration; keeping the data",
		 response->status, known ? url.shown : "another URL");
}

static const char *path_hint(const struct sender *sender)
{
	if (sender->settings->encoding == ENCODING_PYROSCOPE)
		return "check the URL, which is Pyroscope's address, such as "
		       "http://pyroscope:4040; ";
	if (sender->settings->encoding == ENCODING_REMOTE_WRITE)
		return "check the URL's path: Prometheus takes /api/v1/write when it runs with "
		       "--web.enable-remote-write-receiver; ";
	return "check the URL's path, which usually ends in /v1/metrics; ";
}

static const char *retry_hint(const struct sender *sender, int status, enum answer_kind kind)
{
	if (kind == ANSWER_DENIED)
		return "check the credentials; ";
	if (kind == ANSWER_TOO_FAR_AHEAD)
		return "the data is too far ahead of the backend's time: check the node's clock; ";
	if (kind != ANSWER_WRONG_ENDPOINT)
		return "";
	if (status == 404 || status == 405 || status / 100 == 2)
		return path_hint(sender);
	return "check the URL's scheme and path, and the tenant header; ";
}

static const char *retry_reason(int status, enum answer_kind kind)
{
	if (status / 100 == 3)
		return "redirect";
	if (kind == ANSWER_DENIED)
		return "unauthorized";
	if (kind == ANSWER_TOO_FAR_AHEAD)
		return "too_far_ahead";
	if (status == 429)
		return "throttled";
	return status >= 500 ? "server_error" : "wrong_endpoint";
}

void log_retry(struct sender *sender, const struct http_response *response, enum answer_kind kind)
{
	int status = response->status;
	struct push_trouble *trouble;
	struct quote words;

	log_debug("push: %s: HTTP %d", sender->settings->label, status);
	if (sender->policy.failures < FAILURES_TO_COMPLAIN && kind != ANSWER_DENIED &&
	    response->retry_after_s == 0)
		return;
	trouble = new_trouble(sender, status, retry_reason(status, kind));
	if (trouble && status / 100 == 3) {
		describe_redirect(trouble, response);
		http_client_redact(sender->settings->client, trouble->text);
	} else if (trouble) {
		snprintf(trouble->text, sizeof(trouble->text),
			 "HTTP %d%s; %skeeping the data and retrying", status,
			 quote_response(sender, response, &words),
			 retry_hint(sender, status, kind));
	}
}

static bool is_news(struct sender *sender, int status, const char *words)
{
	uint64_t hash = status, now_ns = clock_monotonic_ns();

	for (size_t letters = 0; *words && letters < REASON_LETTERS_COMPARED; words++) {
		if (isalpha((unsigned char)*words)) {
			hash = hash_u64(hash, (unsigned char)*words);
			letters++;
		}
	}
	if (now_ns > sender->logged_until_ns) {
		sender->logged_count = 0;
		sender->logged_until_ns = now_ns + REASONS_KEPT_NS;
	}
	for (size_t i = 0; i < sender->logged_count; i++)
		if (sender->logged[i] == hash)
			return false;
	if (sender->logged_count == SENDER_REASONS_KEPT)
		return false;
	sender->logged[sender->logged_count++] = hash;
	return true;
}

void log_refusal(struct sender *sender, const struct http_response *response, enum answer_kind kind,
		 enum push_loss loss)
{
	struct push_trouble *trouble;
	const char *hint = "";
	struct quote words;

	if (kind == ANSWER_TOO_OLD && loss != LOSS_TOO_OLD)
		hint = "; the data is fresh, so a clock is wrong: this node's, the backend's, or "
		       "that "
		       "of another sender, whose samples from the future the backend holds";
	if (is_news(sender, response->status, quote_response(sender, response, &words)))
		log_warning("push: %s: dropped a request%s: HTTP %d%s%s", sender->settings->label,
			    loss == LOSS_TOO_OLD ? " of old data" : "", response->status,
			    words.text, hint);
	if (sender->policy.refusals < REFUSALS_TO_COMPLAIN) {
		sender->stats->trouble.reason = NULL;
		return;
	}
	trouble = new_trouble(sender, response->status, "refused");
	if (trouble)
		snprintf(trouble->text, sizeof(trouble->text),
			 "refuses one request after another with HTTP %d, and their data is lost",
			 response->status);
}

void log_old_data(struct sender *sender, uint64_t samples, int64_t until_ms)
{
	time_t until_s = until_ms / 1000;
	char when[32] = "";
	struct tm parts;

	if (gmtime_r(&until_s, &parts))
		strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S", &parts);
	if (is_news(sender, -1, "old data"))
		log_warning("push: %s: dropped %" PRIu64 " more samples, up to %s UTC, which are "
			    "too old for the backend",
			    sender->settings->label, samples, when);
}

void log_partial_refusal(struct sender *sender, const struct http_response *response)
{
	struct quote words;

	if (is_news(sender, response->status, quote_response(sender, response, &words)))
		log_warning("push: %s: rejected part of a request: HTTP %d%s",
			    sender->settings->label, response->status, words.text);
}

void log_partial_success(struct sender *sender, uint64_t rejected, const char *message)
{
	struct quote words;

	if (is_news(sender, rejected > 0, quote(sender, message, &words)))
		log_warning("push: %s: %s%s", sender->settings->label,
			    rejected > 0 ? "rejected part of a request" : "warns", words.text);
}

void log_spool_loss(struct sender *sender, enum spool_loss loss)
{
	static const char *const texts[SPOOL_LOSS_COUNT] = {
		[SPOOL_LOSS_FULL] = "dropping the oldest unsent data, for which there is no room "
				    "(spool.max_size, and less in memory)",
		[SPOOL_LOSS_EXPIRED] = "dropping unsent data that is older than spool.max_age",
		[SPOOL_LOSS_DAMAGED] = "skipped a torn or damaged part of the spool",
	};

	if (is_news(sender, -1, texts[loss]))
		log_warning("push: %s: %s", sender->settings->label, texts[loss]);
}

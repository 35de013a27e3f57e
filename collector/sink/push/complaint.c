#include "sink/push/complaint.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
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
	struct push_trouble *trouble = &sender->figures->trouble;

	if (trouble->reason && sender->trouble_code == code)
		return NULL;
	sender->trouble_code = code;
	trouble->reason = reason;
	return trouble;
}

void complain_of_failure(struct sender *sender, int err, const struct error *error)
{
	const char *reason = err == -EPROTO	 ? "tls"
			     : err == -ENOKEY	 ? "credentials"
			     : err == -ETIMEDOUT ? "timeout"
						 : "unreachable";
	struct push_trouble *trouble;

	log_debug("push: %s: %s", sender->settings->label, error->text);
	if (sender->failures < FAILURES_TO_COMPLAIN && err != -ETIMEDOUT)
		return;
	trouble = new_trouble(sender, err, reason);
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

void complain_of_response(struct sender *sender, const struct http_response *response)
{
	int status = response->status;
	bool is_redirect = status / 100 == 3, is_denial = status / 100 == 4 && status != 429;
	const char *reason = is_redirect     ? "redirect"
			     : is_denial     ? "unauthorized"
			     : status == 429 ? "throttled"
					     : "server_error";
	struct push_trouble *trouble;
	struct quote words;

	log_debug("push: %s: HTTP %d", sender->settings->label, status);
	if (sender->failures < FAILURES_TO_COMPLAIN && !is_redirect && !is_denial &&
	    response->retry_after_s == 0)
		return;
	trouble = new_trouble(sender, status, reason);
	if (trouble && is_redirect) {
		describe_redirect(trouble, response);
		http_client_redact(sender->settings->client, trouble->text);
	} else if (trouble) {
		snprintf(trouble->text, sizeof(trouble->text),
			 "HTTP %d%s; %skeeping the data and retrying", status,
			 quote_response(sender, response, &words),
			 is_denial ? "check the credentials; " : "");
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

static const char *hint(const struct sender *sender, int status)
{
	if (status != 404 && status != 405)
		return "";
	if (sender->settings->encoding == ENCODING_PYROSCOPE)
		return "; check the URL, which is Pyroscope's address, such as "
		       "http://pyroscope:4040";
	return sender->settings->encoding == ENCODING_REMOTE_WRITE
		       ? "; check the URL's path: Prometheus takes /api/v1/write when it runs with "
			 "--web.enable-remote-write-receiver"
		       : "; check the URL's path, which usually ends in /v1/metrics";
}

void complain_of_refusal(struct sender *sender, enum push_loss loss,
			 const struct http_response *response)
{
	struct push_trouble *trouble;
	struct quote words;

	if (is_news(sender, response->status, quote_response(sender, response, &words)))
		log_warning("push: %s: dropped a request%s: HTTP %d%s%s", sender->settings->label,
			    loss == LOSS_TOO_OLD ? " of old data" : "", response->status,
			    words.text, hint(sender, response->status));
	if (sender->refusals < REFUSALS_TO_COMPLAIN) {
		sender->figures->trouble.reason = NULL;
		return;
	}
	trouble = new_trouble(sender, response->status, "refused");
	if (trouble)
		snprintf(trouble->text, sizeof(trouble->text),
			 "refuses one request after another with HTTP %d, and their data is lost",
			 response->status);
}

void complain_of_partial(struct sender *sender, uint64_t rejected, const char *message)
{
	struct quote words;

	if (is_news(sender, rejected > 0, quote(sender, message, &words)))
		log_warning("push: %s: %s%s", sender->settings->label,
			    rejected > 0 ? "rejected part of a request" : "warns", words.text);
}

void complain_of_spool_loss(struct sender *sender, enum spool_loss loss)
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

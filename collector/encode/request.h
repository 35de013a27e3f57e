/*
 * Batches as the bodies of push requests.
 *
 * Prometheus rolls back a whole request for one sample that is older than its series' newest, but
 * takes that newest sample again. So a request holds at most one sample of a series, which makes
 * it safe to send twice, and leading zeros get requests of their own, ahead of the values.
 */
#pragma once

#include "base/buf.h"
#include "encode/packed_labels.h"
#include "model/batch.h"

/* A request is closed once it has this many samples, or this many bytes before compression. */
#define REQUEST_SAMPLES_FULL 2000
#define REQUEST_BYTES_FULL (1024 * 1024UL)
/*
 * Sending a request costs more than encoding it in Remote-Write, so most nodes should need one. It
 * is closed a little earlier where that keeps a histogram's series together.
 */
#define REMOTE_WRITE_SAMPLES_FULL 5000
#define REMOTE_WRITE_BYTES_FULL (2 * REQUEST_BYTES_FULL)

/* These numbers are stored in the spool: never change or reuse one. */
enum request_encoding {
	ENCODING_REMOTE_WRITE = 1,
	ENCODING_OTLP_GZIP = 2,
	ENCODING_OTLP_PLAIN = 3,
	ENCODING_PYROSCOPE = 4,
};

static inline bool encoding_is_otlp(enum request_encoding encoding)
{
	return encoding == ENCODING_OTLP_GZIP || encoding == ENCODING_OTLP_PLAIN;
}

struct request {
	enum request_encoding encoding;
	uint32_t samples;
	const char *body;
	size_t size;
};

/* Where requests go. The request lasts until emit() returns. */
struct request_output {
	void (*emit)(const struct request *request, void *context);
	void *context;
};

struct encode_job {
	const struct batch *batch;
	enum request_encoding encoding;
	int64_t time_ms;	       /* of the samples; stands in for the batch's */
	int64_t previous_ms;	       /* of the batch before, or 0; zeros come after it */
	const struct labels *resource; /* OTLP: more attributes for every resource */
	struct request_output output;
};

/* Memory that is kept between batches; all zeros is a new one. */
struct encoder {
	struct buf plain;
	struct buf packed;
	struct label_cache labels; /* for Remote-Write */
	struct pool *pool;
	uint32_t samples; /* in the open request */
	uint64_t lost;	  /* samples of this batch for which there was no memory */
};

void encoder_done(struct encoder *encoder);
/* Emits the batch's requests in the order to send them. Returns how many samples it lost. */
uint64_t encode_requests(struct encoder *encoder, const struct encode_job *job);
/* Emits the two halves of a request. -E2BIG if it has none, -EBADMSG if it cannot be decoded. */
int request_split(const struct request *request, const struct request_output *output);

struct retiming {
	int64_t time_ms;     /* is added to each timestamp */
	int64_t earliest_ms; /* and the sum is raised to this */
	int64_t start_ms;    /* is added to each start time of OTLP */
};

/* Emits the request with other times. -EBADMSG if it cannot be decoded. */
int request_retime(const struct request *request, const struct retiming *retiming,
		   const struct request_output *output);
/*
 * Emits a request with nothing but a stale marker of a series of its own. The answer shows what a
 * backend does with a sample of that time, and no query finds a value. Not for profiles.
 */
int request_probe(enum request_encoding encoding, const char *node, const char *kind,
		  int64_t time_ms, const struct request_output *output);
/* The HTTP headers that go with a body, ending with NULL. NULL if the encoding is unknown. */
const char *const *request_headers(enum request_encoding encoding);

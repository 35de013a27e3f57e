/* What the encoders of the push protocols share with encode/request.c. */
#pragma once

#include "base/message.h"
#include "encode/request.h"

#define PROBE_NAME "cgmeter_agent_push_probe"

enum encode_pass {
	PASS_ZEROS,
	PASS_VALUES,
};

bool sample_in_pass(const struct sample *sample, enum encode_pass pass);
int64_t sample_time_ms(const struct encode_job *job, const struct sample *sample,
		       enum encode_pass pass);

/*
 * Adds a message of the request's type to the open request: protobuf joins the lists of messages
 * that follow each other. A message of NULL says that there was no memory for these samples.
 */
void encoder_add(struct encoder *encoder, const struct encode_job *job,
		 const ProtobufCMessage *message, uint32_t samples);

/* Both halves of a request, before compression. */
struct halves {
	struct buf plain[2];
	uint32_t samples[2];
};

/* These replace the times of a request that is not compressed, and append it to `out`. */
int remote_write_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out);
int otlp_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out);
int pyroscope_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out);

/* The labels are sorted, and come after __name__. */
void remote_write_probe(const struct label labels[2], int64_t time_ms, struct buf *out);
void otlp_probe(const struct label labels[2], int64_t time_ms, struct buf *out);

void remote_write_encode(struct encoder *encoder, const struct encode_job *job,
			 enum encode_pass pass);
int remote_write_split(const struct buf *plain, struct halves *halves);
void otlp_encode(struct encoder *encoder, const struct encode_job *job, enum encode_pass pass);
int pyroscope_split(const struct buf *plain, struct halves *halves);
int otlp_split(const struct buf *plain, struct halves *halves);

#include "encode/request.h"

#include "encode/compress.h"
#include "encode/protocol.h"

void encoder_done(struct encoder *encoder)
{
	buf_done(&encoder->plain);
	buf_done(&encoder->packed);
	label_cache_done(&encoder->labels);
	if (encoder->pool)
		pool_free(encoder->pool);
	*encoder = (struct encoder){};
}

bool sample_in_pass(const struct sample *sample, enum encode_pass pass)
{
	return pass == PASS_VALUES ||
	       (sample->is_new && !sample->is_stale && sample->metric->type != METRIC_GAUGE);
}

int64_t sample_time_ms(const struct encode_job *job, const struct sample *sample,
		       enum encode_pass pass)
{
	if (pass == PASS_VALUES)
		return job->time_ms;
	/* The batch before may hold the stale marker of this series' former life. */
	return MIN(MAX(sample->start_ms, job->previous_ms + 1), job->time_ms - 1);
}

static void emit(const struct request_output *output, enum request_encoding encoding,
		 const struct buf *body, uint32_t samples)
{
	output->emit(&(struct request){ encoding, samples, body->data, body->size },
		     output->context);
}

static void encoder_close_request(struct encoder *encoder, const struct encode_job *job)
{
	if (encoder->samples == 0)
		return;
	if (body_compress(job->encoding, &encoder->plain, &encoder->packed) < 0)
		encoder->lost += encoder->samples;
	else
		emit(&job->output, job->encoding, &encoder->packed, encoder->samples);
	buf_clear(&encoder->plain);
	encoder->samples = 0;
}

void encoder_add(struct encoder *encoder, const struct encode_job *job,
		 const ProtobufCMessage *message, uint32_t samples)
{
	if (!message) {
		encoder->lost += samples;
		return;
	}
	message_append(&encoder->plain, message);
	encoder->samples += samples;
	if (encoder->samples >= REQUEST_SAMPLES_FULL || encoder->plain.size >= REQUEST_BYTES_FULL)
		encoder_close_request(encoder, job);
}

uint64_t encode_requests(struct encoder *encoder, const struct encode_job *job)
{
	for (enum encode_pass pass = PASS_ZEROS; pass <= PASS_VALUES; pass++) {
		if (job->encoding == ENCODING_REMOTE_WRITE) {
			remote_write_encode(encoder, job, pass);
		} else {
			otlp_encode(encoder, job, pass);
			encoder_close_request(encoder, job);
		}
	}
	return TAKE(encoder->lost, 0);
}

static void halves_done(struct halves *halves)
{
	buf_done(&halves->plain[0]);
	buf_done(&halves->plain[1]);
}

int request_split(const struct request *request, const struct request_output *output)
{
	_cleanup_(buf_done) struct buf plain = {}, first = {}, second = {};
	_cleanup_(halves_done) struct halves halves = {};
	int err = body_expand(request, &plain);

	if (err == 0 && request->encoding == ENCODING_PYROSCOPE)
		err = pyroscope_split(&plain, &halves);
	else if (err == 0)
		err = request->encoding == ENCODING_REMOTE_WRITE
			      ? remote_write_split(&plain, &halves)
			      : otlp_split(&plain, &halves);
	err = err ?: body_compress(request->encoding, &halves.plain[0], &first);
	err = err ?: body_compress(request->encoding, &halves.plain[1], &second);
	if (err < 0)
		return err;
	emit(output, request->encoding, &first, halves.samples[0]);
	emit(output, request->encoding, &second, halves.samples[1]);
	return 0;
}

static int compress_and_emit(enum request_encoding encoding, const struct buf *plain,
			     uint32_t samples, const struct request_output *output)
{
	_cleanup_(buf_done) struct buf packed = {};
	int err = body_compress(encoding, plain, &packed);

	if (err == 0)
		emit(output, encoding, &packed, samples);
	return err;
}

int request_retime(const struct request *request, const struct retiming *retiming,
		   const struct request_output *output)
{
	_cleanup_(buf_done) struct buf plain = {}, changed = {};
	int err = body_expand(request, &plain);

	if (err < 0)
		return err;
	if (request->encoding == ENCODING_REMOTE_WRITE)
		err = remote_write_retime(&plain, retiming, &changed);
	else if (request->encoding == ENCODING_PYROSCOPE)
		err = pyroscope_retime(&plain, retiming, &changed);
	else
		err = otlp_retime(&plain, retiming, &changed);
	if (err < 0)
		return err;
	return compress_and_emit(request->encoding, &changed, request->samples, output);
}

int request_probe(enum request_encoding encoding, const char *node, const char *kind,
		  int64_t time_ms, const struct request_output *output)
{
	const struct label labels[] = { { "kind", kind }, { "node", node } };
	_cleanup_(buf_done) struct buf plain = {};

	if (encoding == ENCODING_REMOTE_WRITE)
		remote_write_probe(labels, time_ms, &plain);
	else
		otlp_probe(labels, time_ms, &plain);
	return compress_and_emit(encoding, &plain, 1, output);
}

const char *const *request_headers(enum request_encoding encoding)
{
#define AGENT "User-Agent: cgmeter/" CGMETER_VERSION
#define COMMON "Content-Type: application/x-protobuf", AGENT
	/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
	static const char *const headers[][5] = {
		[ENCODING_REMOTE_WRITE] = { COMMON, "Content-Encoding: snappy",
					    "X-Prometheus-Remote-Write-Version: 0.1.0" },
		[ENCODING_OTLP_GZIP] = { COMMON, "Content-Encoding: gzip" },
		[ENCODING_OTLP_PLAIN] = { COMMON, "Content-Encoding:" },
		[ENCODING_PYROSCOPE] = { "Content-Type: application/proto", AGENT,
					 "Connect-Protocol-Version: 1" },
	};
	/* NOLINTEND(bugprone-suspicious-missing-comma) */
#undef COMMON
#undef AGENT

	return encoding < ARRAY_SIZE(headers) && headers[encoding][0] ? headers[encoding] : NULL;
}

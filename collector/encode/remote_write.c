/*
 * Prometheus Remote-Write 1.0. Most of a request is the same few labels over and over, so each is
 * packed once, and a series is put together from packed parts: protobuf joins their lists.
 */
#include <endian.h>
#include <errno.h>
#include <remote_write.pb-c.h>
#include <string.h>

#include "base/hash.h"
#include "encode/protocol.h"

#define KNOWN_LABELS 1024
#define KNOWN_BYTES (64 * 1024UL)
/* Of WriteRequest.timeseries: field 1, with a length. */
#define SERIES_TAG 0x0a
#define SERIES_HEAD_MAX 11
/* A packed sample is two tags and a length, the value, and then its timestamp. */
#define VALUE_OFFSET 3
#define SAMPLE_BYTES_MAX 32

/* The NaN that tells Prometheus that a series has ended. */
static const uint64_t stale_marker = 0x7ff0000000000002ULL;

/* Where a label lies in the encoder's `labels`. Within a batch, its addresses identify it. */
struct packed_label {
	struct label label;
	uint32_t offset, size;
};

/* The last sample that was written. */
struct packed_sample {
	uint8_t bytes[SAMPLE_BYTES_MAX];
	uint32_t size;
	int64_t time_ms;
};

struct writer {
	struct encoder *encoder;
	const struct encode_job *job;
	enum encode_pass pass;
	const struct sample *sample;
	struct packed_sample last;
	struct packed_label known[KNOWN_LABELS];
};

static void forget_labels(struct writer *writer)
{
	memset(writer->known, 0, sizeof(writer->known));
	buf_clear(&writer->encoder->labels);
}

static bool holds_label(const struct packed_label *known, struct label label)
{
	return known->label.value == label.value && known->label.name == label.name;
}

static struct packed_label pack_label(struct writer *writer, struct label label)
{
	struct packed_label *known =
		&writer->known[hash_u64(0, (uintptr_t)label.value) % KNOWN_LABELS];
	struct buf *labels = &writer->encoder->labels;

	if (!holds_label(known, label)) {
		Prw__Label pair = PRW__LABEL__INIT, *list = &pair;
		Prw__TimeSeries part = PRW__TIME_SERIES__INIT;
		size_t offset = labels->size;

		pair.name = (char *)label.name;
		pair.value = (char *)label.value;
		part.n_labels = 1;
		part.labels = &list;
		message_append(labels, &part.base);
		*known = (struct packed_label){ label, offset, labels->size - offset };
	}
	return *known;
}

static void pack_sample(struct writer *writer, double value)
{
	int64_t time_ms = sample_time_ms(writer->job, writer->sample, writer->pass);
	struct packed_sample *last = &writer->last;
	uint64_t bits = 0;

	if (last->size == 0 || last->time_ms != time_ms) {
		Prw__Sample sample = PRW__SAMPLE__INIT, *list = &sample;
		Prw__TimeSeries part = PRW__TIME_SERIES__INIT;

		sample.timestamp = time_ms;
		part.n_samples = 1;
		part.samples = &list;
		*last = (struct packed_sample){ .time_ms = time_ms };
		last->size = prw__time_series__pack(&part, last->bytes);
	}
	if (writer->sample->is_stale)
		bits = stale_marker;
	else if (writer->pass == PASS_VALUES)
		memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	memcpy(last->bytes + VALUE_OFFSET, &bits, sizeof(bits));
}

static char *put_series_head(char *at, size_t size)
{
	*at++ = SERIES_TAG;
	for (; size >= 0x80; size >>= 7)
		*at++ = (char)(size | 0x80);
	*at++ = (char)size;
	return at;
}

static void add_point(const struct point *point, void *context)
{
	struct writer *writer = context;
	struct encoder *encoder = writer->encoder;
	struct packed_label labels[POINT_LABELS_MAX];
	char *start, *at;
	size_t size;

	if (encoder->labels.size > KNOWN_BYTES || encoder->labels.failed)
		forget_labels(writer);
	pack_sample(writer, point->value);
	size = writer->last.size;
	for (size_t i = 0; i < point->label_count; i++) {
		labels[i] = pack_label(writer, point->labels[i]);
		size += labels[i].size;
	}
	start = encoder->labels.failed ? NULL
				       : buf_reserve(&encoder->plain, SERIES_HEAD_MAX + size);
	if (!start) {
		encoder->lost++;
		return;
	}
	at = put_series_head(start, size);
	for (size_t i = 0; i < point->label_count; i++)
		at = mempcpy(at, encoder->labels.data + labels[i].offset, labels[i].size);
	at = mempcpy(at, writer->last.bytes, writer->last.size);
	buf_commit(&encoder->plain, at - start);
	if (++encoder->samples >= REMOTE_WRITE_SAMPLES_FULL ||
	    encoder->plain.size >= REMOTE_WRITE_BYTES_FULL)
		encoder_close_request(encoder, writer->job);
}

void remote_write_encode(struct encoder *encoder, const struct encode_job *job,
			 enum encode_pass pass)
{
	struct writer writer = { encoder, job, pass };

	if (pass == PASS_ZEROS && !job->batch->has_new_samples)
		return;
	buf_clear(&encoder->labels);
	batch_for_each(sample, job->batch) {
		writer.sample = sample;
		if (sample_in_pass(sample, pass))
			sample_expand(job->batch, sample, add_point, &writer);
	}
}

int remote_write_split(const struct buf *plain, struct halves *halves)
{
	Prw__WriteRequest *whole =
		prw__write_request__unpack(NULL, plain->size, (const uint8_t *)plain->data);
	size_t count, middle;

	if (!whole)
		return -EBADMSG;
	count = whole->n_timeseries;
	middle = count / 2;
	for (size_t i = 0; middle > 0 && i < 2; i++) {
		Prw__WriteRequest half = PRW__WRITE_REQUEST__INIT;

		half.timeseries = whole->timeseries + (i ? middle : 0);
		half.n_timeseries = halves->samples[i] = i ? count - middle : middle;
		message_append(&halves->plain[i], &half.base);
	}
	prw__write_request__free_unpacked(whole, NULL);
	return middle > 0 ? 0 : -E2BIG;
}

int remote_write_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out)
{
	Prw__WriteRequest *request =
		prw__write_request__unpack(NULL, plain->size, (const uint8_t *)plain->data);

	if (!request)
		return -EBADMSG;
	for (size_t i = 0; i < request->n_timeseries; i++) {
		for (size_t j = 0; j < request->timeseries[i]->n_samples; j++) {
			Prw__Sample *sample = request->timeseries[i]->samples[j];

			sample->timestamp =
				MAX(sample->timestamp + retiming->time_ms, retiming->earliest_ms);
		}
	}
	message_append(out, &request->base);
	prw__write_request__free_unpacked(request, NULL);
	return 0;
}

void remote_write_probe(const struct label labels[2], int64_t time_ms, struct buf *out)
{
	const struct label all[] = { { "__name__", PROBE_NAME }, labels[0], labels[1] };
	Prw__Label pairs[ARRAY_SIZE(all)], *pair_list[ARRAY_SIZE(all)];
	Prw__Sample sample = PRW__SAMPLE__INIT, *sample_list = &sample;
	Prw__TimeSeries series = PRW__TIME_SERIES__INIT, *series_list = &series;
	Prw__WriteRequest request = PRW__WRITE_REQUEST__INIT;

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		prw__label__init(&pairs[i]);
		pairs[i].name = (char *)all[i].name;
		pairs[i].value = (char *)all[i].value;
		pair_list[i] = &pairs[i];
	}
	sample.timestamp = time_ms;
	memcpy(&sample.value, &stale_marker, sizeof(sample.value));
	series.n_labels = ARRAY_SIZE(all);
	series.labels = pair_list;
	series.n_samples = 1;
	series.samples = &sample_list;
	request.n_timeseries = 1;
	request.timeseries = &series_list;
	message_append(out, &request.base);
}

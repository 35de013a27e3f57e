/*
 * Prometheus Remote-Write 1.0. Most of a request is the same few labels over and over. So a series
 * is put together from packed parts, as protobuf joins their lists, and a part that the request has
 * already becomes one of Snappy's references to earlier bytes.
 */
#include <endian.h>
#include <errno.h>
#include <remote_write.pb-c.h>
#include <string.h>

#include "base/varint.h"
#include "encode/protocol.h"
#include "encode/snappy_writer.h"

#define KNOWN_VALUES 1024
/* Of WriteRequest.timeseries: field 1, with a length. */
#define SERIES_TAG 0x0a
/* A packed sample is two tags and a length, the value, and then its timestamp. */
#define VALUE_OFFSET 3
#define VALUE_END (VALUE_OFFSET + sizeof(uint64_t))
#define SAMPLE_BYTES_MAX 32
/* Beside its labels: its head, and a sample's value and what stands before and after that. */
#define SERIES_PARTS 4

/* The NaN that tells Prometheus that a series has ended. */
static const uint64_t stale_marker = 0x7ff0000000000002ULL;

/* The last sample of its kind. */
struct known_sample {
	uint8_t bytes[SAMPLE_BYTES_MAX];
	uint32_t position, size; /* its position is 0 if the request has none */
	uint64_t bits;
	int64_t time_ms;
};

struct writer {
	struct encoder *encoder;
	const struct encode_job *job;
	enum encode_pass pass;
	const struct sample *sample;
	struct packed_labels *unit; /* the sample's, or NULL */
	struct snappy_writer snappy;
	struct {
		const struct packed_label *by_value[KNOWN_VALUES];
		struct known_sample samples[2]; /* a whole number, and another */
	} known;
};

static void pack_sample(struct known_sample *last, int64_t time_ms)
{
	Prw__Sample sample = PRW__SAMPLE__INIT, *list = &sample;
	Prw__TimeSeries part = PRW__TIME_SERIES__INIT;

	sample.timestamp = time_ms;
	part.n_samples = 1;
	part.samples = &list;
	*last = (struct known_sample){ .time_ms = time_ms };
	last->size = prw__time_series__pack(&part, last->bytes);
}

static uint64_t bits_of(const struct writer *writer, double value)
{
	uint64_t bits = 0;

	if (writer->sample->is_stale)
		bits = stale_marker;
	else if (writer->pass == PASS_VALUES)
		memcpy(&bits, &value, sizeof(bits));
	return bits;
}

/* Whole numbers have zeros in the value's first bytes, so those mostly repeat too. */
SNAPPY_INLINE void write_sample(struct snappy_writer *snappy, struct known_sample *last,
				uint64_t bits)
{
	uint64_t changed = TAKE(last->bits, bits) ^ bits;
	uint32_t from = TAKE(last->position, snappy->position), same;

	if (!from) {
		snappy_writer_literal(snappy, last->bytes, VALUE_OFFSET);
		snappy_writer_bytes(snappy, bits, sizeof(bits));
		snappy_writer_literal(snappy, last->bytes + VALUE_END, last->size - VALUE_END);
	} else if (!changed) {
		snappy_writer_copy(snappy, from, last->size);
	} else {
		same = __builtin_ctzll(changed) / 8;
		snappy_writer_copy(snappy, from, VALUE_OFFSET + same);
		snappy_writer_bytes(snappy, bits >> 8 * same, sizeof(bits) - same);
		snappy_writer_copy(snappy, from + VALUE_END, last->size - VALUE_END);
	}
	snappy_writer_flush(snappy);
}

static void close_request(struct writer *writer)
{
	struct request request = { ENCODING_REMOTE_WRITE, TAKE(writer->encoder->samples, 0) };

	if (request.samples > 0) {
		request.body = snappy_writer_finish(&writer->snappy, &request.size);
		writer->job->output.emit(&request, writer->job->output.context);
	}
}

/* The writer knows no label or sample yet. */
static void open_request(struct writer *writer)
{
	label_cache_open_request(&writer->encoder->labels);
	snappy_writer_start(&writer->snappy, &writer->encoder->packed);
}

static void next_request(struct writer *writer)
{
	close_request(writer);
	memset(&writer->known, 0, sizeof(writer->known));
	writer->unit = NULL;
	open_request(writer);
}

/*
 * Its text may be known all the same, from another set of labels, and so may its value under
 * another name: a culprit has the id of a unit.
 */
static struct snappy_writer write_new_label(struct writer *writer, struct snappy_writer snappy,
					    const struct packed_label *label)
{
	const struct packed_label *known =
		TAKE(writer->known.by_value[label->value_hash % KNOWN_VALUES], label);
	uint32_t same = 0;

	if (known && known->size == label->size && !memcmp(known->bytes, label->bytes, label->size))
		same = label->size;
	else if (known && known->value_size == label->value_size &&
		 !memcmp(known->bytes + known->size - known->value_size,
			 label->bytes + label->size - label->value_size, label->value_size))
		same = label->value_size;
	if (same < label->size)
		snappy_writer_literal(&snappy, label->bytes, label->size - same);
	if (same > 0)
		snappy_writer_copy(&snappy, known->position + known->size - same, same);
	return snappy;
}

SNAPPY_INLINE void write_label(struct writer *writer, struct snappy_writer *snappy,
			       struct packed_label *label)
{
	uint32_t from = TAKE(label->position, snappy->position);

	if (from)
		snappy_writer_copy(snappy, from, label->size);
	else
		*snappy = write_new_label(writer, *snappy, label);
}

/* Returns the own labels of the sample's next point. */
SNAPPY_INLINE struct packed_label *write_labels(struct writer *writer, struct snappy_writer *snappy,
						struct packed_label *own)
{
	struct packed_label *first = writer->unit->items, *next = first;
	const struct packed_label *end = first + writer->unit->count;

	do {
		while (next < first + own->follows)
			write_label(writer, snappy, next++);
		write_label(writer, snappy, own);
		next += own->replaces;
	} while (!own++->ends_point);
	while (next < end)
		write_label(writer, snappy, next++);
	return own;
}

/* If the last series that began with this label had the same size, one copy repeats both. */
SNAPPY_INLINE void write_head(struct snappy_writer *snappy, struct packed_label *own, uint32_t size)
{
	uint32_t last_size = TAKE(own->series_size, own->follows == 0 ? size : 0);
	uint8_t head[1 + VARINT32_BYTES_MAX] = { SERIES_TAG };
	uint32_t count = 1 + varint_put(head + 1, size);

	if (own->position && last_size == size)
		snappy_writer_copy(snappy, own->position - count, count);
	else
		snappy_writer_literal(snappy, head, count);
}

/* Returns the own labels of the sample's next point, or NULL without memory. */
static struct packed_label *write_point(struct writer *writer, struct packed_label *own,
					uint64_t bits, int64_t time_ms)
{
	struct snappy_writer snappy = writer->snappy;
	struct known_sample *last = &writer->known.samples[(uint32_t)bits != 0];
	const struct packed_label *item = own;
	size_t size = writer->unit->size;

	do
		size += item->size -
			(item->replaces ? writer->unit->items[item->follows].size : 0UL);
	while (!item++->ends_point);
	if (last->size == 0 || last->time_ms != time_ms)
		pack_sample(last, time_ms);
	size += last->size;
	if (!snappy_writer_reserve(&snappy, 2 * (item - own + writer->unit->count) + SERIES_PARTS,
				   1 + VARINT32_BYTES_MAX + size))
		return NULL;
	write_head(&snappy, own, size);
	own = write_labels(writer, &snappy, own);
	write_sample(&snappy, last, bits);
	writer->snappy = snappy;
	return own;
}

static void add_sample(struct writer *writer, const struct sample *sample)
{
	struct encoder *encoder = writer->encoder;
	double values[SAMPLE_POINTS_MAX];
	size_t count = sample_values(writer->job->batch, sample, values), written = 0;
	int64_t time_ms = sample_time_ms(writer->job, sample, writer->pass);
	struct packed_labels *set = NULL;
	struct packed_label *own;

	if (encoder->samples + count > REMOTE_WRITE_SAMPLES_FULL ||
	    writer->snappy.position >= REMOTE_WRITE_BYTES_FULL)
		next_request(writer);
	writer->sample = sample;
	if (!writer->unit || writer->unit->labels != sample->unit_labels)
		writer->unit = label_cache_unit(&encoder->labels, sample);
	if (writer->unit)
		set = label_cache_own(&encoder->labels, writer->job->batch, sample, writer->unit);
	own = set ? set->items : NULL;
	while (own && written < count &&
	       (own = write_point(writer, own, bits_of(writer, values[written]), time_ms)))
		written++;
	encoder->samples += written;
	encoder->lost += count - written;
	if (written < count)
		next_request(writer);
}

void remote_write_encode(struct encoder *encoder, const struct encode_job *job,
			 enum encode_pass pass)
{
	struct writer writer = { encoder, job, pass };
	uint64_t first_request;

	if (pass == PASS_ZEROS && !job->batch->has_new_samples)
		return;
	open_request(&writer);
	first_request = encoder->labels.request;
	batch_for_each(sample, job->batch)
		if (sample_in_pass(sample, pass))
			add_sample(&writer, sample);
	close_request(&writer);
	if (pass == PASS_VALUES)
		label_cache_prune(&encoder->labels, first_request);
}

int remote_write_split(const struct buf *plain, struct halves *halves)
{
	Prw__WriteRequest *whole;
	int err = message_unpack(&prw__write_request__descriptor, plain->data, plain->size, &whole);
	size_t count, middle;

	if (err < 0)
		return err;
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
	Prw__WriteRequest *request;
	int err =
		message_unpack(&prw__write_request__descriptor, plain->data, plain->size, &request);

	if (err < 0)
		return err;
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

/*
 * Prometheus Remote-Write 1.0. Most of a request is the same few labels over and over. So a series
 * is put together from packed parts, as protobuf joins their lists, and a part that the request has
 * already is not packed again: it becomes one of Snappy's references to earlier bytes.
 */
#include <endian.h>
#include <errno.h>
#include <remote_write.pb-c.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "encode/protocol.h"
#include "encode/snappy_writer.h"
#include "encode/varint.h"

#define KNOWN_SETS 512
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

/* Within a batch, a label's addresses identify it. */
struct known_label {
	struct label label;
	uint32_t position; /* of its last use in the request */
	uint32_t size;
};

/* A label of the series that is being written. */
struct part {
	struct known_label *place;
	uint32_t from, size; /* from 0 if it is new to the request */
};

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
	struct snappy_writer snappy;
	struct {
		struct known_label of_unit[POINT_LABELS_MAX];
		struct known_label others[KNOWN_SETS][2];
		struct known_label by_value[KNOWN_VALUES]; /* by its text */
		struct known_sample samples[2];		   /* a whole number, and another */
	} known;
};

static bool holds_label(const struct known_label *known, struct label label)
{
	return known->label.value == label.value && known->label.name == label.name;
}

/* The label's place, or else that of the one in its set which was not used for longer. */
static struct known_label *place_of(struct writer *writer, struct label label)
{
	struct known_label *set =
		writer->known.others[hash_u64(0, (uintptr_t)label.value) % KNOWN_SETS];
	struct known_label *place = &set[set[1].label.value == label.value];

	return holds_label(place, label) ? place : &set[set[1].position < set[0].position];
}

/* Returns its size. */
static uint32_t pack_label(struct label label, struct buf *out)
{
	Prw__Label pair = PRW__LABEL__INIT, *list = &pair;
	Prw__TimeSeries part = PRW__TIME_SERIES__INIT;
	size_t before = out->size;

	pair.name = (char *)label.name;
	pair.value = (char *)label.value;
	part.n_labels = 1;
	part.labels = &list;
	message_append(out, &part.base);
	return out->size - before;
}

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
static void write_sample(struct snappy_writer *snappy, struct known_sample *last, uint64_t bits)
{
	uint64_t changed = TAKE(last->bits, bits) ^ bits, stored = htole64(bits);
	uint32_t from = TAKE(last->position, snappy->position), same;

	memcpy(last->bytes + VALUE_OFFSET, &stored, sizeof(stored));
	if (!from) {
		snappy_writer_literal(snappy, last->bytes, last->size);
	} else if (!changed) {
		snappy_writer_copy(snappy, from, last->size);
	} else {
		same = VALUE_OFFSET + __builtin_ctzll(changed) / 8;
		snappy_writer_copy(snappy, from, same);
		snappy_writer_literal(snappy, last->bytes + same, VALUE_END - same);
		snappy_writer_copy(snappy, from + VALUE_END, last->size - VALUE_END);
	}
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
	buf_clear(&writer->encoder->labels);
	snappy_writer_start(&writer->snappy, &writer->encoder->packed);
}

static void next_request(struct writer *writer)
{
	close_request(writer);
	memset(&writer->known, 0, sizeof(writer->known));
	open_request(writer);
}

/* Finds a label of the next series, or packs it at the end of the encoder's `labels`. */
static struct part find_label(struct writer *writer, struct label label, struct known_label *place)
{
	uint32_t from = place->position;

	if (!holds_label(place, label)) {
		place->label = label;
		place->size = pack_label(label, &writer->encoder->labels);
		from = 0;
	}
	place->position = writer->snappy.position;
	return (struct part){ place, from, place->size };
}

/* Returns the size of the labels. Those of the unit come in their order, and need no search. */
static size_t find_labels(struct writer *writer, const struct point *point, struct part *parts)
{
	const struct labels *unit = writer->sample->unit_labels;
	size_t of_unit = 0, unit_count = labels_count(unit), size = 0;

	if (writer->encoder->labels.size > 0)
		buf_clear(&writer->encoder->labels);
	for (size_t i = 0; i < point->label_count; i++) {
		struct label label = point->labels[i];
		bool is_units = of_unit < unit_count && unit->items[of_unit].value == label.value;

		parts[i] = find_label(writer, label,
				      is_units ? &writer->known.of_unit[of_unit++]
					       : place_of(writer, label));
		size += parts[i].size;
	}
	return size;
}

/*
 * Its text may be known all the same, from another set of labels, and so may its value under
 * another name: a culprit has the id of a unit. The value is the end of a packed label.
 */
static void write_new_label(struct snappy_writer *snappy, struct known_label *by_value,
			    struct label label, const char *packed, uint32_t size)
{
	struct known_label *place = &by_value[hash_text(0, label.value) % KNOWN_VALUES];
	struct known_label known =
		TAKE(*place, ((struct known_label){ label, snappy->position, size }));
	uint32_t same = 0;

	if (text_equal(known.label.value, label.value))
		same = text_equal(known.label.name, label.name) ? size : strlen(label.value);
	if (same < size)
		snappy_writer_literal(snappy, packed, size - same);
	if (same > 0)
		snappy_writer_copy(snappy, known.position + known.size - same, same);
}

static void add_point(const struct point *point, void *context)
{
	struct writer *writer = context;
	struct encoder *encoder = writer->encoder;
	struct snappy_writer *snappy = &writer->snappy;
	int64_t time_ms = sample_time_ms(writer->job, writer->sample, writer->pass);
	uint64_t bits = bits_of(writer, point->value);
	struct known_sample *last = &writer->known.samples[(uint32_t)bits != 0];
	uint8_t head[1 + VARINT_BYTES_MAX] = { SERIES_TAG };
	struct part parts[POINT_LABELS_MAX];
	size_t count = point->label_count, size = find_labels(writer, point, parts);
	const char *packed = encoder->labels.data;

	if (last->size == 0 || last->time_ms != time_ms)
		pack_sample(last, time_ms);
	size += last->size;
	if (encoder->labels.failed ||
	    !snappy_writer_reserve(snappy, 2 * count + SERIES_PARTS, sizeof(head) + size)) {
		encoder->lost++;
		next_request(writer);
		return;
	}
	snappy_writer_literal(snappy, head, 1 + varint_put(head + 1, size));
	for (const struct part *part = parts; part < parts + count; part++) {
		part->place->position = snappy->position;
		if (part->from) {
			snappy_writer_copy(snappy, part->from, part->size);
		} else {
			write_new_label(snappy, writer->known.by_value, point->labels[part - parts],
					packed, part->size);
			packed += part->size;
		}
	}
	write_sample(snappy, last, bits);
	snappy_writer_commit(snappy);
	if (++encoder->samples >= REMOTE_WRITE_SAMPLES_FULL ||
	    snappy->position >= REMOTE_WRITE_BYTES_FULL)
		next_request(writer);
}

void remote_write_encode(struct encoder *encoder, const struct encode_job *job,
			 enum encode_pass pass)
{
	struct writer writer = { encoder, job, pass };

	if (pass == PASS_ZEROS && !job->batch->has_new_samples)
		return;
	open_request(&writer);
	batch_for_each(sample, job->batch) {
		writer.sample = sample;
		if (sample_in_pass(sample, pass))
			sample_expand(job->batch, sample, add_point, &writer);
	}
	close_request(&writer);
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

/* Prometheus Remote-Write 1.0. */
#include <errno.h>
#include <remote_write.pb-c.h>
#include <string.h>

#include "encode/protocol.h"

/* The NaN that tells Prometheus that a series has ended. */
static const uint64_t stale_marker = 0x7ff0000000000002ULL;

struct writer {
	struct encoder *encoder;
	const struct encode_job *job;
	enum encode_pass pass;
	const struct sample *sample;
};

static void add_point(const struct point *point, void *context)
{
	const struct writer *writer = context;
	Prw__Label labels[POINT_LABELS_MAX], *label_list[POINT_LABELS_MAX];
	Prw__Sample sample = PRW__SAMPLE__INIT, *sample_list = &sample;
	Prw__TimeSeries series = PRW__TIME_SERIES__INIT, *series_list = &series;
	Prw__WriteRequest request = PRW__WRITE_REQUEST__INIT;

	for (size_t i = 0; i < point->label_count; i++) {
		labels[i] = (Prw__Label)PRW__LABEL__INIT;
		labels[i].name = (char *)point->labels[i].name;
		labels[i].value = (char *)point->labels[i].value;
		label_list[i] = &labels[i];
	}
	sample.timestamp = sample_time_ms(writer->job, writer->sample, writer->pass);
	if (writer->sample->is_stale)
		memcpy(&sample.value, &stale_marker, sizeof(sample.value));
	else if (writer->pass == PASS_VALUES)
		sample.value = point->value;
	series.n_labels = point->label_count;
	series.labels = label_list;
	series.n_samples = 1;
	series.samples = &sample_list;
	request.n_timeseries = 1;
	request.timeseries = &series_list;
	encoder_add(writer->encoder, writer->job, &request.base, 1);
}

void remote_write_encode(struct encoder *encoder, const struct encode_job *job,
			 enum encode_pass pass)
{
	batch_for_each(sample, job->batch)
		if (sample_in_pass(sample, pass))
			sample_expand(job->batch, sample, add_point,
				      &(struct writer){ encoder, job, pass, sample });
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

#include "encode/pyroscope.h"

#include <errno.h>
#include <pprof.pb-c.h>
#include <pyroscope.pb-c.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "encode/compress.h"
#include "encode/pprof.h"
#include "encode/protocol.h"

/*
 * By default Pyroscope takes 16,000 samples and 4 MiB in a profile, and bursts of 2 MB, all before
 * compression. One more stack can add to a part or request that is just short of these.
 */
#define PART_STACKS_FULL 16000
#define PART_BYTES_FULL (512 * 1024UL)
#define REQUEST_PLAIN_FULL (512 * 1024UL)

struct pusher {
	const struct profile *profile;
	uint64_t start_ns;
	const struct request_output *output;
	struct buf request, packed;
	size_t plain_size;
	uint32_t series;
	uint64_t lost;
};

static void close_request(struct pusher *pusher)
{
	if (pusher->request.failed)
		pusher->lost += pusher->series;
	else if (pusher->series > 0)
		pusher->output->emit(&(struct request){ ENCODING_PYROSCOPE, pusher->series,
							pusher->request.data,
							pusher->request.size },
				     pusher->output->context);
	buf_clear(&pusher->request);
	pusher->plain_size = pusher->series = 0;
}

/* What Grafana lists a profile under. The replicas of a workload have the same. */
static const char *service_name(const struct labels *unit, char *out, size_t size)
{
	const char *namespace = labels_get(unit, "namespace");
	const char *name = labels_get(unit, "container") ?: labels_get(unit, "pod");

	if (!name)
		return labels_get(unit, "id");
	snprintf(out, size, "%s%s%s", namespace ?: "", namespace ? "/" : "", name);
	return out;
}

static void add_series(struct pusher *pusher, const struct labels *unit)
{
	Pyroscope__Label labels[POINT_LABELS_MAX + 2], *label_list[ARRAY_SIZE(labels)];
	Pyroscope__Sample sample = PYROSCOPE__SAMPLE__INIT, *sample_list = &sample;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT, *series_list = &series;
	Pyroscope__PushRequest request = PYROSCOPE__PUSH_REQUEST__INIT;
	const char *name = pusher->profile->type == PROFILE_OFF_CPU ? "off_cpu" : "process_cpu";
	struct label items[ARRAY_SIZE(labels)] = { { "__name__", name } };
	char service[1024];

	memcpy(items + 1, unit->items, unit->count * sizeof(items[0]));
	series.n_labels = unit->count + 1;
	if (!labels_get(unit, "service_name"))
		items[series.n_labels++] =
			(struct label){ "service_name",
					service_name(unit, service, sizeof(service)) };
	for (size_t i = 0; i < series.n_labels; i++) {
		labels[i] = (Pyroscope__Label)PYROSCOPE__LABEL__INIT;
		labels[i].name = (char *)items[i].name;
		labels[i].value = (char *)items[i].value;
		label_list[i] = &labels[i];
	}
	sample.raw_profile =
		(ProtobufCBinaryData){ pusher->packed.size, (uint8_t *)pusher->packed.data };
	series.labels = label_list;
	series.n_samples = 1;
	series.samples = &sample_list;
	request.n_series = 1;
	request.series = &series_list;
	message_append(&pusher->request, &request.base);
	pusher->series++;
}

static const struct labels *unit_of(const struct profile *profile, uint32_t stack)
{
	return profile_owners(profile)[profile_stacks(profile)[stack].owner].labels;
}

/* Takes stacks of the first one's unit from the list, and returns how many. */
static size_t add_part(struct pusher *pusher, const uint32_t *stacks, size_t count, uint32_t part)
{
	_cleanup_(pprof_done) struct pprof_writer writer = {};
	const struct profile *profile = pusher->profile;
	const struct labels *unit = unit_of(profile, stacks[0]);
	size_t taken = 0;

	/* Of two profiles with the same labels and time, queries take one for a replica. */
	pprof_start(&writer, profile, true, pusher->start_ns + part * NS_PER_MS);
	while (taken < MIN(count, PART_STACKS_FULL) && writer.out.size < PART_BYTES_FULL &&
	       labels_equal(unit_of(profile, stacks[taken]), unit))
		pprof_add(&writer, &profile_stacks(profile)[stacks[taken++]]);
	buf_clear(&pusher->packed);
	if (writer.out.failed || compress_gzip(&writer.out, &pusher->packed) < 0) {
		pusher->lost++;
		return taken;
	}
	add_series(pusher, unit);
	pusher->plain_size += writer.out.size;
	if (pusher->plain_size >= REQUEST_PLAIN_FULL)
		close_request(pusher);
	return taken;
}

static int compare_units(const void *left, const void *right, void *profile)
{
	uint64_t a = unit_of(profile, *(const uint32_t *)left)->hash;
	uint64_t b = unit_of(profile, *(const uint32_t *)right)->hash;

	return (a > b) - (a < b);
}

uint64_t pyroscope_encode(const struct profile *profile, uint64_t start_ns,
			  const struct request_output *output)
{
	_cleanup_free_ uint32_t *stacks =
		calloc(profile_count(profile, stacks) + 1, sizeof(*stacks));
	struct pusher pusher = { profile, start_ns, output };
	size_t count = 0;
	uint32_t part = 0;

	if (!stacks)
		return profile_count(profile, owners);
	for (size_t i = 0; i < profile_count(profile, stacks); i++)
		if (unit_of(profile, i))
			stacks[count++] = i;
	qsort_r(stacks, count, sizeof(*stacks), compare_units, (void *)profile);
	for (size_t at = 0; at < count; at += add_part(&pusher, stacks + at, count - at, part++))
		if (at > 0 && compare_units(&stacks[at - 1], &stacks[at], (void *)profile) != 0)
			part = 0;
	close_request(&pusher);
	buf_done(&pusher.request);
	buf_done(&pusher.packed);
	return pusher.lost;
}

/* Appends a request that holds this series alone. */
static void append_series(struct buf *out, Pyroscope__Series *series)
{
	Pyroscope__PushRequest one = PYROSCOPE__PUSH_REQUEST__INIT;

	one.n_series = 1;
	one.series = &series;
	message_append(out, &one.base);
}

int pyroscope_split(const struct buf *plain, struct halves *halves)
{
	Pyroscope__PushRequest *whole;
	int err = message_unpack(&pyroscope__push_request__descriptor, plain->data, plain->size,
				 &whole);
	size_t count;

	if (err < 0)
		return err;
	count = whole->n_series;
	for (size_t i = 0; i < count; i++) {
		size_t half = i >= count / 2;

		append_series(&halves->plain[half], whole->series[i]);
		halves->samples[half]++;
	}
	pyroscope__push_request__free_unpacked(whole, NULL);
	return count > 1 ? 0 : -E2BIG;
}

int pyroscope_select(const struct request *request, bool (*is_wanted)(size_t, const void *),
		     const void *context, const struct request_output *output)
{
	Pyroscope__PushRequest *whole;
	int err = message_unpack(&pyroscope__push_request__descriptor, request->body, request->size,
				 &whole);
	_cleanup_(buf_done) struct buf body = {};
	uint32_t count = 0;

	if (err < 0)
		return err;
	for (size_t i = 0; i < whole->n_series; i++) {
		if (is_wanted(i, context)) {
			append_series(&body, whole->series[i]);
			count++;
		}
	}
	pyroscope__push_request__free_unpacked(whole, NULL);
	if (body.failed)
		return -ENOMEM;
	if (count > 0)
		output->emit(&(struct request){ ENCODING_PYROSCOPE, count, body.data, body.size },
			     output->context);
	return 0;
}

static int retime_profile(const ProtobufCBinaryData *raw, int64_t by_ms, struct buf *out)
{
	_cleanup_(buf_done) struct buf plain = {};
	/* A profile is gzipped just as a body of that encoding is. */
	int err = body_expand(
		&(struct request){ ENCODING_OTLP_GZIP, 0, (const char *)raw->data, raw->len },
		&plain);
	Pprof__Profile *profile;

	if (err < 0)
		return err;
	err = message_unpack(&pprof__profile__descriptor, plain.data, plain.size, &profile);
	if (err < 0)
		return err;
	profile->time_nanos += by_ms * (int64_t)NS_PER_MS;
	buf_clear(&plain);
	message_append(&plain, &profile->base);
	pprof__profile__free_unpacked(profile, NULL);
	return plain.failed ? -ENOMEM : compress_gzip(&plain, out);
}

static int retime_series(Pyroscope__Series *series, int64_t by_ms, struct buf *out)
{
	_cleanup_(buf_done) struct buf packed = {};
	ProtobufCBinaryData *raw, old;
	int err;

	if (series->n_samples != 1)
		return -EBADMSG;
	raw = &series->samples[0]->raw_profile;
	err = retime_profile(raw, by_ms, &packed);
	if (err < 0)
		return err;
	old = *raw;
	*raw = (ProtobufCBinaryData){ packed.size, (uint8_t *)packed.data };
	append_series(out, series);
	*raw = old;
	return 0;
}

int pyroscope_retime(const struct buf *plain, const struct retiming *retiming, struct buf *out)
{
	Pyroscope__PushRequest *whole;
	int err = message_unpack(&pyroscope__push_request__descriptor, plain->data, plain->size,
				 &whole);

	if (err < 0)
		return err;
	for (size_t i = 0; err == 0 && i < whole->n_series; i++)
		err = retime_series(whole->series[i], retiming->time_ms, out);
	pyroscope__push_request__free_unpacked(whole, NULL);
	return err;
}

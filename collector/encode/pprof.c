/* Each item is written as a Profile of its own: protobuf joins messages that follow each other. */
#include "encode/pprof.h"

#include <errno.h>
#include <pprof.pb-c.h>

#include "base/clock.h"
#include "base/hash.h"
#include "encode/compress.h"
#include "encode/protocol.h"

#define LINES_MAX 32
/* Addresses are offsets in the file, so every mapping starts at 0 and covers any file. */
#define MAPPING_LIMIT (1ULL << 40)

enum item {
	ITEM_TEXT,
	ITEM_MAPPING,
	ITEM_FUNCTION,
	ITEM_LOCATION,
	ITEM_THREAD,
};

static uint64_t key_of(enum item item, uint64_t first, uint64_t second)
{
	return hash_u64(hash_u64(hash_u64(hash_seed(), item), first), second);
}

/* Gives an item its id, from 1 on. Returns whether it is new, and so has yet to be written. */
static bool assign(struct pprof_writer *writer, uint64_t key, uint64_t *count, uint64_t *ret)
{
	*ret = (uintptr_t)idmap_get(&writer->ids, key);
	if (*ret)
		return false;
	*ret = ++*count;
	writer->out.failed |= idmap_put(&writer->ids, key, (void *)(uintptr_t)*ret) < 0;
	return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define APPEND(writer, field, item)                           \
	do {                                                  \
		Pprof__Profile whole_ = PPROF__PROFILE__INIT; \
		typeof(*whole_.field) item_ = (item);         \
                                                              \
		whole_.n_##field = 1;                         \
		whole_.field = &item_;                        \
		message_append(&(writer)->out, &whole_.base); \
	} while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

static int64_t text_id(struct pprof_writer *writer, const char *text)
{
	uint64_t id = 0;

	if (text[0] &&
	    assign(writer, hash_text(key_of(ITEM_TEXT, 0, 0), text), &writer->texts, &id))
		APPEND(writer, string_table, (char *)text);
	return (int64_t)id;
}

static int64_t own_text_id(struct pprof_writer *writer, uint32_t text)
{
	return text_id(writer, profile_text(writer->profile, text));
}

static uint64_t mapping_id(struct pprof_writer *writer, const struct profile_location *location)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	if (!assign(writer, key_of(ITEM_MAPPING, location->binary, location->build_id),
		    &writer->mappings, &mapping.id))
		return mapping.id;
	mapping.memory_limit = MAPPING_LIMIT;
	mapping.filename = own_text_id(writer, location->binary);
	mapping.build_id = own_text_id(writer, location->build_id);
	/* Or pprof would look for the file on the reader's machine. */
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	APPEND(writer, mapping, &mapping);
	return mapping.id;
}

static uint64_t function_id(struct pprof_writer *writer, const struct profile_line *line)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	if (!assign(writer, key_of(ITEM_FUNCTION, line->function, line->file), &writer->functions,
		    &function.id))
		return function.id;
	function.name = own_text_id(writer, line->function);
	function.filename = own_text_id(writer, line->file);
	APPEND(writer, function, &function);
	return function.id;
}

static uint64_t location_id(struct pprof_writer *writer, uint64_t key,
			    const struct profile_location *from, const struct profile_line *lines)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line items[LINES_MAX], *list[LINES_MAX];

	if (!assign(writer, key, &writer->locations, &location.id))
		return location.id;
	location.mapping_id = mapping_id(writer, from);
	location.address = from->offset;
	location.line = list;
	location.n_line = MIN(from->line_count, LINES_MAX);
	for (size_t i = 0; i < location.n_line; i++) {
		list[i] = &items[i];
		items[i] = (Pprof__Line)PPROF__LINE__INIT;
		items[i].function_id = function_id(writer, &lines[i]);
		items[i].line = lines[i].number;
	}
	APPEND(writer, location, &location);
	return location.id;
}

static size_t list_locations(struct pprof_writer *writer, const struct profile_stack *stack,
			     uint64_t *ids)
{
	const struct profile *profile = writer->profile;
	size_t count = 0;

	for (; count < stack->depth; count++) {
		uint32_t number = profile_steps(profile)[stack->first_step + count];
		const struct profile_location *location = &profile_locations(profile)[number];

		ids[count] = location_id(writer, key_of(ITEM_LOCATION, number, 0), location,
					 &profile_lines(profile)[location->first_line]);
	}
	if (writer->is_bare && stack->thread_name)
		ids[count++] = location_id(writer, key_of(ITEM_THREAD, stack->thread_name, 0),
					   &(struct profile_location){ .line_count = 1 },
					   &(struct profile_line){ stack->thread_name });
	return count;
}

/* Without its count, a sample has only its weight. */
static bool lacks_count(const struct pprof_writer *writer)
{
	return writer->is_bare || writer->profile->type == PROFILE_OFF_CPU;
}

void pprof_add(struct pprof_writer *writer, const struct profile_stack *stack)
{
	static const char *const names[] = { "thread", "id", "namespace", "pod", "container" };
	const struct labels *unit = profile_owners(writer->profile)[stack->owner].labels;
	Pprof__Label labels[ARRAY_SIZE(names)], *label_list[ARRAY_SIZE(names)];
	int64_t values[] = { (int64_t)stack->count, (int64_t)stack->weight };
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	uint64_t ids[PROFILE_DEPTH_MAX + 1];

	sample.location_id = ids;
	sample.n_location_id = list_locations(writer, stack, ids);
	sample.value = values + lacks_count(writer);
	sample.n_value = ARRAY_SIZE(values) - lacks_count(writer);
	sample.label = label_list;
	for (size_t i = 0; !writer->is_bare && i < ARRAY_SIZE(names); i++) {
		const char *value = i == 0 ? profile_text(writer->profile, stack->thread_name)
					   : labels_get(unit, names[i]);

		if (!value || !value[0])
			continue;
		labels[i] = (Pprof__Label)PPROF__LABEL__INIT;
		labels[i].key = text_id(writer, names[i]);
		labels[i].str = text_id(writer, value);
		label_list[sample.n_label++] = &labels[i];
	}
	APPEND(writer, sample, &sample);
}

void pprof_start(struct pprof_writer *writer, const struct profile *profile, bool is_bare,
		 uint64_t time_ns)
{
	Pprof__ValueType count = PPROF__VALUE_TYPE__INIT, weight = PPROF__VALUE_TYPE__INIT;
	Pprof__ValueType *types[] = { &count, &weight };
	const char *time_name = profile->type == PROFILE_OFF_CPU ? "off_cpu" : "cpu";
	Pprof__Profile head = PPROF__PROFILE__INIT;

	*writer = (struct pprof_writer){ profile, is_bare };
	APPEND(writer, string_table, "");
	count.type = text_id(writer, "samples");
	count.unit = text_id(writer, "count");
	weight.type =
		profile->event ? own_text_id(writer, profile->event) : text_id(writer, time_name);
	weight.unit = text_id(writer, profile->event ? "count" : "nanoseconds");
	head.sample_type = types + lacks_count(writer);
	head.n_sample_type = ARRAY_SIZE(types) - lacks_count(writer);
	head.period_type = &weight;
	/* The kernel varies any other event's period to keep the frequency. */
	head.period = profile->event ? 1 : (int64_t)(NS_PER_SECOND / profile->frequency);
	head.time_nanos = (int64_t)time_ns;
	head.duration_nanos = (int64_t)profile->duration_ns;
	message_append(&writer->out, &head.base);
}

void pprof_done(struct pprof_writer *writer)
{
	buf_done(&writer->out);
	idmap_done(&writer->ids);
}

int pprof_encode(const struct profile *profile, struct buf *out)
{
	_cleanup_(pprof_done) struct pprof_writer writer = {};
	const struct profile_stack *stacks = profile_stacks(profile);

	pprof_start(&writer, profile, false, profile->start_ns);
	for (size_t i = 0; i < profile_count(profile, stacks); i++)
		if (profile_owners(profile)[stacks[i].owner].labels)
			pprof_add(&writer, &stacks[i]);
	return writer.out.failed ? -ENOMEM : compress_gzip(&writer.out, out);
}

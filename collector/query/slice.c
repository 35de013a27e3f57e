/*
 * A unit is packed as its usage, then its rows, each after a byte that tells its table. A struct is
 * packed as 64-bit words: a varint with a bit for each word that is not 0, then those as varints.
 * The word of a row's labels has their number in the slice.
 */
#include "query/slice.h"

#include <string.h>

#include "base/varint.h"

#define END_OF_ROWS FRAME_TABLES
#define WORDS(type) (sizeof(type) / sizeof(uint64_t))
#define WORD_OF(type, member) (offsetof(type, member) / sizeof(uint64_t))

union item {
	struct usage usage;
	struct row_link link;
	struct wait_row wait;
	struct site_row site;
	struct count_row count;
	struct event_row event;
	uint64_t words[32];
	struct labels *labels[32];
};

_Static_assert(sizeof(union item) == sizeof(uint64_t[32]), "every struct fits in the words");
_Static_assert(sizeof(struct labels *) == sizeof(uint64_t), "a pointer is one word");

static const struct {
	size_t words, labels_word;
} layouts[FRAME_TABLES] = {
	[FRAME_WAITS] = { WORDS(struct wait_row), WORD_OF(struct wait_row, site) },
	[FRAME_SITES] = { WORDS(struct site_row), WORD_OF(struct site_row, site) },
	[FRAME_COUNTS] = { WORDS(struct count_row), WORD_OF(struct count_row, labels) },
	[FRAME_EVENTS] = { WORDS(struct event_row), WORD_OF(struct event_row, detail) },
};

struct slice_unit {
	uint64_t key;
	struct labels *labels, *info;
	size_t offset; /* in the data */
	enum unit_kind kind;
	uint32_t unmeasured;
};

struct slice {
	atomic_uint references;
	struct frame *coverage;
	ARRAY(struct slice_unit) units; /* numbered as in the frame */
	struct idmap unit_index;	/* from a key to the unit */
	ARRAY(struct labels *) row_labels;
	uint8_t *data;
	size_t data_size;
};

struct packer {
	struct slice *slice;
	struct slices *slices;
	struct idmap label_numbers; /* from an address to its place in row_labels + 1 */
	bool failed;
};

static void slice_unref(struct slice *slice)
{
	if (!slice || --slice->references > 0)
		return;
	array_for_each(unit, &slice->units) {
		labels_unref(unit->labels);
		labels_unref(unit->info);
	}
	array_for_each(labels, &slice->row_labels)
		labels_unref(*labels);
	frame_unref(slice->coverage);
	free(slice->units.items);
	free(slice->row_labels.items);
	idmap_done(&slice->unit_index);
	free(slice->data);
	free(slice);
}

DEFINE_CLEANUP(struct slice *, slice_unref)

const struct frame *slice_coverage(const struct slice *slice)
{
	return slice->coverage;
}

size_t slice_size(const struct slice *slice)
{
	return sizeof(*slice) + frame_size(slice->coverage) + slice->data_size +
	       slice->units.capacity * sizeof(*slice->units.items) +
	       slice->unit_index.capacity * sizeof(struct idmap_slot);
}

/* A reference on equal labels that an earlier slice has, or else on these. */
static struct labels *share_labels(struct idmap *shared, struct labels *labels)
{
	struct labels *known = labels ? idmap_get(shared, labels->hash) : NULL;

	if (labels && !known && idmap_put(shared, labels->hash, labels) == 0)
		labels_ref(labels);
	return labels_ref(known && labels_equal(known, labels) ? known : labels);
}

static uintptr_t number_labels(struct packer *packer, struct labels *labels)
{
	uintptr_t number = (uintptr_t)idmap_get(&packer->label_numbers, (uintptr_t)labels);
	struct labels **slot;

	if (!labels || number > 0)
		return number;
	slot = array_append(&packer->slice->row_labels);
	if (slot)
		*slot = share_labels(&packer->slices->labels, labels);
	number = packer->slice->row_labels.count;
	packer->failed |=
		!slot || idmap_put(&packer->label_numbers, (uintptr_t)labels, (void *)number) < 0;
	return number;
}

static void put_words(struct buf *out, const union item *item, size_t count)
{
	uint8_t *room = (uint8_t *)buf_reserve(out, (1 + count) * VARINT64_BYTES_MAX);
	uint64_t present = 0;
	size_t size;

	if (!room)
		return;
	for (size_t i = 0; i < count; i++)
		present |= (uint64_t)(item->words[i] != 0) << i;
	size = varint_put(room, present);
	for (; present; present &= present - 1)
		size += varint_put(room + size, item->words[__builtin_ctzll(present)]);
	buf_commit(out, size);
}

static void take_words(const uint8_t **at, union item *item, size_t count)
{
	memset(item, 0, count * sizeof(uint64_t));
	for (uint64_t present = varint_take(at); present; present &= present - 1)
		item->words[__builtin_ctzll(present)] = varint_take(at);
}

static void pack_row(struct packer *packer, uint8_t table, const void *row)
{
	size_t labels_word = layouts[table].labels_word;
	union item item;

	memcpy(&item, row, layouts[table].words * sizeof(uint64_t));
	item.link = (struct row_link){};
	item.words[labels_word] = number_labels(packer, item.labels[labels_word]);
	buf_add(&packer->slices->scratch, &table, 1);
	put_words(&packer->slices->scratch, &item, layouts[table].words);
}

/* The slice must have room for it, as its index has the units' addresses. */
static void pack_unit(struct packer *packer, const struct frame *frame,
		      const struct frame_unit *unit)
{
	struct slice *slice = packer->slice;
	struct slice_unit *packed = &slice->units.items[slice->units.count++];
	struct buf *out = &packer->slices->scratch;

	*packed = (struct slice_unit){
		.key = unit->key,
		.labels = share_labels(&packer->slices->labels, unit->labels),
		.info = share_labels(&packer->slices->labels, unit->info),
		.offset = out->size,
		.kind = unit->kind,
		.unmeasured = unit->unmeasured,
	};
	packer->failed |= idmap_put(&slice->unit_index, unit->key, packed) < 0;
	put_words(out, &(union item){ unit->usage }, WORDS(struct usage));
	frame_for_each_wait(row, frame, unit)
		pack_row(packer, FRAME_WAITS, row);
	frame_for_each_event(row, frame, unit)
		pack_row(packer, FRAME_EVENTS, row);
	if (!packer->slices->drops_details) {
		frame_for_each_site(row, frame, unit)
			pack_row(packer, FRAME_SITES, row);
		frame_for_each_count(row, frame, unit)
			pack_row(packer, FRAME_COUNTS, row);
	}
	buf_add(out, &(uint8_t){ END_OF_ROWS }, 1);
}

static struct frame *copy_coverage(const struct frame *frame)
{
	struct frame *copy = frame_new();

	if (!copy)
		return NULL;
	frame_add_coverage(copy, frame);
	copy->prorated_ns = frame->prorated_ns;
	return copy;
}

static struct slice *slice_pack(const struct frame *frame, struct slices *slices)
{
	_cleanup_(slice_unrefp) struct slice *slice = calloc(1, sizeof(*slice));
	struct packer packer = { slice, slices };

	if (!slice)
		return NULL;
	slice->references = 1;
	slice->coverage = copy_coverage(frame);
	if (frame->failed || !slice->coverage ||
	    !array_reserve(&slice->units, frame->units.count) ||
	    idmap_reserve(&slice->unit_index, frame->units.count) < 0)
		return NULL;
	buf_clear(&slices->scratch);
	array_for_each(unit, &frame->units)
		pack_unit(&packer, frame, unit);
	idmap_done(&packer.label_numbers);
	slice->data_size = slices->scratch.size;
	slice->data = malloc(slice->data_size + 1);
	if (packer.failed || slices->scratch.failed || !slice->data)
		return NULL;
	memcpy(slice->data, slices->scratch.data ?: "", slice->data_size);
	return TAKE_PTR(slice);
}

static uint32_t add_unit(struct frame *frame, const struct slice_unit *unit,
			 const struct usage *usage)
{
	return frame_add_unit(frame, &(struct frame_unit){ unit->key, unit->kind, unit->labels,
							   unit->info, unit->unmeasured, *usage });
}

static uint32_t add_culprit(struct frame *frame, const struct slice_unit *unit)
{
	uint32_t number = frame_find_unit(frame, unit->key);

	return number != FRAME_NONE ? number : add_unit(frame, unit, &(struct usage){});
}

static void unpack_unit(const struct slice *slice, const struct slice_unit *unit,
			struct frame *frame)
{
	const uint8_t *at = slice->data + unit->offset;
	union item item;
	uint32_t number;

	take_words(&at, &item, WORDS(struct usage));
	number = add_unit(frame, unit, &item.usage);
	for (uint8_t table = *at++; table != END_OF_ROWS; table = *at++) {
		size_t word = layouts[table].labels_word;

		take_words(&at, &item, layouts[table].words);
		item.link.unit = number;
		item.labels[word] =
			item.words[word] ? slice->row_labels.items[item.words[word] - 1] : NULL;
		if (table == FRAME_WAITS && item.wait.culprit != FRAME_NONE)
			item.wait.culprit =
				add_culprit(frame, &slice->units.items[item.wait.culprit]);
		if (table == FRAME_WAITS)
			frame_add_wait(frame, &item.wait);
		else if (table == FRAME_SITES)
			frame_add_site(frame, &item.site);
		else if (table == FRAME_COUNTS)
			frame_add_count(frame, &item.count);
		else
			frame_add_event(frame, &item.event);
	}
}

struct frame *slice_unpack(const struct slice *slice, const struct unit_set *units)
{
	_cleanup_(frame_unrefp) struct frame *frame = copy_coverage(slice->coverage);

	if (!frame)
		return NULL;
	frame_expect_distinct_rows(frame, (uint32_t[FRAME_TABLES]){});
	for (size_t i = 0; i < (units ? units->count : slice->units.count); i++) {
		const struct slice_unit *unit =
			units ? idmap_get(&slice->unit_index, unit_set_at(units, i)->key)
			      : &slice->units.items[i];

		if (unit)
			unpack_unit(slice, unit, frame);
	}
	frame_drop_row_index(frame);
	return frame->failed ? NULL : TAKE_PTR(frame);
}

int slices_add(struct slices *slices, struct slice *slice)
{
	struct slice **slot = array_append(&slices->list);

	if (!slot)
		return -ENOMEM;
	slice->references++;
	*slot = slice;
	return 0;
}

int slices_add_frame(struct frame *frame, void *context)
{
	struct slices *slices = context;
	_cleanup_(slice_unrefp) struct slice *slice = slice_pack(frame, slices);

	return slice ? slices_add(slices, slice) : -ENOMEM;
}

void slices_drop_oldest(struct slices *slices)
{
	slice_unref(slices->list.items[0]);
	memmove(slices->list.items, slices->list.items + 1,
		--slices->list.count * sizeof(struct slice *));
	idmap_prune(&slices->labels, labels_drop_if_unused, NULL);
}

void slices_done(struct slices *slices)
{
	struct labels *labels;

	array_for_each(slice, &slices->list)
		slice_unref(*slice);
	idmap_for_each(labels, &slices->labels)
		labels_unref(labels);
	free(slices->list.items);
	idmap_done(&slices->labels);
	buf_done(&slices->scratch);
	*slices = (struct slices){};
}

int frame_list_add(struct frame_list *list, struct frame *frame)
{
	struct frame **slot = array_append(&list->frames);

	if (!slot)
		return -ENOMEM;
	*slot = frame_ref(frame);
	return 0;
}

int frame_list_unpack(struct frame_list *list, struct slice *const *slices, size_t count,
		      const struct unit_set *units)
{
	for (size_t at = 0; at < count; at++) {
		_cleanup_(frame_unrefp) struct frame *frame = slice_unpack(slices[at], units);

		if (!frame || frame_list_add(list, frame) < 0)
			return -ENOMEM;
	}
	return 0;
}

void frame_list_done(struct frame_list *list)
{
	array_for_each(frame, &list->frames)
		frame_unref(*frame);
	free(list->frames.items);
	*list = (struct frame_list){};
}

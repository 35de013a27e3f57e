#include "model/labels.h"

#include "base/hash.h"
#include "base/text.h"

static bool has_value(const struct label *label)
{
	return label->value && label->value[0];
}

static const char *store(char **space, const char *text)
{
	char *copy = *space;

	*space += text_to_utf8(copy, text) + 1;
	return copy;
}

static void insert_sorted(struct labels *labels, struct label label)
{
	uint32_t at = 0;

	while (at < labels->count && strcmp(labels->items[at].name, label.name) < 0)
		at++;
	if (at == labels->count || strcmp(labels->items[at].name, label.name) != 0) {
		memmove(&labels->items[at + 1], &labels->items[at],
			(labels->count - at) * sizeof(label));
		labels->count++;
	}
	labels->items[at] = label;
}

struct labels *labels_new(const struct label *items, size_t count)
{
	size_t slots = 0, text_size = 0;
	struct labels *labels;
	char *space;

	for (size_t i = 0; i < count; i++) {
		if (!has_value(&items[i]))
			continue;
		slots++;
		text_size +=
			text_to_utf8(NULL, items[i].name) + text_to_utf8(NULL, items[i].value) + 2;
	}
	labels = malloc(sizeof(*labels) + slots * sizeof(*items) + text_size);
	if (!labels)
		return NULL;
	*labels = (struct labels){ .references = 1, .hash = hash_seed() };
	space = (char *)&labels->items[slots];
	for (size_t i = 0; i < count; i++) {
		struct label copy;

		if (!has_value(&items[i]))
			continue;
		copy.name = store(&space, items[i].name);
		copy.value = store(&space, items[i].value);
		insert_sorted(labels, copy);
	}
	for (size_t i = 0; i < labels->count; i++)
		labels->hash = hash_text(hash_text(labels->hash, labels->items[i].name),
					 labels->items[i].value);
	return labels;
}

struct labels *labels_ref(struct labels *labels)
{
	if (labels)
		atomic_fetch_add_explicit(&labels->references, 1, memory_order_relaxed);
	return labels;
}

void labels_unref(struct labels *labels)
{
	if (labels && atomic_fetch_sub_explicit(&labels->references, 1, memory_order_acq_rel) == 1)
		free(labels);
}

bool labels_drop_if_unused(void *value, _unused_ void *context)
{
	struct labels *labels = value;

	if (atomic_load(&labels->references) > 1)
		return false;
	labels_unref(labels);
	return true;
}

const char *labels_get(const struct labels *labels, const char *name)
{
	for (size_t i = 0; i < labels_count(labels); i++)
		if (labels->items[i].name[0] == name[0] && strcmp(labels->items[i].name, name) == 0)
			return labels->items[i].value;
	return NULL;
}

bool labels_equal(const struct labels *a, const struct labels *b)
{
	if (a == b)
		return true;
	if (labels_count(a) != labels_count(b))
		return false;
	for (size_t i = 0; i < labels_count(a); i++)
		if (strcmp(a->items[i].name, b->items[i].name) != 0 ||
		    strcmp(a->items[i].value, b->items[i].value) != 0)
			return false;
	return true;
}

#include "discovery/names/pod_table.h"

#include <errno.h>

#include "base/hash.h"
#include "base/text.h"

struct entry {
	struct pod *pod;
	uint64_t listing;   /* the last one that it was seen in or after */
	uint64_t forget_ns; /* 0 while the pod exists */
};

static uint64_t key_of(const char *uid)
{
	return hash_text(hash_seed(), uid);
}

static void entry_free(struct entry *entry)
{
	pod_unref(entry->pod);
	free(entry);
}

void pod_table_done(struct pod_table *table)
{
	struct entry *entry;

	idmap_for_each(entry, &table->entries)
		entry_free(entry);
	idmap_done(&table->entries);
}

static int put_locked(struct pod_table *table, struct pod *pod, uint64_t forget_ns)
{
	struct entry *entry = idmap_get(&table->entries, key_of(pod->uid));

	if (!entry) {
		_cleanup_free_ struct entry *added = NULL;

		if (table->entries.count >= POD_TABLE_MAX)
			return -ENOSPC;
		added = calloc(1, sizeof(*added));
		if (!added || idmap_put(&table->entries, key_of(pod->uid), added) < 0)
			return -ENOMEM;
		entry = TAKE_PTR(added);
	} else if (!entry->forget_ns && !text_equal(entry->pod->namespace, pod->namespace)) {
		/* It claims to mirror a static pod that already has its mirror. */
		return 0;
	}
	entry->listing = table->listing;
	entry->forget_ns = forget_ns;
	if (entry->pod && entry->pod->fingerprint == pod->fingerprint)
		return 0;
	pod_unref(entry->pod);
	entry->pod = pod_ref(pod);
	return 1;
}

int pod_table_put(struct pod_table *table, struct pod *pod, bool is_deleted, uint64_t now_ns)
{
	int result;

	pthread_mutex_lock(&table->lock);
	result = put_locked(table, pod, is_deleted ? now_ns + POD_TABLE_MEMORY_NS : 0);
	pthread_mutex_unlock(&table->lock);
	return result;
}

void pod_table_begin_listing(struct pod_table *table)
{
	pthread_mutex_lock(&table->lock);
	table->listing++;
	pthread_mutex_unlock(&table->lock);
}

void pod_table_end_listing(struct pod_table *table, uint64_t now_ns)
{
	struct entry *entry;

	pthread_mutex_lock(&table->lock);
	idmap_for_each(entry, &table->entries)
		if (entry->listing != table->listing && !entry->forget_ns)
			entry->forget_ns = now_ns + POD_TABLE_MEMORY_NS;
	pthread_mutex_unlock(&table->lock);
}

struct pod *pod_table_get(struct pod_table *table, const char *uid)
{
	const struct entry *entry;
	struct pod *pod;

	pthread_mutex_lock(&table->lock);
	entry = idmap_get(&table->entries, key_of(uid));
	pod = entry && text_equal(entry->pod->uid, uid) ? pod_ref(entry->pod) : NULL;
	pthread_mutex_unlock(&table->lock);
	return pod;
}

static bool drop_expired(void *value, void *now_ns)
{
	struct entry *entry = value;

	if (!entry->forget_ns || entry->forget_ns > *(uint64_t *)now_ns)
		return false;
	entry_free(entry);
	return true;
}

size_t pod_table_expire(struct pod_table *table, uint64_t now_ns)
{
	const struct entry *entry;
	size_t count = 0;

	pthread_mutex_lock(&table->lock);
	idmap_prune(&table->entries, drop_expired, &now_ns);
	idmap_for_each(entry, &table->entries)
		count += !entry->forget_ns;
	pthread_mutex_unlock(&table->lock);
	return count;
}

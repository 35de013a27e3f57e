/*
 * This node's pods. The watch's thread writes and the collecting thread reads; the lock is never
 * held across I/O or parsing. A pod that is gone is remembered for a while, because its containers
 * may still be waiting for their names.
 */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "base/idmap.h"
#include "discovery/names/pod.h"

#define POD_TABLE_MAX 16384
#define POD_TABLE_MEMORY_NS (60 * NS_PER_SECOND)

/* Start one as POD_TABLE_INIT. */
struct pod_table {
	pthread_mutex_t lock;
	struct idmap entries;
	uint64_t listing;
};

#define POD_TABLE_INIT ((struct pod_table){ .lock = PTHREAD_MUTEX_INITIALIZER })

void pod_table_done(struct pod_table *table);
/* Takes a reference. Returns 1 if that changed anything, else 0; -ENOSPC if the table is full. */
int pod_table_put(struct pod_table *table, struct pod *pod, bool is_deleted, uint64_t now_ns);
/* Pods that are not put between these two calls count as deleted. */
void pod_table_begin_listing(struct pod_table *table);
void pod_table_end_listing(struct pod_table *table, uint64_t now_ns);
/* A new reference, or NULL. */
struct pod *pod_table_get(struct pod_table *table, const char *uid);
/* Forgets the pods that went long ago. Returns the number of those that still exist. */
size_t pod_table_expire(struct pod_table *table, uint64_t now_ns);

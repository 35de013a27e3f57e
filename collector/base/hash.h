/* Hashes for tables in memory. They are not stable between runs and must not be stored. */
#pragma once

#include <stdint.h>

#define HASH_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* A start value that tenants cannot guess, so that they cannot choose names that collide. */
uint64_t hash_seed(void);
/* Folds text, and the fact that it ends there, into a hash. NULL counts as empty. */
uint64_t hash_text(uint64_t hash, const char *text);

static inline uint64_t hash_u64(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * HASH_GOLDEN_RATIO;
	return hash ^ (hash >> 32);
}

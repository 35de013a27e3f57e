#include "base/hash.h"

#include <string.h>
#include <sys/auxv.h>

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	uint64_t random[2];

	memcpy(random, (const void *)getauxval(AT_RANDOM), sizeof(random));
	seed = hash_u64(hash_u64(0, random[0]), random[1]);
}

uint64_t hash_seed(void)
{
	return seed;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = hash_u64(hash, (unsigned char)*text);
	return hash_u64(hash, 0x100);
}

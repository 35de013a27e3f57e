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

/* With only the low half of the product, two chosen words would collide under every seed. */
static uint64_t fold(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * HASH_GOLDEN_RATIO;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	size_t length = text ? strlen(text) : 0, at = 0;
	uint64_t word;

	for (; length - at >= sizeof(word); at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		hash = fold(hash, word);
	}
	for (word = 0; at < length; at++)
		word = word << 8 | (unsigned char)text[at];
	return hash_u64(fold(hash, word), length);
}

/*
 * The ordering queue with its entries in chunks, against the same queue with one malloc() for each.
 * The linker puts the two functions below between the queue and its store.
 */
#include <stdio.h>

#include "base/clock.h"
#include "base/macros.h"
#include "profile/order.h"

#define CPUS 64
#define PER_ROUND 10 /* records of each CPU */
#define REPEATS 9

void *__real_store_take(struct store *store, size_t size, size_t size_max);
void *__wrap_store_take(struct store *store, size_t size, size_t size_max);
void __real_store_give_back(struct store *store, void *entry);
void __wrap_store_give_back(struct store *store, void *entry);

static bool uses_malloc;

void *__wrap_store_take(struct store *store, size_t size, size_t size_max)
{
	return uses_malloc ? malloc(size) : __real_store_take(store, size, size_max);
}

void __wrap_store_give_back(struct store *store, void *entry)
{
	if (uses_malloc)
		free(entry);
	else
		__real_store_give_back(store, entry);
}

static void count(_unused_ const struct record *record, void *context)
{
	++*(uint64_t *)context;
}

/* CPU nanoseconds for each record. */
static double measure(uint32_t stack_size_max, uint64_t rounds)
{
	static const uint64_t words[16 * 1024 / 8];
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), delivered = 0, random = 1;
	struct order order = { .size_max = SIZE_MAX };

	for (uint64_t round = 0; round < rounds; round++) {
		for (uint64_t i = 0; i < CPUS * PER_ROUND; i++) {
			struct record record = { PERF_RECORD_SAMPLE };

			random = random * 6364136223846793005ULL + 1;
			record.time_ns =
				(round * PER_ROUND + i % PER_ROUND) * 1024 + (random >> 54);
			record.sample.chain = words;
			record.sample.chain_length = 2 + (random >> 40) % 30;
			record.sample.stack = (const char *)words;
			record.sample.stack_size = (random >> 20) % (stack_size_max / 8 + 1) * 8;
			order_add(&order, &record);
		}
		order_end_round(&order, count, &delivered);
	}
	order_flush(&order, count, &delivered);
	order_done(&order);
	return (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)delivered;
}

static void compare(const char *what, uint32_t stack_size_max, uint64_t rounds)
{
	double best[2] = { 1e9, 1e9 };

	for (int i = 0; i < 2 * REPEATS; i++) {
		double ns;

		uses_malloc = i % 2;
		ns = measure(stack_size_max, rounds);
		best[uses_malloc] = MIN(best[uses_malloc], ns);
	}
	printf("%-28s chunks %5.0f ns, malloc %5.0f ns: %.0f%% less\n", what, best[0], best[1],
	       100 * (1 - best[0] / best[1]));
}

int main(void)
{
	compare("call chains alone", 0, 500);
	compare("with stacks of 0 to 16 KiB", 16 * 1024, 100);
	return 0;
}

#include "source/counters/generic.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
#define WORDS_MAX 6

static const struct {
	struct generic_event event;
	const char *alias;
} plain_events[] = {
	{ { "cycles", HARDWARE(CPU_CYCLES) }, "cpu-cycles" },
	{ { "instructions", HARDWARE(INSTRUCTIONS) } },
	{ { "cache-references", HARDWARE(CACHE_REFERENCES) } },
	{ { "cache-misses", HARDWARE(CACHE_MISSES) } },
	{ { "branches", HARDWARE(BRANCH_INSTRUCTIONS) }, "branch-instructions" },
	{ { "branch-misses", HARDWARE(BRANCH_MISSES) } },
	{ { "bus-cycles", HARDWARE(BUS_CYCLES) } },
	{ { "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	  "idle-cycles-frontend" },
	{ { "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) }, "idle-cycles-backend" },
	{ { "ref-cycles", HARDWARE(REF_CPU_CYCLES) } },
	{ { "cpu-clock", SOFTWARE(CPU_CLOCK) } },
	{ { "task-clock", SOFTWARE(TASK_CLOCK) } },
	{ { "page-faults", SOFTWARE(PAGE_FAULTS) }, "faults" },
	{ { "context-switches", SOFTWARE(CONTEXT_SWITCHES) }, "cs" },
	{ { "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) }, "migrations" },
	{ { "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) } },
	{ { "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) } },
	{ { "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) } },
	{ { "emulation-faults", SOFTWARE(EMULATION_FAULTS) } },
	{ { "cgroup-switches", SOFTWARE(CGROUP_SWITCHES) } },
};

/* A cache event is CACHE[-OPERATION][-RESULT]. Rows are in the kernel's order. */
static const char *const caches[][WORDS_MAX] = {
	{ "L1-dcache", "l1-d", "l1d", "L1-data" },
	{ "L1-icache", "l1-i", "l1i", "L1-instruction" },
	{ "LLC", "L2" },
	{ "dTLB", "d-tlb", "Data-TLB" },
	{ "iTLB", "i-tlb", "Instruction-TLB" },
	{ "branch", "bpu", "btb", "bpc" },
	{ "node" },
};

/* The singular, then the plural. */
static const char *const operations[][WORDS_MAX] = {
	{ "-load", "-loads", "-read" },
	{ "-store", "-stores", "-write" },
	{ "-prefetch", "-prefetches", "-speculative-read", "-speculative-load" },
};

static const char *const results[][WORDS_MAX] = {
	{ "-refs", "-reference", "-ops", "-access" },
	{ "-misses", "-miss" },
};

/* Steps over the word that the text begins with, and returns its row; -1 if there is none. */
static int take_word(const char **text, const char *const rows[][WORDS_MAX], size_t row_count)
{
	for (size_t row = 0; row < row_count; row++) {
		for (const char *const *word = rows[row]; *word; word++) {
			size_t length = strlen(*word);

			if (strncasecmp(*text, *word, length) == 0 &&
			    ((*text)[length] == '-' || (*text)[length] == '\0')) {
				*text += length;
				return (int)row;
			}
		}
	}
	return -1;
}

static void make_cache_event(unsigned int cache, unsigned int operation, bool miss,
			     struct generic_event *ret)
{
	ret->type = PERF_TYPE_HW_CACHE;
	ret->config = cache | operation << 8 | (unsigned int)miss << 16;
	snprintf(ret->name, sizeof(ret->name), "%s%s%s", caches[cache][0],
		 operations[operation][miss ? 0 : 1], miss ? "-misses" : "");
}

bool generic_find(const char *name, struct generic_event *ret)
{
	int cache, operation, result;

	for (size_t i = 0; i < ARRAY_SIZE(plain_events); i++) {
		if (strcasecmp(name, plain_events[i].event.name) == 0 ||
		    (plain_events[i].alias && strcasecmp(name, plain_events[i].alias) == 0)) {
			*ret = plain_events[i].event;
			return true;
		}
	}
	cache = take_word(&name, caches, ARRAY_SIZE(caches));
	operation = take_word(&name, operations, ARRAY_SIZE(operations));
	result = take_word(&name, results, ARRAY_SIZE(results));
	if (cache < 0 || (operation < 0 && result < 0) || *name)
		return false;
	make_cache_event(cache, MAX(operation, 0), result == PERF_COUNT_HW_CACHE_RESULT_MISS, ret);
	return true;
}

bool generic_at(unsigned int index, struct generic_event *ret)
{
	const unsigned int per_cache = ARRAY_SIZE(operations) * ARRAY_SIZE(results);

	if (index < ARRAY_SIZE(plain_events)) {
		*ret = plain_events[index].event;
		return true;
	}
	index -= ARRAY_SIZE(plain_events);
	if (index / per_cache >= ARRAY_SIZE(caches))
		return false;
	make_cache_event(index / per_cache, index % per_cache / 2, index % 2, ret);
	return true;
}

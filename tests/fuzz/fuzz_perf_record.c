/* A ring's records, through the parser into the model of the machine and the unwinder. */
#include "support.h"

#include "base/text.h"
#include "model/profile.h"
#include "profile/lbr_stitcher.h"
#include "profile/unwind.h"

#define FRAMES_MAX 64
/* The event's attributes say these. Here flags that the parser does not look at stand in. */
#define MISC_IS_WAIT PERF_RECORD_MISC_EXACT_IP
#define MISC_HAS_LBR PERF_RECORD_MISC_EXT_RESERVED
#define RING_SIZE 4

static bool lies_in(const void *part, size_t size, const void *whole, size_t whole_size)
{
	return !part || ((const char *)part >= (const char *)whole &&
			 (const char *)part + size <= (const char *)whole + whole_size);
}

static void check_within(const struct record *record, const void *block, size_t size)
{
	const struct sample_record *sample = &record->sample;

	if (record->type != PERF_RECORD_SAMPLE) {
		CHECK(!record->text ||
		      lies_in(record->text, strlen(record->text) + 1, block, size));
		return;
	}
	CHECK(lies_in(sample->chain, sample->chain_length * sizeof(uint64_t), block, size));
	CHECK(lies_in(sample->registers, REGISTER_COUNT * sizeof(uint64_t), block, size));
	CHECK(lies_in(sample->lbr, sample->lbr_count * sizeof(*sample->lbr), block, size));
	CHECK(lies_in(sample->waits, sample->wait_count * sizeof(*sample->waits), block, size));
	CHECK(sample->in_guest || !sample->in_guest_kernel);
	CHECK(lies_in(sample->stack, sample->stack_size, block, size));
}

/* The rules come from a tenant's binary, so they are any bytes too. */
static uint64_t unwind(const struct sample_record *sample, struct choices choices)
{
	struct unwinder unwinder;
	bool goes_on = unwinder_start(&unwinder, sample);
	uint64_t trail = 0;

	for (int i = 0; goes_on && i < FRAMES_MAX; i++) {
		struct unwind_rules rules = {};
		size_t size = sizeof(rules);
		const uint8_t *bytes = choose_bytes(&choices, &size);

		memcpy(&rules, bytes, size);
		trail = trail * 31 + unwinder_address(&unwinder);
		goes_on = unwinder_step(&unwinder, &rules);
	}
	return trail;
}

static void check_mappings(const struct tasks *tasks)
{
	const struct process *process;

	idmap_for_each(process, &tasks->processes) {
		for (size_t i = 0; i < process->mapping_count; i++) {
			const struct mapping *mapping = &process->mappings[i];

			CHECK(mapping->start < mapping->end);
			CHECK(i == 0 || mapping[-1].end <= mapping->start);
			CHECK(process_find(process, mapping->end - 1) == mapping);
		}
	}
}

static void check_stitching(struct lbr_stitcher *stitcher, const struct record *record)
{
	uint64_t calls[PROFILE_DEPTH_MAX];
	size_t count = lbr_stitcher_calls(stitcher, record, calls);

	CHECK(count >= record->sample.lbr_count && count <= PROFILE_DEPTH_MAX);
	for (size_t i = 0; i < record->sample.lbr_count; i++)
		CHECK(calls[i] == record->sample.lbr[i].from);
}

static void take_record(struct tasks *tasks, struct lbr_stitcher *stitcher,
			const struct perf_event_header *raw, struct choices rest)
{
	_cleanup_free_ struct record *copy = NULL;
	struct record record;

	if (raw->misc & MISC_IS_WAIT ? !record_parse_wait(raw, &record)
				     : !record_parse(raw, raw->misc & MISC_HAS_LBR, &record))
		return;
	check_within(&record, raw, raw->size);
	copy = malloc(record_size(&record));
	record_copy(copy, &record);
	check_within(copy, copy, record_size(&record));
	CHECK(text_equal(copy->text, record.text));
	if (record.type == PERF_RECORD_SAMPLE)
		CHECK(unwind(&copy->sample, rest) == unwind(&record.sample, rest));
	else if (record.type == PERF_RECORD_LOST)
		tasks_sweep(tasks, record.time_ns);
	else
		tasks_apply(tasks, copy);
	if (record.type == PERF_RECORD_SAMPLE)
		check_stitching(stitcher, copy);
	else
		lbr_stitcher_sweep(stitcher, tasks);
	check_mappings(tasks);
}

/*
 * A record is its type, two bytes of flags, its length in words, and the words. A word is one byte
 * if it is under 0x80, 0x80 and one byte for two like halves, or 0xff and all its eight bytes: most
 * are lengths and pids, which must be small to lead anywhere.
 */
static uint64_t choose_word(struct choices *choices)
{
	uint64_t first = choose(choices, 1);

	if (first < 0x80)
		return first;
	return first == 0xff ? choose(choices, 8) : choose(choices, 1) * 0x100000001 + (first & 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(files_done) struct files files = { .proc = "proc" };
	_cleanup_(tasks_done) struct tasks tasks = { .files = &files };
	_cleanup_(lbr_stitcher_done) struct lbr_stitcher stitcher = { RING_SIZE };
	struct choices choices = { data, size };

	while (choices.size > 0) {
		struct perf_event_header header = { .type = choose(&choices, 1) };
		_cleanup_free_ uint64_t *words = NULL;

		header.misc = choose(&choices, 2);
		header.size = (1 + choose(&choices, 1)) * sizeof(*words);
		words = memcpy(malloc(header.size), &header, sizeof(header));
		for (size_t i = 1; i < header.size / sizeof(*words); i++)
			words[i] = choose_word(&choices);
		take_record(&tasks, &stitcher, (const void *)words, choices);
	}
	return 0;
}

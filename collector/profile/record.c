#include "profile/record.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "profile/registers.h"

#define MOUNT_NAMESPACE_INDEX 5
#define REGISTERS_SIZE (REGISTER_COUNT * sizeof(uint64_t))
/* Beside the registers, what follows the LBR: their ABI and the cgroup. */
#define LBR_TAIL_SIZE (2 * sizeof(uint64_t))

/* What ends every record but a sample. */
struct trailer {
	uint32_t pid, tid;
	uint64_t time_ns;
};

/* What a sample has after its call chain. */
enum extra {
	EXTRA_NONE,
	EXTRA_LBR,
	EXTRA_WAITS,
};

struct cursor {
	const char *at, *end;
	bool overrun;
};

void record_configure(struct perf_event_attr *attr, uint32_t stack_size)
{
	attr->size = sizeof(*attr);
	attr->sample_type = RECORD_SAMPLE_TYPE;
	attr->sample_regs_user = REGISTERS_MASK;
	attr->sample_stack_user = stack_size;
	attr->sample_id_all = 1;
	/* The default clock is each CPU's own, and cannot order the records of several. */
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
}

void record_ask_for_lbr(struct perf_event_attr *attr)
{
	attr->sample_type =
		(RECORD_SAMPLE_TYPE & ~PERF_SAMPLE_STACK_USER) | PERF_SAMPLE_BRANCH_STACK;
	attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
				   PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS |
				   PERF_SAMPLE_BRANCH_HW_INDEX;
}

void record_ask_for_sideband(struct perf_event_attr *attr)
{
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
	attr->namespaces = attr->ksymbol = attr->cgroup = 1;
}

static const void *take(struct cursor *cursor, uint64_t count, size_t size)
{
	const char *start = cursor->at;

	if (cursor->overrun || count > (size_t)(cursor->end - start) / size) {
		cursor->overrun = true;
		return NULL;
	}
	cursor->at += count * size;
	return start;
}

static uint64_t take_u64(struct cursor *cursor)
{
	const uint64_t *value = take(cursor, 1, sizeof(*value));

	return value ? *value : 0;
}

static uint32_t take_u32(struct cursor *cursor)
{
	const uint32_t *value = take(cursor, 1, sizeof(*value));

	return value ? *value : 0;
}

static const char *take_text(struct cursor *cursor)
{
	cursor->overrun |= !memchr(cursor->at, 0, cursor->end - cursor->at);
	return cursor->at;
}

static void take_task(struct cursor *cursor, struct record *record)
{
	record->pid = take_u32(cursor);
	record->tid = take_u32(cursor);
}

static void parse_lbr(struct cursor *cursor, struct sample_record *sample)
{
	uint64_t count = take_u64(cursor);
	size_t rest = cursor->end - cursor->at;
	/* A sample for which the PMU read no LBR has the count 0 and no index. Only its size tells.
	 */
	bool has_index =
		count > 0 || (rest != LBR_TAIL_SIZE && rest != LBR_TAIL_SIZE + REGISTERS_SIZE);

	sample->lbr_index = has_index ? take_u64(cursor) : UINT64_MAX;
	sample->lbr = take(cursor, count, sizeof(*sample->lbr));
	sample->lbr_count = MIN(count, LBR_SIZE_MAX);
}

/* The raw data follows a size of four bytes, and the kernel pads the two to whole words. */
static void parse_waits(struct cursor *cursor, struct sample_record *sample)
{
	uint32_t size = take_u32(cursor);

	sample->waits = take(cursor, size, 1);
	sample->wait_count = size / sizeof(*sample->waits);
	cursor->overrun |= size % sizeof(uint64_t) != sizeof(size);
}

static void parse_sample(struct cursor *cursor, uint16_t misc, enum extra extra,
			 struct record *record)
{
	struct sample_record *sample = &record->sample;
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	uint64_t length, abi, size;

	sample->ip = take_u64(cursor);
	take_task(cursor, record);
	record->time_ns = take_u64(cursor);
	sample->period = take_u64(cursor);
	sample->chain_length = length = take_u64(cursor);
	sample->chain = take(cursor, length, sizeof(uint64_t));
	if (extra == EXTRA_LBR)
		parse_lbr(cursor, sample);
	if (extra == EXTRA_WAITS)
		parse_waits(cursor, sample);
	abi = take_u64(cursor);
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		sample->registers = take(cursor, 1, REGISTERS_SIZE);
	if (abi != PERF_SAMPLE_REGS_ABI_64)
		sample->registers = NULL;
	size = extra == EXTRA_LBR ? 0 : take_u64(cursor);
	if (size > 0) {
		uint64_t filled;

		sample->stack = take(cursor, size, 1);
		/* The kernel rounds it to words, and what follows is read as such. */
		cursor->overrun |= size % sizeof(uint64_t) != 0;
		filled = take_u64(cursor);
		sample->stack_size = MIN(size, filled) & ~7ULL;
	}
	sample->cgroup_id = take_u64(cursor);
	sample->in_guest_kernel = mode == PERF_RECORD_MISC_GUEST_KERNEL;
	sample->in_guest = sample->in_guest_kernel || mode == PERF_RECORD_MISC_GUEST_USER;
}

static void parse_mmap(struct cursor *cursor, struct record *record)
{
	struct mmap_record *map = &record->mmap;

	take_task(cursor, record);
	map->start = take_u64(cursor);
	map->end = map->start + take_u64(cursor);
	map->offset = take_u64(cursor);
	map->device = (uint64_t)take_u32(cursor) << 32;
	map->device |= take_u32(cursor);
	map->inode = take_u64(cursor);
	take(cursor, 2, sizeof(uint64_t)); /* the inode's generation, protection and flags */
	record->text = take_text(cursor);
}

static bool parse_other(struct cursor *cursor, uint16_t misc, struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		parse_mmap(cursor, record);
		return true;
	case PERF_RECORD_COMM:
		take_task(cursor, record);
		record->is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;
		record->text = take_text(cursor);
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = take_u32(cursor);
		record->parent.pid = take_u32(cursor);
		record->tid = take_u32(cursor);
		record->parent.tid = take_u32(cursor);
		return true;
	case PERF_RECORD_NAMESPACES:
		take_task(cursor, record);
		/* Their number, a device and an inode for each one before ours, and our device. */
		take(cursor, 1 + 2 * MOUNT_NAMESPACE_INDEX + 1, sizeof(uint64_t));
		record->mount_namespace = take_u64(cursor);
		return true;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.start = take_u64(cursor);
		record->ksymbol.size = take_u32(cursor);
		record->ksymbol.is_gone =
			take_u32(cursor) >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
		record->text = take_text(cursor);
		return true;
	case PERF_RECORD_CGROUP:
		record->cgroup_id = take_u64(cursor);
		record->text = take_text(cursor);
		return true;
	case PERF_RECORD_LOST:
		take_u64(cursor);
		record->lost = take_u64(cursor);
		return true;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = take_u64(cursor);
		return true;
	default:
		return record->type == PERF_RECORD_THROTTLE;
	}
}

static bool parse(const struct perf_event_header *raw, enum extra extra, struct record *ret)
{
	struct cursor cursor = { (const char *)(raw + 1), (const char *)raw + raw->size };

	memset(ret, 0, sizeof(*ret));
	ret->type = raw->type;
	if (raw->size < sizeof(*raw) + sizeof(struct trailer))
		return false;
	if (raw->type == PERF_RECORD_SAMPLE) {
		parse_sample(&cursor, raw->misc, extra, ret);
		return !cursor.overrun;
	}
	cursor.end -= sizeof(struct trailer);
	ret->time_ns = ((const struct trailer *)cursor.end)->time_ns;
	return parse_other(&cursor, raw->misc, ret) && !cursor.overrun;
}

bool record_parse(const struct perf_event_header *raw, bool has_lbr, struct record *ret)
{
	return parse(raw, has_lbr ? EXTRA_LBR : EXTRA_NONE, ret);
}

bool record_parse_wait(const struct perf_event_header *raw, struct record *ret)
{
	return parse(raw, EXTRA_WAITS, ret);
}

size_t record_size(const struct record *record)
{
	const struct sample_record *sample = &record->sample;

	if (record->type != PERF_RECORD_SAMPLE)
		return sizeof(*record) + (record->text ? strlen(record->text) + 1 : 0);
	return sizeof(*record) + sample->chain_length * sizeof(uint64_t) +
	       sample->lbr_count * sizeof(*sample->lbr) + (sample->registers ? REGISTERS_SIZE : 0) +
	       sample->wait_count * sizeof(*sample->waits) + sample->stack_size;
}

static const void *put(char **room, const void *data, size_t size)
{
	char *start = *room;

	if (!data)
		return NULL;
	*room = mempcpy(start, data, size);
	return start;
}

void record_copy(struct record *to, const struct record *from)
{
	struct sample_record *sample = &to->sample;
	char *room = (char *)(to + 1);

	*to = *from;
	if (to->type == PERF_RECORD_SAMPLE) {
		sample->chain = put(&room, sample->chain, sample->chain_length * sizeof(uint64_t));
		sample->lbr = put(&room, sample->lbr, sample->lbr_count * sizeof(*sample->lbr));
		sample->waits =
			put(&room, sample->waits, sample->wait_count * sizeof(*sample->waits));
		sample->registers = put(&room, sample->registers, REGISTERS_SIZE);
		sample->stack = put(&room, sample->stack, sample->stack_size);
	} else if (to->text) {
		to->text = put(&room, to->text, strlen(to->text) + 1);
	}
}

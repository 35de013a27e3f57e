/* What a Go program's tables say about one instruction: function, inlined calls, lines, frame. */
#include <string.h>

#include "base/text.h"
#include "profile/parser/child.h"

#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define NONE UINT32_MAX
#define FRAME_SIZE_MAX (1 << 30)
/* Of GO_PC_VALUES, for one question. The largest real functions have some 100 KiB. */
#define DECODED_MAX (4 * 1024 * 1024L)
#define INLINE_DEPTH_MAX 128

/* The start of a function's record. Each map is a place in GO_PC_VALUES, or 0. */
struct function_head {
	uint32_t entry, name;
	uint32_t arguments_size, defer_return;
	uint32_t frame_size_map, file_map, line_map;
	uint32_t pcdata_count, unit;
};

/* It follows the head, from Go 1.20 after a line number. Then come the pcdata and the funcdata. */
struct function_tail {
	uint8_t id, flags, padding, funcdata_count;
};

struct lookup {
	const struct go_module *module;
	struct function_head head;
	uint8_t flags;
	uint32_t inline_map, inline_tree;
	char name[PARSER_TEXT_MAX];
	long bytes_left;
};

struct decoder {
	struct lookup *lookup;
	uint64_t next; /* in GO_PC_VALUES */
	size_t at, size;
	uint8_t bytes[512];
};

static size_t read_some(const struct go_module *module, enum go_part part, uint64_t at, void *out,
			size_t size)
{
	struct extent extent = module->parts[part];
	ssize_t count;

	if (at >= extent.size)
		return 0;
	count = pread(module->fd, out, MIN(size, extent.size - at), (off_t)(extent.offset + at));
	return MAX(count, 0);
}

static uint32_t read_u32(const struct go_module *module, enum go_part part, uint64_t at)
{
	uint32_t value;

	return read_some(module, part, at, &value, sizeof(value)) == sizeof(value) ? value : NONE;
}

/* A place in the middle of a text is a sign of a layout that we do not know, and gives none. */
static bool read_text(const struct go_module *module, enum go_part part, uint32_t at,
		      char out[PARSER_TEXT_MAX])
{
	char bytes[PARSER_TEXT_MAX] = "";

	if (at == 0)
		read_some(module, part, 0, bytes + 1, sizeof(bytes) - 1);
	else
		read_some(module, part, at - 1, bytes, sizeof(bytes));
	memcpy(out, bytes + 1, sizeof(bytes) - 1);
	out[bytes[0] ? 0 : PARSER_TEXT_MAX - 1] = '\0';
	return out[0];
}

static bool decode_varint(struct decoder *decoder, uint32_t *ret)
{
	struct lookup *lookup = decoder->lookup;

	*ret = 0;
	for (int shift = 0; shift < 32 && lookup->bytes_left-- > 0; shift += 7) {
		uint8_t byte;

		if (decoder->at == decoder->size) {
			decoder->size = read_some(lookup->module, GO_PC_VALUES, decoder->next,
						  decoder->bytes, sizeof(decoder->bytes));
			decoder->next += decoder->size;
			decoder->at = 0;
		}
		if (decoder->size == 0)
			return false;
		byte = decoder->bytes[decoder->at++];
		*ret |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

/*
 * A map is a row of pairs: a change of the value, which starts at -1, and for how many instructions
 * the new one holds. pc counts from the function's entry. NONE beyond the function's end.
 */
static uint32_t value_at(struct lookup *lookup, uint32_t map, uint64_t pc)
{
	struct decoder decoder = { lookup, map };
	uint32_t value = NONE, change, length;

	for (uint64_t end = 0; map != 0 && decode_varint(&decoder, &change);) {
		if ((change == 0 && end > 0) || !decode_varint(&decoder, &length))
			break;
		value += (change >> 1) ^ -(change & 1);
		end += (uint64_t)length * lookup->module->instruction_size;
		if (pc < end)
			return value;
	}
	return NONE;
}

/* The place of the record of the last function that begins at or before the offset in the text. */
static uint32_t search_index(const struct go_module *module, uint64_t offset)
{
	uint64_t low = 0, high = module->function_count + 1;

	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (read_u32(module, GO_FUNCTIONS, 8 * middle) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	/* The last entry only marks the end. */
	if (low == 0 || low > module->function_count)
		return NONE;
	return read_u32(module, GO_FUNCTIONS, 8 * (low - 1) + 4);
}

static bool find_function(struct lookup *lookup, uint64_t offset)
{
	const struct go_module *module = lookup->module;
	struct function_head *head = &lookup->head;
	uint64_t at = search_index(module, offset);
	struct function_tail tail;

	if (read_some(module, GO_FUNCTIONS, at, head, sizeof(*head)) != sizeof(*head))
		return false;
	at += sizeof(*head) + (module->is_before_1_20 ? 0 : 4);
	if (read_some(module, GO_FUNCTIONS, at, &tail, sizeof(tail)) != sizeof(tail))
		return false;
	at += sizeof(tail);
	lookup->flags = tail.flags;
	lookup->inline_map = 0;
	if (head->pcdata_count > PCDATA_INLINE_INDEX &&
	    tail.funcdata_count > FUNCDATA_INLINE_TREE) {
		lookup->inline_map = read_u32(module, GO_FUNCTIONS, at + 4UL * PCDATA_INLINE_INDEX);
		at += 4UL * head->pcdata_count + 4UL * FUNCDATA_INLINE_TREE;
		lookup->inline_tree = read_u32(module, GO_FUNCTIONS, at);
	}
	return read_text(module, GO_NAMES, head->name, lookup->name);
}

static void add_line(struct lookup *lookup, const char *function, uint64_t pc,
		     struct parser_reply *reply)
{
	const struct go_module *module = lookup->module;
	uint64_t index = value_at(lookup, lookup->head.file_map, pc);
	uint32_t number = value_at(lookup, lookup->head.line_map, pc);
	char file[PARSER_TEXT_MAX];

	read_text(module, GO_FILES, read_u32(module, GO_UNITS, 4 * (lookup->head.unit + index)),
		  file);
	reply_add_line(reply, function, file, number == NONE ? 0 : number);
}

/* Gives the inlined function's name, and an instruction that has the line of the call to it. */
static bool read_inlined_call(const struct lookup *lookup, uint32_t index,
			      char name[PARSER_TEXT_MAX], uint64_t *ret_pc)
{
	const struct go_module *module = lookup->module;
	uint64_t at = lookup->inline_tree +
		      (module->is_before_1_20 ? 20UL * index + 12 : 16UL * index + 4);
	uint32_t fields[2];

	if (read_some(module, GO_FUNCDATA, at, fields, sizeof(fields)) != sizeof(fields))
		return false;
	*ret_pc = fields[1];
	return read_text(module, GO_NAMES, fields[0], name);
}

static bool add_lines(struct lookup *lookup, uint64_t pc, struct parser_reply *reply)
{
	uint32_t index, inner = NONE;

	for (int depth = 0; (index = value_at(lookup, lookup->inline_map, pc)) != NONE; depth++) {
		char name[PARSER_TEXT_MAX];
		uint64_t call_pc;

		/* A caller comes before its callees in the tree. */
		if (depth == INLINE_DEPTH_MAX || index >= TAKE(inner, index) ||
		    !read_inlined_call(lookup, index, name, &call_pc))
			return false;
		/* Of too many, the innermost matter most. */
		if (reply->line_count < PARSER_LINES_MAX - 1)
			add_line(lookup, name, pc, reply);
		pc = call_pc;
	}
	add_line(lookup, lookup->name, pc, reply);
	return true;
}

static void keep_innermost_line(struct parser_reply *reply)
{
	reply->line_count = MIN(reply->line_count, 1);
	reply->text_size = 0;
	for (uint32_t i = 0; i < 2 * reply->line_count; i++)
		reply->text_size += strlen(reply->texts + reply->text_size) + 1;
}

/* They leave a goroutine for good, which may run on another thread by now, or they begin one. */
static bool has_no_caller(const struct lookup *lookup)
{
	static const char *const names[] = { "runtime.mcall", "runtime.morestack", "runtime.clone",
					     "gogo" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (text_equal(lookup->name, names[i]))
			return true;
	return lookup->flags & FLAG_TOP_FRAME;
}

static struct unwind_rules rules_of_frame(int32_t size)
{
	struct unwind_rules rules = { .are_known = true,
				      .keeps_frame_pointer = size > 0,
				      .fp = { REGISTER_FP },
				      .spare = { BASE_UNDEFINED } };

#ifdef __aarch64__
	/* The return address is at the bottom of a frame, and the frame pointer just below that. */
	rules.frame = (struct unwind_rule){ REGISTER_SP, .offset = size };
	rules.return_address = (struct unwind_rule){ REGISTER_RETURN };
	if (size > 0) {
		rules.return_address = (struct unwind_rule){ REGISTER_SP, true };
		rules.fp = (struct unwind_rule){ BASE_FRAME, .offset = -8 };
	}
#else
	rules.frame = (struct unwind_rule){ REGISTER_SP, .offset = size + 8 };
	rules.return_address = (struct unwind_rule){ BASE_FRAME, true, .offset = -8 };
	if (size > 0)
		rules.fp = (struct unwind_rule){ BASE_FRAME, true, .offset = -16 };
#endif
	return rules;
}

static struct unwind_rules rules_of(const struct lookup *lookup, int32_t frame_size)
{
	struct unwind_rules rules = rules_of_frame(frame_size);

	/* A signal handler makes it look as if the interrupted instruction had called these. */
	rules.is_signal_frame = text_equal(lookup->name, "runtime.asyncPreempt") ||
				text_equal(lookup->name, "runtime.sigpanic0");
	if (has_no_caller(lookup))
		rules.return_address = (struct unwind_rule){ BASE_UNDEFINED };
	/* cgocallback builds a frame on each of its two stacks. */
	else if ((lookup->flags & FLAG_WRITES_SP) &&
		 !text_equal(lookup->name, "runtime.cgocallback"))
		rules.switches_stack = rules.keeps_frame_pointer = true;
	return rules;
}

bool go_describe(const struct go_module *module, uint64_t address, struct parser_reply *reply)
{
	struct lookup lookup = { module, .bytes_left = DECODED_MAX };
	uint64_t offset = address - module->text;
	uint32_t frame_size;

	if (module->function_count == 0 || offset >= NONE || !find_function(&lookup, offset))
		return false;
	/* Go's own linker lists the C functions that it links, with nothing but their names. */
	if (lookup.head.frame_size_map == 0) {
		reply_add_line(reply, lookup.name, NULL, 0);
		return true;
	}
	frame_size = value_at(&lookup, lookup.head.frame_size_map, offset - lookup.head.entry);
	/*
	 * That is padding. But older runtimes use this function's entry as a return
	 * address, and we are asked about the byte before one.
	 */
	if (frame_size == NONE && find_function(&lookup, ++offset) &&
	    text_equal(lookup.name, "runtime.systemstack_switch"))
		frame_size =
			value_at(&lookup, lookup.head.frame_size_map, offset - lookup.head.entry);
	if (frame_size > FRAME_SIZE_MAX)
		return false;
	reply->rules = rules_of(&lookup, (int32_t)frame_size);
	/* The compiler leaves a loop in the trees of some packages' `init`. Both ends still hold.
	 */
	if (!add_lines(&lookup, offset - lookup.head.entry, reply)) {
		keep_innermost_line(reply);
		reply_add_line(reply, lookup.name, NULL, 0);
	}
	return true;
}

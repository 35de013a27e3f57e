#include "profile/unwind.h"

#include <string.h>

#define BIT(number) (1ULL << (number))
/* No thread has a larger stack, so a frame pointer beyond this is just a number. */
#define STACK_SIZE_MAX (1ULL << 30)

bool unwinder_start(struct unwinder *unwinder, const struct sample_record *sample)
{
	static const uint8_t numbers[REGISTER_COUNT] = { REGISTERS_IN_KERNEL_ORDER };
	const uint64_t *at = sample->chain, *end = at + sample->chain_length;

	while (at < end && *at++ != (uint64_t)PERF_CONTEXT_USER)
		;
	*unwinder = (struct unwinder){ sample, .chain = at, .chain_end = end, .is_exact = true };
	if (!sample->registers) {
		unwinder->follows_chain = true;
		unwinder->registers[REGISTER_PC] = at < end ? *unwinder->chain++ : 0;
		return unwinder->registers[REGISTER_PC] != 0;
	}
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		unwinder->registers[numbers[i]] = sample->registers[i];
	unwinder->known = BIT(REGISTER_COUNT) - 1;
	unwinder->stack_start = unwinder->registers[REGISTER_SP];
	unwinder->first_fp = unwinder->registers[REGISTER_FP];
	/* The kernel's workers for io_uring have user registers, all zero. */
	return unwinder->registers[REGISTER_PC] != 0;
}

uint64_t unwinder_address(const struct unwinder *unwinder)
{
	/* A call can be a function's last instruction, so its return address may lie in the next.
	 */
	return unwinder->registers[REGISTER_PC] - !unwinder->is_exact;
}

static bool load(const struct unwinder *unwinder, uint64_t address, uint64_t *ret)
{
	uint64_t at = address - unwinder->stack_start, size = unwinder->sample->stack_size;

	if (at >= size || size - at < sizeof(*ret))
		return false;
	memcpy(ret, unwinder->sample->stack + at, sizeof(*ret));
	return true;
}

static bool evaluate(struct unwinder *unwinder, struct unwind_rule rule, uint64_t frame,
		     uint64_t *ret)
{
	uint64_t value = frame;

	if (rule.base < REGISTER_COUNT && (unwinder->known & BIT(rule.base)))
		value = unwinder->registers[rule.base];
	else if (rule.base != BASE_FRAME)
		return false;
	value += rule.offset;
	if (rule.loads && !load(unwinder, value, &value)) {
		unwinder->is_cut = value - unwinder->stack_start < STACK_SIZE_MAX;
		return false;
	}
	*ret = value + rule.then_add;
	return true;
}

/* In an epilogue the rules still point at the slot that was just popped, below the copy. */
static uint64_t restore(struct unwinder *unwinder, struct unwind_rule rule, uint64_t frame,
			int number, uint64_t *ret)
{
	*ret = unwinder->registers[number];
	if (rule.base == BASE_FRAME && rule.loads && frame + rule.offset < unwinder->stack_start)
		return unwinder->known & BIT(number);
	return evaluate(unwinder, rule, frame, ret) ? BIT(number) : 0;
}

static bool step_by_rules(struct unwinder *unwinder, const struct unwind_rules *rules)
{
	uint64_t *registers = unwinder->registers, frame, pc, fp, spare, known;

	if (!evaluate(unwinder, rules->frame, 0, &frame) ||
	    !evaluate(unwinder, rules->return_address, frame, &pc))
		return false;
	/* Callers lie further up. Only a leaf that keeps its return address in a register has no
	 * frame. */
	if (!rules->is_signal_frame && frame < registers[REGISTER_SP] + !unwinder->is_exact)
		return false;
	known = restore(unwinder, rules->fp, frame, REGISTER_FP, &fp) |
		restore(unwinder, rules->spare, frame, REGISTER_SPARE, &spare);
	/* On arm64, Go keeps its frame record below the stack pointer, and so outside the copy. */
	if (rules->keeps_frame_pointer && unwinder->first_fp == unwinder->stack_start - 8 &&
	    unwinder->chain < unwinder->chain_end) {
		unwinder->first_fp = fp;
		unwinder->chain++;
	}
	registers[REGISTER_FP] = fp;
	registers[REGISTER_SPARE] = spare;
	registers[REGISTER_SP] = frame;
	registers[REGISTER_PC] = pc & CODE_ADDRESS_MASK;
	unwinder->known = known | BIT(REGISTER_SP) | BIT(REGISTER_PC);
	unwinder->is_exact = rules->is_signal_frame;
	unwinder->is_cut = false;
	return registers[REGISTER_PC] != 0;
}

/*
 * The kernel's walk reaches beyond the copy. It is of use if it came through the current frame:
 * then it goes on from there.
 */
static bool join_chain(struct unwinder *unwinder)
{
	uint64_t fp = unwinder->first_fp;

	if (!(unwinder->known & BIT(REGISTER_FP)))
		return false;
	for (const uint64_t *at = unwinder->chain + 1; at < unwinder->chain_end; at++) {
		if (fp == unwinder->registers[REGISTER_FP]) {
			unwinder->chain = at;
			unwinder->follows_chain = true;
			return true;
		}
		if (!load(unwinder, fp, &fp))
			break;
	}
	return false;
}

static bool keeps_frame_pointer(const struct unwind_rules *rules)
{
	if (rules->keeps_frame_pointer)
		return true;
#ifdef __aarch64__
	/* The frame is described from the stack pointer even where a frame record is kept. */
	return rules->fp.loads;
#else
	return rules->frame.base == REGISTER_FP;
#endif
}

static bool step_by_chain(struct unwinder *unwinder, const struct unwind_rules *rules)
{
	/* Past a function without a frame pointer, the walk has skipped a caller or gone astray. */
	unwinder->is_cut = unwinder->chain_end - unwinder->sample->chain >= PERF_MAX_STACK_DEPTH;
	if (unwinder->chain == unwinder->chain_end)
		return false;
	unwinder->is_cut = unwinder->sample->registers && !keeps_frame_pointer(rules);
	if (unwinder->is_cut)
		return false;
	unwinder->registers[REGISTER_PC] = *unwinder->chain++ & CODE_ADDRESS_MASK;
	unwinder->is_exact = false;
	return unwinder->registers[REGISTER_PC] != 0;
}

bool unwinder_step(struct unwinder *unwinder, const struct unwind_rules *rules)
{
	static const struct unwind_rules frame_record = {
		.frame = { REGISTER_FP, .offset = 16 },
		.return_address = { BASE_FRAME, true, .offset = -8 },
		.fp = { BASE_FRAME, true, .offset = -16 },
		.spare = { BASE_UNDEFINED },
	};

	if (!rules || !rules->are_known)
		rules = &frame_record;
	if (rules->return_address.base == BASE_UNDEFINED)
		return false;
	if (rules->switches_stack)
		unwinder->is_cut = true;
	else if (!unwinder->follows_chain && step_by_rules(unwinder, rules))
		return true;
	/* A leaf without rules may have been called from another stack, as Go calls the vDSO. */
	if (rules == &frame_record && unwinder->is_exact &&
	    unwinder->chain_end - unwinder->chain > 1)
		unwinder->is_cut = true;
	if (unwinder->follows_chain || (unwinder->is_cut && join_chain(unwinder)))
		return step_by_chain(unwinder, rules);
	return false;
}
